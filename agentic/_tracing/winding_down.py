"""Holds back a budget's error on an event loop, until the other branches in that budget have come to a stop too.

The error cancels those branches. A request that is under way would then be paid for and lost, and a tool would be cut
off halfway. A thread needs none of this, as its error cancels no other.
"""

from collections.abc import Callable

from agentic._tracing.clock import clock
from agentic._tracing.model_call import ModelCall
from agentic._tracing.spending import Budget, BudgetError, current_budgets
from agentic._tree.node import Node
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_MAX_WAIT_SECONDS = 60.0  # a branch may be waiting for the one that was refused
_POLL_SECONDS = 0.02
_QUIET_POLLS = 5  # a framework takes a moment to get from a reply to its tool, and on to the next request
_refused: set[ModelCall] = set()


async def admit_on_loop(call: ModelCall, admit: Callable[[], None]) -> None:
    """Call `admit`. If that raises `BudgetError`, pass it on once nothing else is under way in that budget."""
    call.task_id = _current_task_id()
    try:
        admit()
    except BudgetError:
        stopped = next((budget for budget in current_budgets() if budget.stop_message is not None), None)
        if stopped is not None and call.task_id is not None:
            await _wait_for_others(call, stopped)
        raise


def _current_task_id() -> int | None:
    """Return the id of the running task. None on a loop other than asyncio's."""
    import asyncio

    try:
        return id(asyncio.current_task())
    except RuntimeError:
        raise_if_interruption()
        return None


async def _wait_for_others(call: ModelCall, budget: Budget) -> None:
    import asyncio

    deadline = clock.seconds() + _MAX_WAIT_SECONDS
    polls_left = 0
    _refused.add(call)
    try:
        while clock.seconds() < deadline:
            polls_left = _QUIET_POLLS if _is_busy(budget) else polls_left - 1
            if polls_left <= 0:
                return
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        _refused.discard(call)


def _is_busy(budget: Budget) -> bool:
    """Whether a tool or a model call is running in a budget, other than those that a refused request holds up."""
    refused = _refused.copy()
    with budget.lock:
        started = list(budget.started)
    tools = [each for each in started if isinstance(each, Node)]
    calls = [each for each in started if isinstance(each, ModelCall)]
    callers = {node for each in refused if each.caller is not None for node in (each.caller, *each.caller.ancestors())}
    if any(tool.status == "running" and tool not in callers for tool in tools):
        return True
    tasks = {each.task_id for each in refused}  # a stream that one of them was reading won't end
    enclosing = {each.call.within for each in refused}
    return any(each.is_open and each.task_id not in tasks and each.call.span_id not in enclosing for each in calls)
