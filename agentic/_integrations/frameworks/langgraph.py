"""The integration for LangGraph: graphs, their nodes, `@entrypoint` and `@task`. `langchain.py` traces the tools.

Every way of running a graph goes through `stream` or `astream`, and every node through `run_with_retry` or its async
twin. The types are `Any` because they are those of a library that we don't import.
"""

import dataclasses
from collections.abc import AsyncIterator
from typing import Any

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.calls import is_decorated
from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.hooks import Hook, Intercepted
from agentic._integrations.frameworks.langchain import LANGCHAIN
from agentic._integrations.frameworks.langchain_states import messages_in, unbound
from agentic._integrations.frameworks.langchain_steps import Step
from agentic._integrations.frameworks.tools import ToolError, ToolRejectedError
from agentic._tracing.current import current
from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True

# Graphs


def _stream_graph(call: Intercepted) -> object:
    graph = call.instance
    events = call.proceed()  # a generator, which runs nothing yet
    name = ""
    tools: list[str] = []
    with LANGGRAPH.guard:
        name = _graph_name(graph, call["config"])
        tools = _tool_names(graph)
    step = Step.current()
    if name and (step is None or not step.adopts(graph)):
        step = Step(LANGGRAPH, name, call["input"], graph)
        events = step.stream(events)
    if step is None:
        return events
    step.learn_secrets([graph.config, call["config"]], call["context"])
    if LANGCHAIN.is_on:
        with step.node.current():
            LANGGRAPH.nodes.expect_tools(tools)
    return events


def _graph_name(graph: Any, config: Any) -> str:
    run_name = (config or {}).get("run_name") or (graph.config or {}).get("run_name")
    return str(run_name or _entrypoint_name(graph) or graph.get_name())


def _entrypoint_name(graph: Any) -> str:
    """Return the name of the function that `@entrypoint` has made this graph of, or "" for any other graph."""
    is_entrypoint = len(graph.nodes) == 1 and graph.input_channels == "__start__"
    return next(iter(graph.nodes)) if is_entrypoint else ""


def _tool_names(graph: Any) -> list[str]:
    """Return the names of the tools that the graph's `ToolNode`s run."""
    runnables = [unbound(node.bound) for node in graph.nodes.values()]
    return [name for each in runnables if is_a(each, "langgraph.ToolNode") for name in each.tools_by_name]


def _leave_loop(call: Intercepted) -> object:
    is_suppressed = call.proceed()
    _keep_final_state(call.instance, call["exc_value"], is_suppressed)
    return is_suppressed


async def _leave_loop_async(call: Intercepted) -> object:
    is_suppressed = await call.proceed()
    _keep_final_state(call.instance, call["exc_value"], is_suppressed)
    return is_suppressed


def _keep_final_state(loop: Any, error: BaseException | None, is_paused: object) -> None:
    """Make a graph's last state its result, whatever the graph streams. A paused graph's result has its questions."""
    step = Step.current()
    if step is None or step.graph is None:
        return
    step.end_if_handoff(error)
    with LANGGRAPH.guard:
        state = loop.output
        if error is not None and is_paused:
            questions = [pause.value for pauses in error.args[:1] for pause in pauses]
            state = {**(state if isinstance(state, dict) else {}), "__interrupt__": questions}
        step.keep(state)


# A graph's nodes, and `@task`


def _run_task(call: Intercepted) -> object:
    with LANGGRAPH.guard:
        task = call["task"]
        runnable = _runnable_of(task)
        if _needs_node(task.name, runnable):
            call["task"] = dataclasses.replace(task, proc=_TracedTask(task.name, task.proc, runnable))
    return call.proceed()


def _runnable_of(task: Any) -> Any:
    """Return what the user has added as a node. The task's other steps write its update, and route."""
    return unbound(task.proc.steps[0] if is_a(task.proc, "langgraph.RunnableSeq") else task.proc)


def _functions_of(runnable: object) -> list[object]:
    """Return the sync and the async function of a node, as far as it has them."""
    functions = [getattr(runnable, "func", None), getattr(runnable, "afunc", None)]
    return [function for function in functions if function is not None]


def _needs_node(name: str, runnable: object) -> bool:
    """False for the start of a graph, for an entrypoint, which has the graph's node, and for a decorated function."""
    if name == "__start__" or any(map(is_decorated, _functions_of(runnable))):
        return False
    step = Step.current()
    return step is None or step.graph is None or _entrypoint_name(step.graph) != name


class _TracedTask:
    """Stands in for the runnable of one task, and makes a node of each attempt at it."""

    def __init__(self, name: str, proc: Any, runnable: object) -> None:
        self._name = name
        self._proc = proc
        self._runnable = runnable

    def invoke(self, state: object, config: object) -> object:
        return self._begin(state).run(lambda: self._checked(state, self._proc.invoke(state, config)))

    async def ainvoke(self, state: object, config: object) -> object:
        async def work() -> object:
            return self._checked(state, await self._proc.ainvoke(state, config))

        return await self._begin(state).run_async(work)

    async def astream(self, state: object, config: object) -> AsyncIterator[None]:
        """As LangGraph's own, it yields once, and no value: the chunks go to the callbacks."""
        step = self._begin(state)

        async def work() -> object:
            async for _ in self._proc.astream(state, config):
                pass
            return self._checked(state, step.streamed_update)

        await step.run_async(work)
        yield

    def _begin(self, state: object) -> Step:
        if getattr(self._runnable, "explode_args", False):  # a `@task`, whose input is its arguments
            with LANGGRAPH.guard, suppress(TypeError):  # if they don't fit, the call itself will say so
                state = self._proc.trace_inputs(state)
        is_subgraph = is_a(self._runnable, "langgraph.Pregel")
        return Step(LANGGRAPH, self._name, state, self._runnable if is_subgraph else None)

    def _checked(self, state: object, update: object) -> object:
        """Return the update, after giving a node to each tool call that the library has answered in a tool's place.

        Such a call had no effect. Without a node, a rerun would take it for a tool that ran unseen.
        """
        answers = []
        with LANGGRAPH.guard:
            answers = self._own_answers(state, update) if LANGCHAIN.is_on else []
        for answer in answers:
            node = LANGGRAPH.nodes.begin(answer.name or "tool", tool_call_id=answer.tool_call_id)
            node.end(answer.content, self._error_type()(answer.text, None) if answer.status == "error" else None)
        return update

    def _error_type(self) -> type[ToolError]:
        """Return the error of a tool call that this node has answered with a failure."""
        asks_a_person = "langchain.agents.middleware.human_in_the_loop" in self._modules()
        return ToolRejectedError if asks_a_person else ToolError

    def _modules(self) -> list[str]:
        return [str(getattr(function, "__module__", "")) for function in _functions_of(self._runnable)]

    def _own_answers(self, state: object, update: object) -> list[Any]:
        """Return the tool messages that the library wrote: for structured output, or for a call that it refused."""
        is_tool_node = is_a(self._runnable, "langgraph.ToolNode")
        if not (is_tool_node or any(module.startswith("langchain.agents.") for module in self._modules())):
            return []
        answers = [message for message in messages_in(update) if message.type == "tool"]
        if is_tool_node:  # a success with no tool's node is the work of the user's middleware, which may have effects
            answers = [message for message in answers if message.status == "error"]
        node = current()
        if not answers or node is None:
            return []
        known = {below.record.tool_call_id for below in node.walk()}
        known.update(message.tool_call_id for message in messages_in(state) if message.type == "tool")
        return [message for message in answers if message.tool_call_id not in known]


async def _consume_stream(call: Intercepted) -> object:
    """Note the update of a node that is streamed, which LangGraph gathers here and doesn't hand on."""
    update = await call.proceed()
    step = Step.current()
    if step is not None:
        step.streamed_update = update
    return update


LANGGRAPH = Framework(
    name="langgraph",
    module="langgraph",
    tested_versions=("1.3",),
    hooks=[
        Hook("langgraph.pregel.main:Pregel.stream", _stream_graph, needs=["input", "config", "context"]),
        Hook("langgraph.pregel.main:Pregel.astream", _stream_graph, needs=["input", "config", "context"]),
        Hook("langgraph.pregel._loop:SyncPregelLoop.__exit__", _leave_loop, needs=["exc_value"]),
        Hook("langgraph.pregel._loop:AsyncPregelLoop.__aexit__", _leave_loop_async, needs=["exc_value"]),
        Hook("langgraph.pregel._retry:run_with_retry", _run_task, needs=["task"]),
        Hook("langgraph.pregel._retry:arun_with_retry", _run_task, needs=["task"]),
        Hook("langgraph._internal._runnable:_consume_aiter", _consume_stream),
    ],
    requires=["langgraph.types:PregelExecutableTask.proc", "langgraph._internal._runnable:RunnableSeq"],
)
