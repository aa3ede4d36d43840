"""What travels in the OpenTelemetry context beside the span, so that whatever carries one carries all."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from opentelemetry import context

if TYPE_CHECKING:
    from agentic.context import Context

NODE = context.create_key("agentic.node")
SESSION = context.create_key("agentic.session")
EXCHANGE = context.create_key("agentic.exchange")


def current() -> Context | None:
    """The node of the decorated call that is running, or None outside one."""
    return cast("Context | None", context.get_value(NODE))
