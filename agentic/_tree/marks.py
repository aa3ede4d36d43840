"""What an application adds to a call by hand: annotations, log lines and scores."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from agentic._values import Count, Snapshotter, decode, encode

# With an exception's event and a session's attributes, these stay within the 128 of each that a span keeps.
MAX_ANNOTATIONS, MAX_LOGS, MAX_SCORES = 32, 100, 25

Time = Annotated[float, msgspec.Meta(ge=0, le=1e10)]


class LogLine(msgspec.Struct, frozen=True):
    """A `logging` record, as its handler formatted it."""

    time: Time
    level: str
    logger: str
    message: str

    def size(self) -> int:
        return len(self.message) + 200


class Score(msgspec.Struct, frozen=True):
    """One rating of a run. Of several with one name, the latest counts."""

    name: str
    value: float | bool | str
    comment: str
    time: Time

    def masked(self, mask: Callable[[str], str]) -> "Score":
        value = mask(self.value) if isinstance(self.value, str) else self.value
        return Score(mask(self.name), value, mask(self.comment), self.time)


class Marks(msgspec.Struct, frozen=True, omit_defaults=True):
    """Those of one call. A change makes a new one, so any thread may read it. Only a root has scores."""

    annotations: dict[str, Any] = {}
    logs: list[LogLine] = []
    scores: list[Score] = []
    dropped_logs: Count = 0
    """How many lines came before those in `logs`."""

    def log_bytes(self) -> int:
        """Roughly what its lines take in memory."""
        return sum(line.size() for line in self.logs)

    def without_values(self) -> "Marks":
        """What is left for those who get none of a call's values: the scores, without their comments."""
        return Marks(scores=[msgspec.structs.replace(score, comment="") for score in self.scores])

    def masked(self, snapshotter: Snapshotter) -> "Marks":
        """Less the secrets that have become known since they were made. Their names may be made from data too."""
        mask = snapshotter.redactor.mask_known
        annotations = decode(snapshotter.remask(encode(self.annotations)))
        logs = [LogLine(line.time, line.level, mask(line.logger), mask(line.message)) for line in self.logs]
        return Marks(annotations, logs, [score.masked(mask) for score in self.scores], self.dropped_logs)


NO_MARKS = Marks()


def latest(scores: list[Score]) -> dict[str, float | bool | str]:
    """The value that counts for each name."""
    return {score.name: score.value for score in scores}
