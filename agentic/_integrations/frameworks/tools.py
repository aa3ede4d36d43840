"""Runs a framework's tool as a tool's node, which a replay or a recovery answers as it does a decorated tool."""

import inspect
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from opentelemetry import context

from agentic._integrations.frameworks.calls import Changes, Description, FrameworkCall, decorator_of, default_options
from agentic._integrations.frameworks.shared_objects import by_digest_name
from agentic._integrations.frameworks.stops import INSIDE_FRAMEWORK, pass_on
from agentic._tracing import registry
from agentic._tracing.bindings import Bindings
from agentic._tracing.current import attached, current
from agentic._tracing.ending import EndingOnError
from agentic._tracing.interception import SavedOutcome
from agentic._tracing.scope import Scope
from agentic._tracing.spec import checked_options
from agentic._tracing.waiting import Waiting, async_wait, wait
from agentic._tree.messages import parsed_arguments
from agentic._wrapping.target import Target, unpartial
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_RUNNING = context.create_key("agentic.framework_tool")
_beginning = Guard("trace a framework's tool")
_reading = Guard("read a tool's result")
_PATIENCE = 30.0  # seconds
_POLL = 0.01
_at_work: set[Context] = set()
"""The async tools that a rerun has let run, until they end."""
_being_answered: set[Context] = set()
"""The async tools that a rerun answers, until their turn to end has come."""


class ToolCall(msgspec.Struct, frozen=True):
    """One call of a framework's tool."""

    name: str
    """The name by which the model knows the tool."""
    arguments: object
    """The model's arguments: a mapping, or its JSON. Leave out what the framework injects."""
    id: str = ""
    """Of the model's tool call, if the framework has it."""
    function: Callable[..., object] | None = None
    """The user's own callable. A rerun compares its name, its `self` and its closure, and finds classes through it."""
    doc: str = ""
    """The tool's description, if it has no function with a docstring."""
    bound: Mapping[str, object] = {}
    """What else decides the tool's effect, such as the name of its server. A rerun compares it."""
    shared: Mapping[str, object] = {}
    """The application's objects that the framework hands to the tool. They count as part of its closure, and a rerun
    makes the tool's changes to them again."""
    failure: Callable[[Any], str | None] | None = None
    """For a tool that reports failure in its result: returns the message of such a result, and None for any other."""
    runs_through: str = ""
    """The name of another integration that will see this same call, perhaps under another name, such as "mcp"."""
    changes: Changes | None = None
    """For a tool that can change the framework's state through what the framework injects."""


class ToolError(Exception):
    """A failure that a tool reported in its result. It is the node's error, and the framework gets the result."""

    def __init__(self, message: str, result: object) -> None:
        super().__init__(message)
        self.result = result


class ToolRejectedError(ToolError):
    """A person has rejected a tool call. The model is told of an error, but nothing has gone wrong."""


@dataclass
class _Running:
    """The framework's tool in which code is running."""

    framework: str
    tool: ToolCall
    node_id: str
    decorator: Target | None
    """Of the tool's function, until that has been called."""
    failure: str | None = None
    """What a second integration has seen of a failure that is reported in the result."""


class _ToolBindings(Bindings):
    """The data that a tool's function is bound to, with what its integration adds."""

    def __init__(self, tool: ToolCall) -> None:
        super().__init__(tool.function or _no_function)
        self._bound = {**tool.bound, **by_digest_name(tool.shared)}

    def values(self, owner: Any, with_closure: bool) -> dict[str, Any]:
        return {**super().values(owner, with_closure), **self._bound}


def _no_function() -> None:
    """Stands for the function of a tool that has none in this process."""


class ToolRun:
    """The running of one `ToolCall`."""

    def __init__(self, framework: str, tool: ToolCall) -> None:
        self._framework = framework
        self._tool = tool
        self._function = tool.function or _no_function
        self._running: _Running | None = None
        self._result: object = None

    def run(self, work: Callable[[], object]) -> object:
        """Return the work's result, or the recorded one."""
        with self._node() as call:
            body = self._function if call is None or call.is_plain else wait(call.body(self._function))
            with _changing_as(body, call):
                self._result = self._checked(work(), call) if body is self._function else body(**self._arguments())
        return self._result

    async def run_async(self, work: Callable[[], Awaitable[object]]) -> object:
        """As `run`, for work that is awaited."""
        with self._node() as call:
            if call is None or call.is_plain:
                self._result = self._checked(await work(), call)
            else:
                self._result = await self._run_or_answer(call, work)
        return self._result

    async def _run_or_answer(self, call: FrameworkCall, work: Callable[[], Awaitable[object]]) -> object:
        """Do as a replay, a recovery or a durable journal wants."""
        body = await async_wait(_letting_others_finish(call.body(self._function, is_async=True), call.node))
        if body is not self._function:
            _being_answered.add(call.node)
            try:
                with _changing_as(body, call):
                    return await body(**self._arguments())
            finally:
                _being_answered.discard(call.node)
        _at_work.add(call.node)
        try:
            if self._tool.shared and call.is_in_recovery:
                await async_wait(_after_answered_tools(call.node))
            return self._checked(await work(), call)
        finally:
            _at_work.discard(call.node)

    def _arguments(self) -> dict[str, object]:
        """Return the model's arguments, which a fork's stub is called with."""
        return as_params(self._tool.arguments)

    @contextmanager
    def _node(self) -> Iterator[FrameworkCall | None]:
        """Make the tool's node current for a block, and end the node with `_result`. None if it has a node already."""
        is_inside_framework = bool(context.get_value(INSIDE_FRAMEWORK))
        begun: list[Scope] = []
        try:
            with EndingOnError(begun):
                call = None
                with _beginning:
                    call = self._begin(begun)
                if call is None:
                    yield None
                    return
                with attached(context.set_value(_RUNNING, self._running, call.context)):
                    yield call
                call.end(self._result)
        except ToolError as reported:
            self._result = reported.result
        except BaseException as error:
            raise_if_interruption()
            pass_on(error, is_inside_framework)

    def _begin(self, begun: list[Scope]) -> FrameworkCall | None:
        """Start the tool's node, unless the current node stands for the same call."""
        tool = self._tool
        outer = _current_tool()
        if outer is not None and self._is_seen_by(outer):
            self._running = outer
            return None
        decorator = decorator_of(tool.function)
        spec = registry.spec_of(tool.function) if decorator is None else decorator.spec
        given = {} if spec is None else spec.options
        if given.get("root"):  # the function's call starts a run of its own
            decorator = None
        elif decorator is not None:
            decorator.skip_node_if(_has_node)
        options = checked_options({**given, "kind": "tool", "root": False}) if given else default_options("tool")
        doc = tool.doc if tool.function is None else inspect.getdoc(unpartial(tool.function)) or tool.doc
        params = as_params(tool.arguments)
        if "arguments" in params and options["redact"] and not isinstance(params["arguments"], dict):
            options["redact"] = (*options["redact"], "arguments")  # no secret can be found by its name in broken JSON
        description = Description(
            self._framework,
            tool.name,
            params,
            options,
            doc,
            tool_call_id=tool.id,
            function=tool.function,
            bindings=_ToolBindings(tool),
            changes=tool.changes,
            shared=tool.shared,
        )
        call = FrameworkCall(description, begun)
        self._running = _Running(self._framework, tool, call.node.span_id, decorator)
        return call

    def _is_seen_by(self, outer: _Running) -> bool:
        """Whether the tool that is running is this same call, as another hook or another integration sees it."""
        if outer.tool.runs_through == self._framework:
            return True
        is_same_id = not self._tool.id or self._tool.id == outer.tool.id
        is_same_name = self._tool.name == outer.tool.name
        return is_same_name and is_same_id and as_params(self._tool.arguments) == as_params(outer.tool.arguments)

    def _checked(self, result: object, call: FrameworkCall | None) -> object:
        """Return the tool's result. If that reports a failure, and the node is ours, raise `ToolError`."""
        running = self._running
        if running is None:
            return result
        with _reading:
            if self._tool.failure is not None:
                message = self._tool.failure(result)
                if call is None or message is not None:
                    running.failure = message
        if call is not None and running.failure is not None:
            raise ToolError(running.failure, result)
        return result


@contextmanager
def _changing_as(body: object, call: FrameworkCall | None) -> Iterator[None]:
    """At the end of a block that gives a saved result or error, make the changes that the saved call had made."""
    try:
        yield
    finally:
        if isinstance(body, SavedOutcome) and call is not None:
            call.repeat_changes(body)


def _after_answered_tools(node: Context) -> Waiting[None]:
    """Wait for the parallel tools that are being answered, whose saved changes would overwrite this tool's."""
    deadline = time.monotonic() + _PATIENCE
    yield _POLL  # the other tools of the same reply start meanwhile
    while time.monotonic() < deadline and any(other.live.run is node.live.run for other in list(_being_answered)):
        yield _POLL


def _letting_others_finish(deciding: Waiting[Callable[..., Any]], node: Context) -> Waiting[Callable[..., Any]]:
    """Return a rerun's decision on a tool. A stop waits for the run's other tools that are at work.

    The framework would cancel those, and each would then be in doubt in the next recovery.
    """
    try:
        return (yield from deciding)
    except BaseException as error:
        raise_if_interruption()
        if isinstance(error, GeneratorExit | KeyboardInterrupt):
            raise
        _at_work.difference_update(node.ancestors())  # they end with this stop, so nothing waits for them
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline and any(other.live.run is node.live.run for other in list(_at_work)):
            yield _POLL
        raise


def _current_tool() -> _Running | None:
    """Return the framework's tool whose node is the current one."""
    running = context.get_value(_RUNNING)
    node: Context | None = current()
    if isinstance(running, _Running) and node is not None and node.span_id == running.node_id:
        return running
    return None


def _has_node(decorator: Target, params: dict[str, Any]) -> bool:
    """Whether a decorated function is being called as the framework's tool, which has made the node for it."""
    running = _current_tool()
    if running is None or running.decorator is not decorator:
        return False
    running.decorator = None  # a call that the function makes of itself is another
    node = current()
    if node is not None and node.live.snapshotter is not None:
        node.live.snapshotter.arguments(params)  # to learn the secrets among the arguments that the model didn't give
    return True


def as_params(arguments: object) -> dict[str, object]:
    """Return a copy of a model's arguments by name, which the framework and the tool can't change."""
    if isinstance(arguments, str):
        arguments = parsed_arguments(arguments) if arguments.strip() else None
    if arguments is None:
        return {}
    if isinstance(arguments, Mapping):
        return {str(name): _copied(value) for name, value in arguments.items()}
    return {"arguments": _copied(arguments)}


def _copied(value: object) -> object:
    """Return a value with its lists and dicts copied."""
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    if type(value) is list:
        return [_copied(item) for item in value]
    return value
