"""Holds back a budget's error on an event loop, until the other branches of the run have come to a stop too.

The error cancels those branches. A request that is under way would then be paid for and lost, and a tool would be cut
off halfway. Threads need none of this, as nothing cancels them.
"""

import weakref
from collections.abc import Callable

from agentic._tracing.clock import clock
from agentic._tracing.model_call import ModelCall
from agentic._tracing.spending import BudgetError
from agentic._tree.node import Node

_TRACER_FRAME = True
MAX_WAIT_SECONDS = 60.0
"""A branch may be waiting for the one that was refused, so the wait has an end."""
_POLL_SECONDS = 0.02
_QUIET_POLLS = 5  # a framework takes a moment to get from a reply to its tool, and on to the next request

_tasks: weakref.WeakKeyDictionary[ModelCall, int] = weakref.WeakKeyDictionary()
"""By each admitted model call of an event loop: the id of the task that made it."""
_refused: set[ModelCall] = set()


async def admit_on_loop(call: ModelCall, admit: Callable[[], None]) -> None:
    """Call `admit`. If that raises `BudgetError`, pass it on once nothing else is under way in the call's run."""
    task = _current_task()
    try:
        admit()
    except BudgetError:
        if task is not None and call.caller is not None:
            await _wait_for_others(call, call.caller, task)
        raise
    if task is not None:
        _tasks[call] = task


def _current_task() -> int | None:
    """Return the id of the running task. None on a loop other than asyncio's."""
    import asyncio

    try:
        return id(asyncio.current_task())
    except RuntimeError:
        return None


async def _wait_for_others(call: ModelCall, caller: Node, task: int) -> None:
    import asyncio

    root = [caller, *caller.ancestors()][-1]
    deadline = clock.seconds() + MAX_WAIT_SECONDS
    polls_left = 0
    _refused.add(call)
    try:
        while clock.seconds() < deadline:
            polls_left = _QUIET_POLLS if _is_busy(root, task) else polls_left - 1
            if polls_left <= 0:
                return
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        _refused.discard(call)


def _is_busy(root: Node, task: int) -> bool:
    """Whether a tool or a model call is running below `root`, other than those that can't end before the error."""
    refused = _refused.copy()
    own_streams = [reference() for reference in _tasks.keyrefs()]
    held_up = [*refused, *(call for call in own_streams if call is not None and _tasks.get(call) == task)]
    held_up_ids = {span_id for call in held_up for span_id in (call.call.span_id, call.call.within)}
    callers = {node for call in refused if call.caller is not None for node in (call.caller, *call.caller.ancestors())}
    for node in root.walk():
        if node.status == "running" and node.live.is_tool and node not in callers:
            return True
        if any(call.status == "running" and call.span_id not in held_up_ids for call in node.llm_calls):
            return True
    return False
