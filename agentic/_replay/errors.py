"""The errors of a replay, a fork and a recovery."""

from agentic._runtime.intercept import InterceptorError


class ReplayError(AssertionError, InterceptorError):
    """A replayed run differs from the saved one. The message has the call's path and the difference."""

    is_outcome_lost = False
    """Whether the saved run is at fault: a tool's outcome, or the function's arguments, can't be given again."""


class RecoveryError(BaseException):
    """A recovery can't safely go on. The message has the call's path and the way out.

    Inside `recover()` it is no `Exception`, so that no tool loop hands it to the model. The one that leaves the
    block is, so that a worker can catch it as it would any other.
    """

    __module__ = "agentic"


class FinalRecoveryError(RecoveryError, Exception):
    """The `RecoveryError` that leaves the `recover()` block, and that is an `Exception` too."""

    __module__ = "agentic"
    __qualname__ = "RecoveryError"

    def __reduce__(self) -> tuple[object, ...]:
        return _final, self.args


class NewCallError(RecoveryError):
    """The `RecoveryError` at a call that the record doesn't have. The next recovery knows the call by this type."""

    __module__ = "agentic"


class NotRestorable(Exception):
    """A recorded outcome can't be given again. The message says why."""


def _final(*args: object) -> FinalRecoveryError:
    """Unpickle a `FinalRecoveryError`, whose public name leads to its base class."""
    return FinalRecoveryError(*args)
