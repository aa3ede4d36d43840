"""For tests of an agent: `capture()` its runs, or `replay()` a saved one."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry.sdk.trace import ReadableSpan

from agentic import _checks as check
from agentic._integrations.instrument import frameworks_as_saved, instrument, watch_requests
from agentic._replay.comparison import Comparer, Ignored
from agentic._replay.errors import ReplayError
from agentic._replay.processes import watch_processes
from agentic._replay.replay import Replay, Tools
from agentic._tracing.tracer import tracer
from agentic._values.left_out import NotRecorded
from agentic.context import Context, load
from agentic_exporters.support.interruptions import raise_if_interruption

__all__ = ["Captured", "ReplayError", "capture", "replay"]


@dataclass
class Captured:
    """The runs and the spans that have ended inside `capture()`, in order of ending."""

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
def replay(
    path: str | os.PathLike[str],
    tools: Tools = "recorded",
    ignore: Ignored = (),
    partial: bool = False,
    rerun: Sequence[str] = (),
) -> Iterator[None]:
    """Answer an agent's model calls and tools from a saved run. No request reaches a model, and no tool runs.

    A call that differs from the recorded one raises `ReplayError`. If the agent catches that, it is raised again at
    the end of the block. So is an error for the recorded calls that weren't made.

    Args:
        path: the run's `.jsonl`.
        tools: with "recorded", tools give their recorded result or error. "live" runs them all. A list of names
            answers those functions, of any kind, and runs the others.
        ignore: names of arguments and attributes, and regular expressions, for what changes by itself.
        partial: the block may make fewer calls than the run has.
        rerun: the tools that may really run where the record can't answer them.
    """
    if isinstance(tools, str):
        tools = check.one_of(("live", "recorded"))("tools", tools)
    else:
        tools = check.names("tools", tools)
    active = Replay(load(path), tools, Comparer(ignore), check.names("rerun", rerun), check.flag("partial", partial))
    try:
        with (
            instrument(),
            frameworks_as_saved(active.frameworks),
            watch_requests(),
            watch_processes(),
            tracer.interceptors.enter(active),
        ):
            yield
    except NotRecorded as error:
        raise ReplayError(str(error)).with_traceback(error.__traceback__) from None
    except Exception as error:
        raise_if_interruption()
        if active.mismatch is None or error is active.mismatch:
            raise
        raise active.mismatch.with_traceback(error.__traceback__) from None
    active.finish()
    if active.mismatch is not None:
        raise active.mismatch
    active.warn()
