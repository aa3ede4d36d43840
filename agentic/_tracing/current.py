"""The current call, session and model call. They are kept in the OpenTelemetry context, beside the span.

So whatever carries a span to a task or a thread carries them too.
"""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import msgspec
from opentelemetry import context

from agentic._secrets import Redactor
from agentic._settings import configuration
from agentic._tracing import awaiting_task
from agentic._tracing.leases import BLOCK, LEASE, Lease, Lender
from agentic._values import Snapshotter
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption

NODE = context.create_key("agentic.node")
SESSION = context.create_key("agentic.session")
MODEL_CALL = context.create_key("agentic.model_call")
TOOL_CALL = context.create_key("agentic.tool_call")
OUTER_ROOT = context.create_key("agentic.outer_root")
"""Under `agentic run`: the root of the request that is being served, or False where a call is to start its own run."""
_TRACER_FRAME = True
_lending = Guard("follow work into a thread or a task")


class Session(msgspec.Struct, frozen=True):
    """An open `session()` block. `marks` has its id, user and metadata; `redactor` knows the secrets among them."""

    marks: dict[str, Any]
    redactor: Redactor


class AskedCall(msgspec.Struct):
    """A model's tool call that a `Runtime` is about to run. The first tool that starts takes its id."""

    id: str
    node: Context | None = None


class NodeRef(weakref.ref[Context]):
    """A weak reference to the current node, as a context holds it.

    It is weak because a finished `Task` keeps its context, and shouldn't keep the run. Its attributes are what a new
    run below the node needs, in case the node is gone by then.
    """

    __slots__ = ("above", "is_captured", "redactor", "span_id", "trace_id")
    above: "NodeRef | None"
    is_captured: bool
    redactor: Redactor | None
    trace_id: str
    span_id: str


def reference_to(node: Context, above: NodeRef | None = None) -> NodeRef:
    """Make the reference by which a context holds a node. `above` is the reference to the node's caller."""
    reference = NodeRef(node)
    reference.above = above if node.parent is not None else None
    reference.trace_id = node.record.trace_id
    reference.span_id = node.record.span_id
    reference.is_captured = node.capture != "none"
    reference.redactor = node.live.snapshotter.redactor if node.live.snapshotter else None
    return reference


def held(ambient: Mapping[str, Any], key: str) -> Any:
    """Return the node or the model call that a context holds under this key, or None.

    For a node that has left memory, it returns the nearest node above.
    """
    reference = ambient.get(key)
    while reference is not None:
        found = reference()
        if found is not None:
            return found
        reference = getattr(reference, "above", None)
    return None


def current_context() -> context.Context:
    """Return the current OpenTelemetry context, without the values of a lease that has ended (see `leases.py`)."""
    ambient = context.get_current()
    if LEASE not in ambient:
        return ambient
    ambient = context.Context(ambient)  # another thread may end the lease while the caller reads this
    lease = ambient[LEASE]
    while isinstance(lease, Lease) and not lease.lender.is_open():
        node = ambient.get(NODE)
        if node is not None and node is not lease.lent.get(NODE):
            break  # a call that began on this thread keeps its context to its end
        ambient = lease.taken_back_from(ambient)
        lease = ambient.get(LEASE)
    return ambient


def lasting_context() -> context.Context:
    """Return the current context without its lease, for work that keeps the context after this thread's lease ends."""
    ambient = current_context()
    return ambient if ambient.get(LEASE) is None else context.set_value(LEASE, None, ambient)


def current() -> Context | None:
    """The node of the decorated call that is running, or None outside one."""
    return cast("Context | None", held(current_context(), NODE))


def is_uncaptured() -> bool:
    """Whether the current call keeps its values out of files, even if that call has left memory."""
    reference = context.get_value(NODE)
    return isinstance(reference, NodeRef) and not reference.is_captured


def current_snapshotter() -> Snapshotter:
    """Return the running call's snapshotter. Outside any call, make one that knows the context's secrets."""
    node = current()
    if node is not None and node.live.snapshotter is not None:
        return node.live.snapshotter
    snapshotter = configuration.settings.new_snapshotter()
    for key in (SESSION, NODE):  # a task may outlive its run
        known = context.get_value(key)
        if isinstance(known, Session | NodeRef) and known.redactor is not None:
            snapshotter.redactor.inherit(known.redactor)
    return snapshotter


@contextmanager
def attached(inner: context.Context, may_span_yield: bool = False) -> Iterator[None]:
    """Make a context current for a `with` block. `may_span_yield` says that it may be in an application's generator."""
    outer = context.get_current()
    try:
        token = context.attach(inner)
    except BaseException:  # an interruption
        context.attach(outer)
        raise
    take_back = None
    try:
        take_back = awaiting_task.carry(outer, inner) if may_span_yield else None
        yield
    finally:
        # A FastAPI dependency, for one, is entered in one context and left in another.
        try:
            token.var.reset(token)
        except (ValueError, AttributeError):
            raise_if_interruption()
            if context.get_current() is inner:
                context.attach(outer)
        if take_back is not None:
            take_back()


@contextmanager
def attached_as_block(inner: context.Context, may_span_yield: bool = False) -> Iterator[None]:
    """Make a context current for a `with` block, and lend it to the threads that start there outside any call."""
    block = None
    with _lending:
        block = Lender(outer=context.get_current())
    try:
        with attached(context.set_value(BLOCK, block, inner), may_span_yield):
            yield
    finally:
        with _lending:
            if block is not None:
                block.close()
