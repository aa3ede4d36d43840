"""For tests of an agent: `capture()` its runs, or `replay()` a saved one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import ReadableSpan

from agentic._replay.matching import Replay
from agentic._replay.playback import ReplayError
from agentic._tracing.tracer import tracer
from agentic.context import Context, load

__all__ = ["Captured", "ReplayError", "capture", "replay"]


@dataclass
class Captured:
    """What has ended inside `capture()`, in order of ending."""

    runs: list[Context] = field(default_factory=list)
    spans: list[ReadableSpan] = field(default_factory=list)


@contextmanager
def capture() -> Iterator[Captured]:
    """Collect the runs that start inside, on any thread, and their spans. Nothing is written or sent.

    Whatever `configure()` changes inside is undone at the end.
    """
    got = Captured()
    with tracer.capture(got.runs.append, got.spans.append):
        yield got


@contextmanager
def replay(path: str | os.PathLike[str]) -> Iterator[None]:
    """Make every `Runtime` answer from a saved run, and call no model. The functions really run.

    A request that differs from the recorded one raises `ReplayError`. If the agent catches that, it is
    raised again at the end of the block.
    """
    active = Replay(load(path))
    try:
        with tracer.interceptors.enter(active):
            yield
    except Exception as error:
        if active.mismatch is None or isinstance(error, ReplayError):
            raise
    active.finish()
    if active.mismatch is not None:
        raise active.mismatch
