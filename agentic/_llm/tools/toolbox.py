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
from agentic._llm.tools.history import INTERRUPTED, NOT_RUN, set_error, set_result
from agentic._llm.tools.signature import Signature, as_json
from agentic._tracing.conversation import Secret
from agentic._tracing.current import TOOL_CALL, AskedCall, attached
from agentic._tracing.spec import checked_options
from agentic._tree.messages import Part
from agentic._tree.view import view_error
from agentic._wrapping.as_tool import as_tool
from agentic._wrapping.target import unpartial
from agentic._wrapping.wrappers import wrap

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
        self.signature = Signature(fn, self.name, spec.doc)
        names, is_captured = list(spec.secret_names), self.options["capture"]
        self.secret_arguments: Secret = names if is_captured else True
        self.secret_result: Secret = names if is_captured and not spec.has_secret_result else True


class Toolbox:
    """Runs tool calls in the OpenTelemetry context `ambient`, and writes each outcome into its `result` part."""

    def __init__(self, functions: Any, ambient: context.Context) -> None:
        if not isinstance(functions, list | tuple):
            raise TypeError(f"tools must be a list of functions, not a {type(functions).__name__}")
        self._ambient = ambient
        self._tools: dict[str, Tool] = {}
        for tool in map(Tool, functions):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise ValueError(f"two tools are called {tool.name}. Name one with agentic_function(name=…)")
        self.declarations = [
            {
                "type": "function",
                "name": name,
                "description": tool.signature.description,
                "parameters": tool.signature.schema,
            }
            for name, tool in self._tools.items()
        ]
        self.secrets = {name: tool.secret_arguments for name, tool in self._tools.items() if tool.secret_arguments}

    def require_sync(self) -> None:
        for name in (name for name, tool in self._tools.items() if tool.is_async):
            raise TypeError(f"the tool {name} is async: use async_exec or async_stream")

    def run(self, call: Part, result: Part) -> None:
        value = None
        with self._running(call, result):
            if not inspect.iscoroutine(value := self._prepared(call)()):
                self._succeed(call, result, value)
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError(f"the tool {call['name']} returned a coroutine: use async_exec or async_stream")

    async def async_run(self, call: Part, result: Part) -> None:
        """A tool that isn't async runs in a thread, so that it holds up neither the others nor the event loop."""
        with self._running(call, result):
            tool, run = self._tools.get(call["name"]), self._prepared(call)
            value = await in_thread(run) if tool is not None and not tool.is_async else run()
            self._succeed(call, result, await value if inspect.isawaitable(value) else value)

    @contextmanager
    def _running(self, call: Part, result: Part) -> Iterator[None]:
        """A failure becomes the result. A pause, a cancellation and the errors of a replay pass."""
        asked = AskedCall(call["id"])
        set_error(result, INTERRUPTED)
        try:
            with attached(context.set_value(TOOL_CALL, asked, self._ambient)):
                yield
        except InterceptorError:
            set_error(result, NOT_RUN)
            raise
        except Exception as error:
            node, kind = asked.node, type(error).__name__
            if node is not None and node.status == "cancelled" and node.error_type.endswith(kind):
                set_error(result, NOT_RUN)
                raise
            # Only the node's message is known to be masked.
            message = view_error(node, "prompt") if node is not None and node.status == "error" else kind
            set_error(result, f"Error: {kind}" if message == kind else f"Error: {kind}: {message}")
            if self.secrets.get(call["name"]) is True:
                result["redact"] = True

    def _prepared(self, call: Part) -> Callable[[], Any]:
        """The call, ready to be made. One that can't be is a failed node too."""
        if (tool := self._tools.get(call["name"])) is None:
            problem = UnknownToolError(f"there is no tool {call['name']!r}. The tools are {', '.join(self._tools)}")
            return _failing(call, problem, {"name": "unknown_tool", "kind": "tool"})
        try:
            positional, named = tool.signature.bind(call["arguments"])
        except Exception as problem:  # an application's validator may raise anything
            is_unreadable = tool.secret_arguments and not isinstance(call["arguments"], dict)
            redact = ["arguments"] if is_unreadable else tool.options["redact"]
            return _failing(call, problem, {**tool.options, "name": tool.name, "redact": redact})
        return partial(tool.call, *positional, **named)

    def _succeed(self, call: Part, result: Part, value: Any) -> None:
        set_result(result, as_json(value))
        if secret := self._tools[call["name"]].secret_result:
            result["redact"] = secret


def _failing(call: Part, problem: Exception, options: dict[str, Any]) -> Callable[[], Any]:
    def refuse(arguments: Any) -> None:
        raise problem

    return partial(wrap(refuse, checked_options(options)), call["arguments"])
