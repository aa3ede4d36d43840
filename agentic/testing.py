"""For tests of an agent: `capture()` its runs, or `replay()` a saved one."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agentic import _settings as config
from agentic import runtime
from agentic._otel import provider as wiring
from agentic._otel.semconv import SCOPE
from agentic._replay.matching import Replay
from agentic._replay.playback import ReplayError
from agentic._store.read import load
from agentic._tracing import threads
from agentic.context import Context

__all__ = ["Captured", "ReplayError", "capture", "replay"]


@dataclass
class Captured:
    """What has ended inside `capture()`, in order of ending."""

    runs: list[Context] = field(default_factory=list)
    spans: list[ReadableSpan] = field(default_factory=list)


class _Collector(SpanProcessor):
    def __init__(self, spans: list[ReadableSpan] | None) -> None:
        self.spans = spans

    def on_end(self, span: ReadableSpan) -> None:
        if self.spans is not None:
            self.spans.append(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


_tap = _Collector(None)  # on the application's provider, from which it can't be removed
_tapped: weakref.WeakSet[TracerProvider] = weakref.WeakSet()


@contextmanager
def capture() -> Iterator[Captured]:
    """Collect the runs that start inside, on any thread, and their spans. Nothing is written or sent.

    Whatever `configure()` changes inside is undone at the end.
    """
    got = Captured()
    provider = TracerProvider(ALWAYS_ON, Resource({}), shutdown_on_exit=False, id_generator=wiring.ids)
    provider.add_span_processor(_Collector(got.spans))
    theirs = config.current().tracer_provider or trace.get_tracer_provider()
    if isinstance(theirs, TracerProvider) and theirs not in _tapped:
        wiring.observe(theirs)
        theirs.add_span_processor(_tap)
        _tapped.add(theirs)
    outer_spans, _tap.spans = _tap.spans, got.spans
    settings, options, forced = config.current(), config.options, wiring.forced
    wiring.forced = wiring.Wire(settings, provider.get_tracer(SCOPE), on_root=got.runs.append)
    try:
        yield got
    finally:
        wiring.forced, _tap.spans = forced, outer_spans
        config.restore(options, settings)
        threads.propagate(settings.propagate_threads)


@contextmanager
def replay(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make every `Runtime` answer from a saved run, and call no model. The functions really run.

    A request that differs from the recorded one raises `ReplayError`. If the agent catches that, it is
    raised again at the end of the block.
    """
    outer, active = runtime.replay, Replay(load(path))
    runtime.replay = active
    try:
        yield
    except Exception as error:
        if active.mismatch is None or isinstance(error, ReplayError):
            raise
    finally:
        runtime.replay = outer
    active.finish()
    if active.mismatch is not None:
        raise active.mismatch
