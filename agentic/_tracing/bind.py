"""`bind()`, which carries the current call to wherever a function runs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from opentelemetry import context

from agentic._tracing.current import lasting_context

F = TypeVar("F", bound=Callable[..., Any])
_TRACER_FRAME = True


def bind(fn: F) -> F:
    """Tie `fn` to the current call, so that what it calls is a child of that, on whatever thread it runs."""
    bound = lasting_context()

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
