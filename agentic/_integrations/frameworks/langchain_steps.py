"""`Step`: the node of a LangChain chain, of a LangGraph graph, or of one of a graph's nodes."""

import weakref
from collections.abc import Awaitable, Callable
from typing import TypeVar

from opentelemetry import context

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.langchain_states import StateRecorder, configurable_of
from agentic._integrations.frameworks.stops import INSIDE_FRAMEWORK
from agentic._tracing.current import current, current_snapshotter
from agentic_exporters.support.guard import Guard

T = TypeVar("T")
_TRACER_FRAME = True
_learning = Guard("read a config")
_by_span_id: "weakref.WeakValueDictionary[str, Step]" = weakref.WeakValueDictionary()


class Step:
    """A node that takes a state and gives an update. Making it starts the node.

    `graph` is the graph that the step runs, if that is all it does. The graph then gets no second node.
    """

    def __init__(
        self, framework: Framework, name: str, state: object, graph: object | None = None, tool_call_id: str = ""
    ) -> None:
        self.graph = graph
        self._has_graph_started = False
        self.streamed_update: object = None
        """What a graph's node has returned, if the graph streams it."""
        self._framework = framework
        self._recorder = StateRecorder(is_whole=not context.get_value(INSIDE_FRAMEWORK))
        params: dict[str, object] = {}
        with framework.guard:
            params = self._recorder.params(state)
        self.node = framework.nodes.begin(
            name, params, kind="function" if graph is None else "agent", tool_call_id=tool_call_id
        )
        if self.node.node is not None:
            _by_span_id[self.node.node.span_id] = self

    @staticmethod
    def current() -> "Step | None":
        """Return the step whose node is the current one."""
        node = current()
        return None if node is None else _by_span_id.get(node.span_id)

    def learn_secrets(self, config: object, *others: object) -> None:
        """Learn the secrets in a config, or a batch's list of configs, and in other objects that the step's code gets.

        None of these is recorded, but a result, an error or a prompt may repeat a secret from them.
        """
        with self.node.current(), _learning:
            snapshotter = current_snapshotter()
            for each in config if isinstance(config, list) else [config]:
                for name, value in configurable_of(each).items():
                    snapshotter.learn_from({name: value})
            for other in others:
                snapshotter.learn_from(other)

    def adopts(self, graph: object) -> bool:
        """Whether this node stands for a graph that is starting. It does so once, as a graph may call itself."""
        if graph is not self.graph or self._has_graph_started:
            return False
        self._has_graph_started = True
        return True

    def run(self, work: Callable[[], T]) -> T:
        """Run the work in the node, and end the node."""
        with self.node:
            try:
                update = work()
            except Exception as error:
                self.end_if_handoff(error)
                raise
            self.keep(update)
            return update

    async def run_async(self, work: Callable[[], Awaitable[T]]) -> T:
        """As `run`, for work that is awaited."""
        with self.node:
            try:
                update = await work()
            except Exception as error:
                self.end_if_handoff(error)
                raise
            self.keep(update)
            return update

    def stream(self, generator: T) -> T:
        """Return the graph's generator, made to run in the node and to end the node."""
        self._has_graph_started = True
        return self.node.stream(generator, self._on_item)

    def _on_item(self, item: object) -> None:
        """Do nothing. The node holds this method until it ends, and so keeps the step alive for `current`."""

    def keep(self, update: object) -> None:
        """Set the result that the node will end with."""
        with self._framework.guard:
            self.node.result = self._recorder.output(update)

    def end_if_handoff(self, error: BaseException | None) -> None:
        """End the node as a success if this exception only carries a `Command` to a parent graph."""
        if error is not None and is_a(error, "langgraph.ParentCommand"):
            self.keep(error.args[0])
            self.node.end()
