"""What an evaluation gives: an `Evaluation`, with a `Case` for each saved run and a `Trial` for each new one."""

from dataclasses import dataclass, field
from typing import Literal

from agentic._tree.usage import Usage

SUCCEEDED = "succeeded"
"""The name of the check that is always applied."""
Value = bool | float | None
"""What a check gave. None if it gave nothing that can be used."""
Outcome = Literal["ok", "crashed", "diverged", "can't be restored", "check failed"]
Stop = Literal["", "interrupted", "budget"]


class EvalError(ValueError):
    """An evaluation can't begin. The message names the cause."""


@dataclass(slots=True)
class Measures:
    """What was measured of one run. The cost and the tokens include reused replies, and are None if unknown."""

    checks: dict[str, Value] = field(default_factory=dict)
    cost: float | None = None
    tokens: int | None = None
    error_type: str = ""
    """The class of the error with which the run ended, if any."""


@dataclass(slots=True)
class Trial:
    """One fork of a saved run."""

    outcome: Outcome
    problem: str = ""
    """Why the outcome isn't "ok"."""
    file: str | None = None
    """The new run's `.jsonl`, if a run was made."""
    after: Measures = field(default_factory=Measures)
    changed_tool_calls: int = 0
    untried: list[str] = field(default_factory=list)
    """The names of the tools that got their recorded results, so that the model calls inside them weren't tried."""

    @property
    def is_judged(self) -> bool:
        """Whether the trial shows what the changed program does with its case."""
        return self.outcome in ("ok", "crashed")

    @property
    def is_restored(self) -> bool:
        """Whether the saved run had all that the trial needed. If not, the trial says nothing about the change."""
        return self.outcome != "can't be restored"


@dataclass(slots=True)
class Case:
    """One saved run, and its trials. It has none if the evaluation was stopped before its turn."""

    file: str
    trace_id: str = ""
    before: Measures | None = None
    trials: list[Trial] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)
    """The checks whose mean over the trials is lower than before."""


@dataclass(frozen=True)
class Comparison:
    """The means of one figure before and after, over the cases that have both. They are None if no case has."""

    cases: int
    before: float | None = None
    after: float | None = None
    difference: float | None = None
    interval: tuple[float, float] | None = None
    """The 95% confidence interval of the difference."""
    is_share: bool = False
    """Whether the values are bools, so that a mean is the share of True."""


@dataclass(frozen=True)
class Evaluation:
    """The result of `evaluate()`. It is true if it has passed."""

    failures: list[str]
    """Why it hasn't passed, in a sentence for each reason."""
    checks: dict[str, Comparison]
    cost: Comparison
    tokens: Comparison
    changed_tool_calls: Comparison
    paid: Usage
    """What was really spent: without the reused replies, and with the model calls of checks."""
    stopped: Stop
    folder: str
    """Where the new runs are."""
    cases: list[Case] = field(repr=False)

    @property
    def passed(self) -> bool:
        """Whether every case was tried, and nothing got worse by more than the tolerance."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed
