"""`Program`: the tracing of one process that `agentic run` has started, from before its first line to its exit."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType, TracebackType
from typing import TYPE_CHECKING, Any

import wrapt
from msgspec.structs import replace
from opentelemetry import context, trace
from opentelemetry.context import Context

from agentic._integrations.instrument import instrument, watch_requests
from agentic._integrations.patching import Patch
from agentic._launch.ending import Ending, is_success
from agentic._launch.flags import with_flags
from agentic._launch.max_cost import SharedBudget
from agentic._launch.plan import PARENT, Parent, Plan, Rerun, as_variable, read_parent, read_plan
from agentic._launch.process_root import ProcessRoot, Script
from agentic._launch.requests import hook_requests, with_request
from agentic._launch.tally import Tally, closing_lines
from agentic._settings import configuration
from agentic._tracing import background, concurrency, spending
from agentic._tracing.current import OUTER_ROOT, current, current_context
from agentic._tracing.outer_root import OuterRoot, is_inside_run
from agentic._tracing.propagation import inject, w3c
from agentic._tracing.run import CallInterceptor, run_of
from agentic._tracing.spec import CallSpec
from agentic._tracing.tracer import tracer
from agentic._values import escape_unsafe
from agentic._values.left_out import NotRecorded
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption, suppress
from agentic_exporters.support.process import process

if TYPE_CHECKING:
    from agentic._replay.forked import Forked

_TRACER_FRAME = True
_ARGUMENTS_BEFORE_ENV = 10  # of `subprocess.Popen`
_finishing = Guard("end the run of the process")
_passing_down = Guard("pass the trace to a child process")


def start() -> None:
    """Trace this process if `agentic run` has started it, unless that has begun already."""
    plan = read_plan()
    if plan is not None and tracer.enclose is None:
        Program(plan).start()


class Enclosure:
    """Puts each outermost call below the root of its request, or else of its process.

    `interceptor` is the rerun of `agentic run`. Inside any other, calls are left as the program expects them.
    """

    def __init__(self, process_root: OuterRoot, interceptor: CallInterceptor | None) -> None:
        self._process_root = process_root
        self._interceptor = interceptor

    def __call__(self, ambient: Context, spec: CallSpec | None) -> Context:
        if is_inside_run(ambient):
            return ambient
        ambient = with_request(ambient)
        root = ambient.get(OUTER_ROOT)
        if root is False or tracer.is_capturing:
            return ambient
        if any(each is not self._interceptor for each in tracer.interceptors_of(None)):
            return ambient
        if not isinstance(root, OuterRoot) or root.pid != process.pid:
            root = self._process_root
        return root.enclose(ambient)


class Program:
    """The state of `agentic run` in one process. A forked child gets a root and a tally of its own."""

    def __init__(self, plan: Plan) -> None:
        pid = os.getpid()
        self._plan = plan
        self._script = Script()
        self._parent = read_parent() or Parent(first_pid=pid, tally_folder=_new_tally_folder())
        self._is_first = self._parent.first_pid == pid  # also after an `exec`
        self._is_split = plan.split
        self._tally = Tally(self._parent.tally_folder, self._is_first)
        self._blocks = ExitStack()  # those of the rerun, which stay open to the end
        self._interceptor: CallInterceptor | None = None
        self._forked: Forked | None = None
        self._unprinted_stop = ""  # the message of the rerun's error that has ended the program
        self._ending = Ending(self._finish)
        self._has_finished = False

    # The start

    def start(self) -> None:
        """Install the hooks, and open the rerun."""
        plan = self._plan
        configuration.start_folder = Path(plan.folder)
        if plan.endpoint is not None:
            configuration.from_flags = {"endpoint": plan.endpoint}
        self._ending.watch()
        instrument()
        if plan.max_cost is not None:
            self._open_budget(plan.max_cost)
        if plan.rerun is not None:
            self._open_rerun(plan.rerun)

        traceparent = os.environ.get("TRACEPARENT", "") if self._is_first else self._parent.traceparent
        self._make_root(w3c.extract({"traceparent": traceparent}, current_context()))
        if plan.rerun is not None and plan.rerun.root_kind == "process" and self._tally.counts.has_rerun:
            self._root.name = plan.rerun.root_name
        hook_requests(is_one_run=not self._is_split)
        Patch("subprocess", "Popen", "__init__", self._start_child).hold()
        Patch("opentelemetry.sdk.trace", "TracerProvider", "shutdown", self._shut_down_provider).hold()
        process.after_fork(self._after_fork)

    def _make_root(self, base: Context) -> None:
        self._root = ProcessRoot(base, self._script, is_wanted=not self._is_split)
        tracer.enclose = Enclosure(self._root, self._interceptor)
        tracer.on_run_ended = self._tally.add_run
        if not self._is_split:
            self._parent.traceparent = self._root.traceparent
        os.environ[PARENT] = as_variable(self._parent)

    def _open_budget(self, cost: float) -> None:
        """Bind the whole process, and so also code that starts from an empty context, as a server's may."""
        spending.program.budget = SharedBudget(cost, self._plan.spending_file, self._note_problem)
        self._watching = ExitStack()  # never closed, as a daemon thread may ask a model to the very end
        self._watching.enter_context(watch_requests())
        wrapt.register_post_import_hook(lambda module: concurrency.install(), "multiprocessing.pool")

    def _open_rerun(self, rerun: Rerun) -> None:
        """Take the rerun, if it is for this process. Otherwise refuse the calls that might repeat an effect."""
        from agentic._launch import reruns  # a plain run needs none of what this imports

        self._is_split = self._is_split or rerun.root_kind == "call"
        if self._takes(rerun):
            try:
                self._forked = reruns.open_block(rerun, self._blocks)
            except Exception as error:
                raise_if_interruption()
                self._note_problem(with_flags(str(error)))
                self._make_root(current_context())
                os._exit(1)  # which prints the problem. Python would go on after an exception in `sitecustomize`
            self._hide_traceback_of_stop()
            self._parent.rerun_pid = os.getpid()
            self._tally.counts.has_rerun = True
            self._tally.share()
        elif self._may_run_live(rerun):
            return
        else:
            self._blocks.enter_context(watch_requests())
            bystander = reruns.Bystander(rerun, self._script.name, self._note_problem)
            self._blocks.enter_context(tracer.interceptors.enter(bystander))
        self._interceptor = tracer.interceptors_of(None)[-1]

    def _hide_traceback_of_stop(self) -> None:
        """Leave it to the closing message to say why the rerun has stopped the program. The run has the stack."""
        from agentic._launch import reruns

        print_error = sys.excepthook

        def excepthook(kind: type[BaseException], error: BaseException, frames: TracebackType | None) -> None:
            stop = reruns.stop_behind(error)
            if stop is None or hasattr(sys, "ps1"):
                print_error(kind, error, frames)
            else:
                self._unprinted_stop = str(stop)

        sys.excepthook = excepthook

    def _takes(self, rerun: Rerun) -> bool:
        """Whether this process is the one to repeat the saved run."""
        name = self._script.name
        if self._parent.rerun_pid not in (0, os.getpid()) or self._script.is_multiprocessing_child:
            return False
        if rerun.root_kind != "process":
            return self._is_first
        is_renamed_script = os.getpid() == self._plan.pid and name.endswith(".py")
        return name == rerun.root_name or is_renamed_script

    def _may_run_live(self, rerun: Rerun) -> bool:
        """Whether this process's work has been allowed. The rerun checks what `multiprocessing` is given."""
        is_checked = self._script.is_multiprocessing_child and rerun.root_kind == "process" and self._parent.rerun_pid
        return bool(is_checked) or self._parent.is_inside_tool or rerun.lets_run(self._script.name)

    def _note_problem(self, message: str) -> None:
        self._tally.counts.problem = self._tally.counts.problem or message
        self._tally.share()

    # Child processes

    def _start_child(
        self, module: ModuleType, child: object, start: Callable[..., None], /, *args: Any, **kwargs: Any
    ) -> None:
        """Hook for `subprocess.Popen`: put the child's run below the call that starts the child."""
        with _passing_down:
            given = kwargs.get("env")
            variables = os.environ if given is None else given
            is_in_request = isinstance(context.get_value(OUTER_ROOT), OuterRoot)
            is_env_positional = len(args) > _ARGUMENTS_BEFORE_ENV
            if PARENT in variables and (current() is not None or is_in_request) and not is_env_positional:
                parent = replace(self._parent, traceparent=inject().get("traceparent", ""))
                parent.is_inside_tool = parent.is_inside_tool or bool(background.running_tools())
                kwargs["env"] = {**variables, PARENT: as_variable(parent)}
        start(*args, **kwargs)

    def _after_fork(self) -> None:
        self._is_first = False
        self._has_finished = False
        self._forked = None
        self._tally = Tally(self._parent.tally_folder, is_first=False)
        self._inherited_blocks = self._blocks  # they are the parent's to close, so they mustn't be collected
        self._blocks = ExitStack()
        base = current_context()
        if not trace.get_current_span(base).get_span_context().is_valid:
            base = w3c.extract({"traceparent": self._parent.traceparent}, base)
        self._make_root(base)

    # The end

    def _shut_down_provider(
        self, module: ModuleType, provider: object, shut_down: Callable[..., None], /, *args: Any, **kwargs: Any
    ) -> None:
        """Hook for `TracerProvider.shutdown`: end the root while the program's own provider still exports."""
        with _finishing:
            run = run_of(None if self._root.call is None else self._root.call.node)
            if run is not None and run.pipeline.joined is provider:
                self._root.end(None, sys.exc_info()[1] or self._ending.error())
        shut_down(*args, **kwargs)

    def _finish(self, error: BaseException | None) -> bool:
        """End the run and the rerun, and print the closing message. Return whether the rerun has failed."""
        process.notice_fork()
        if self._has_finished:
            return False
        self._has_finished = True
        counts = self._tally.counts
        with _finishing:
            if counts.has_rerun and self._plan.rerun is not None and self._plan.rerun.root_kind == "process":
                self._root.start()
            self._root.end(None, _swallowed_stop() if is_success(error) else error)
        self._close_blocks(error)
        with _finishing:
            if counts.ended and not process.has_exited:
                process.drain()
            if self._plan.spending_file and os.getpid() == self._plan.pid:
                with suppress(OSError):
                    os.remove(self._plan.spending_file)
            if self._is_first:
                return self._report()
        return bool(counts.problem)

    def _close_blocks(self, error: BaseException | None) -> None:
        """Leave the rerun, and note what it raises."""
        # Any other ending gets the blocks' final checks, even a server's at SIGTERM.
        passed = error if type(error) is KeyboardInterrupt or isinstance(error, NotRecorded) else None
        try:
            self._blocks.__exit__(None if passed is None else type(passed), passed, None)
        except Exception as problem:
            raise_if_interruption()
            self._note_problem(with_flags(str(problem)))
        if self._unprinted_stop:
            self._note_problem(with_flags(self._unprinted_stop))
        if self._forked is not None:
            from agentic._launch import reruns

            has_succeeded = is_success(error) and not self._tally.counts.problem
            self._tally.counts.notes = reruns.describe_fork(self._forked, has_succeeded)
            self._tally.share()

    def _report(self) -> bool:
        """Print the closing message for all processes. Return whether one of them has a problem."""
        plan = self._plan
        counts = self._tally.collect()
        is_whole_command = os.getpid() == plan.pid
        problems = [each.problem for each in counts if each.problem]
        has_rerun = any(each.has_rerun for each in counts)
        lines = [note for each in counts for note in each.notes] + closing_lines(counts, plan.folder)
        if plan.rerun is not None and is_whole_command and not has_rerun and not problems:
            problems.append(f"nothing was rerun: the saved run is {plan.rerun.root_name}, and no process was that")
        if problems:
            lines.insert(0, problems[0])
        elif is_whole_command and not lines:
            lines.append("nothing was traced, so no run was saved")
        text = "".join(f"agentic: {escape_unsafe(line)}\n" for line in lines)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):  # the program may have closed or replaced it
                stream.flush()
        with suppress(OSError):
            os.write(2, text.encode(errors="backslashreplace"))
        return bool(problems)


def _swallowed_stop() -> spending.BudgetError | None:
    """Return the error of `--max-cost`, if it has refused this process a request."""
    budget = spending.program.budget
    return None if budget is None or budget.stop_message is None else spending.BudgetError(budget.stop_message)


def _new_tally_folder() -> str:
    """Return the path of a temporary folder, which is made only if a child process has something to tell."""
    temporary = os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp"  # `tempfile` would fix its choice for good
    return os.path.abspath(os.path.join(temporary, f"agentic-run-{os.urandom(8).hex()}"))
