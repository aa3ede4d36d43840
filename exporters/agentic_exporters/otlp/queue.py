"""The spans that wait for a collector: in memory up to a limit in bytes, and past it in the outbox."""

import math
import time
from collections import deque
from operator import length_hint

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter

from agentic_exporters.otlp.backlog import Backlog
from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.encode import Encoder
from agentic_exporters.otlp.item import Draft, Hold, Item, Limits, Outcome, Verdict
from agentic_exporters.otlp.outbox import Outbox
from agentic_exporters.otlp.sender import ANSWER_UNREAD, NO_ANSWER, Batch, Sender
from agentic_exporters.otlp.transport import transport_to
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import process
from agentic_exporters.support.worker import Worker

_BATCH_SPANS = 1000
_FILE_BYTES = 1 << 20
_MAX_UNENCODED_BYTES = 4 << 20
_WAKE_AT_UNENCODED_BYTES = 1 << 20
_SDK_SPAN_BYTES = 3000  # roughly, in memory
_ENVELOPE_OVERHEAD = 16  # the bytes of the tags and lengths around an envelope in a request
_SECONDS_AFTER_ROOT = 0.035  # between requests, once a root has ended
_SECONDS_BETWEEN_REQUESTS = 0.5
_OUTAGE_SECONDS = 2.0  # once all requests have failed for so long, spans wait in the outbox
_SPILL_INTERVAL_SHARE = 0.05  # of an outage's length so far, so that a long outage makes few files
_encoding = Guard("queue a span for export")


class ExportQueue:
    """Sends spans from a background thread. `add` never waits for the network, and any thread may call it.

    That thread also encodes the spans that come with a `Draft`, many at a time.
    While a retry or a file of the outbox gets no answer, a second thread, the overtaker, sends the new spans.
    """

    def __init__(self, destination: Destination | SpanExporter) -> None:
        self.destination = destination
        self.limits = Limits()
        self.encoder = Encoder()
        self._backlog = Backlog(self._lose, self._attach_histories)
        self._sender = Sender(transport_to(destination), self._settle)
        self._is_closed = False
        self._reset()
        process.register(self)

    def _reset(self) -> None:
        self._pid = process.pid
        self._lock = new_lock()
        self._unencoded: dict[Draft, tuple[ReadableSpan, Encoder]] = {}  # oldest first
        self._unencoded_bytes = 0  # an estimate, which is kept without the lock
        self._items: deque[Item] = deque()
        self._holds: dict[Hold, None] = {}  # oldest first
        self._in_flight: list[Batch] = []
        self._old_request: Batch | None = None  # the retry or stored batch whose answer the worker is waiting for
        self._bytes = 0  # of all spans that are in memory only, held or not
        self._held_bytes = 0
        self._worker = Worker("agentic-export", self._work)
        self._overtaker = Worker("agentic-export-new", self._overtake)
        self._is_urgent = False
        self._is_wanted_soon = False
        self._sent_at = 0.0
        self._spilled_early_at = -math.inf
        self.dropped = 0
        self.last_loss = ""

    def _notice_fork(self) -> None:
        """Start afresh in a forked child. The spans, the connection and the locks on files are the parent's."""
        if self._pid != process.pid:
            self._sender.transport.disconnect(close=False)
            self._sender = Sender(self._sender.transport, self._settle)
            self._backlog.let_go()
            for hold in self._holds:
                hold.items = []
            self._reset()

    def set_destination(self, destination: Destination) -> None:
        """Use this destination from the next request on, as when a token has been rotated.

        The outbox belongs to the old headers, so the queue stops using it.
        """
        self.set_outbox(None)
        self._sender.transport = transport_to(destination)
        self.destination = destination

    def use_outbox(self, log_dir: str | None, max_bytes: int) -> None:
        """Keep spans under this folder when they can't wait in memory. A `SpanExporter` can't take them from there."""
        destination = self.destination
        old = self._backlog.outbox
        if log_dir is None or not isinstance(destination, Destination):
            self.set_outbox(None)
        elif old is not None and old.is_for(log_dir, destination):
            old.max_bytes = max_bytes
        else:
            self.set_outbox(Outbox(log_dir, destination, max_bytes))

    def set_outbox(self, outbox: Outbox | None) -> None:
        """Change the outbox. Spans in the old one stay there, unless they were moved there only for an outage."""
        self._notice_fork()
        with self._lock:
            batches = self._batches()
            self._backlog.save_progress(batches)
            self._keep_only([batch for batch in batches if batch.claim is None])
            if not self._is_closed:
                self._take_back_early_spills()
            self._backlog.leave()
            self._backlog.outbox = outbox
        if self._backlog.poll_now():
            self._worker.start()

    @property
    def name(self) -> str:
        """The destination, as messages name it."""
        return str(self.destination) if isinstance(self.destination, Destination) else type(self.destination).__name__

    def add(self, span: ReadableSpan, draft: Draft | None = None, hold: Hold | None = None) -> None:
        """Queue an ended span, with what `draft` adds to it. Under an undecided `hold`, it waits for `decide`."""
        self._notice_fork()
        if draft is not None and hold is None and self._leave_to_worker(span, draft):
            return
        self._encode_waiting()  # first, so that the spans stay in order
        self._add_now(span, draft, hold)
        self._worker.start()
        if self._is_batch_ready() and not self._in_flight and self._sender.wants_new_spans():
            self._worker.wake()

    def _leave_to_worker(self, span: ReadableSpan, draft: Draft) -> bool:
        """Have the worker encode a span. Return False if too much waits for that, as while a request hangs."""
        before = self._unencoded_bytes
        after = sum(map(length_hint, draft.attributes.values()), before + _SDK_SPAN_BYTES)
        if after > _MAX_UNENCODED_BYTES or after * 8 > self.limits.queue_bytes:
            return False
        self._unencoded_bytes = after
        self._unencoded[draft] = (span, self.encoder)
        self._worker.start()
        if after > _WAKE_AT_UNENCODED_BYTES >= before:
            self._worker.wake()
        return True

    def _add_now(self, span: ReadableSpan, draft: Draft | None, hold: Hold | None) -> None:
        if hold is not None and hold.is_wanted is False:
            return
        item = self.encoder.encode(span, draft)
        if not isinstance(self.destination, Destination):
            item.original = self.encoder.with_masked_envelope(span)
        with self._lock:
            if hold is not None and hold.is_wanted is False:
                return
            self._bytes += len(item.span)  # before `_held_bytes`, since `is_busy` compares them without the lock
            if hold is None or hold.is_wanted:
                self._items.append(item)
            else:
                hold.items.append(item)
                self._holds[hold] = None
                self._held_bytes += len(item.span)
            if self._bytes * 2 > self.limits.queue_bytes:
                self._make_room()

    def _encode_waiting(self) -> None:
        """Encode the spans that `add` has left for later. If threads race to do so, each span goes once."""
        unencoded = self._unencoded
        self._unencoded_bytes = 0
        if not unencoded:
            return
        for draft, (span, encoder) in unencoded.copy().items():
            with _encoding:
                item = encoder.encode(span, draft)
                size = len(item.span)
                with self._lock:
                    if draft in unencoded:  # these changes make no call, so no signal handler runs between them
                        self._bytes += size
                        self._items += (item,)
                        del unencoded[draft]
                continue
            unencoded.pop(draft, None)
        with self._lock:
            self._make_room()

    def decide(self, hold: Hold, is_wanted: bool) -> None:
        """Send or drop the spans of a hold, and those that come for it later. Only the first decision counts."""
        self._notice_fork()
        with self._lock:
            if hold.is_wanted is not None:
                return
            items = hold.items
            hold.items = []
            hold.is_wanted = is_wanted
            if hold not in self._holds:  # its spans are another queue's
                return
            del self._holds[hold]
            size = sum(len(item.span) for item in items)
            self._held_bytes -= size
            if is_wanted:
                self._items += items
            else:
                self._bytes -= size

    def send_soon(self) -> None:
        """Cut the wait for more spans short: a root has ended, and a server that is stopped may run no exit hook."""
        if not self._is_wanted_soon:
            self._is_wanted_soon = True
            self._worker.wake()

    def close(self) -> None:
        """End the thread once the queue is empty, or the collector has failed again."""
        self._is_closed = True
        self.start_draining(exiting=True)

    # The `Queue` protocol of `process`.

    @property
    def last_error(self) -> str:
        return self._sender.last_error

    def is_busy(self) -> bool:
        if self._pid != process.pid:
            return False
        if self._unencoded:  # first, since a span is counted in `_bytes` before it leaves there
            return True
        return self._bytes > self._held_bytes or self._is_helping() or self._backlog.has_own()

    def _is_helping(self) -> bool:
        """Whether to wait for other processes' spans. That is pointless if all fails, or only bad spans remain."""
        if not self._backlog.is_worth_a_wait():
            return False
        sender = self._sender
        with self._lock:
            if any(map(sender.is_failing_again, self._in_flight)):
                return False
            are_all_refused = all(batch.has_failed_alone() or sender.is_paused(batch) for batch in self._batches())
            if self._backlog.has_taken_all and are_all_refused:
                return False
        return not self.last_error or (sender.delivered > 0 and not self.has_only_lone_failures())

    def has_only_lone_failures(self) -> bool:
        """Whether each span that waits in memory has failed alone. Only other spans can show whose fault that is."""
        with self._lock:
            return not self._has_new_spans() and all(batch.has_failed_alone() for batch in self._batches())

    def progress(self) -> float:
        return self._sender.delivered + self.dropped

    def start_draining(self, exiting: bool) -> None:
        self._notice_fork()
        if exiting:
            for hold in list(self._holds):
                self.decide(hold, True)
        self._backlog.poll_now()
        self._sender.hurry()
        self._is_urgent = self.is_busy()
        if self._is_urgent and not self._worker.start():
            token = context.attach(context.Context())
            self._work()
            context.detach(token)
        self._worker.wake()

    def warn_of_leftovers(self) -> None:
        if self.dropped:
            warn_once(f"dropped {id(self)}", f"{self.dropped} spans for {self.name} were dropped")
        self._encode_waiting()
        if self.is_busy() and self._bytes > self._held_bytes:
            self._sender.last_error = self.last_error or NO_ANSWER
            self._warn()

    def put_aside(self) -> None:
        """Move all that is only in memory to the outbox, the requests in flight too: the process may end now."""
        if self._pid != process.pid or (self._backlog.outbox is None and not self._is_closed):
            return
        self._encode_waiting()
        with self._lock:
            # A short-lived process ends before a request times out, so this is the only failure that it would see.
            for batch in list(filter(self._sender.is_stalled, self._in_flight)):
                self._finish(batch, Outcome(Verdict.FAILED, NO_ANSWER))
            batches = self._batches()
            own = [batch for batch in batches if batch.claim is None]
            self._attach_histories(own)
            self._keep_only(self._backlog.save_progress(batches))
            self._requeue(own)
            while self._items:
                self._spill("the collector is failing")

    # The rest runs on the queue's threads, or is called with the lock held.

    def _has_new_spans(self) -> bool:
        return bool(self._unencoded or self._items)

    def _batches(self) -> list[Batch]:
        """Return every batch that is not settled."""
        return [*self._in_flight, *self._sender.batches()]

    def _keep_only(self, batches: list[Batch]) -> None:
        kept = set(batches)
        self._sender.keep_only(kept)
        self._in_flight = [batch for batch in self._in_flight if batch in kept]

    def _attach_histories(self, batches: list[Batch]) -> None:
        self._sender.attach_histories(batches)  # looked up late, since a forked child has a new sender

    def _requeue(self, batches: list[Batch]) -> None:
        """Put the spans of these batches back at the front of the queue, from where they are spilled."""
        self._items.extendleft(reversed([item for batch in batches for item in batch.items]))

    def _make_room(self) -> None:
        """Release held spans before the queue is full, so that they have time to be sent. Then spill any excess."""
        while self._holds and self._bytes * 4 > self.limits.queue_bytes * 3 and self._held_bytes * 4 > self._bytes:
            self.decide(next(iter(self._holds)), True)
        while self._items and self._bytes > self.limits.queue_bytes:
            self._spill("the export queue is full")

    def _spill(self, cause: str) -> None:
        """Move the oldest spans to a file; or with no outbox, drop the newest span."""
        items = [self._items.pop()] if self._backlog.outbox is None else self._take(_FILE_BYTES)
        lost = 0 if self._backlog.put(items) else len(items)
        self._settle(Batch(items), lost, cause)

    def _seconds_to_early_spill(self) -> float:
        """Return the seconds until the spans in memory are moved to the outbox, if the collector goes on failing."""
        failing_since = self._sender.failing_since
        if failing_since is None or self._backlog.outbox is None:
            return math.inf
        start = max(failing_since, self._spilled_early_at)
        interval = max(_OUTAGE_SECONDS, (start - failing_since) * _SPILL_INTERVAL_SHARE)
        return start + interval - time.monotonic()

    def _spill_early(self) -> None:
        """During an outage, move the spans in memory to the outbox, where a kill doesn't lose them."""
        with self._lock:
            if self._seconds_to_early_spill() > 0:
                return
            self._spilled_early_at = time.monotonic()
            own = [batch for batch in self._sender.batches() if batch.claim is None]
            self._attach_histories(own)
            self._keep_only([batch for batch in self._batches() if batch.claim or batch in self._in_flight])
            self._requeue(own)
            remaining = len(self._items)
        while remaining > 0:
            with self._lock:  # for one file at a time, since `add` waits for it
                batch = Batch(self._take(_FILE_BYTES))
                if not batch.items:
                    return
                if not self._backlog.put(batch.items, is_early=True):  # memory is then the safer place
                    self._requeue([batch])
                    self._spilled_early_at = math.inf  # so never again
                    return
                self._settle(batch, 0, "")
            remaining -= len(batch.items)

    def _take_back_early_spills(self) -> None:
        """Undo `_spill_early`. A refused key may be the cause of the outage, and the spans must get the new one."""
        self._backlog.release_claims()
        batch = Batch(self._backlog.take_back(self.limits.queue_bytes // 2 - self._bytes))
        self._bytes += batch.size
        self._requeue([batch])

    def _take(self, max_bytes: int) -> list[Item]:
        """Remove the oldest spans that fit one request of this size, and at least one."""
        items: list[Item] = []
        envelopes: set[bytes] = set()
        size = 0
        while self._items and len(items) < _BATCH_SPANS:
            item = self._items[0]
            size += len(item.span)
            if item.envelope not in envelopes:
                size += len(item.envelope) + _ENVELOPE_OVERHEAD
            if size > max_bytes and items:
                break
            envelopes.add(item.envelope)
            items.append(self._items.popleft())
        return items

    def _request_bytes(self) -> int:
        return min(self.limits.request_bytes, self._sender.size_limit.get(), self.limits.queue_bytes // 2)

    def _is_batch_ready(self) -> bool:
        return len(self._items) >= _BATCH_SPANS or self._bytes - self._held_bytes > self._request_bytes()

    def _work(self) -> float | None:
        """Send all that is due. Return the seconds to sleep, or None once the queue is closed and empty."""
        while True:
            self._encode_waiting()
            self._spill_early()
            batch = self._next_batch()
            if batch is None:
                break
            # OpenTelemetry forbids calling a `SpanExporter` from two threads at once.
            if not batch.is_new() and isinstance(self.destination, Destination):
                self._old_request = batch
                self._overtaker.start()
            try:
                self._send(batch)
            finally:
                self._old_request = None
        if self._is_closed and not self._unencoded and self._bytes == self._held_bytes:
            self.set_outbox(None)
            self._sender.transport.disconnect(close=True)
            return None
        return self._pause()

    def _overtake(self) -> float | None:
        """Send new spans while the worker is stalled on old ones. Return the seconds to sleep, or None to end."""
        self._encode_waiting()
        with self._lock:
            if self._old_request is None:
                return None
            if not self._sender.is_stalled(self._old_request):
                return _SECONDS_AFTER_ROOT
            if self._sender.first_try_pause() <= 0 and not any(map(Batch.is_new, self._sender.untried)):
                self._batch_new_spans()
            batch = self._sender.next_new_batch()
            if batch is None:
                return _SECONDS_AFTER_ROOT
            self._in_flight.append(batch)
        self._send(batch)
        return 0.0

    def _send(self, batch: Batch) -> None:
        outcome = self._sender.attempt(batch, self.limits)
        with self._lock:
            if batch in self._in_flight:  # else it has been put aside meanwhile
                self._finish(batch, outcome)
        if self.last_error:
            self._warn()
            if self._is_closed:
                self.put_aside()

    def _finish(self, batch: Batch, outcome: Outcome) -> None:
        self._in_flight.remove(batch)
        self._sender.act_on(outcome, batch)

    def _pause(self) -> float:
        """Return the seconds until there may be something to do."""
        sender = self._sender
        has_new_spans = self._has_new_spans()
        pause = sender.first_try_pause()
        if pause <= 0 and not sender.untried and not (has_new_spans and self._is_urgent):
            pause = self._seconds_to_next_request() if has_new_spans else _SECONDS_BETWEEN_REQUESTS
        if sender.suspects:
            pause = min(pause, sender.retry_pause())
        pause = min(pause, self._seconds_to_early_spill())
        return max(pause, 0.001)

    def _seconds_to_next_request(self) -> float:
        """Return how much longer new spans wait for others to share their request."""
        interval = _SECONDS_AFTER_ROOT if self._is_wanted_soon else _SECONDS_BETWEEN_REQUESTS
        return self._sent_at + interval - time.monotonic()

    def _batch_new_spans(self) -> None:
        """Hand the sender the oldest spans in memory, if a request is due."""
        is_due = self._is_urgent or self._seconds_to_next_request() <= 0 or self._is_batch_ready()
        if not self._items or not is_due:
            return
        self._is_wanted_soon = False
        self._sent_at = time.monotonic()
        # Spans that the sender holds can't overflow to the outbox. Past its share, it tries one at a time.
        suspect_bytes = sum(batch.size for batch in self._sender.suspects if batch.claim is None)
        has_room = suspect_bytes < self.limits.queue_bytes // 2
        self._sender.untried.append(Batch(self._take(self._request_bytes() if has_room else 0)))
        if self._has_new_spans():
            self._is_wanted_soon = True

    def _next_batch(self) -> Batch | None:
        """Top up the sender from memory and from the outbox, and put the batch whose turn it is in flight."""
        sender = self._sender
        with self._lock:
            if not self._has_new_spans():
                self._is_urgent = False
                self._is_wanted_soon = False
            elif sender.wants_new_spans():
                self._batch_new_spans()
            outbox = self._backlog.outbox
            has_stored = any(batch.claim for batch in sender.untried)
            wants_stored = sender.first_try_pause() <= 0 and not has_stored and not self._is_closed
            if wants_stored and self._backlog.is_full():
                self._keep_only(self._backlog.pass_over_one(self._batches()))
        stored = self._backlog.take() if wants_stored else None
        with self._lock:
            if stored is not None and stored.claim is not None:
                if self._backlog.outbox is outbox:
                    sender.add_stored(stored)
                else:  # the file may be another tenant's
                    self._backlog.give_back(stored.claim)
            batch = sender.next_batch()
            if batch is not None:
                self._in_flight.append(batch)
            return batch

    def _settle(self, batch: Batch, lost: int, cause: str) -> None:
        """Be done with a batch, of which so many spans are lost."""
        self._lose(lost, cause)
        if batch.claim is None:
            self._bytes -= batch.size
        else:
            self._backlog.settle(batch.claim, len(batch.items), lost)

    def _lose(self, count: int, cause: str) -> None:
        if count:
            self.dropped += count
            self.last_loss = cause
            process.count_losses(count)
            warn_once("drop spans", f"dropping spans for {self.name}: {cause}. Saved runs stay whole.")

    def _warn(self) -> None:
        if self.last_error == ANSWER_UNREAD:
            return
        warn_once(
            f"export to {self.name}", f"spans are not reaching {self.name}, and will be retried ({self.last_error})"
        )
