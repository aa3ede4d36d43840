"""`Nodes`, by which an integration adds to the tree, and `OpenNode`, an agent or a graph node that is running."""

import types
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, Literal, TypeVar, cast

from opentelemetry import context

from agentic._integrations.frameworks.calls import Description, FrameworkCall, default_options
from agentic._integrations.frameworks.stops import (
    INSIDE_FRAMEWORK,
    async_passing_stops,
    carried_by,
    pass_on,
    passing_stops,
)
from agentic._integrations.frameworks.tools import ToolCall, ToolRun
from agentic._runtime.intercept import InterceptorError
from agentic._tracing.current import attached, current
from agentic._tracing.ending import EndingOnError
from agentic._tracing.run import run_of
from agentic._tracing.scope import Scope
from agentic._tracing.step import block, leave
from agentic._tracing.waiting import wait
from agentic._wrapping import proxies
from agentic.context import Context
from agentic_exporters.support.guard import Guard

T = TypeVar("T")
_TRACER_FRAME = True
_beginning = Guard("trace a framework's call")
_withdrawing = Guard("note that a framework is no longer traced")
_reading = Guard("read a framework's result")


class OpenNode:
    """A node that has begun. If it couldn't be made, each method only runs the work that it is given.

    As a `with` block, the node is current inside, and ends with the block.
    """

    def __init__(self, call: FrameworkCall | None = None) -> None:
        self._call = call

    @property
    def node(self) -> Context | None:
        return None if self._call is None else self._call.node

    @property
    def is_open(self) -> bool:
        return self._call is not None and self._call.is_open

    @property
    def result(self) -> object:
        """What the node will end with, unless `end` is given a result."""
        return None if self._call is None else self._call.result

    @result.setter
    def result(self, value: object) -> None:
        if self._call is not None:
            self._call.result = value

    def end(self, result: object = None, error: BaseException | None = None) -> None:
        """End the node, from any task or thread. Only the first call counts."""
        if self._call is not None:
            self._call.end(result, error)

    @contextmanager
    def current(self) -> Iterator[None]:
        """Make the node the parent of what starts in a `with` block, and leave the node open."""
        if self._call is None:
            yield
            return
        is_inside_framework = context.get_value(INSIDE_FRAMEWORK)
        inner = self._call.context
        with attached(context.set_value(INSIDE_FRAMEWORK, True, inner) if is_inside_framework else inner):
            yield

    def __enter__(self) -> "OpenNode":
        if self._call is not None:
            self._outer = context.get_current()
            self._inner = context.set_value(INSIDE_FRAMEWORK, True, self._call.context)
            self._token = context.attach(self._inner)
        return self

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if self._call is None:
            return
        try:
            leave(self._inner, self._outer, self._token)
        finally:
            self.end(None, error)
        if error is not None and isinstance(carried_by(error), InterceptorError):
            pass_on(error, bool(self._outer.get(INSIDE_FRAMEWORK)))

    def run(self, work: Callable[[], T], output: Callable[[T], object] | None = None) -> T:
        """Run the work in the node, and end the node. `output` picks what to record of the result."""
        with self:
            result = work()
            self._keep(result, output)
            return result

    async def run_async(self, work: Callable[[], Awaitable[T]], output: Callable[[T], object] | None = None) -> T:
        """As `run`, for work that is awaited."""
        with self:
            result = await work()
            self._keep(result, output)
            return result

    def stream(self, generator: T, on_item: Callable[[Any], None] | None = None) -> T:
        """Return a generator or an async generator that runs in the node, wherever it is read, and ends the node.

        The items aren't recorded. `on_item` is shown each, and may set `result`.
        """
        call = self._call
        if call is None:
            return generator

        def show(item: object) -> None:
            with _reading:
                if on_item is not None:
                    on_item(item)

        call.on_item = show
        is_inside_framework = bool(context.get_value(INSIDE_FRAMEWORK))
        call.context = context.set_value(INSIDE_FRAMEWORK, True, call.context)
        source: object = generator
        if isinstance(source, types.GeneratorType):
            # Only a rerun has stops. Any other run reads the library's own generator.
            inner = source if call.is_plain else passing_stops(source, is_inside_framework)
            return cast(T, proxies.Generator(inner, call))
        if isinstance(source, types.AsyncGeneratorType):
            async_inner = source if call.is_plain else async_passing_stops(source, is_inside_framework)
            return cast(T, proxies.AsyncGenerator(async_inner, call))
        call.end(generator)
        return generator

    def _keep(self, result: T, output: Callable[[T], object] | None) -> None:
        with _reading:
            self.result = result if output is None else output(result)


class Nodes:
    """Makes the nodes of one framework."""

    def __init__(self, framework: str) -> None:
        self._framework = framework

    def begin(
        self,
        name: str,
        params: Mapping[str, object] | None = None,
        *,
        kind: Literal["agent", "function", "retriever"] = "function",
        parent: OpenNode | None = None,
        tool_call_id: str = "",
        doc: str = "",
        shared: Mapping[str, object] | None = None,
    ) -> OpenNode:
        """Start a node below `parent`, or below the current node, or as the root of a new run. It isn't made current.

        A rerun compares a root's `params`, so leave out what changes by itself, such as ids. It may raise a stop here.
        `shared` has the application's objects that the framework passes around. Only their secrets are learnt.
        """
        begun: list[Scope] = []
        with EndingOnError(begun), nullcontext() if parent is None else parent.current():
            call = None
            with _beginning:
                options = default_options(kind)
                call = FrameworkCall(
                    Description(self._framework, name, params or {}, options, doc, tool_call_id, shared=shared or {}),
                    begun,
                )
            if call is not None and not call.is_plain:
                wait(call.body(block))
        return OpenNode(call)

    def run_tool(self, tool: ToolCall | None, work: Callable[[], T]) -> T:
        """Run the work as a tool's node, or give its recorded outcome in a rerun. With no `tool`, only run the work."""
        return work() if tool is None else cast(T, ToolRun(self._framework, tool).run(work))

    async def run_tool_async(self, tool: ToolCall | None, work: Callable[[], Awaitable[T]]) -> T:
        """As `run_tool`, for work that is awaited."""
        return await work() if tool is None else cast(T, await ToolRun(self._framework, tool).run_async(work))

    def expect_tools(self, names: Iterable[str]) -> None:
        """Tell the current run that each call of these tools will have a node, so that a call with none hasn't run."""
        run = run_of(current())
        if run is not None:
            run.asked_tools.traced_names.update(names)

    def withdraw_expected_tools(self) -> None:
        """Undo `expect_tools`, also for the replies that have come: their tools may now run with no node."""
        node = current()
        run = run_of(node)
        if node is None or run is None:
            return
        with _withdrawing:
            run.asked_tools.traced_names.clear()
            for caller in list(run.tree.nodes.values()):
                if any(call.framework_tools for call in caller.llm_calls):
                    for call in caller.llm_calls:
                        call.framework_tools = None
                    run.journal.rewrite_model_calls(caller)
                    run.tree.touch(caller)
            run.journal.commit()
