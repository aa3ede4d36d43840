"""`FrameworkCall`: the `Call` of an agent, a graph node or a tool that a framework runs."""

import functools
import inspect
import itertools
import types
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import msgspec

from agentic._integrations.frameworks.functions import cached_by_function
from agentic._integrations.frameworks.shared_objects import SharedObjects, objects_in
from agentic._integrations.frameworks.stops import carried_by
from agentic._tracing.bindings import Bindings
from agentic._tracing.call import Call
from agentic._tracing.current import Session
from agentic._tracing.inputs import MAX_BOUND_ITEMS
from agentic._tracing.interception import SavedOutcome
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallOptions, CallSpec, checked_options
from agentic._tracing.step import usable_name
from agentic._tree.record import Code, Kind
from agentic._values import Snapshotter
from agentic._values.content import ContentReader
from agentic._values.digests import CLOSURE, UNREADABLE, is_within, top_name
from agentic._wrapping.target import Target, location_of, unpartial
from agentic._wrapping.wrappers import Function
from agentic.context import Context
from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_MAX_WRAPPERS = 20
_MAX_HOLDERS = 32  # of the objects inside a context, this many are searched for secrets
_reading = Guard("read the objects that a framework hands to a call")
_saving = Guard("save a framework's answer to a tool call")


class Changes(Protocol):
    """Follows what one call of a tool changes in its framework's state, so that a rerun can do the same."""

    def read(self) -> dict[str, object]:
        """Return the changes so far, in the form that `apply` takes. They are saved as the result is."""

    def apply(self, changes: dict[str, Any]) -> None:
        """Make a saved call's changes, in place of running the tool."""

    def lost(self) -> list[str]:
        """Return the names of what has changed and can't be made again. A rerun stops at such a call."""


class Description(msgspec.Struct, frozen=True):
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
    shared: Mapping[str, object] = {}
    """The application's objects that the framework hands to the call. The run learns the secrets in them."""


class FrameworkCall(Call):
    """A call whose node says which framework made it. Only one of `kind="tool"` is ever answered in a rerun."""

    __slots__ = ("_description", "_shared", "on_item", "result")

    def __init__(self, description: Description, begun: list[Scope]) -> None:
        self._description = description
        self._shared: SharedObjects | None = None
        self.result: object = None
        """What the call ends with, unless `end` is given a result."""
        self.on_item: Callable[[Any], None] | None = None
        """It is shown each item of the call's stream."""
        params = {str(name): value for name, value in description.params.items()}
        name = usable_name(str(description.name), params, description.options["redact"])
        spec = _spec_of(name, description)
        super().__init__(spec, params, None, lambda root: None, description.bindings, begun)

    def _make_node(self, params: dict[str, Any], parent: Context | None, session: Session | None) -> Context:
        node = super()._make_node(params, parent, session)
        node.record.framework = self._description.framework
        return node

    def _record_arguments(
        self, params: dict[str, Any], snapshotter: Snapshotter, bindings: Bindings | None, ambient: Any
    ) -> None:
        if self._description.shared:
            with _reading:
                self._learn_secrets()
        super()._record_arguments(params, snapshotter, bindings, ambient)
        # With `redact`, the tool may put a value into those objects that the decorator keeps out of files.
        if self._description.shared and self.node.live.is_tool and not self._description.options["redact"]:
            with _reading:
                self._shared = SharedObjects(self._description.shared, self._reader())
        call_id = self._description.tool_call_id
        if not call_id:
            return
        record = self.node.record
        if not self.node.live.is_tool:  # so that no decorated function is taken for the model's call
            self._run.asked_tools.take(record.name, record.params)
        record.tool_call_id = self._run.snapshotter.label(str(call_id))

    @property
    def is_in_recovery(self) -> bool:
        return self._run.journal.recovers is not None

    def yielded(self, item: Any) -> None:
        """A framework's events are not recorded: the calls below the node tell the same."""
        if self.on_item is not None:
            self.on_item(item)

    def _record(self, result: Any, error: BaseException | None) -> None:
        changes = self._description.changes
        lost = []
        in_shared: dict[str, object] = {}
        with _reading:
            self._learn_secrets()  # the call may have put a new one there
            if error is not None and self._description.bindings is not None:
                self._snapshotter.learn_from(self._description.bindings.values(None, with_closure=False).get("self"))
            in_shared = self._changes_in_shared()
        if changes is not None or in_shared:
            with _reading:
                self._outcome.record_changes(lambda: in_shared if changes is None else in_shared | changes.read())
                lost = [] if changes is None else changes.lost()
        super()._record(result, error)
        if lost:
            self.node.record.changed = [*(self.node.record.changed or ()), *lost]

    def _report(self) -> None:
        """A node that answers a tool call in a tool's place is saved at once: it proves that no tool ran unseen."""
        super()._report()
        if self._description.tool_call_id and not self.node.live.is_tool and self._run.journal.is_durable:
            with _saving:
                self._run.journal.commit(self._is_due)

    def repeat_changes(self, saved: SavedOutcome) -> None:
        """Make the changes that a saved call had made. An object that has moved on since is left as it is."""
        in_framework = {}
        for name, change in (saved.changes or {}).items():
            if not name.startswith(CLOSURE):
                in_framework[name] = change
            elif self._shared is not None and any(is_within(other, name) for other in list(saved.lacking)):
                self._shared.apply(name, change)
        if in_framework and self._description.changes is not None:
            self._description.changes.apply(in_framework)

    def _changes_in_shared(self) -> dict[str, object]:
        """Return the tool's changes to the application's objects, without those that can't be saved exactly."""
        if self._shared is None:
            return {}
        values = self._shared.values
        digests = self.node.live.digests or {}
        before = {name: digest.hash for name, digest in digests.items() if top_name(name) in values}
        after = self._run.digester.digests(values, self._reader(), self._snapshotter)
        changed = [name for name in before | after if name not in after or after[name].hash != before.get(name)]
        secrets = [name for name, digest in after.items() if digest.is_secret or digest.hash == UNREADABLE]
        return {
            name: change
            for name, change in self._shared.changes(changed).items()
            if "members" in change
            or (not any(is_within(secret, name) for secret in secrets) and self._outcome.can_restore({name: change}))
        }

    def _learn_secrets(self) -> None:
        for value in self._description.shared.values():
            for holder in (value, *itertools.islice(objects_in(value, self._reader()), _MAX_HOLDERS)):
                self._snapshotter.learn_from(holder)

    @property
    def _snapshotter(self) -> Snapshotter:
        return self.node.live.snapshotter or self._run.snapshotter

    def _reader(self) -> ContentReader:
        return ContentReader(self._snapshotter.limits.reader, self._spec.application, MAX_BOUND_ITEMS)

    def end(self, result: Any = None, error: BaseException | None = None) -> None:
        if error is not None:
            super().end(None, carried_by(error))
        else:
            super().end(self.result if result is None else result)
        self.result = None
        self.on_item = None
        self._shared = None


@functools.cache
def default_options(kind: Kind) -> CallOptions:
    """Return the options of a call that has no decorator. Don't change the result."""
    return checked_options({"kind": kind})


def _spec_of(name: str, description: Description) -> CallSpec:
    """Return a call's spec. The calls of one undecorated agent, graph node or tool share theirs."""
    code = None if description.function is None else _code_of(description.function)
    kind = description.options["kind"]
    if description.options is default_options(kind) and type(description.doc) is str:
        return _undecorated_spec(name, description.doc, code, kind)
    return CallSpec(name, description.doc, code, description.options)


@functools.lru_cache(256)
def _undecorated_spec(name: str, doc: str, code: Code | None, kind: Kind) -> CallSpec:
    return CallSpec(name, doc, code, default_options(kind))


@cached_by_function
def _code_of(function: Callable[..., object]) -> Code | None:
    """Return the location of the code that a callable runs: a partial's function, or an object's `__call__`."""
    inner = unpartial(function)
    return location_of(inner if inspect.isroutine(inner) or inspect.isclass(inner) else type(inner).__call__)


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
