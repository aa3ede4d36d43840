"""The hook on uvicorn, which would hand one request's session, step and budget to the connection's later requests.

It pauses reading during a large body, and resumes from inside the request. asyncio then gives the connection's reader a
copy of that request's context, and each later request starts from the copy.
"""

from collections.abc import Callable

from opentelemetry.context import Context, get_current

from agentic._tracing.concurrency import patching
from agentic._tracing.current import attached

_TRACER_FRAME = True
_READERS_CONTEXT = "_agentic_readers_context"


def hook_flow_control(flow_class: type) -> None:
    patching.wrap(flow_class, "pause_reading", _pause)
    patching.wrap(flow_class, "resume_reading", _resume)


def _pause(pause: Callable[[], None], flow: object, /) -> None:
    """Hook for the pause, which the reader itself asks for: keep its context."""
    vars(flow).setdefault(_READERS_CONTEXT, get_current())
    pause()


def _resume(resume: Callable[[], None], flow: object, /) -> None:
    """Hook for the end of a pause: give the reader its own context back. It had none if it paused before any hook."""
    if not getattr(flow, "read_paused", False):
        resume()
        return
    with attached(vars(flow).get(_READERS_CONTEXT, Context())):
        resume()
