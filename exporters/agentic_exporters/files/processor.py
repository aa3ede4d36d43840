"""The `SpanProcessor` that journals and saves runs."""

import sys
import time
import weakref
from collections import deque
from collections.abc import Iterator

import msgspec
from opentelemetry.context import Context, create_key
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from agentic_exporters.files.journal import RunFiles, Savable
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import new_lock
from agentic_exporters.support.process import PATIENCE, process
from agentic_exporters.support.worker import Worker

HANDOVER = create_key("agentic.handover")
# A run is first journalled between one and two ticks after it starts, which is within a second.
_TICK = 0.4
_LONGEST_PAUSE = 60.0
_MAX_WAITING = 64
saving = Guard("save a run")


class Handover(msgspec.Struct):
    """Tells the processors which run a new span belongs to. It goes under `HANDOVER` in the span's parent context."""

    run: Savable | None
    """The run, at the span's start, and at its end if the run is then due to be saved. Saving it clears this."""
    is_taken: bool = False
    """Whether a processor has seen the span start, and so will see it end."""


class RunProcessor(SpanProcessor):
    """Keeps a journal of each open run, and writes its `.md` and `.jsonl` when its root span ends.

    `agentic` adds one to the provider that it uses. You may add one to your own provider, to choose its
    place among your processors; a run is saved once, however many there are.

    The SDK calls the hooks on the application's threads. Journals are written from a thread of its own.
    """

    last_error = ""
    _is_shut_down = False

    def __new__(cls, *args: object, **kwargs: object) -> "RunProcessor":
        self = super().__new__(cls)  # here, so that a subclass's `__init__` needn't call ours
        self._reset()
        process.register(self)
        process.after_fork(self._reset)
        return self

    def _reset(self) -> None:
        # Runs are held weakly: one can hold the abandoned generator that keeps it open, which only collection ends.
        self._spans: dict[tuple[int, int | None], Handover] = {}
        self._open: dict[RunFiles, tuple[weakref.ref[Savable], float]] = {}
        self._waiting: deque[Savable] = deque()
        self._worker = Worker("agentic-writer", self._work)
        self._draining = new_lock()
        self._next_tick = 0.0

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not parent_context:
            return
        handover = parent_context.get(HANDOVER)
        if isinstance(handover, Handover) and handover.run is not None:
            self.call_started(handover.run)
            # The time is part of the key, as a program that seeds `random` makes the SDK repeat its ids.
            self._spans[span.context.span_id, span.start_time] = handover
            handover.is_taken = True

    def on_end(self, span: ReadableSpan) -> None:
        handover = self._spans.pop((span.context.span_id, span.start_time), None) if self._spans else None
        if handover is not None and handover.run is not None:
            run = handover.run
            handover.run = None
            self.run_ended(run)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return process.flush_healthy(timeout_millis / 1000)

    def shutdown(self) -> None:
        """Wait for the runs that have ended to be written, and let the thread go. Later runs are still saved."""
        self._is_shut_down = True
        process.flush(PATIENCE, [self])

    # The SDK's hooks call these two methods. The tracer calls them itself for a span that isn't recorded.

    def call_started(self, run: Savable) -> None:
        """Journal the run for as long as it stays open."""
        if run.files not in self._open:
            self._open[run.files] = (weakref.ref(run), time.monotonic())
            self._worker.start()

    def run_ended(self, run: Savable) -> None:
        """Write the run now; or soon, if that would hold up an event loop or risk a deadlock."""
        would_hold_up_loop = run.is_large() and _on_event_loop() and len(self._waiting) < _MAX_WAITING
        if (would_hold_up_loop or not run.may_wait_for_files()) and self._worker.start():
            self._waiting.append(run)
            self._worker.wake()
        else:
            self._save(run)

    # The `Queue` protocol of `process`.

    def is_busy(self) -> bool:
        return bool(self._waiting)

    def progress(self) -> float:
        return sum(run.files.progress for run in list(self._waiting))

    def start_draining(self, exiting: bool) -> None:
        if exiting:
            self._waiting.extend(self._open_since(time.monotonic()))
        if self._waiting and self._worker.start():
            self._worker.wake()
        elif self._waiting:
            self._drain()

    def warn_of_leftovers(self) -> None:
        if self._waiting:
            warn_once("finish saving", f"{len(self._waiting)} runs are not saved yet: the disk doesn't answer")

    def put_aside(self) -> None:
        """Do nothing: a run has no other place than its own files."""

    def _save(self, run: Savable) -> None:
        with run.files.lock:
            if run.files.writing:  # by this very thread, which the garbage collector has interrupted
                self._waiting.append(run)
                self._worker.wake()
                return
            if not run.is_open():
                self._open.pop(run.files, None)
            with saving:
                run.files.save(run)
                return
            process.count_losses(1)

    def _open_since(self, moment: float) -> Iterator[Savable]:
        """Yield the runs that started by this moment and are still open."""
        for files, (reference, since) in self._open.copy().items():
            run = reference()
            if run is None:
                self._open.pop(files, None)
            elif since <= moment and run.is_open():
                yield run

    def _drain(self) -> None:
        with self._draining:
            while self._waiting:
                try:
                    self._save(self._waiting[0])
                finally:
                    self._waiting.popleft()

    def _work(self) -> float | None:
        self._drain()
        if self._is_shut_down and not self._open:
            return None
        now = time.monotonic()
        if now >= self._next_tick:
            self._next_tick = now + _TICK
            for run in self._open_since(now - _TICK):
                if now >= run.files.retry_at:
                    _journal(run)
        return max(self._next_tick - time.monotonic(), 0.01)


def _journal(run: Savable) -> None:
    """Update a run's journal. A failure means rewriting the whole run, so a full disk is tried ever less often."""
    files = run.files
    started = time.monotonic()
    with saving, files.lock:
        if run.is_open():  # the run may have been saved while this waited for the lock
            files.journal(run)
        files.pause = 0.0
        return
    now = time.monotonic()
    files.pause = min(max(files.pause * 2, _TICK, (now - started) * 20), _LONGEST_PAUSE)
    files.retry_at = now + files.pause


def _on_event_loop() -> bool:
    asyncio = sys.modules.get("asyncio")
    try:
        return asyncio is not None and asyncio.get_running_loop() is not None
    except RuntimeError:
        raise_if_interruption()
        return False
