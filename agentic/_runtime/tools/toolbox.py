"""The tools that one `Runtime` call offers to a model, and the running of the model's calls of them."""

import inspect
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from opentelemetry import context

from agentic._runtime.dispatch import in_thread
from agentic._runtime.intercept import InterceptorError
from agentic._runtime.tools.history import INTERRUPTED, NOT_RUN, ToolCall, set_error, set_result
from agentic._runtime.tools.signature import Signature, as_json, offered_schema, secret_names
from agentic._secrets import MARK
from agentic._settings import configuration
from agentic._tracing.conversation import Secret
from agentic._tracing.current import TOOL_CALL, AskedCall, attached
from agentic._tracing.spec import checked_options
from agentic._tree.node import Node
from agentic._tree.view import view, view_error
from agentic._values import decode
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

    def __init__(self, fn: Callable[..., object]) -> None:
        if not callable(fn):
            raise TypeError(f"a tool must be a function, not a {type(fn).__name__}. A provider's own go in options")
        self.call, spec = as_tool(fn)
        self.name = spec.name
        self.options = spec.options
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ValueError(
                f"a tool can't be called {self.name!r}: providers take up to 64 letters, digits, _ and -. "
                "Name it with agentic_function(name=…)"
            )
        inner = inspect.unwrap(unpartial(fn))
        bodies = (unpartial(fn), inner, type(inner).__call__)
        if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
            raise TypeError(f"the tool {self.name} is a generator: a tool must return its result")
        self.is_async = any(map(inspect.iscoroutinefunction, bodies))
        self.signature = Signature.of(fn, self.name, spec.doc)
        names = [*spec.secret_names, *secret_names(self.signature.schema)]
        self.secret_arguments: Secret = names if self.options["capture"] else True
        self.secret_result: Secret = list(self.options["redact"]) if self.options["capture"] else True
        snapshotter = configuration.settings.new_snapshotter().with_names(names)
        self.declaration = {
            "type": "function",
            "name": self.name,
            "description": self.signature.description,
            "parameters": offered_schema(self.signature.schema, snapshotter),
        }


class Toolbox:
    """Runs tool calls in the OpenTelemetry context `ambient`, and writes each outcome into the call's `result`."""

    def __init__(self, functions: object, ambient: context.Context) -> None:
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
        """Raise `TypeError` if a tool is async."""
        for name, tool in self._tools.items():
            if tool.is_async:
                raise TypeError(f"the tool {name} is async: use async_exec or async_stream")

    def run(self, call: ToolCall) -> None:
        """Run one tool call on this thread."""
        value = None
        with self._running(call) as asked:
            value = self._prepared(call)()
            if not inspect.iscoroutine(value):
                self._succeed(call, value, asked.node)
        if inspect.iscoroutine(value):
            value.close()
            raise TypeError(f"the tool {call.name} returned a coroutine: use async_exec or async_stream")

    async def async_run(self, call: ToolCall) -> None:
        """Run one tool call. A sync tool gets a thread, so that it holds up neither other tools nor the event loop."""
        with self._running(call) as asked:
            tool = self._tools.get(call.name)
            run = self._prepared(call)
            value = await in_thread(run) if tool is not None and not tool.is_async else run()
            if inspect.isawaitable(value):
                value = await value
            self._succeed(call, value, asked.node)

    @contextmanager
    def _running(self, call: ToolCall) -> Iterator[AskedCall]:
        """Turn a tool's failure in the block into its result. Pauses, cancellations and a replay's errors pass."""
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
            node = asked.node
            kind = type(error).__name__
            if node is not None and node.status == "cancelled" and node.error_type.endswith(kind):
                # An agent that serves as a tool may have run tools of its own before one of them paused it.
                if not any(inner.kind == "tool" and inner.status != "cancelled" for inner in node.walk()):
                    set_error(call.result, NOT_RUN)
                raise
            # Only the node's message is known to be masked.
            message = view_error(node, "prompt") if node is not None and node.status == "error" else kind
            set_error(call.result, f"Error: {kind}" if message == kind else f"Error: {kind}: {message}")
            if self.secrets.get(call.name) is True:
                call.result["redact"] = True

    def _prepared(self, call: ToolCall) -> Callable[[], object]:
        """Return a function that makes the call. For an invalid call it raises, and so leaves a failed node."""
        tool = self._tools.get(call.name)
        if tool is None:
            problem = UnknownToolError(f"there is no tool {call.name!r}. The tools are {', '.join(self._tools)}")
            return _failing(call, problem, {"name": "unknown_tool", "kind": "tool"})
        try:
            positional, named = tool.signature.bind(call.arguments, call.is_replayed)
        except Exception as problem:  # an application's validator may raise anything
            raise_if_interruption()
            names = [] if tool.secret_arguments is True else tool.secret_arguments
            # In arguments that aren't an object no secret can be found by its name, so all of them are masked.
            redact = ["arguments"] if names and not isinstance(call.arguments, dict) else names
            return _failing(call, problem, {**tool.options, "name": tool.name, "redact": redact})
        return partial(tool.call, *positional, **named)

    def _succeed(self, call: ToolCall, value: object, node: Node | None) -> None:
        """Write the tool's result into the history, marked with what must stay out of the record."""
        set_result(call.result, as_json(value))
        secret = self._tools[call.name].secret_result
        if secret:
            call.result["redact"] = secret
        # The object may have marked a field as secret, as with `repr=False`, which its JSON no longer shows.
        if node is not None and secret is not True and not isinstance(value, str):
            snapshot = view(node, "prompt").output.json()
            if MARK in snapshot:
                call.result["recorded"] = decode(snapshot)


def only_reports_invalid_call(fn: Callable[..., object]) -> bool:
    """Whether a tool's function is one that `_failing` has made. It raises, and does nothing else."""
    return getattr(fn, "__module__", None) == __name__


def _failing(call: ToolCall, problem: Exception, options: dict[str, Any]) -> Callable[[], object]:
    """Return a traced function that records the call's arguments and raises `problem`."""

    def refuse(arguments: object) -> None:
        raise problem

    return partial(wrap(refuse, checked_options(options)), call.arguments)
