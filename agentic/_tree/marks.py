"""Marks: the annotations, log lines and scores that an application adds to a call."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from agentic._values import Count, Snapshotter, decode, encode

# With an exception's event and a session's attributes, these stay within the 128 of each that a span keeps.
MAX_ANNOTATIONS = 32
MAX_LOGS = 100
MAX_SCORES = 25

Time = Annotated[float, msgspec.Meta(ge=0, le=1e10)]


class LogLine(msgspec.Struct, frozen=True):
    """A `logging` record, as its handler formatted it."""

    time: Time
    level: str
    logger: str
    message: str

    def size(self) -> int:
        """Return roughly how much memory the line takes."""
        return len(self.message) + 200


class Score(msgspec.Struct, frozen=True):
    """One rating of a run. Of several with one name, the latest counts."""

    name: str
    value: float | bool | str
    comment: str
    time: Time

    def masked(self, mask: Callable[[str], str]) -> "Score":
        """Return a copy with `mask` applied to each text."""
        value = mask(self.value) if isinstance(self.value, str) else self.value
        return Score(mask(self.name), value, mask(self.comment), self.time)


class Marks(msgspec.Struct, frozen=True, omit_defaults=True):
    """The annotations, log lines and scores of one call. Only a root has scores.

    A change makes a new object, so any thread may read one.
    """

    annotations: dict[str, Any] = {}
    logs: list[LogLine] = []
    scores: list[Score] = []
    dropped_logs: Count = 0
    """How many lines came before those in `logs`."""

    def log_bytes(self) -> int:
        """Return roughly how much memory the log lines take."""
        return sum(line.size() for line in self.logs)

    def without_values(self) -> "Marks":
        """Return the marks for an output that gets no values: only the scores, without their comments."""
        return Marks(scores=[msgspec.structs.replace(score, comment="") for score in self.scores])

    def masked(self, snapshotter: Snapshotter) -> "Marks":
        """Return the marks without the secrets learnt since. Names are masked too, as they may be data."""
        mask = snapshotter.redactor.mask_known
        annotations = decode(snapshotter.remask(encode(self.annotations)))
        logs = [LogLine(line.time, line.level, mask(line.logger), mask(line.message)) for line in self.logs]
        return Marks(annotations, logs, [score.masked(mask) for score in self.scores], self.dropped_logs)


NO_MARKS = Marks()


def latest(scores: list[Score]) -> dict[str, float | bool | str]:
    """Return the latest value of each score, by name."""
    return {score.name: score.value for score in scores}
