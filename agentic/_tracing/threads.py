"""Carries the current call into other threads."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from opentelemetry import context

F = TypeVar("F", bound=Callable[..., Any])
_TRACER_FRAME = True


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


class ThreadPropagation:
    """OpenTelemetry's threading instrumentation, which is switched off again only if it was switched on here."""

    _is_ours = False

    def set(self, wanted: bool) -> None:
        if not (wanted or self._is_ours):
            return
        try:
            from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        except ImportError as error:
            raise ImportError("propagate_threads needs: pip install 'agentic-trace[threads]'") from error
        instrumentor: Any = ThreadingInstrumentor
        if not wanted:
            instrumentor().uninstrument()
            self._is_ours = False
        elif not instrumentor().is_instrumented_by_opentelemetry:
            instrumentor().instrument()
            self._is_ours = True
