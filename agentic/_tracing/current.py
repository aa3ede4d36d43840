"""What travels in the OpenTelemetry context beside the span, so that whatever carries one carries all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

from opentelemetry import context

from agentic._snapshot import Redactor
from agentic.context import Context

NODE = context.create_key("agentic.node")
SESSION = context.create_key("agentic.session")
MODEL_CALL = context.create_key("agentic.model_call")
_TRACER_FRAME = True


@dataclass(frozen=True)
class Session:
    """An open `session()`: what it marks calls with, and the secrets that were among its arguments."""

    marks: dict[str, Any]
    redactor: Redactor


def current() -> Context | None:
    """The node of the decorated call that is running, or None outside one."""
    return cast("Context | None", context.get_value(NODE))


@contextmanager
def attached(inner: context.Context) -> Iterator[None]:
    """Make a context current for a `with` block of the application's."""
    outer = context.get_current()
    token = context.attach(inner)
    try:
        yield
    finally:
        # A FastAPI dependency, for one, is entered in one context and left in another.
        try:
            token.var.reset(token)
        except (ValueError, AttributeError):
            if context.get_current() is inner:
                context.attach(outer)
