"""Counts what model calls spend against the open budgets, and refuses a request once one is used up.

The innermost `Budget` travels in the OpenTelemetry context, and each knows the budget around it.
`_integrations/budget.py` has the public `with` block.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

import msgspec
from opentelemetry import context

from agentic._tracing.leases import BUDGET
from agentic._tree.llm_call import LLMCall
from agentic._tree.usage import Usage
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.weak import WeakSet

_TRACER_FRAME = True
_ERROR_TYPE = "agentic.BudgetError"
T = TypeVar("T")


class BudgetError(BaseException):
    """A `budget()` is used up, so a request to a model was not sent.

    Inside the block it is no `Exception`, so that no SDK retries it and no tool loop hands it to the model. The one
    that leaves the block is, so that a worker can catch it as it would any other.
    """

    __module__ = "agentic"


class FinalBudgetError(BudgetError, Exception):
    """The `BudgetError` that leaves the `budget()` block, and that is an `Exception` too."""

    __module__ = "agentic"
    __qualname__ = "BudgetError"

    def __reduce__(self) -> tuple[object, ...]:
        return _final, self.args


def _final(*args: object) -> FinalBudgetError:
    """Unpickle a `FinalBudgetError`, whose public name leads to its base class."""
    return FinalBudgetError(*args)


def call_as_job(function: Callable[..., T], /, *args: object, **kwargs: object) -> T:
    """Run a job of a `multiprocessing` pool, which would hang if an error that is no `Exception` killed its worker."""
    try:
        return function(*args, **kwargs)
    except BudgetError as error:
        raise FinalBudgetError(*error.args).with_traceback(error.__traceback__) from None


class Spent(msgspec.Struct, frozen=True):
    """What one request has spent: its usage, or else its method and path, if its tokens can't be seen."""

    usage: Usage | None = None
    unrecorded_request: str = ""


class Limits(msgspec.Struct, frozen=True):
    """The arguments of `budget()`. None is no limit."""

    cost: float | None
    tokens: int | None
    calls: int | None

    def names(self) -> dict[str, str]:
        """Return the words by which an error names each limit that is set."""
        names = {}
        if self.cost is not None:
            names["cost"] = f"the budget of {_dollars(self.cost)}"
        if self.tokens is not None:
            names["tokens"] = f"the budget of {_counted(self.tokens, 'token')}"
        if self.calls is not None:
            names["calls"] = f"the budget of {_counted(self.calls, 'model call')}"
        return names


class Budget:
    """One `budget()` block: its limits, and what has been spent in it. Any thread may use it."""

    def __init__(self, limits: Limits, outer: Budget | None) -> None:
        self.limits = limits
        self.outer = outer
        self.lock: threading.RLock = new_lock() if outer is None else outer.lock
        """Nested budgets share one lock, as a request is admitted by all of them or by none."""
        self.is_open = True
        self.stop_message: str | None = None
        """Why a request was refused, once one has been."""
        self.calls = 0
        self.usage = Usage(cost=0.0)
        self.unrecorded_request = ""
        """The method and path of a request to a model whose tokens can't be seen, once one has been sent."""
        self.started: WeakSet[object] = WeakSet()
        """The tools' nodes and the `ModelCall`s of the block, which a stop waits for. The lock guards the set."""

    def add(self, spent: Spent) -> None:
        """Add what a request has spent. The caller holds the lock."""
        if spent.usage is not None:
            self.usage += spent.usage
        self.unrecorded_request = self.unrecorded_request or spent.unrecorded_request

    def stop(self, message: str) -> None:
        """Refuse every request from now on, for this reason."""
        self.stop_message = message

    def why_used_up(self, is_counted: bool) -> str | None:
        """Return why another request must be refused, or None. `is_counted` says that `calls` has it already."""
        if self.stop_message is not None:
            return self.stop_message
        limits = self.limits
        usage = self.usage
        if limits.calls is not None and self.calls >= limits.calls and not is_counted:
            return f"{limits.names()['calls']} is used up"
        if limits.tokens is not None and usage.total_tokens >= limits.tokens:
            return f"{limits.names()['tokens']} is used up: {usage.total_tokens:,} were spent"
        # Sums of prices are rounded, or ten calls of $0.10 would fall just short of $1.
        if limits.cost is not None and round(usage.known_cost, 12) >= limits.cost:
            return f"{limits.names()['cost']} is used up: {_dollars(usage.known_cost)} was spent"
        return self._why_unknown()

    def _why_unknown(self) -> str | None:
        """Return why the spending can't be compared with a limit, or None if it can."""
        usage = self.usage
        if self.unrecorded_request:
            cause = f"{self.unrecorded_request} asked a model in a form whose tokens aren't recorded"
        elif usage.missing_tokens:
            cause = (
                f"a call of {', '.join(usage.missing_tokens)} reported no token counts. Read each stream to its end, "
                "and give OpenAI's chat streams stream_options={'include_usage': True}"
            )
        elif usage.missing_prices and self.limits.cost is not None:
            cause = f"no price is known for {', '.join(usage.missing_prices)}. Set one with configure(prices=…)"
        else:
            return None
        names = self.limits.names()
        name = names.get("cost") or names.get("tokens")
        return None if name is None else f"{name} can't be kept: {cause}"


class _Program:
    """What binds all the code of this process, whatever its context."""

    budget: Budget | None = None
    """The budget of `agentic run --max-cost`."""


program = _Program()


def innermost(ambient: Mapping[str, object]) -> Budget | None:
    """Return the innermost budget of a context, even if its block has ended."""
    found = ambient.get(BUDGET)
    return found if isinstance(found, Budget) else program.budget


def budgets_in(ambient: Mapping[str, object]) -> list[Budget]:
    """Return the budgets that bind the code in this context, outermost first.

    A budget ends with its block. But one that has stopped goes on refusing the tasks and threads that were left behind.
    """
    budgets = []
    budget = innermost(ambient)
    while budget is not None:
        if budget.is_open or budget.stop_message is not None:
            budgets.append(budget)
        budget = budget.outer
    return budgets[::-1]


def current_budgets() -> list[Budget]:
    """Return the budgets that bind the running code, outermost first."""
    return budgets_in(context.get_current())


def note_started(budgets: list[Budget], call: object) -> None:
    """Tell these budgets of a tool's node or a `ModelCall` that has started."""
    for budget in budgets:
        with budget.lock:
            budget.started.add(call)


def _admit(budgets: list[Budget], counted: Collection[Budget] = ()) -> None:
    """Count one request in each budget that hasn't `counted` it, or raise for the outermost that is used up."""
    with budgets[0].lock:
        for budget in budgets:
            message = budget.why_used_up(budget in counted)
            if message is not None:
                budget.stop(message)
                raise BudgetError(message)
        for budget in budgets:
            if budget not in counted:
                budget.calls += 1


def admit_unrecorded(budgets: list[Budget], request: str) -> None:
    """Count a request whose tokens can't be seen, or raise `BudgetError`. `request` is its method and path."""
    with budgets[0].lock:
        _admit(budgets)
        for budget in budgets:
            budget.add(Spent(unrecorded_request=request))


class Charge:
    """The account of one model call with its budgets.

    A `Runtime`'s call may send HTTP requests or ask other runtimes. It counts as one call with the first of those, and
    each further one is a call of its own. `outer` is the charge of the model call that this one is made in.
    """

    def __init__(self, budgets: list[Budget], outer: Charge | None) -> None:
        self._budgets = budgets
        self._outer = outer
        self._counted_ahead: list[Budget] = []  # those that have counted a request which hasn't been seen yet

    def admit_runtime(self) -> None:
        """Count a `Runtime`'s call before it asks the model, or raise `BudgetError`."""
        self.admit_request()
        self._counted_ahead = self._budgets

    def admit_request(self) -> None:
        """Count a request before it is sent, or raise `BudgetError`."""
        with self._budgets[0].lock:
            _admit(self._budgets, self._take_counted_ahead())

    def _take_counted_ahead(self) -> list[Budget]:
        counted = self._counted_ahead
        self._counted_ahead = []
        if counted or self._outer is None:
            return counted
        return self._outer._take_counted_ahead()  # noqa: SLF001

    def settle(self, usage: Usage | None) -> None:
        """Add what the call has spent, now that it has ended."""
        with self._budgets[0].lock:
            self._counted_ahead = []
            self._outer = None
            if usage is not None:
                for budget in self._budgets:
                    budget.add(Spent(usage))


def was_refused(call: LLMCall) -> bool:
    """Whether a saved model call is one that a budget refused, so that no request was sent."""
    return call.error_type == _ERROR_TYPE


def refuse_again(message: str) -> BudgetError:
    """Return the error of a saved refusal, and stop the open budget that has the limit which the message names."""
    for budget in reversed(current_budgets()):
        if any(message.startswith(f"{name} ") for name in budget.limits.names().values()):
            budget.stop(message)
            break
    return BudgetError(message)


def _dollars(amount: float) -> str:
    """Return an amount with two decimals, or with more if it has them."""
    whole, _, decimals = f"{amount:,.6f}".partition(".")
    return f"${whole}.{decimals.rstrip('0'):0<2}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
