"""Decides what to send again, in which pieces, and when.

One rule covers every failure, since a status doesn't tell an outage from a bad span: Jaeger answers 503 to both, and a
proxy may answer 400 to both. A request that fails again is halved, and waits apart from the spans that haven't been
tried. A span is given up only if it keeps failing alone while other requests pass.

A span's last try goes just ahead of new spans, which must then pass. Otherwise a limit on the rate of requests could
always fall on the retry, and make a good span look bad.
"""

import random
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec
from opentelemetry import context

from agentic_exporters.otlp.cutting import within_limits
from agentic_exporters.otlp.item import History, Item, Limits, Outcome, Transport, Verdict
from agentic_exporters.otlp.outbox import Claim

ANSWER_UNREAD = "Python is shutting down, and can't read the answer"
NO_ANSWER = "no answer"
_MIN_PAUSE = 0.1
_MAX_PAUSE = 15.0
_MAX_ASKED_PAUSE = 600.0
_STALL_SECONDS = 0.5
_STRIKES_TO_GIVE_UP = 5
_FAILURES_TO_GIVE_UP = 10
_SIZE_LIMIT_SECONDS = 60.0
_MAX_CAUSE = 300
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?\S+")
_jitter = random.SystemRandom()  # not the shared generator, which the application may have seeded

Clock = Callable[[], float]


class Evidence(msgspec.Struct):
    """The counts that show a lone span to be at fault, and not the collector."""

    strikes: int = 0
    """How often the span has failed although another request had passed since its previous try."""
    failures: int = 0
    """All failures of the span from the first strike on."""
    last_cause: str = ""

    def is_enough(self) -> bool:
        return self.strikes >= _STRIKES_TO_GIVE_UP and self.failures >= _FAILURES_TO_GIVE_UP


@dataclass(eq=False)
class Batch:
    """The spans of one request, and how sending them has gone."""

    items: list[Item]
    claim: Claim | None = None
    """The file of the outbox that the spans come from."""
    is_suspect: bool = False
    """Whether the batch has failed, or is part of a batch that has."""
    not_before: float = 0.0
    """The end of the pause that the collector asked for when it refused these spans."""
    failures: int = 0
    """How often the batch has failed, in this process or earlier ones."""
    has_failed_here: bool = False
    """Whether the batch has failed in this process."""
    sent_at: float | None = None
    """When this process last sent the batch."""
    passes_when_sent: int = 0
    """How many requests had passed when the batch was last sent."""
    passes_when_failed: int = 0
    """The value of `passes_when_sent` at the batch's last failure."""
    was_too_large: bool = False
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = sum(len(item.span) for item in self.items)

    def halves(self) -> "list[Batch]":
        middle = len(self.items) // 2
        parts = (self.items[:middle], self.items[middle:])
        return [Batch(part, self.claim, self.is_suspect, self.not_before) for part in parts]

    def is_new(self) -> bool:
        """Whether the spans have neither failed nor come from the outbox."""
        return self.claim is None and not self.is_suspect

    def has_failed_alone(self) -> bool:
        """Whether the batch is a single span that has failed in this process."""
        return len(self.items) == 1 and self.has_failed_here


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
        self._pause = min(max(self._pause * 2, _MIN_PAUSE), _MAX_PAUSE)
        scale = _jitter.uniform(0.8, 1.2)
        self._soonest = self._clock() + _MIN_PAUSE * scale
        self._until = self._clock() + self._pause * scale

    def reset(self) -> None:
        """Go back to the shortest pause. That one still holds, so that flushing in a loop makes no storm."""
        self._pause = 0.0
        self._until = self._soonest


class SizeLimit:
    """The size of a request that the collector is expected to take. It is forgotten after a while, as it may rise."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._size = 0
        self._largest_accepted = 0
        self._until = 0.0

    def get(self) -> int:
        return self._size if self._clock() < self._until else sys.maxsize

    def note_accepted(self, batch: Batch) -> None:
        self._largest_accepted = max(self._largest_accepted, batch.size)
        if batch.was_too_large:
            self._until = 0.0

    def note_too_large(self, batch: Batch) -> None:
        if self._largest_accepted >= batch.size:
            self._largest_accepted = 0
        self._size = max(batch.size // 2, self._largest_accepted)
        self._until = self._clock() + _SIZE_LIMIT_SECONDS


class Sender:
    """Holds the batches that have been taken from the queue, until each is delivered or given up.

    First tries and retries take turns, and each kind has its own pause, so a span that always fails delays no new ones.
    The queue's lock guards every method that changes it. `attempt` changes nothing, and runs without the lock.

    Args:
        transport: the connection to the collector.
        settle: is called with each batch that is done with, the number of its spans that are lost, and the cause.
        clock: gives monotonic seconds.
    """

    def __init__(
        self, transport: Transport, settle: Callable[[Batch, int, str], None], clock: Clock = time.monotonic
    ) -> None:
        self.transport = transport
        self.untried: deque[Batch] = deque()
        self.suspects: list[Batch] = []
        self.delivered = 0
        self.last_error = ""
        self.failing_since: float | None = None
        """When the first request failed, of those that have failed since the last pass."""
        self.size_limit = SizeLimit(clock)
        self._settle = settle
        self._clock = clock
        self._first_tries = Backoff(clock)
        self._retries = Backoff(clock)
        # The ends of the pauses that the collector has asked for: see `_note_asked_pause`.
        self._all_paused_until = 0.0
        self._retries_paused_until = 0.0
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

    def attach_histories(self, batches: list[Batch]) -> None:
        """Note on each span of these batches how it has failed, before the span is left in the outbox."""
        for batch in batches:
            if batch.is_suspect:
                evidence = self._evidence.get(batch, Evidence())
                passes_since = self._passes - batch.passes_when_failed
                history = History(batch.failures, evidence.strikes, evidence.failures, passes_since)
                for item in batch.items:
                    item.history = history

    def add_stored(self, stored: Batch) -> None:
        """Take on the spans of a file of the outbox. Spans with a history carry on as the suspects that they were."""
        groups: dict[History | None, list[Item]] = {}
        for item in stored.items:
            groups.setdefault(item.history, []).append(item)
        for history, items in groups.items():
            batch = Batch(items, stored.claim)
            if history is None:
                self.untried.append(batch)
                continue
            batch.is_suspect = True
            batch.failures = history.failures
            batch.passes_when_failed = -history.passes_since_failure  # this process counts its passes from 0
            self.suspects.append(batch)
            if history.strikes and len(items) == 1:
                self._evidence[batch] = Evidence(history.strikes, history.failures_since_strike)

    def first_try_pause(self) -> float:
        """Return the seconds until spans that haven't been tried may go."""
        return max(self._first_tries.remaining(), self._all_paused_until - self._clock())

    def retry_pause(self) -> float:
        """Return the seconds until a suspect may go."""
        soonest = min((batch.not_before for batch in self.suspects), default=0.0)
        paused_until = max(self._all_paused_until, self._retries_paused_until, soonest)
        return max(self._retries.remaining(), paused_until - self._clock())

    def hurry(self) -> None:
        """Try soon, unless the collector has asked for a pause."""
        self._first_tries.reset()
        self._retries.reset()

    def wants_new_spans(self) -> bool:
        return not self.untried and self.first_try_pause() <= 0

    def is_paused(self, batch: Batch) -> bool:
        """Whether the collector has asked for a pause before these very spans come again."""
        return batch.not_before > self._clock()

    def is_stalled(self, batch: Batch) -> bool:
        """Whether a batch in flight has waited so long for its answer that new spans should go past it."""
        return batch.sent_at is not None and self._clock() - batch.sent_at >= _STALL_SECONDS

    def is_failing_again(self, batch: Batch) -> bool:
        """Whether a span in flight has failed before while others passed, and has now been overtaken."""
        evidence = self._evidence.get(batch)
        return evidence is not None and evidence.strikes > 0 and self._is_overtaken(batch)

    def _is_overtaken(self, batch: Batch) -> bool:
        """Whether another request has passed while this batch was in flight."""
        return batch.passes_when_sent != self._passes

    def next_batch(self) -> Batch | None:
        """Take out the batch whose turn it is, if any may go now."""
        while True:
            batch = self._next_in_turn()
            if batch is None:
                return None
            if batch.size <= self.size_limit.get() or len(batch.items) == 1:
                self._has_just_retried = batch.is_suspect
                self._note_sent(batch)
                return batch
            self._split(batch)

    def next_new_batch(self) -> Batch | None:
        """Take out a batch of new spans, whoever's turn it is, if one may go now."""
        if self.first_try_pause() > 0:
            return None
        batch = next(filter(Batch.is_new, self.untried), None)
        if batch is not None:
            self.untried.remove(batch)
            self._note_sent(batch)
        return batch

    def attempt(self, batch: Batch, limits: Limits) -> Outcome:
        """Send one request. Any error becomes a failed outcome."""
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
        """Settle a batch that has been sent, or put it back to be sent again."""
        cause = _for_log(outcome.cause)
        if outcome.verdict is Verdict.ACCEPTED:
            self._note_pass(batch)
            rejected = min(max(outcome.rejected, 0), len(batch.items))
            self.delivered += len(batch.items) - rejected
            self._settle(batch, rejected, f"it rejected {rejected} spans: {cause}")
            return
        if outcome.wait:
            self._note_asked_pause(batch, outcome.wait)
        batch.was_too_large = outcome.verdict is Verdict.TOO_LARGE
        if batch.was_too_large and len(batch.items) > 1:
            self.size_limit.note_too_large(batch)  # the limit shrinks each time, so this needs no pause
            self._split(batch)
        else:
            self._note_failure(batch, cause or NO_ANSWER)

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
            now = self._clock()
            batch = min(self.suspects, key=lambda suspect: (suspect.not_before > now, suspect.failures))
            self.suspects.remove(batch)
            return batch
        return None

    def _split(self, batch: Batch) -> None:
        if batch.is_suspect:
            self.suspects += batch.halves()
        else:
            self.untried.extendleft(reversed(batch.halves()))

    def _note_sent(self, batch: Batch) -> None:
        batch.sent_at = self._clock()
        batch.passes_when_sent = self._passes

    def _note_asked_pause(self, batch: Batch, seconds: float) -> None:
        """Obey a `Retry-After`. The answer to a retry may be about those spans alone, so it holds up no new ones."""
        until = self._clock() + min(seconds, _MAX_ASKED_PAUSE)
        batch.not_before = until
        if batch.is_suspect:
            self._retries_paused_until = until
        else:
            self._all_paused_until = max(self._all_paused_until, until)

    def _note_pass(self, batch: Batch) -> None:
        self._passes += 1
        self._has_just_passed = True
        self._retries_paused_until = 0.0
        self.last_error = ""
        self.failing_since = None
        self.size_limit.note_accepted(batch)
        self.hurry()
        if batch.failures:  # the collector fails on good spans too, so the other failures prove nothing
            self._evidence.clear()
            self._last_tries.clear()
        for bad, evidence in self._end_last_tries():
            self.suspects.remove(bad)
            self._give_up(bad, evidence)

    def _note_failure(self, batch: Batch, cause: str) -> None:
        is_halved = batch.is_suspect and len(batch.items) > 1
        if not batch.is_suspect:
            self._first_tries.lengthen()
            self._end_last_tries()  # this may be an outage
        if not (is_halved and self._has_just_passed):  # a search for a bad span goes on at once while halves pass
            self._retries.lengthen()
        self._has_just_passed = False
        self.last_error = cause
        if self.failing_since is None:
            self.failing_since = self._clock()
        if is_halved:
            self._split(batch)
            return
        if len(batch.items) == 1 and batch.failures > 0:
            evidence = self._add_evidence(batch, cause)
            if evidence.is_enough() and self._is_overtaken(batch):  # this try was just ahead of spans that passed
                self._last_tries.discard(batch)
                self._give_up(batch, self._evidence.pop(batch))
                return
        batch.is_suspect = True
        batch.has_failed_here = True
        batch.failures += 1
        batch.passes_when_failed = batch.passes_when_sent
        self.suspects.append(batch)

    def _add_evidence(self, batch: Batch, cause: str) -> Evidence:
        evidence = self._evidence.setdefault(batch, Evidence())
        evidence.last_cause = cause
        if batch.passes_when_failed != self._passes:
            evidence.strikes += 1
        if evidence.strikes:
            evidence.failures += 1
        return evidence

    def _end_last_tries(self) -> list[tuple[Batch, Evidence]]:
        """Return the spans that have just failed their last try, and use up their evidence."""
        failed = [batch for batch in self._last_tries if batch in self.suspects]  # any other is still in flight
        self._last_tries.difference_update(failed)
        return [(batch, self._evidence.pop(batch)) for batch in failed]

    def _give_up(self, batch: Batch, evidence: Evidence) -> None:
        self._settle(batch, 1, f"it keeps failing on one span while others pass ({evidence.last_cause})")


def _for_log(cause: str) -> str:
    """Return the cause as one short line, with no control characters, and no URL's credentials or query."""
    line = " ".join(cause.split())
    printable = "".join(filter(str.isprintable, line))
    return _URL_SECRETS.sub("", printable)[:_MAX_CAUSE]
