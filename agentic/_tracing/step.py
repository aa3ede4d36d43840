"""`step`: a `with` block that is traced as a call."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import Token
from types import FrameType
from typing import Any

from opentelemetry import context
from typing_extensions import Unpack

from agentic._secrets import encodable
from agentic._tracing import awaiting_task
from agentic._tracing.call import Call
from agentic._tracing.current import NODE, current_snapshotter
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec, StepOptions, checked_options
from agentic._tracing.waiting import Waiting, async_wait, wait
from agentic._tree.record import Code
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_beginning = Guard("trace a step")


def block() -> None:
    """Stands for a step's function when a replay or a recovery is asked about the step. A block can't be skipped."""


class step:
    """Traces a `with` or `async with` block as a call. It gives the node, whose `output` the block may set.

    Args:
        name: of the node and the span.
        params: what to record as its arguments.
        options: those of `agentic_function`.
    """

    def __init__(self, name: str, params: Mapping[str, Any] | None = None, **options: Unpack[StepOptions]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"step takes a name, not a {type(name).__name__}. For a function, use agentic_function")
        if not isinstance(params, Mapping | None):
            raise TypeError(f"a step's params must be a dict, not a {type(params).__name__}")
        self._name = name
        self._params = params or {}
        self._options = checked_options(options, "step")
        self._code = _location(sys._getframe(1))  # noqa: SLF001
        self._call: Call | None = None
        self._take_back: Callable[[], None] | None = None

    def __enter__(self) -> Context:
        was_open = self._call is not None
        try:
            return wait(self._begin(is_async=False))
        except BaseException as error:
            if not was_open:
                self.__exit__(type(error), error, None)
            raise

    async def __aenter__(self) -> Context:
        return await async_wait(self._begin(is_async=True))

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        call = self._call
        self._call = None
        if call is not None:
            try:
                leave(call.context, self._outer, self._token)
                if self._take_back is not None:
                    self._take_back()
                call.end(call.node.output, error)
            except BaseException:  # an interruption
                if context.get_current() is call.context:
                    context.attach(self._outer)
                call.end(call.node.output, error)
                raise

    async def __aexit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        self.__exit__(kind, error, frames)

    def _begin(self, is_async: bool) -> Waiting[Context]:
        """Start the call, make it current, and return its node."""
        if self._call is not None:
            raise RuntimeError("this step is open already. Call agentic.step() for each block")
        outer = context.get_current()
        begun: list[Scope] = []
        try:
            call = None
            with _beginning:
                params = {str(name): value for name, value in self._params.items()}
                name = usable_name(self._name, params, self._options["redact"])
                spec = CallSpec(name, "", self._code, self._options)
                call = Call(spec, params, None, lambda root: None, begun=begun)
            if call is None:  # the block just runs
                return Context(name=self._name)
            self._outer = outer
            self._token = context.attach(call.context)
            self._take_back = awaiting_task.carry(outer, call.context)
            if not call.is_plain:
                yield from call.body(block, is_async)
        except BaseException as error:
            for each in begun:
                if context.get_current() is each.context:
                    context.attach(outer)
                each.end(None, error)
            raise
        self._call = call
        return call.node


def usable_name(name: str, params: dict[str, Any], redact: Sequence[str]) -> str:
    """Return a step's name masked and made printable. Such a name often comes from data, so it isn't refused."""
    snapshotter = current_snapshotter().with_names(redact)
    # This teaches it any secret that the name has from the params.
    snapshotter.arguments({key: value for key, value in params.items() if type(value) is str and value in name})
    name = snapshotter.label(name).replace("/", "_")
    if not name.isprintable():
        name = "".join(character if character.isprintable() else " " for character in name)
    return name or "step"


def _location(frame: FrameType) -> Code:
    """Return the qualified function name, the file and the line of a frame."""
    function = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
    name = f"{frame.f_globals.get('__name__', '')}.{function}"
    return encodable(name), encodable(frame.f_code.co_filename), frame.f_lineno


def leave(inner: context.Context, outer: context.Context, token: Token[context.Context]) -> None:
    """Make a step's context no longer current.

    A generator may end its `with` block in any task, and in the middle of any other code.
    """
    now = context.get_current()
    is_where_it_began = now is inner
    if now.get(NODE) is inner[NODE]:
        try:
            token.var.reset(token)
        except (ValueError, AttributeError) as error:  # the token is another task's, or no `contextvars` one
            raise_if_interruption()
            context.attach(outer)
            is_where_it_began &= isinstance(error, AttributeError)
    if not is_where_it_began:
        # The generator's reader was left in `inner`, or will come back to it, and can't be reached from here.
        # Unless that context becomes the outer one, all that the reader calls from now on is below this step.
        dict.update(inner, outer)
        for key in inner.keys() - outer.keys():
            dict.pop(inner, key)
