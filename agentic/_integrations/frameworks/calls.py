"""`FrameworkCall`: the `Call` of an agent, a graph node or a tool that a framework runs."""

import functools
import inspect
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from agentic._integrations.frameworks.stops import carried_by
from agentic._tracing.bindings import Bindings
from agentic._tracing.call import Call
from agentic._tracing.current import Session
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallOptions, CallSpec
from agentic._tracing.step import usable_name
from agentic._values import Snapshotter
from agentic._wrapping.target import Target, location_of, unpartial
from agentic._wrapping.wrappers import Function
from agentic.context import Context
from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_MAX_WRAPPERS = 20
_reading = Guard("read what a tool has changed")


class Changes(Protocol):
    """Follows what one call of a tool changes in its framework's state, so that a rerun can do the same."""

    def read(self) -> dict[str, object]:
        """Return the changes so far, in the form that `apply` takes. They are saved as the result is."""

    def apply(self, changes: dict[str, Any]) -> None:
        """Make a saved call's changes, in place of running the tool."""

    def lost(self) -> list[str]:
        """Return the names of what has changed and can't be made again. A rerun stops at such a call."""


@dataclass(frozen=True)
class Description:
    """What an integration knows of a call when it starts."""

    framework: str
    name: str
    params: Mapping[str, object]
    options: CallOptions
    doc: str = ""
    tool_call_id: str = ""
    function: Callable[..., object] | None = None
    bindings: Bindings | None = None
    changes: Changes | None = None


class FrameworkCall(Call):
    """A call whose node says which framework made it. Only one of `kind="tool"` is ever answered in a rerun."""

    __slots__ = ("_description", "on_item", "result")

    def __init__(self, description: Description, begun: list[Scope]) -> None:
        self._description = description
        self.result: object = None
        """What the call ends with, unless `end` is given a result."""
        self.on_item: Callable[[Any], None] | None = None
        """It is shown each item of the call's stream."""
        params = {str(name): value for name, value in description.params.items()}
        name = usable_name(str(description.name), params, description.options["redact"])
        code = None if description.function is None else location_of(_body_of(description.function))
        spec = CallSpec(name, description.doc, code, description.options)
        super().__init__(spec, params, None, lambda root: None, description.bindings, begun)

    def _make_node(self, params: dict[str, Any], parent: Context | None, session: Session | None) -> Context:
        node = super()._make_node(params, parent, session)
        node.record.framework = self._description.framework
        return node

    def _record_arguments(
        self, params: dict[str, Any], snapshotter: Snapshotter, bindings: Bindings | None, ambient: Any
    ) -> None:
        super()._record_arguments(params, snapshotter, bindings, ambient)
        call_id = self._description.tool_call_id
        if not call_id:
            return
        record = self.node.record
        if not self.node.live.is_tool:  # so that no decorated function is taken for the model's call
            self._run.asked_tools.take(record.name, record.params)
        record.tool_call_id = self._run.snapshotter.label(str(call_id))

    def yielded(self, item: Any) -> None:
        """A framework's events are not recorded: the calls below the node tell the same."""
        if self.on_item is not None:
            self.on_item(item)

    def _record(self, result: Any, error: BaseException | None) -> None:
        changes = self._description.changes
        lost = []
        if changes is not None:
            with _reading:
                self._outcome.record_changes(changes.read)
                lost = changes.lost()
        super()._record(result, error)
        if lost:
            self.node.record.changed = [*(self.node.record.changed or ()), *lost]

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        if error is not None:
            super().end(None, carried_by(error))
        else:
            super().end(self.result if result is None else result)
        self.result = None
        self.on_item = None


def _body_of(function: Callable[..., object]) -> object:
    """Return the code that a callable runs: a partial's function, or an object's `__call__`."""
    inner = unpartial(function)
    return inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner).__call__


def decorator_of(function: object) -> Target | None:
    """Return what `@agentic_function` knows of a callable, through partials, methods and other decorators."""
    for _ in range(_MAX_WRAPPERS):
        if issubclass(type(function), Function):
            return function.agentic_target()  # type: ignore[attr-defined, no-any-return]
        if isinstance(function, functools.partial):
            function = function.func
        elif isinstance(function, types.MethodType):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif callable(function) and not (inspect.isroutine(function) or inspect.isclass(function)):
            function = inspect.getattr_static(type(function), "__call__")
        else:
            break
    return None


def is_decorated(function: object) -> bool:
    """Whether each call of this callable makes a node by itself."""
    return decorator_of(function) is not None
