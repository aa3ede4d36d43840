"""The integration for LangChain: its tools, retrievers and chains. Its agents are graphs, which `langgraph.py` traces.

It uses no callback handler: one can't answer for a tool, nor make a node current, and the program would see it.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.calls import is_decorated
from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.functions import cached_by_function
from agentic._integrations.frameworks.hooks import Hook, Intercepted
from agentic._integrations.frameworks.langchain_results import failure_in, fit_to_live_run
from agentic._integrations.frameworks.langchain_states import (
    StateRecorder,
    configurable_of,
    unbound,
    without_messages,
)
from agentic._integrations.frameworks.langchain_steps import Step
from agentic._integrations.frameworks.nodes import OpenNode
from agentic._integrations.frameworks.tools import ToolCall
from agentic._tracing.current import current, current_snapshotter
from agentic._values.digests import CLOSURE
from agentic._wrapping.target import signature_of
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True
_learning = Guard("read a tool's injected arguments")

# Tools


def _run_tool(call: Intercepted) -> object:
    stand_in = None
    with LANGCHAIN.guard:
        stand_in = _TracedTool(call.instance, call["tool_input"], call["tool_call_id"] or "", call["config"] or {})
    return call.proceed() if stand_in is None else call.proceed_on(stand_in)


class _TracedTool:
    """Stands in for a tool as the `self` of one `BaseTool.run` or `arun`.

    Those fire the callbacks, check the arguments, call the tool's own `_run`, and make a message of its result or its
    exception. Only `_run` is the node, so a rerun skips nothing else. It is a subclass's, which no hook can reach.
    """

    def __init__(self, tool: Any, given: object, call_id: str, config: Mapping[str, Any]) -> None:
        self._tool = tool
        self._call_id = call_id
        self._config = config
        self._input = given
        self._arguments, self._injected = _split_input(tool, given, call_id)
        self._given: dict[str, object] = {}
        self._shared: dict[str, object] = {}
        self._states: dict[str, object] = {}
        self._has_run = False

    def __getattr__(self, name: str) -> object:
        return getattr(self._tool, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._tool)

    def _filter_injected_args(self, given: object) -> object:
        """Return the model's arguments. LangChain is slow to find them, and has done that for this input already."""
        return dict(self._arguments) if given is self._input else self._tool._filter_injected_args(given)  # noqa: SLF001

    def _to_args_and_kwargs(self, *args: object, **kwargs: object) -> object:
        """Check the arguments. A call that they fail gets a node, but no tool's node, as the tool doesn't run."""
        try:
            return self._tool._to_args_and_kwargs(*args, **kwargs)  # noqa: SLF001
        except Exception as error:
            LANGCHAIN.nodes.begin(self._tool.name, self._arguments, tool_call_id=self._call_id).end(error=error)
            raise

    @property
    def _run(self) -> Callable[..., object]:
        method = self._tool._run  # noqa: SLF001

        @functools.wraps(method)  # LangChain reads its signature
        def run(*args: object, **kwargs: object) -> object:
            work = functools.partial(self._start, method, args, kwargs)
            call = self._begin(is_async=False)
            if isinstance(call, Step):
                return call.run(work)
            return self._adopted(LANGCHAIN.nodes.run_tool(call, work))

        return run

    @property
    def _arun(self) -> Callable[..., object]:
        method = self._tool._arun  # noqa: SLF001

        @functools.wraps(method)
        async def run(*args: object, **kwargs: object) -> object:
            work = functools.partial(self._start, method, args, kwargs)
            call = self._begin(is_async=True)
            if isinstance(call, Step):
                return await call.run_async(work)
            return self._adopted(await LANGCHAIN.nodes.run_tool_async(call, work))

        return run

    def _begin(self, is_async: bool) -> ToolCall | Step | None:
        """Describe the tool's call. For a graph that `as_tool()` has made a tool of, start an agent's node."""
        tool = self._tool
        graph = None
        with LANGCHAIN.guard:
            function = _function_of(tool, is_async)
            graph = _graph_behind(function)
            if graph is None:
                self._read_given(function)
                bound = {f"{CLOSURE}.{name}": value for name, value in self._given.items()}
                # The closure of `create_retriever_tool` has a store, whose documents have random ids.
                is_search = getattr(function, "__module__", "") == "langchain_core.tools.retriever"
                own = None if is_search else function
                failure = functools.partial(failure_in, call_id=self._call_id)
                return ToolCall(
                    tool.name, self._arguments, self._call_id, own, tool.description, bound, self._shared, failure
                )
        return None if graph is None else Step(LANGCHAIN, tool.name, self._arguments, graph, self._call_id)

    def _start(self, method: Callable[..., Any], args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        self._has_run = True
        if self._given:
            with _learning:  # the secrets among them, which the tool's result or error may repeat
                current_snapshotter().arguments({name: self._given[name] for name in self._given.keys() - {"state"}})
        return method(*args, **kwargs)

    def _adopted(self, result: object) -> object:
        """Return the tool's result. One that a rerun has restored is first fitted to the live state."""
        if not self._has_run:
            with LANGCHAIN.guard:
                fit_to_live_run(result, self._call_id, self._states)
        return result

    def _read_given(self, function: Callable[..., object]) -> None:
        """Find what the tool is given beside the model's arguments. A rerun compares it as it does a closure."""
        config = self._config if _takes_config(function) else None
        given = self._given
        for name, value in self._injected.items():
            if is_a(value, "langgraph.ToolRuntime"):
                self._states[name] = value.state
                given["state"] = without_messages(value.state)
                self._shared["context"] = value.context
                config = value.config
            elif not is_a(value, "langgraph.BaseStore"):  # which is a database, and no value
                self._states[name] = value
                given[name] = without_messages(value)
        if config is not None:
            given["config"] = configurable_of(config)


def _split_input(tool: Any, given: object, call_id: str) -> tuple[dict[str, object], dict[str, Any]]:
    """Return the arguments that the model gave a tool, and those that the program or LangGraph injected."""
    if not isinstance(given, dict):
        return {"input": given}, {}
    arguments = tool._filter_injected_args(given)  # noqa: SLF001
    injected = {name: value for name, value in given.items() if name not in arguments}
    return arguments, {name: value for name, value in injected.items() if type(value) is not str or value != call_id}


def _function_of(tool: Any, is_async: bool) -> Callable[..., object]:
    """Return the user's own code of a tool: the function that `@tool` was given, or a subclass's method."""
    if is_a(tool, "langchain_core.StructuredTool") or is_a(tool, "langchain_core.Tool"):
        functions = [tool.coroutine, tool.func]
    else:
        functions = [tool._arun, tool._run]  # noqa: SLF001
        if getattr(functions[0], "__module__", "") == "langchain_core.tools.base":  # it calls `_run` on a thread
            del functions[0]
    present: list[Callable[..., object]] = [function for function in functions if function is not None]
    return present[0 if is_async else -1] if present else tool._run  # noqa: SLF001


@cached_by_function
def _takes_config(function: Callable[..., object]) -> bool:
    """Whether LangChain passes its `RunnableConfig` to a tool's function."""
    with suppress(TypeError, ValueError):  # some builtins have no signature
        return any("RunnableConfig" in str(each.annotation) for each in signature_of(function).parameters.values())
    return False


def _graph_behind(function: Callable[..., object]) -> object | None:
    """Return the graph that `as_tool()` has made this function of, or None for any other function."""
    runnable = getattr(function, "__self__", None)
    if inspect.isfunction(function) and function.__module__ == "langchain_core.tools.convert":
        runnable = inspect.getclosurevars(function).nonlocals.get("runnable")
    graph = unbound(runnable)
    return graph if is_a(graph, "langgraph.Pregel") else None


# Retrievers


def _retrieve(call: Intercepted) -> object:
    return _begin_retriever(call, "_get_relevant_documents").run(call.proceed)


async def _retrieve_async(call: Intercepted) -> object:
    return await _begin_retriever(call, "_aget_relevant_documents").run_async(call.proceed)


def _begin_retriever(call: Intercepted, method: str) -> OpenNode:
    name = ""
    with LANGCHAIN.guard:
        if not is_decorated(getattr(call.instance, method)):
            name = _run_name(call["config"]) or call.instance.get_name()
    return LANGCHAIN.nodes.begin(name, {"query": call["input"]}, kind="retriever") if name else OpenNode()


# Chains


def _run_name(config: object) -> str:
    """Return the name that `with_config(run_name=…)` has given, or "". A batch has a list of configs."""
    if isinstance(config, list) and config:
        config = config[0]
    return str(config.get("run_name") or "") if isinstance(config, Mapping) else ""


def _begin_chain(call: Intercepted, parameter: str) -> Step | None:
    """Start the node of a chain that the user has named, or that starts a run. Any other chain is plumbing."""
    chain = call.instance
    name = ""
    with LANGCHAIN.guard:
        is_function = is_a(chain, "langchain_core.RunnableLambda")  # which always has its function's name
        name = _run_name(call["config"]) or ("" if is_function else chain.name)
        if not name and current() is None:
            name = chain.name or "chain"
        if is_function and any(is_decorated(getattr(chain, field, None)) for field in ("func", "afunc")):
            name = ""
    if not name:
        return None
    step = Step(LANGCHAIN, name, call[parameter])
    step.learn_secrets(call["config"])
    return step


def _run_chain(call: Intercepted, parameter: str = "input") -> object:
    step = _begin_chain(call, parameter)
    return call.proceed() if step is None else step.run(call.proceed)


async def _run_chain_async(call: Intercepted, parameter: str = "input") -> object:
    step = _begin_chain(call, parameter)
    return await (call.proceed() if step is None else step.run_async(call.proceed))


def _stream_chain(call: Intercepted) -> object:
    """Run a chain's stream in its node, whose result is the streamed text, or else the last chunk."""
    chunks = call.proceed()
    step = _begin_chain(call, "input")
    if step is None:
        return chunks
    node = step.node

    def add(chunk: Any) -> None:
        text = chunk.text if is_a(chunk, "langchain_core.BaseMessageChunk") else chunk
        if isinstance(text, str):
            node.result = f"{node.result or ''}{text}"
        else:
            node.result = StateRecorder(is_whole=True).output(chunk)

    return node.stream(chunks, add)


def _chain_hooks(class_name: str) -> list[Hook]:
    target = f"langchain_core.runnables.base:{class_name}"
    handlers = {"invoke": _run_chain, "ainvoke": _run_chain_async, "stream": _stream_chain, "astream": _stream_chain}
    return [Hook(f"{target}.{method}", handler, needs=["input", "config"]) for method, handler in handlers.items()]


_TOOL_PARAMETERS = ["tool_input", "tool_call_id", "config"]
LANGCHAIN = Framework(
    name="langchain",
    module="langchain_core",
    tested_versions=("1.9",),
    hooks=[
        Hook("langchain_core.tools.base:BaseTool.run", _run_tool, needs=_TOOL_PARAMETERS),
        Hook("langchain_core.tools.base:BaseTool.arun", _run_tool, needs=_TOOL_PARAMETERS),
        Hook("langchain_core.retrievers:BaseRetriever.invoke", _retrieve, needs=["input", "config"]),
        Hook("langchain_core.retrievers:BaseRetriever.ainvoke", _retrieve_async, needs=["input", "config"]),
        *_chain_hooks("RunnableSequence"),
        *_chain_hooks("RunnableParallel"),
        *_chain_hooks("RunnableLambda"),
        Hook(
            "langchain_core.runnables.base:RunnableSequence.batch",
            functools.partial(_run_chain, parameter="inputs"),
            needs=["inputs", "config"],
        ),
        Hook(
            "langchain_core.runnables.base:RunnableSequence.abatch",
            functools.partial(_run_chain_async, parameter="inputs"),
            needs=["inputs", "config"],
        ),
    ],
    requires=[
        "langchain_core.tools.base:BaseTool._run",
        "langchain_core.tools.base:BaseTool._arun",
        "langchain_core.tools.base:BaseTool._to_args_and_kwargs",
        "langchain_core.tools.base:BaseTool._filter_injected_args",
    ],
)
