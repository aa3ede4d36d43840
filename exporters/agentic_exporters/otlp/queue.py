"""The spans that wait for a collector: in memory up to a limit in bytes, and past it in the outbox."""

import threading
import time
from collections import deque

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter

from agentic_exporters.otlp.backlog import Backlog
from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.encode import Encoder
from agentic_exporters.otlp.item import Draft, Hold, Item, Limits
from agentic_exporters.otlp.outbox import Outbox
from agentic_exporters.otlp.sender import ANSWER_UNREAD, Batch, Sender
from agentic_exporters.otlp.transport import transport_to
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.process import process
from agentic_exporters.support.worker import Worker

_BATCH_SPANS = 1000
_FILE_BYTES = 1 << 20
_SOON, _LINGER = 0.035, 0.5  # the seconds between requests, after a root and otherwise


class ExportQueue:
    """Sends spans from a background thread. `add` never waits for the network, and any thread may call it."""

    def __init__(self, destination: Destination | SpanExporter) -> None:
        self.destination, self.limits = destination, Limits()
        self._encoder = Encoder()
        self._backlog = Backlog(self._lose)
        self._sender = Sender(transport_to(destination), self._settle)
        self._is_closed = False
        self._reset()
        process.register(self)

    def _reset(self) -> None:
        self._pid = process.pid
        self._lock = threading.RLock()
        self._items: deque[Item] = deque()
        self._holds: dict[Hold, None] = {}  # oldest first
        self._sending: Batch | None = None
        self._bytes = self._held_bytes = 0  # the first is of all that is in memory only, held or not
        self._worker = Worker("agentic-export", self._work)
        self._is_urgent = self._is_wanted_soon = False
        self._sent_at = 0.0
        self.dropped, self.last_loss = 0, ""

    def _notice_fork(self) -> None:
        """The parent's spans are the parent's to send. So is its connection, and its lock on a file."""
        if self._pid != process.pid:
            self._sender.transport.disconnect(close=False)
            self._sender = Sender(self._sender.transport, self._settle)
            self._backlog.let_go()
            for hold in self._holds:
                hold.items = []
            self._reset()

    def set_destination(self, destination: Destination) -> None:
        """Use this from the next request on, as when a token has been rotated. The outbox is the old headers'."""
        self.set_outbox(None)
        self._sender.transport, self.destination = transport_to(destination), destination

    def use_outbox(self, log_dir: str | None, max_bytes: int) -> None:
        """Keep spans under this folder when they can't wait in memory. A `SpanExporter` can't take them from there."""
        destination, old = self.destination, self._backlog.outbox
        if log_dir is None or not isinstance(destination, Destination):
            self.set_outbox(None)
        elif old is not None and old.is_for(log_dir, destination):
            old.max_bytes = max_bytes
        else:
            self.set_outbox(Outbox(log_dir, destination, max_bytes))

    def set_outbox(self, outbox: Outbox | None) -> None:
        """What has been taken from the old one and not yet sent stays there."""
        self._notice_fork()
        with self._lock:
            self._backlog.shorten(batches := self._batches())
            self._keep_only([batch for batch in batches if batch.claim is None])
            self._backlog.leave()
            self._backlog.outbox = outbox
        if self._backlog.look_now():
            self._worker.start()

    @property
    def name(self) -> str:
        return str(self.destination) if isinstance(self.destination, Destination) else type(self.destination).__name__

    def add(self, span: ReadableSpan, draft: Draft | None = None, hold: Hold | None = None) -> None:
        self._notice_fork()
        if hold is not None and hold.is_wanted is False:
            return
        item = self._encoder.encode(span, draft)
        if not isinstance(self.destination, Destination):
            item.original = span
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
        self._worker.start()
        if self._is_batch_ready() and self._sending is None and self._sender.wants_new_spans():
            self._worker.wake()

    def decide(self, hold: Hold, is_wanted: bool) -> None:
        """Send or drop the spans of a hold, and those that come for it later. Only the first decision counts."""
        self._notice_fork()
        with self._lock:
            if hold.is_wanted is None:
                items, hold.items, hold.is_wanted = hold.items, [], is_wanted
                if self._holds.pop(hold, ...) is None:  # else they are another queue's
                    size = sum(len(item.span) for item in items)
                    self._held_bytes -= size
                    self._bytes -= 0 if is_wanted else size
                    self._items += items if is_wanted else []

    def send_soon(self) -> None:
        """A root has ended, and a server that is told to stop may run no exit hook."""
        if not self._is_wanted_soon:
            self._is_wanted_soon = True
            self._worker.wake()

    def close(self) -> None:
        """End the thread once the queue is empty, or the collector has failed again."""
        self._is_closed = True
        self.start_draining(exiting=True)

    # What `process` asks of a queue.

    @property
    def last_error(self) -> str:
        return self._sender.last_error

    def is_busy(self) -> bool:
        if self._pid != process.pid:
            return False
        return self._bytes > self._held_bytes or self._is_helping() or self._backlog.has_own()

    def _is_helping(self) -> bool:
        """Other processes' spans are waited for a little, unless all fails or only their bad spans are left."""
        if not self._backlog.is_worth_a_wait():
            return False
        return not self.last_error or (self._sender.delivered > 0 and not self.has_only_lone_failures())

    def has_only_lone_failures(self) -> bool:
        """Whether each span that waits in memory has failed alone. Only other spans can show whose fault that is."""
        with self._lock:
            return not self._items and all(batch.has_failed_alone() for batch in self._batches())

    def progress(self) -> float:
        return self._sender.delivered + self.dropped

    def start_draining(self, exiting: bool) -> None:
        self._notice_fork()
        for hold in list(self._holds) if exiting else ():
            self.decide(hold, True)
        self._backlog.look_now()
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
        if self.is_busy() and self._bytes > self._held_bytes:
            self._sender.last_error = self.last_error or "no answer"
            self._warn()

    def put_aside(self) -> None:
        """Move all that is only in memory to the outbox, the request in flight too: the process may end now."""
        if self._pid != process.pid or (self._backlog.outbox is None and not self._is_closed):
            return
        with self._lock:
            self._keep_only(self._backlog.shorten(batches := self._batches()))
            self._items.extendleft(reversed([item for batch in batches if batch.claim is None for item in batch.items]))
            while self._items:
                self._spill("the collector is failing")

    # The rest is for the queue's thread, or is called with the lock held.

    def _batches(self) -> list[Batch]:
        return [*filter(None, [self._sending]), *self._sender.batches()]

    def _keep_only(self, batches: list[Batch]) -> None:
        kept = set(batches)
        self._sender.keep_only(kept)
        self._sending = self._sending if self._sending in kept else None

    def _make_room(self) -> None:
        """Held spans are let go before the queue is full, so that they have time to be sent."""
        while self._holds and self._bytes * 4 > self.limits.queue_bytes * 3 and self._held_bytes * 4 > self._bytes:
            self.decide(next(iter(self._holds)), True)
        while self._items and self._bytes > self.limits.queue_bytes:
            self._spill("the export queue is full")

    def _spill(self, cause: str) -> None:
        """Move the oldest spans to a file; or with no outbox, drop the newest."""
        items = [self._items.pop()] if self._backlog.outbox is None else self._take(_FILE_BYTES)
        self._settle(Batch(items), 0 if self._backlog.put(items) else len(items), cause)

    def _take(self, room: int) -> list[Item]:
        items: list[Item] = []
        envelopes = set()
        while self._items and len(items) < _BATCH_SPANS:
            item = self._items[0]
            room -= len(item.span) + (0 if item.envelope in envelopes else len(item.envelope) + 16)
            if room < 0 and items:
                break
            envelopes.add(item.envelope)
            items.append(self._items.popleft())
        return items

    def _request_bytes(self) -> int:
        return min(self.limits.request_bytes, self._sender.size_limit.get(), self.limits.queue_bytes // 2)

    def _is_batch_ready(self) -> bool:
        return len(self._items) >= _BATCH_SPANS or self._bytes - self._held_bytes > self._request_bytes()

    def _work(self) -> float | None:
        sender = self._sender
        while (batch := self._next_batch()) is not None:
            outcome = sender.attempt(batch, self.limits)
            with self._lock:
                if self._sending is batch:  # else it has been put aside meanwhile
                    sender.act_on(outcome, batch)
                    self._sending = None
            if self.last_error:
                self._warn()
                if self._is_closed:
                    self.put_aside()
        if self._is_closed and self._bytes == self._held_bytes:
            self.set_outbox(None)
            sender.transport.disconnect(close=True)
            return None
        return self._pause()

    def _pause(self) -> float:
        """The seconds until there may be something to send."""
        sender = self._sender
        pause = sender.first_try_pause()
        if pause <= 0 and not sender.untried and not (self._items and self._is_urgent):
            pause = self._linger() if self._items else _LINGER
        if sender.suspects:
            pause = min(pause, sender.retry_pause())
        return max(pause, 0.001)

    def _linger(self) -> float:
        return self._sent_at + (_SOON if self._is_wanted_soon else _LINGER) - time.monotonic()

    def _next_batch(self) -> Batch | None:
        sender = self._sender
        with self._lock:
            is_due = self._is_urgent or self._linger() <= 0 or self._is_batch_ready()
            if self._items and is_due and sender.wants_new_spans():
                self._is_wanted_soon, self._sent_at = False, time.monotonic()
                # Spans that the sender holds can't overflow to the outbox. Past its share, it tries one at a time.
                held = sum(batch.size for batch in sender.suspects if batch.claim is None)
                has_room = held < self.limits.queue_bytes // 2
                sender.untried.append(Batch(self._take(self._request_bytes() if has_room else 0)))
                self._is_wanted_soon |= bool(self._items)
            elif not self._items:
                self._is_urgent = self._is_wanted_soon = False
            outbox = self._backlog.outbox
            is_free = sender.first_try_pause() <= 0 and not any(batch.claim for batch in sender.untried)
            wants_stored = is_free and not self._is_closed
            if wants_stored and self._backlog.is_full():
                self._keep_only(self._backlog.pass_over_one(self._batches()))
        stored = self._backlog.take() if wants_stored else None
        with self._lock:
            if stored is not None and self._backlog.outbox is not outbox:  # it may be another tenant's
                self._backlog.give_back(stored)
            elif stored is not None:
                sender.untried.append(stored)
            self._sending = sender.next_batch()
            return self._sending

    def _settle(self, batch: Batch, lost: int, cause: str) -> None:
        self._lose(lost, cause)
        if batch.claim is None:
            self._bytes -= batch.size
        else:
            self._backlog.settle(batch.claim, len(batch.items), lost)

    def _lose(self, count: int, cause: str) -> None:
        if count:
            self.dropped, self.last_loss = self.dropped + count, cause
            process.count_losses(count)
            warn_once("drop spans", f"dropping spans for {self.name}: {cause}. Saved runs stay whole.")

    def _warn(self) -> None:
        if self.last_error == ANSWER_UNREAD:
            return
        warn_once(
            f"export to {self.name}", f"spans are not reaching {self.name}, and will be retried ({self.last_error})"
        )
