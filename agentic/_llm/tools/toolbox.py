"""The tools of one call, and the running of what a model asks of them."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from opentelemetry import context

from agentic._llm.dispatch import in_thread
from agentic._llm.intercept import InterceptorError
from agentic._llm.tools import schemas
from agentic._llm.tools.history import INTERRUPTED, NOT_RUN, ToolCall, set_error, set_result
from agentic._llm.tools.signature import Signature, as_json
from agentic._settings import configuration
from agentic._snapshot import MARK, decode
from agentic._tracing.conversation import Secret
from agentic._tracing.current import TOOL_CALL, AskedCall, attached
from agentic._tracing.spec import checked_options
from agentic._tree.node import Node
from agentic._tree.view import view, view_error
from agentic._wrapping.as_tool import as_tool
from agentic._wrapping.target import unpartial
from agentic._wrapping.wrappers import wrap
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True


class UnknownToolError(Exception):
    """The model has asked for a tool that it wasn't offered."""

    __module__ = "builtins"  # so that it is recorded by its bare name


class Tool:
    """One function that a model may call."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        if not callable(fn):
            raise TypeError(f"a tool must be a function, not a {type(fn).__name__}. A provider's own go in options")
        self.call, spec = as_tool(fn)
        self.name, self.options = spec.name, spec.options
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(
                f"a tool can't be called {self.name!r}: providers take up to 64 letters, digits, _ and -. "
                "Name it with agentic_function(name=…)"
            )
        inner = inspect.unwrap(unpartial(fn))
        bodies = (unpartial(fn), inner, type(inner).__call__)
        if any(inspect.isgeneratorfunction(each) or inspect.isasyncgenfunction(each) for each in bodies):
            raise TypeError(f"the tool {self.name} is a generator: a tool must return its result")
        self.is_async = any(map(inspect.iscoroutinefunction, bodies))
        self.signature = Signature.of(fn, self.name, spec.doc)
        names = [*spec.secret_names, *schemas.secret_names(self.signature.schema)]
        self.secret_arguments: Secret = names if self.options["capture"] else True
        self.secret_result: Secret = list(self.options["redact"]) if self.options["capture"] else True
        snapshotter = configuration.settings.new_snapshotter().with_names(names)
        self.declaration = {
            "type": "function",
            "name": self.name,
            "description": self.signature.description,
            "parameters": schemas.offered(self.signature.schema, snapshotter),
        }


class Toolbox:
    """Runs tool calls in the OpenTelemetry context `ambient`, and writes each outcome into the call's `result`."""

    def __init__(self, functions: Any, ambient: context.Context) -> None:
        if not isinstance(functions, list | tuple):
            raise TypeError(f"tools must be a list of functions, not a {type(functions).__name__}")
        self._ambient = ambient
        self._tools: dict[str, Tool] = {}
        for tool in map(Tool, functions):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"two tools are called {tool.name}. Name one with agentic_function(name=…)")
        self.declarations = [tool.declaration for tool in self._tools.values()]
        self.secrets = {name: tool.secret_arguments for name, tool in self._tools.items() if tool.secret_arguments}

    def require_sync(self) -> None:
        for name, tool in self._tools.items():
            if tool.is_async:
                raise TypeError(f"the tool {name} is async: use async_exec or async_stream")

    def run(self, call: ToolCall) -> None:
        value = None
        with self._running(call) as asked:
            value = self._prepared(call)()
            if not inspect.iscoroutine(value):
                self._succeed(call, value, asked.node)
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError(f"the tool {call.name} returned a coroutine: use async_exec or async_stream")

    async def async_run(self, call: ToolCall) -> None:
        """A tool that isn't async runs in a thread, so that it holds up neither the others nor the event loop."""
        with self._running(call) as asked:
            tool, run = self._tools.get(call.name), self._prepared(call)
            value = await in_thread(run) if tool is not None and not tool.is_async else run()
            if inspect.isawaitable(value):
                value = await value
            self._succeed(call, value, asked.node)

    @contextmanager
    def _running(self, call: ToolCall) -> Iterator[AskedCall]:
        """A failure becomes the result. A pause, a cancellation and the errors of a replay pass."""
        asked = AskedCall(call.id)
        set_error(call.result, INTERRUPTED)
        try:
            with attached(context.set_value(TOOL_CALL, asked, self._ambient)):
                yield asked
        except InterceptorError:
            set_error(call.result, NOT_RUN)
            raise
        except Exception as error:
            raise_if_interruption()
            node, kind = asked.node, type(error).__name__
            if node is not None and node.status == "cancelled" and node.error_type.endswith(kind):
                # An agent that serves as a tool may have run tools of its own before one of them paused it.
                if not any(each.kind == "tool" and each.status != "cancelled" for each in node.walk()):
                    set_error(call.result, NOT_RUN)
                raise
            # Only the node's message is known to be masked.
            message = view_error(node, "prompt") if node is not None and node.status == "error" else kind
            set_error(call.result, f"Error: {kind}" if message == kind else f"Error: {kind}: {message}")
            if self.secrets.get(call.name) is True:
                call.result["redact"] = True

    def _prepared(self, call: ToolCall) -> Callable[[], Any]:
        """The call, ready to be made. One that can't be is a failed node too."""
        if (tool := self._tools.get(call.name)) is None:
            problem = UnknownToolError(f"there is no tool {call.name!r}. The tools are {', '.join(self._tools)}")
            return _failing(call, problem, {"name": "unknown_tool", "kind": "tool"})
        try:
            positional, named = tool.signature.bind(call.arguments, call.is_replayed)
        except Exception as problem:  # an application's validator may raise anything
            raise_if_interruption()
            names = [] if tool.secret_arguments is True else tool.secret_arguments
            is_unreadable = names and not isinstance(call.arguments, dict)
            redact = ["arguments"] if is_unreadable else names
            return _failing(call, problem, {**tool.options, "name": tool.name, "redact": redact})
        return partial(tool.call, *positional, **named)

    def _succeed(self, call: ToolCall, value: Any, node: Node | None) -> None:
        set_result(call.result, as_json(value))
        secret = self._tools[call.name].secret_result
        if secret:
            call.result["redact"] = secret
        # The object may have marked a field as secret, as with `repr=False`, which its JSON no longer shows.
        if node is not None and secret is not True and not isinstance(value, str):
            snapshot = view(node, "prompt").result or ""
            if MARK in snapshot:
                call.result["recorded"] = decode(snapshot)


def _failing(call: ToolCall, problem: Exception, options: dict[str, Any]) -> Callable[[], Any]:
    def refuse(arguments: Any) -> None:
        raise problem

    return partial(wrap(refuse, checked_options(options)), call.arguments)
