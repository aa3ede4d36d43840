"""What the user has said of the calls in doubt, and the stop that a doubt causes otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentic._replay.errors import RecoveryError


class NewCallError(RecoveryError):
    """The `RecoveryError` at a call that the record doesn't have. The next recovery knows the call by this type."""

    __module__ = "agentic"


@dataclass(frozen=True)
class Choices:
    """The arguments `rerun` and `results` of `recover()`."""

    rerun: Sequence[str]
    results: Mapping[str, Any]

    def lets_run(self, name: str, label: str = "") -> bool:
        """Whether a call may run. A result that is given for it outweighs its tool's name in `rerun`."""
        return label not in self.results and (name in self.rerun or label in self.rerun)


class Stopper:
    """Holds a recovery's first stop. After it, no tool runs and no model is asked."""

    def __init__(self) -> None:
        self.message: str | None = None
        self.unsaved = ""
        """The end of the message. Only the error that leaves the block has it, so the run doesn't save it."""

    def check(self) -> None:
        if self.message is not None:
            raise RecoveryError(self.message)

    def stop(self, message: str, kind: type[RecoveryError] = RecoveryError, unsaved: str = "") -> RecoveryError:
        """Stop the recovery, and return the error to raise."""
        if self.message is not None:
            return RecoveryError(self.message)
        self.message = message
        self.unsaved = unsaved
        return kind(message)
