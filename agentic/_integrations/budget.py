"""`budget`: a `with` block that limits what the model calls inside it may spend."""

import math
import sys
import weakref
from contextlib import ExitStack

from opentelemetry import context

from agentic import _checks as check
from agentic._integrations.instrument import instrument, watch_requests
from agentic._tracing import concurrency
from agentic._tracing.current import attached_as_block, current_context
from agentic._tracing.leases import BUDGET
from agentic._tracing.spending import Budget, BudgetError, FinalBudgetError, Limits, budgets_in, innermost

_TRACER_FRAME = True
_count = check.between(0, sys.maxsize)


class budget:
    """Stops a runaway agent. Once a limit is used up, the next request to a model raises `BudgetError` instead.

    It is a `with` or `async with` block, and covers the threads and tasks that start inside. Model calls are recorded
    there, as after `instrument()`. A reply from a saved run is free. Budgets nest.

    Args:
        cost: in US dollars. A call whose price or tokens are unknown uses it up.
        tokens: input and output together. A call whose tokens are unknown uses it up.
        calls: requests to a model, retries included.
    """

    def __init__(self, cost: float | None = None, tokens: int | None = None, calls: int | None = None) -> None:
        self._limits = Limits(
            cost=None if cost is None else _checked_cost(cost),
            tokens=None if tokens is None else _count("tokens", tokens),
            calls=None if calls is None else _count("calls", calls),
        )
        self._budget: Budget | None = None

    def __enter__(self) -> None:
        if self._budget is not None:
            raise RuntimeError("this budget is open already. Call agentic.budget() for each block")
        concurrency.install()
        ambient = current_context()
        self._outer_budgets = budgets_in(ambient)
        opened = Budget(self._limits, innermost(ambient) if self._outer_budgets else None)
        self._watching = ExitStack()
        self._watching.enter_context(watch_requests())
        self._block = ExitStack()
        self._block.enter_context(instrument())
        self._block.enter_context(attached_as_block(context.set_value(BUDGET, opened, ambient), may_span_yield=True))
        self._budget = opened

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        closed = self._budget
        if closed is None:
            return
        self._budget = None
        closed.is_open = False
        self._block.close()
        if closed.stop_message is None:
            self._watching.close()
            return
        # The tasks and threads that were left behind hold the budget, and their requests must be refused too.
        weakref.finalize(closed, self._watching.close)
        if any(outer.stop_message is not None for outer in self._outer_budgets):
            return  # the error stays one that nothing catches, until it leaves the outer block
        if isinstance(error, BudgetError):
            raise FinalBudgetError(closed.stop_message).with_traceback(error.__traceback__) from None
        if error is None or isinstance(error, Exception) or _holds_budget_error(error):
            raise FinalBudgetError(closed.stop_message)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        self.__exit__(kind, error, frames)


def _checked_cost(cost: object) -> float:
    if isinstance(cost, bool) or not isinstance(cost, int | float) or not 0 <= cost < math.inf:
        raise ValueError(f"cost must be a number of US dollars, 0 or more, not {cost!r}")
    return cost


def _holds_budget_error(error: BaseException) -> bool:
    """Whether an error is a `BudgetError`, or an exception group with one in it."""
    return isinstance(error, BudgetError) or any(map(_holds_budget_error, getattr(error, "exceptions", ())))
