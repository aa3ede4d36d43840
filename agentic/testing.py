"""For tests of an agent: `capture()` its runs, or `replay()` a saved one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import ReadableSpan

from agentic import _checks as check
from agentic._llm.instrument import instrument, watch_requests
from agentic._replay.alike import Comparer, Ignored
from agentic._replay.errors import ReplayError
from agentic._replay.replay import Replay, Tools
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
def replay(path: str | os.PathLike[str], tools: Tools = "live", ignore: Ignored = ()) -> Iterator[None]:
    """Answer every `Runtime` and every model SDK from a saved run. None of their requests reaches the network.

    A call that differs from the recorded one raises `ReplayError`. If the agent catches that, it is raised again at
    the end of the block.

    Args:
        path: the run's `.jsonl`.
        tools: "live" runs every function. With "recorded", calls of `kind="tool"` give their recorded result or
            error instead. A list of names does that for those functions, of any kind.
        ignore: names of arguments, and regular expressions, for what changes by itself.
    """
    tools = (
        check.one_of(("live", "recorded"))("tools", tools) if isinstance(tools, str) else check.names("tools", tools)
    )
    active = Replay(load(path), tools, Comparer(ignore))
    try:
        with instrument(), watch_requests(), tracer.interceptors.enter(active):
            yield
    except Exception as error:
        if active.mismatch is None or error is active.mismatch:
            raise
        raise active.mismatch.with_traceback(error.__traceback__) from None
    active.finish()
    if active.mismatch is not None:
        raise active.mismatch
    active.warn()
