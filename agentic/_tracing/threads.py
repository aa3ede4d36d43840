"""Carries the current call into other threads."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from opentelemetry import context

F = TypeVar("F", bound=Callable[..., Any])
_TRACER_FRAME = True
_instrumented = False


def bind(fn: F) -> F:
    """Tie `fn` to the current call, so that what it calls is a child of that, on whatever thread it runs."""
    bound = context.get_current()

    @functools.wraps(fn)
    def run(*args: Any, **kwargs: Any) -> Any:
        token = context.attach(bound)
        try:
            return fn(*args, **kwargs)
        finally:
            context.detach(token)

    @functools.wraps(fn)
    async def run_async(*args: Any, **kwargs: Any) -> Any:
        token = context.attach(bound)
        try:
            return await fn(*args, **kwargs)
        finally:
            if context.get_current() is bound:  # not so when the collector closes an abandoned task
                context.detach(token)

    return cast(F, run_async if inspect.iscoroutinefunction(fn) else run)


def require() -> Any:
    try:
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
    except ImportError as error:
        raise ImportError("propagate_threads needs: pip install 'agentic-trace[threads]'") from error
    return ThreadingInstrumentor()


def propagate(wanted: bool) -> None:
    """Switch OpenTelemetry's threading instrumentation on, or off again if it was switched on here."""
    global _instrumented
    if wanted and not require().is_instrumented_by_opentelemetry:
        require().instrument()
        _instrumented = True
    elif _instrumented and not wanted:
        require().uninstrument()
        _instrumented = False
