"""Tracks the work that a call hands to threads, pools and tasks: which context it gets, and whether it is over."""

import sys
import traceback
import weakref
from collections.abc import Callable
from itertools import islice
from typing import TypeVar

import msgspec
from opentelemetry import context
from opentelemetry.context import Context

from agentic._settings import configuration
from agentic._tracing.current import NODE, SESSION, held
from agentic._tracing.leases import BLOCK, Lender, open_block
from agentic._tracing.run import Run, run_of
from agentic._tree.node import Node
from agentic._tree.node_tables import TableKey
from agentic._values.libraries import is_library
from agentic_exporters.support.guard import Guard

T = TypeVar("T")
following = Guard("follow work into a thread or a task")
_FIRST_SWEEP = 64
_MAX_FRAMES = 12  # between LangGraph's loop and the hook that notes a job


class Job(msgspec.Struct, frozen=True):
    """One thread, task, timer or pool job that a tool has started."""

    is_running: Callable[[], bool]
    modules: list[str] | None = None
    """Those whose code started it or runs in it, if it may be a library's housekeeping."""

    def is_housekeeping(self, application: str) -> bool:
        """Whether only libraries' code is involved, as in a connection pool's cleaner."""
        return self.modules is not None and all(is_library(module, application) for module in self.modules)


class _Work:
    """The leases of a call's threads and, for a tool, the jobs started in it or below it."""

    def __init__(self, node: Node) -> None:
        self.lender = Lender(call=node)
        self.jobs: dict[int, Job] = {}
        self._sweep_at = _FIRST_SWEEP

    def add(self, job: Job) -> None:
        self.jobs[id(job)] = job
        if len(self.jobs) < self._sweep_at:
            return
        for key, earlier in self.jobs.copy().items():
            if not earlier.is_running():
                self.jobs.pop(key, None)
        self._sweep_at = max(_FIRST_SWEEP, 2 * len(self.jobs))


_WORK = TableKey[_Work]()


def is_ours(ambient: Context) -> bool:
    """Whether a context has a call, a session or a block in it."""
    return ambient.get(NODE) is not None or ambient.get(SESSION) is not None or ambient.get(BLOCK) is not None


def is_carried(ambient: Context) -> bool:
    """Whether work that is handed over in this context takes the context along."""
    if not is_ours(ambient):
        return False
    run = run_of(held(ambient, NODE))
    return (run or configuration).settings.propagate_threads


def context_for_thread(ambient: Context) -> Context | None:
    """The context for a thread that starts now. It lasts as long as the nearest running call, or else open block."""
    if not is_carried(ambient):
        return None
    call = _call_of(ambient)
    while call is not None and call.status != "running":
        call = call.parent
    lender = open_block(ambient) if call is None else _work_of(call).lender
    return None if lender is None else lender.lend(ambient).context


def running_tools() -> list[Node]:
    """The tools that the running code is in or below, innermost first."""
    tools = []
    call: Node | None = held(context.get_current(), NODE)
    while call is not None:
        if call.live.is_tool and call.status == "running" and run_of(call) is not None:
            tools.append(call)
        call = call.parent
    return tools


def add_job(tools: list[Node], job: Job) -> None:
    """Note a job on each of these running tools."""
    if tools and not _is_saving_checkpoint():
        for tool in tools:
            _work_of(tool).add(job)


def _is_saving_checkpoint() -> bool:
    """Whether LangGraph is starting a job of its own, as it does to save the result of a tool's `@task`."""
    nearest = islice(traceback.walk_stack(sys._getframe()), _MAX_FRAMES)  # noqa: SLF001
    return any(frame.f_globals.get("__name__") == "langgraph.pregel._loop" for frame, _ in nearest)


def until(work: T, is_done: Callable[[T], bool]) -> Callable[[], bool]:
    """Make the `is_running` function of a future, a task or a thread. It holds that object weakly."""
    reference = weakref.ref(work)

    def is_running() -> bool:
        alive = reference()
        return alive is not None and not is_done(alive)

    return is_running


def call_ended(node: Node, run: Run) -> None:
    """End the leases of the threads that a call started, so that they stop being part of its run."""
    work = run.tables.get(_WORK).get(node.number)
    if work is not None:
        work.lender.close()
        work.jobs.clear()


def has_work_running(node: Node, application: str) -> bool:
    """Whether a call that is ending, or one below it, has started work that isn't over."""
    assert node.live.run is not None
    work = node.live.run.tables.get(_WORK).get(node.number)
    while work is not None and work.jobs:  # a job may start another just before it ends
        for key, job in work.jobs.copy().items():
            if not job.is_housekeeping(application) and job.is_running():
                return True
            work.jobs.pop(key, None)
    return _has_open_call_below(node)


def _has_open_call_below(node: Node) -> bool:
    run = run_of(node)
    if run is None or not node.children:
        return False
    with run.lock:
        open_above = sum(above.status == "running" for above in node.ancestors())
        if run.tree.started - run.tree.ended == open_above + 1:  # nothing else in the run is open
            return False
    return any(each.status == "running" for each in node.walk() if each is not node)


def _call_of(ambient: Context) -> Node | None:
    """Return the call that a context holds, or None. It is None in a forked child too, where the call never ends."""
    call: Node | None = held(ambient, NODE)
    return call if run_of(call) is not None else None


def _work_of(call: Node) -> _Work:
    assert isinstance(call.live.run, Run)
    call.live.run.has_background_work = True
    table = call.live.run.tables.get(_WORK)
    return table.get(call.number) or table.setdefault(call.number, _Work(call))
