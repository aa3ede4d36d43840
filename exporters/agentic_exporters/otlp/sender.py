"""Acts on a collector's answers: what to send again, in which pieces, and when."""

import random
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from opentelemetry import context

from agentic_exporters.otlp.item import Item, Outcome, Transport, Verdict
from agentic_exporters.otlp.outbox import Claim

ANSWER_UNREAD = "Python is shutting down, and can't read the answer"
_MIN_BACKOFF, _MAX_BACKOFF, _MAX_WAIT = 0.1, 15.0, 600.0
_STRIKES = 5
_SMALL = 128 << 10  # a request of up to so many bytes that gets no answer isn't blamed for it
_URL_SECRETS = re.compile(r"(?<=//)[^/\s]*@|\?\S+")
_jitter = random.SystemRandom()  # not the shared generator, which the application may have seeded


@dataclass(eq=False)
class Batch:
    """The spans of one request, and how sending them has gone."""

    items: list[Item]
    claim: Claim | None = None
    """The file of the outbox that they come from."""
    failed_at: int | None = None
    """How many spans had been delivered when the collector last broke on it."""
    strikes: int = 0

    @property
    def size(self) -> int:
        return sum(len(item.span) for item in self.items)

    def halves(self) -> "list[Batch]":
        half = len(self.items) // 2
        return [Batch(part, self.claim, self.failed_at) for part in (self.items[:half], self.items[half:]) if part]


class Sender:
    """Holds the batches that have been taken from the queue until each is settled. One thread at a time sends.

    `settle` is told of each batch that is done with, how many of its spans are lost, and why.
    """

    def __init__(self, transport: Transport, settle: Callable[[Batch, int, str], None]) -> None:
        self.transport, self._settle = transport, settle
        self.batches: deque[Batch] = deque()
        self.delivered = 0
        self.last_error = ""
        self.limit = 1 << 62
        """The size of a request that the collector is expected to take."""
        self._largest_taken = 0
        self._backoff = self._not_before = self._asked_until = 0.0

    def pause(self) -> float:
        """The seconds until the next request may go."""
        return max(self._not_before, self._asked_until) - time.monotonic()

    def hurry(self) -> None:
        """Try at once, unless the collector has asked for a pause."""
        self._not_before, self._backoff = 0.0, min(self._backoff, _MIN_BACKOFF)

    def wants_other_spans(self) -> bool:
        """If they arrive, the fault is in the batches that keep failing."""
        return not self.batches or self.batches[0].failed_at is not None

    def attempt(self, batch: Batch) -> Outcome:
        if batch.size > self.limit and len(batch.items) > 1:
            return Outcome(Verdict.TOO_LARGE)
        # Keeps instrumented clients from tracing the export itself. They all read this key; the SDK's is private.
        token = context.attach(context.set_value("suppress_instrumentation", True))
        try:
            return self.transport.send(batch.items)
        except Exception as error:
            if isinstance(error, ImportError) and sys.is_finalizing():  # urllib3 imports once a request has gone
                return Outcome(Verdict.LATER, ANSWER_UNREAD)
            return Outcome(
                Verdict.FAILED, str(error) if isinstance(error, OSError | ImportError) else type(error).__name__
            )
        finally:
            context.detach(token)

    def act_on(self, outcome: Outcome, batch: Batch) -> None:
        """`batch` has been taken out of `batches`."""
        verdict, is_lone, size = outcome.verdict, len(batch.items) == 1, batch.size
        cause = "".join(filter(str.isprintable, _URL_SECRETS.sub("", outcome.cause)))[:300]
        if verdict is Verdict.ACCEPTED:
            rejected = min(max(outcome.rejected, 0), len(batch.items))
            self.delivered += len(batch.items) - rejected
            self._backoff, self.last_error, self._largest_taken = 0.0, "", max(self._largest_taken, size)
            self._settle(batch, rejected, f"it rejected {rejected} spans: {cause}")
        elif verdict in (Verdict.REFUSED, Verdict.TOO_LARGE):
            if is_lone:
                self._settle(batch, 1, f"it refuses a span of {size} bytes ({cause})")
                return
            if verdict is Verdict.TOO_LARGE and size <= self.limit:
                self.limit = max(size // 2, self._largest_taken if self._largest_taken < size else 0)
            self.batches.extendleft(reversed(batch.halves()))
        else:
            self._back_off(outcome.wait)
            self.last_error = cause or "no answer"
            if verdict is Verdict.LATER or (verdict is Verdict.CUT_OFF and size <= _SMALL):
                self.batches.appendleft(batch)
            elif verdict is Verdict.CUT_OFF and not is_lone:  # it may be an outage, so no limit is learnt
                self.batches.extendleft(reversed(batch.halves()))
            else:
                self._suspect(batch, cause)

    def _suspect(self, batch: Batch, cause: str) -> None:
        """A batch that breaks the collector again is halved. A lone span is given up only while others get through."""
        is_again = batch.failed_at is not None
        batch.strikes += is_again and batch.failed_at != self.delivered
        batch.failed_at = self.delivered
        if len(batch.items) == 1 and batch.strikes >= _STRIKES:
            self.last_error = ""
            self._settle(batch, 1, f"it keeps failing on one span ({cause})")
        else:
            self.batches += batch.halves() if is_again and len(batch.items) > 1 else [batch]

    def _back_off(self, asked: float | None) -> None:
        self._backoff = min(self._backoff * 2 or _MIN_BACKOFF, _MAX_BACKOFF)
        now = time.monotonic()
        self._not_before = now + self._backoff * _jitter.uniform(0.8, 1.2)
        self._asked_until = now + min(asked or 0, _MAX_WAIT)
