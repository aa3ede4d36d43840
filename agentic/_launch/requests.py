"""Makes each request to a Starlette or FastAPI app a run of its own."""

import functools
import re
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import nullcontext
from contextvars import ContextVar
from types import ModuleType
from typing import Any

import wrapt
from opentelemetry import context, trace
from opentelemetry.context import Context

from agentic._tracing import concurrency
from agentic._tracing.current import (
    MODEL_CALL,
    NODE,
    OUTER_ROOT,
    TOOL_CALL,
    attached_as_block,
    current_context,
    current_snapshotter,
)
from agentic._tracing.leases import LEASE
from agentic._tracing.outer_root import Description, OuterRoot
from agentic._tracing.propagation import w3c
from agentic._tree.record import REQUEST_CODE
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress

Message = MutableMapping[str, Any]
"""An ASGI scope or event."""
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_TRACER_FRAME = True
_ROOT_KEY = "agentic.root"  # in the scope, which a mounted app is given too
_TRACE_HEADERS = (b"traceparent", b"tracestate")
_CLIENT_LEFT = ("ClientDisconnect", "WebSocketDisconnect")
_request_context: ContextVar[Context | None] = ContextVar("agentic.request_context", default=None)
_following = Guard("follow a request")


class HTTPError(Exception):
    """The app has answered with a status of 500 or more. It is recorded, and never raised."""

    __module__ = "builtins"


class ClientDisconnect(GeneratorExit):
    """The client left before the response's end. It is recorded, as a cancellation, and never raised."""

    __module__ = "builtins"


class RequestRoot(OuterRoot):
    """The root of one request's run. It records the method, the route and the status, and no header, query or body."""

    def __init__(self, base: Context, scope: Message, is_wanted: bool) -> None:
        super().__init__(base, is_wanted)
        self.scope: Message = scope
        self._method = str(scope.get("method", "WEBSOCKET"))
        self._status: int | None = None
        self._is_body_open = False
        self._has_client_left = False

    def describe(self) -> Description:
        params = dict(self.scope.get("path_params", {}))
        name = f"{self._method} {_route_of(self.scope)}".strip()
        printable = "".join(filter(str.isprintable, current_snapshotter().label(name)))
        return Description(printable, (REQUEST_CODE, "", 0), params)

    def note_sent(self, message: Message) -> None:
        """Follow the response, as the app sends it."""
        if message["type"] == "http.response.start":
            self._status = int(message["status"])
            self._is_body_open = True
        else:
            self._is_body_open = bool(message.get("more_body"))

    def note_received(self, message: Message) -> None:
        """Notice a client that leaves. A middleware may then still send the body's end."""
        if message["type"] == "http.disconnect" and self._is_body_open:
            self._has_client_left = True

    def end_request(self, error: BaseException | None) -> None:
        """End the run. `error` is what the app has raised."""
        status = self._status
        is_cut_short = error is None and (self._has_client_left or self._is_body_open)
        if is_cut_short or type(error).__name__ in _CLIENT_LEFT:
            error = ClientDisconnect("the client has left")
        elif error is None and status is not None and status >= 500:
            error = HTTPError(f"the response has status {status}")
        self.end(None if status is None else {"status": status}, error)
        self.scope = {}  # the scope holds this object


def _route_of(scope: Message) -> str:
    """Return a request's route, such as `/v1/orders/{number}`. It is empty until the router has chosen one.

    A route doesn't know the mounts and the routers above it. So their part is taken from the request's path.
    """
    if "endpoint" not in scope:
        return ""
    route = scope.get("route")
    if route is not None and not hasattr(route, "endpoint"):  # a mount of another kind of app
        return str(getattr(route, "path", ""))
    template = str(getattr(route, "path_format", ""))
    values = {f"{{{name}}}": str(value) for name, value in scope.get("path_params", {}).items()}
    own_segments = template.count("/") + sum(value.count("/") for name, value in values.items() if name in template)
    prefix = str(scope["path"]).rsplit("/", own_segments)[0]
    for name, value in values.items():
        if value and name not in template:
            prefix = re.sub(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", name, prefix, count=1)
    return prefix + template


def _context_of(scope: Message) -> Context:
    """Return the context in which a request's root starts: outside any call, and in the client's trace."""
    ambient = current_context()
    base = Context({**ambient, NODE: None, MODEL_CALL: None, TOOL_CALL: None, LEASE: None})
    span = trace.get_current_span(ambient)
    if getattr(span, "kind", None) is trace.SpanKind.SERVER:  # other instrumentation has started it for this request
        return base
    headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"] if name in _TRACE_HEADERS}
    return w3c.extract(headers, trace.set_span_in_context(trace.INVALID_SPAN, base))


def hook_requests(is_one_run: bool) -> None:
    """Follow the requests of each app. Without `is_one_run`, their agents only continue the client's trace."""
    serve = functools.partial(_serve, is_one_run)
    _hook_app("starlette.applications", "Starlette", serve)
    _hook_app("fastapi.applications", "FastAPI", serve)  # with a global provider, it doesn't call its base class
    _hook_app("starlette.middleware.exceptions", "ExceptionMiddleware", _pass_middleware)


def _hook_app(
    module_name: str, class_name: str, hook: Callable[[App, Message, Receive, Send], Awaitable[None]]
) -> None:
    """Send the calls of an ASGI class to a hook, as soon as the program has imported the class.

    A `Patch` would take any arguments. But uvicorn calls an app with none, and takes it for a factory if that works.
    """

    def install(module: ModuleType) -> None:
        with _following:
            app_class = getattr(module, class_name)
            original = app_class.__call__

            @functools.wraps(original)
            async def call(self: object, scope: Message, receive: Receive, send: Send) -> None:
                await hook(original.__get__(self, type(self)), scope, receive, send)

            app_class.__call__ = call

    wrapt.register_post_import_hook(install, module_name)


async def _serve(is_one_run: bool, app: App, scope: Message, receive: Receive, send: Send) -> None:
    """Hook for an app: run a request with a root of its own."""
    root = None
    with _following:
        if scope["type"] in ("http", "websocket") and _ROOT_KEY not in scope:
            concurrency.install()
            base = _context_of(scope)
            root = RequestRoot(base, scope, is_one_run)
            scope[_ROOT_KEY] = root
    if root is None:
        await app(scope, receive, send)
        return

    async def receive_and_note() -> Message:
        message = await receive()
        with _following:
            root.note_received(message)
        return message

    async def send_and_note(message: Message) -> None:
        with _following:
            root.note_sent(message)
        await send(message)

    # The client's span isn't made current, as that would change where other instrumentation puts its spans.
    inner = base
    if trace.get_current_span(base) is not trace.get_current_span():
        inner = trace.set_span_in_context(trace.INVALID_SPAN, base)
    inner = context.set_value(OUTER_ROOT, root, inner)
    token = _request_context.set(inner)
    try:
        with attached_as_block(inner):
            await app(scope, receive_and_note, send_and_note)
    except BaseException as error:
        root.end_request(error)
        raise
    else:
        root.end_request(None)
    finally:
        scope.pop(_ROOT_KEY, None)
        with suppress(ValueError):  # the garbage collector closes an abandoned task in any context
            _request_context.reset(token)


async def _pass_middleware(app: App, scope: Message, receive: Receive, send: Send) -> None:
    """Hook for the innermost middleware. Those outside it may have copied the scope, or started the server's span."""
    with _following:
        root = scope.get(_ROOT_KEY)
        if isinstance(root, RequestRoot) and root.call is None:
            root.scope = scope
            span = trace.get_current_span()
            if root.parent_span is None and span.get_span_context().is_valid:
                root.parent_span = span
    ambient = current_context()
    restored = with_request(ambient)
    with nullcontext() if restored is ambient else attached_as_block(restored):
        await app(scope, receive, send)


def with_request(ambient: Context) -> Context:
    """Return a context with the request's root, rerun and budget put back, if a middleware has dropped them.

    OpenTelemetry's middleware starts each request from an empty context.
    """
    at_start = _request_context.get()
    if at_start is None or ambient.get(OUTER_ROOT) is not None:
        return ambient
    return Context({**at_start, **ambient})
