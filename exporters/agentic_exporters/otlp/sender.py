"""Decides what to send again, in which pieces, and when.

One rule covers every failure, since a status doesn't tell an outage from a bad span: Jaeger answers 503 to both, and a
proxy may answer 400 to both. A request that fails again is halved, and waits apart from the spans that haven't been
tried. A span is given up only if it keeps failing alone while other requests pass.

Its last try goes just ahead of new spans, which must then pass. Otherwise a limit on the rate of requests could always
fall on the retry, and make a good span look bad.
"""

import random
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from opentelemetry import context

from agentic_exporters.otlp.cutting import within_limits
from agentic_exporters.otlp.item import Item, Limits, Outcome, Transport, Verdict
from agentic_exporters.otlp.outbox import Claim

ANSWER_UNREAD = "Python is shutting down, and can't read the answer"
_MIN_PAUSE = 0.1
_MAX_PAUSE = 15.0
_MAX_ASKED_PAUSE = 600.0
_STRIKES_TO_GIVE_UP = 5
_FAILURES_TO_GIVE_UP = 10
_SIZE_LIMIT_SECONDS = 60.0
_MAX_CAUSE = 300
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?\S+")
_jitter = random.SystemRandom()  # not the shared generator, which the application may have seeded

Clock = Callable[[], float]


@dataclass
class Evidence:
    """What shows that a lone span is at fault, and not the collector."""

    strikes: int = 0
    """How often it has failed although another request had passed since its last try."""
    failures: int = 0
    """All its failures from the first strike on."""
    last_cause: str = ""

    def is_enough(self) -> bool:
        return self.strikes >= _STRIKES_TO_GIVE_UP and self.failures >= _FAILURES_TO_GIVE_UP


@dataclass(eq=False)
class Batch:
    """The spans of one request, and how sending them has gone."""

    items: list[Item]
    claim: Claim | None = None
    """The file of the outbox that they come from."""
    is_suspect: bool = False
    """Whether it has failed, or is part of a batch that has."""
    failures: int = 0
    passes_at_failure: int = 0
    """How many requests had passed when it last failed."""
    was_too_large: bool = False
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = sum(len(item.span) for item in self.items)

    def halves(self) -> "list[Batch]":
        middle = len(self.items) // 2
        return [Batch(part, self.claim, self.is_suspect) for part in (self.items[:middle], self.items[middle:])]

    def has_failed_alone(self) -> bool:
        return len(self.items) == 1 and self.failures > 0


class Backoff:
    """A pause that doubles with each failure in a row."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pause = 0.0
        self._soonest = 0.0
        self._until = 0.0

    def remaining(self) -> float:
        return self._until - self._clock()

    def lengthen(self) -> None:
        self._pause = min(self._pause * 2 or _MIN_PAUSE, _MAX_PAUSE)
        scale = _jitter.uniform(0.8, 1.2)
        self._soonest = self._clock() + _MIN_PAUSE * scale
        self._until = self._clock() + self._pause * scale

    def reset(self) -> None:
        """The shortest pause still holds, so that flushing in a loop makes no storm."""
        self._pause = 0.0
        self._until = self._soonest


class SizeLimit:
    """The size of a request that the collector is expected to take. It is forgotten after a while, as it may rise."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._size = 0
        self._largest_taken = 0
        self._until = 0.0

    def get(self) -> int:
        return self._size if self._clock() < self._until else sys.maxsize

    def note_taken(self, batch: Batch) -> None:
        self._largest_taken = max(self._largest_taken, batch.size)
        if batch.was_too_large:
            self._until = 0.0

    def note_too_large(self, batch: Batch) -> None:
        if self._largest_taken >= batch.size:
            self._largest_taken = 0
        self._size = max(batch.size // 2, self._largest_taken)
        self._until = self._clock() + _SIZE_LIMIT_SECONDS


class Sender:
    """Holds the batches that have been taken from the queue until each is settled. One thread at a time sends.

    First tries and retries take turns, and each kind has its own pause, so a span that always fails delays no new ones.
    `settle` is told of each batch that is done with, how many of its spans are lost, and why.
    """

    def __init__(
        self, transport: Transport, settle: Callable[[Batch, int, str], None], clock: Clock = time.monotonic
    ) -> None:
        self.transport = transport
        self.untried: deque[Batch] = deque()
        self.suspects: list[Batch] = []
        self.delivered = 0
        self.last_error = ""
        self.size_limit = SizeLimit(clock)
        self._settle = settle
        self._clock = clock
        self._first_tries = Backoff(clock)
        self._retries = Backoff(clock)
        self._asked_until = 0.0
        self._passes = 0
        self._has_just_passed = False
        self._has_just_retried = False
        self._evidence: dict[Batch, Evidence] = {}
        self._last_tries: set[Batch] = set()  # the next first try decides on these

    def batches(self) -> list[Batch]:
        return [*self.untried, *self.suspects]

    def keep_only(self, kept: set[Batch]) -> None:
        self.untried = deque(batch for batch in self.untried if batch in kept)
        self.suspects = [batch for batch in self.suspects if batch in kept]
        self._evidence = {batch: evidence for batch, evidence in self._evidence.items() if batch in kept}
        self._last_tries &= kept

    def first_try_pause(self) -> float:
        """The seconds until spans that haven't been tried may go."""
        return max(self._first_tries.remaining(), self._asked_until - self._clock())

    def retry_pause(self) -> float:
        """The seconds until a suspect may go."""
        return max(self._retries.remaining(), self._asked_until - self._clock())

    def hurry(self) -> None:
        """Try soon, unless the collector has asked for a pause."""
        self._first_tries.reset()
        self._retries.reset()

    def wants_new_spans(self) -> bool:
        return not self.untried and self.first_try_pause() <= 0

    def next_batch(self) -> Batch | None:
        """Take out the batch whose turn it is, if any may go now."""
        while (batch := self._next_in_turn()) is not None:
            if batch.size <= self.size_limit.get() or len(batch.items) == 1:
                self._has_just_retried = batch.is_suspect
                return batch
            self._split(batch)
        return None

    def attempt(self, batch: Batch, limits: Limits) -> Outcome:
        # Keeps instrumented clients from tracing the export itself. They all read this key; the SDK's is private.
        token = context.attach(context.set_value("suppress_instrumentation", True))
        try:
            return self.transport.send([within_limits(item, limits) for item in batch.items])
        except Exception as error:
            if isinstance(error, ImportError) and sys.is_finalizing():  # urllib3 imports once a request has gone
                return Outcome(Verdict.FAILED, ANSWER_UNREAD)
            cause = str(error) if isinstance(error, OSError | ImportError) else type(error).__name__
            return Outcome(Verdict.FAILED, cause)
        finally:
            context.detach(token)

    def act_on(self, outcome: Outcome, batch: Batch) -> None:
        """`batch` is the one that `next_batch` gave."""
        cause = _for_log(outcome.cause)
        if outcome.verdict is Verdict.ACCEPTED:
            self._note_pass(batch)
            rejected = min(max(outcome.rejected, 0), len(batch.items))
            self.delivered += len(batch.items) - rejected
            self._settle(batch, rejected, f"it rejected {rejected} spans: {cause}")
            return
        self._asked_until = self._clock() + min(outcome.wait or 0, _MAX_ASKED_PAUSE)
        batch.was_too_large = outcome.verdict is Verdict.TOO_LARGE
        if batch.was_too_large and len(batch.items) > 1:
            self.size_limit.note_too_large(batch)  # it shrinks each time, so this needs no pause
            self._split(batch)
        else:
            self._note_failure(batch, cause or "no answer")

    def _next_in_turn(self) -> Batch | None:
        may_try = bool(self.untried) and self.first_try_pause() <= 0
        may_retry = bool(self.suspects) and self.retry_pause() <= 0
        if may_try:
            for batch, evidence in self._evidence.items():
                if evidence.is_enough() and batch not in self._last_tries:
                    self._last_tries.add(batch)
                    self.suspects.remove(batch)
                    return batch
        if may_try and (self._has_just_retried or not may_retry):
            return self.untried.popleft()
        if may_retry:
            batch = min(self.suspects, key=lambda suspect: suspect.failures)
            self.suspects.remove(batch)
            return batch
        return None

    def _split(self, batch: Batch) -> None:
        if batch.is_suspect:
            self.suspects += batch.halves()
        else:
            self.untried.extendleft(reversed(batch.halves()))

    def _note_pass(self, batch: Batch) -> None:
        self._passes += 1
        self._has_just_passed = True
        self.last_error = ""
        self.size_limit.note_taken(batch)
        self.hurry()
        if batch.failures:  # the collector fails on good spans too, so the other failures prove nothing
            self._evidence.clear()
            self._last_tries.clear()
        for bad, evidence in self._end_last_tries():
            self.suspects.remove(bad)
            self._settle(bad, 1, f"it keeps failing on one span while others pass ({evidence.last_cause})")

    def _note_failure(self, batch: Batch, cause: str) -> None:
        is_halved = batch.is_suspect and len(batch.items) > 1
        if not batch.is_suspect:
            self._first_tries.lengthen()
            self._end_last_tries()  # it may be an outage
        if not (is_halved and self._has_just_passed):  # a search for a bad span goes on at once while halves pass
            self._retries.lengthen()
        self._has_just_passed = False
        self.last_error = cause
        if is_halved:
            self._split(batch)
            return
        if batch.has_failed_alone():
            self._add_evidence(batch, cause)
        batch.is_suspect = True
        batch.failures += 1
        batch.passes_at_failure = self._passes
        self.suspects.append(batch)

    def _add_evidence(self, batch: Batch, cause: str) -> None:
        evidence = self._evidence.setdefault(batch, Evidence())
        evidence.last_cause = cause
        if batch.passes_at_failure != self._passes:
            evidence.strikes += 1
        if evidence.strikes:
            evidence.failures += 1

    def _end_last_tries(self) -> list[tuple[Batch, Evidence]]:
        """The spans that have just failed their last try. Their evidence is used up."""
        ended = [(batch, self._evidence.pop(batch)) for batch in self._last_tries]
        self._last_tries.clear()
        return ended


def _for_log(cause: str) -> str:
    """One short line, with no control characters, and no URL's credentials or query."""
    line = " ".join(cause.split())
    printable = "".join(filter(str.isprintable, line))
    return _URL_SECRETS.sub("", printable)[:_MAX_CAUSE]
