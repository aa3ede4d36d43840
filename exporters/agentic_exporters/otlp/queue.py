"""Takes spans to a collector: a queue bounded in bytes, requests bounded in bytes, and retries."""

import re
import threading
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from opentelemetry import context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from agentic_exporters.otlp.compact import compact
from agentic_exporters.otlp.destination import Destination, exporter_log
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.process import process
from agentic_exporters.support.worker import Worker

MAX_REQUEST_BYTES, MAX_QUEUE_BYTES = 3 << 20, 64 << 20
_BATCH_SPANS = 512
_LINGER = 0.5
_MIN_BACKOFF, _MAX_BACKOFF = 0.1, 15.0
_URL_TAIL = re.compile(r"(?<=//)[^/\s]*@|\?\S+")


@dataclass
class _Batch:
    """The spans of one request, each with its size, and how sending them has gone."""

    spans: list[tuple[ReadableSpan, int]]
    failed_at: int | None = None  # how many spans had been delivered when it last failed
    strikes: int = 0


class ExportQueue:
    """Sends spans from a background thread. `add` never waits."""

    def __init__(self, destination: Destination, **exporter_options: Any) -> None:
        self._options = exporter_options
        self.max_request_bytes, self.max_queue_bytes = MAX_REQUEST_BYTES, MAX_QUEUE_BYTES
        self.set_destination(destination)
        self._closed = False
        self._inherited: list[SpanExporter | None] = []
        self._reset()
        process.register(self)

    def set_destination(self, destination: Destination) -> None:
        """Use this from the next request on, as when a token has been rotated."""
        self._new_exporter = destination.exporter_factory(**self._options)
        # The HTTP exporter imports its client as it is built, and an import during exit would make CPython
        # forget a Ctrl-C. A gRPC channel waits until it is needed, so that a prefork server forks without one.
        self._exporter: SpanExporter | None = None if destination.grpc else self._new_exporter()
        self.destination = destination

    def _reset(self) -> None:
        self._pid = process.pid
        self._queue: deque[tuple[ReadableSpan, int]] = deque()
        self._retries: deque[_Batch] = deque()
        self._worker = Worker("agentic-export", self._work)
        self._lock = threading.RLock()
        self._bytes = 0  # of all that is neither delivered nor dropped
        self._backoff = self._not_before = 0.0
        self._urgent = False
        self._resources: dict[int, Resource] = {}
        self.delivered = self.dropped = 0
        self.last_error = ""

    def _after_fork(self) -> None:
        # The parent's spans are the parent's to send. So is its connection, which must not even be closed.
        self._inherited.append(self._exporter)
        self._exporter = None
        self._reset()

    def add(self, span: ReadableSpan) -> None:
        if self._pid != process.pid:
            self._after_fork()
        item = compact(span, self._resources)
        size = item[1]
        with self._lock:
            if self._bytes + size > self.max_queue_bytes:
                self._drop(1, "the export queue is full")
                return
            self._bytes += size
            self._queue.append(item)
        self._worker.start()
        if len(self._queue) == _BATCH_SPANS or self.max_request_bytes < self._bytes < self.max_request_bytes + size:
            self._worker.wake()

    def close(self) -> None:
        """End the thread once the queue is empty, or the collector has failed again."""
        self._closed = True
        self.start_draining(exiting=False)

    def is_busy(self) -> bool:
        return self._bytes > 0 and self._pid == process.pid

    def progress(self) -> float:
        return self.delivered

    def start_draining(self, exiting: bool) -> None:
        if self._pid != process.pid:
            self._after_fork()
        self._not_before = 0.0
        self._backoff = min(self._backoff, _MIN_BACKOFF)
        self._urgent = self.is_busy()
        if self._urgent and not self._worker.start():
            token = context.attach(context.Context())
            self._work()
            context.detach(token)
        self._worker.wake()

    def _work(self) -> float | None:
        while self._queue or self._retries:
            if (pause := self._not_before - time.monotonic()) > 0:
                return pause
            # After a failure, new spans go first: if they arrive, the fault was in the failed batch.
            retry = self._retries and not (self._backoff and self._queue)
            self._send(self._retries.popleft() if retry else self._take())
            if not (self._urgent or self._retries or self._is_batch_ready()):
                return _LINGER
        self._urgent = False
        if not self._closed:
            return _LINGER
        if self._exporter is not None:
            self._exporter.shutdown()
        return None

    def _is_batch_ready(self) -> bool:
        return len(self._queue) >= _BATCH_SPANS or self._bytes > self.max_request_bytes

    def _take(self) -> _Batch:
        spans = [self._queue.popleft()]
        room = self.max_request_bytes - 4096 - spans[0][1]  # the resource and the scope need some
        while self._queue and len(spans) < _BATCH_SPANS and (room := room - self._queue[0][1]) >= 0:
            spans.append(self._queue.popleft())
        return _Batch(spans)

    def _send(self, batch: _Batch) -> None:
        spans = batch.spans
        if self._export([span for span, _ in spans]):
            self.delivered += len(spans)
            self._backoff, self.last_error = 0.0, ""
            self._release(batch)
            return
        self._note_error(self.last_error or "the export failed")
        # The exporters don't say whether a failure is for good. So a batch that fails again is halved, and a
        # lone span is given up if it keeps failing while others get through.
        again = batch.failed_at is not None
        batch.strikes += again and batch.failed_at != self.delivered
        batch.failed_at = self.delivered
        if self._closed or (len(spans) == 1 and batch.strikes >= 3):
            self._drop(len(spans), "the collector refuses them")
            self._release(batch)
            return
        half = len(spans) // 2 if again else 0
        self._retries += [_Batch(part, self.delivered) for part in (spans[:half], spans[half:])] if half else [batch]
        self._backoff = min(self._backoff * 2 or _MIN_BACKOFF, _MAX_BACKOFF)
        self._not_before = time.monotonic() + self._backoff

    def _export(self, spans: list[ReadableSpan]) -> bool:
        # Keeps instrumented clients from tracing the export itself. They all read this key; the SDK's is private.
        token = context.attach(context.set_value("suppress_instrumentation", True))
        exporter_log.listener = self._note_error
        try:
            exporter = self._exporter = self._exporter or self._new_exporter()
            return exporter.export(spans) is SpanExportResult.SUCCESS
        except Exception as error:  # older exporters raise when they can't connect
            self._note_error(type(error).__name__)
            return False
        finally:
            exporter_log.listener = None
            context.detach(token)

    def _note_error(self, cause: str) -> None:
        self.last_error = _URL_TAIL.sub("", cause)[:300]
        warn_once(
            f"export to {self.destination}",
            f"spans are not reaching {self.destination}, and will be retried ({self.last_error})",
        )

    def _release(self, batch: _Batch) -> None:
        with self._lock:
            self._bytes -= sum(size for _, size in batch.spans)

    def _drop(self, count: int, cause: str) -> None:
        self.dropped += count
        process.count_losses(count)
        warn_once("drop spans", f"dropping spans for {self.destination}: {cause}. Saved runs stay whole.")

    def warn_of_leftovers(self) -> None:
        if self.dropped:
            warn_once(f"dropped {id(self)}", f"{self.dropped} spans for {self.destination} were dropped")
        if self.is_busy():
            self._note_error(self.last_error or "no answer")
