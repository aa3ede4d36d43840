"""`Evaluator`: picks the cases, makes their trials on one thread or many, and adds them up."""

import contextvars
import gc
import math
import os
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from operator import attrgetter

from opentelemetry import context

from agentic import _checks as check
from agentic._eval import compare
from agentic._eval.calling import Caller
from agentic._eval.cases import pick
from agentic._eval.checks import Check, Checks, by_name
from agentic._eval.connections import unshared_connections
from agentic._eval.guards import Guard, guarded
from agentic._eval.other_spans import unexported_spans
from agentic._eval.results import SUCCEEDED, Case, EvalError, Evaluation, Measures, Stop, Trial
from agentic._eval.source import Source
from agentic._eval.subject import Subject
from agentic._eval.trials import Trials
from agentic._integrations.budget import budget
from agentic._integrations.instrument import watch_requests
from agentic._replay.fork_options import ForkOptions
from agentic._replay.processes import watch_processes
from agentic._settings import configuration
from agentic._store import eval_folder, log_folder
from agentic._tracing.current import OUTER_ROOT, attached, current_context
from agentic._tracing.leases import BUDGET
from agentic._tracing.spending import BudgetError, current_budgets
from agentic._tracing.tracer import tracer
from agentic._values import LoadError
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_PATIENCE = 3.0  # seconds for which the trials that are under way may end after Ctrl-C
_POLL = 0.2  # seconds. On Windows, Ctrl-C doesn't end a wait
_COLLECT_EVERY = 100  # trials. A tree is a cycle, and Python looks for old cycles too seldom once an SDK is loaded
_STRAY = "on a thread that belongs to no case. Start that thread's work with agentic.bind()"


@dataclass(frozen=True)
class Options:
    """The arguments of `evaluate()` that say how to run the cases."""

    fork: ForkOptions
    tolerance: float = 0.0
    repeat: int = 1
    jobs: int = 1
    max_cost: float | None = None

    def __post_init__(self) -> None:
        check.between(1, 10_000)("repeat", self.repeat)
        check.between(1, 1000)("jobs", self.jobs)
        for name, value in (("tolerance", self.tolerance), ("max_cost", self.max_cost or 0)):
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise ValueError(f"{name} must be a number, 0 or more, not {value!r}")


class Evaluator:
    """One evaluation. Making it picks the cases, and `run()` tries them."""

    def __init__(
        self,
        call: Callable[..., object],
        checks: Iterable[Check] | Mapping[str, Check],
        source: Source,
        options: Options,
    ) -> None:
        if tracer.is_capturing:
            raise EvalError("an evaluation saves its runs, which it can't do inside capture()")
        self.subject = Subject(call)
        self._checks = by_name(checks)
        self._options = options
        log_dirs = log_folder.named_folders([source.log_dir] if source.log_dir else source.folders)
        self._folder = eval_folder.inside(log_dirs[0])
        if not any(os.path.dirname(os.path.realpath(file)) == self._folder for file in source.files):
            eval_folder.make_room(self._folder, configuration.settings.max_log_bytes)
        self.picked = pick(self.subject, source, self._folder)
        self._readable = [case for case in self.picked.cases if not case.trials]
        self.trial_count = len(self._readable) * options.repeat

    def notes(self) -> list[str]:
        """Return what the user should know before the trials begin."""
        return [
            f"every saved run passes another value for {name} than its default, so that default isn't tried"
            for name in self.picked.hidden_defaults
        ]

    def run(self, on_trial: Callable[[], object] = lambda: None) -> Evaluation:
        """Make the trials, and call `on_trial` after each. Ctrl-C or the budget ends that early."""
        options = self._options
        disk.prepare_folder(self._folder)
        tracer.pipeline()  # which joins the application's provider, so that other libraries' model calls are seen
        guard = Guard(options.fork, _STRAY)
        apart = context.Context({BUDGET: current_context().get(BUDGET), OUTER_ROOT: False})  # from any running call
        with suppress(BudgetError), attached(apart), budget(cost=options.max_cost), ExitStack() as stack:
            outside = current_context()
            # Each fork holds the first two as well. Held here, they aren't put on and taken off for each.
            for block in (watch_requests(), watch_processes(), unshared_connections(), unexported_spans()):
                stack.enter_context(block)
            stack.enter_context(guarded(guard, self._folder))
            caller = Caller()
            stack.callback(caller.close)
            checks = Checks(self._checks, caller, outside)
            work = _Work(Trials(self.subject, options.fork, caller, checks), checks, self._folder, on_trial)
            work.do(self._units(), options.jobs)
        return self._evaluation(work, guard)

    def _units(self) -> Iterator["_Unit"]:
        """Yield the trials to make. Every case gets its first before any gets its second."""
        for number in range(self._options.repeat):
            for case in self._readable:
                yield _Unit(case, is_first=number == 0)

    def _evaluation(self, work: "_Work", guard: Guard) -> Evaluation:
        cases = self.picked.cases
        for case in cases:
            problem = work.problems_before.get(case.file)
            for trial in case.trials:
                if problem and trial.is_judged:
                    trial.outcome = "check failed"
                    trial.problem = f"on the saved run, {problem}"
        checks = {name: compare.of_check(name, cases) for name in (SUCCEEDED, *self._checks)}
        failures = compare.failures(checks, cases, self._options.tolerance)
        if guard.refusal:
            failures.append(guard.refusal)
        made = sum(len(case.trials) for case in self._readable)
        stopped: Stop = ""
        if made < self.trial_count:
            stopped = "interrupted" if work.is_interrupted else "budget"
            failures.append(f"it stopped after {made:,} of {self.trial_count:,} runs: {work.why_stopped()}")
        return Evaluation(
            failures=failures,
            checks=checks,
            cost=compare.of_usage(attrgetter("cost"), cases),
            tokens=compare.of_usage(attrgetter("tokens"), cases),
            changed_tool_calls=compare.of_tool_calls(cases),
            paid=work.budgets[-1].usage,
            stopped=stopped,
            folder=self._folder,
            cases=cases,
        )


@dataclass(frozen=True)
class _Unit:
    """One trial to make. The first of a case also measures the saved run."""

    case: Case
    is_first: bool


class _Work:
    """Makes trials, and adds each to its case. Make it inside the evaluation's budget."""

    def __init__(self, trials: Trials, checks: Checks, folder: str, on_trial: Callable[[], object]) -> None:
        self.budgets = current_budgets()
        self.is_interrupted = False
        self.problems_before: dict[str, str] = {}  # by file: why a check failed on the saved run
        self._trials = trials
        self._checks = checks
        self._folder = folder
        self._on_trial = on_trial
        self._lock = new_lock()
        self._is_over = False
        self._made = 0

    def why_stopped(self) -> str:
        """Return why no more requests are sent, or an empty text."""
        return next((each.stop_message for each in self.budgets if each.stop_message), "")

    def do(self, units: Iterator[_Unit], jobs: int) -> None:
        """Make the trials. One job runs on this thread, where the program has made its connections."""
        threads: list[threading.Thread] = []
        try:
            if jobs == 1:
                self._work(units)
            else:
                self._work_on_threads(units, jobs, threads)
        except KeyboardInterrupt:
            self.is_interrupted = True
            self.budgets[-1].stop_message = "it was interrupted"  # so that the trials under way send no more requests
            deadline = time.monotonic() + _PATIENCE
            with suppress(KeyboardInterrupt):
                for thread in threads:
                    thread.join(max(deadline - time.monotonic(), 0))
        finally:
            with self._lock:
                self._is_over = True

    def _work_on_threads(self, units: Iterator[_Unit], jobs: int, threads: list[threading.Thread]) -> None:
        ambient = current_context()
        endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

        def work(variables: contextvars.Context) -> None:
            try:
                variables.run(self._work_in, ambient, units)
            except BaseException as error:
                endings.put(error)
            else:
                endings.put(None)

        for _ in range(jobs):
            thread = threading.Thread(target=work, args=(contextvars.copy_context(),), name="agentic-eval", daemon=True)
            thread.start()
            threads.append(thread)
        running = jobs
        while running:
            with suppress(queue.Empty):
                error = endings.get(timeout=_POLL)
                running -= 1
                if error is not None:
                    raise error

    def _work_in(self, ambient: context.Context, units: Iterator[_Unit]) -> None:
        # A thread that is left behind after Ctrl-C must still keep its runs apart.
        with attached(ambient), tracer.divert(self._folder, is_private=False):
            self._work(units)

    def _work(self, units: Iterator[_Unit]) -> None:
        while not (self._is_over or self.why_stopped()):
            with self._lock:
                unit = next(units, None)
            if unit is None:
                return
            with suppress(BudgetError):
                self._do(unit)

    def _do(self, unit: _Unit) -> None:
        case = unit.case
        before: Measures | None = None
        problem = ""
        try:
            trial = self._trials.make(case.file)
            if unit.is_first:
                before, problem = self._checks.measure(case.file)
        except (LoadError, OSError) as error:  # as when the run has been pruned meanwhile
            raise_if_interruption()
            trial = Trial("can't be restored", str(error))
        may_be_stopped = (problem or trial.outcome != "ok") and self.why_stopped()  # the program may hide the error
        with self._lock:
            if self._is_over or may_be_stopped:
                return
            case.trials.append(trial)
            case.before = before or case.before
            if problem:
                self.problems_before[case.file] = problem
            self._made += 1
            is_collection_due = self._made % _COLLECT_EVERY == 0
        if is_collection_due:
            gc.collect()
        self._on_trial()
