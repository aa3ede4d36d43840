"""One HTTP request to a model, recorded from the bytes that pass. It knows no HTTP client."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qs, parse_qsl, unquote, urlsplit

from opentelemetry import context

from agentic._formats import bodies, event_stream, response_headers
from agentic._formats.base import WireFormat
from agentic._formats.hosts import provider_of
from agentic._formats.recognize import Outgoing, asks_model, is_from_sdk
from agentic._formats.registry import FORMATS_BY_METHOD, formats_at
from agentic._integrations import background
from agentic._integrations.reply_check import ReplyCheck
from agentic._runtime.hidden import Description, set_hidden_digest
from agentic._runtime.intercept import ModelRequest
from agentic._settings import configuration
from agentic._tracing.call import Call
from agentic._tracing.clock import clock
from agentic._tracing.current import NODE, current, current_context, held, reference_to
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import RuntimeCall, WireCall, current_model_call, recording
from agentic._tracing.reconcile import WireObservation
from agentic._tracing.run import run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec, checked_options
from agentic._tracing.spending import current_budgets
from agentic._tracing.tracer import tracer
from agentic._tree.llm_call import LLMCall, is_free_api, operation_of
from agentic._tree.messages import Answer, Prompt
from agentic._values import Snapshotter
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.weak import WeakSet

# While a request is sent inside a `Runtime`'s call, the span id of that call.
_HELD_BY = context.create_key("agentic.held_by")
_MAX_OPENING_CHUNKS = 64  # each makes the body be read again, which a stream that we cannot read must not go on doing

unfinished: WeakSet[Exchange] = WeakSet()
"""The streams that are recorded as model calls and still open, so that they can be ended at exit."""


class HTTPError(Exception):
    """The server answered with an error status. It is recorded and never raised: the SDK raises its own."""

    __module__ = "builtins"  # so that it is recorded by its bare name
    status_code: int


class ReplyError(Exception):
    """The status was a success, but the reply is unusable or can't be read. It is recorded and never raised."""

    __module__ = "builtins"


@dataclass(frozen=True)
class _Endpoint:
    """What a URL says of the model API behind it."""

    api: WireFormat
    path: str
    provider: str
    host: str
    port: int | None
    keys: list[str]
    """The API keys in the URL's query."""


@dataclass(frozen=True)
class _Ending:
    """How an exchange ended: with an error, with the whole body read, or with neither."""

    error: BaseException | None
    is_complete: bool


@functools.lru_cache(256)
def _endpoints(method: str, url: str) -> tuple[_Endpoint, ...]:
    """Return the model APIs that a URL may belong to. Where there are several, the request's body decides."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:  # the client will refuse it, with an error of its own
        raise_if_interruption()
        return ()
    path = unquote(parts.path)
    host = parts.hostname or ""
    keys = parse_qs(parts.query).get("key", [])
    return tuple(_Endpoint(api, path, provider_of(api, host), host, port, keys) for api in formats_at(method, path))


def may_record(method: str, url: object) -> bool:
    """Whether a request may be a model call to record. This is all the work that is done for other traffic."""
    if not configuration.is_instrumented:
        return False
    return method in FORMATS_BY_METHOD and bool(_endpoints(method, str(url)))


def begin(request: Outgoing, begun: list[Scope]) -> Exchange | None:
    """Start to record a request, or return None if it is no model call that we can read. `Call` explains `begun`."""
    outer = current_model_call()
    if outer is not None and not (outer.is_open and outer.caller is current()):
        outer = None
    if outer is not None and (not isinstance(outer, RuntimeCall) or context.get_value(_HELD_BY) == outer.call.span_id):
        return None  # the request is being recorded already: its client sends through another
    for endpoint in _endpoints(request.method, request.url):
        if _needs_run(request, endpoint.api) and run_of(held(tracer.enclosed(current_context()), NODE)) is None:
            continue
        prompt = _read_prompt(endpoint, request)
        if prompt is not None:
            return Exchange(endpoint, prompt, request, outer, begun)
    return None


def _needs_run(request: Outgoing, api: WireFormat) -> bool:
    """Whether a request is recorded only inside a run. A loop that indexes or polls would make thousands of runs."""
    is_bulk = operation_of(api.name) == "embeddings" and not current_budgets()  # a budget needs their tokens
    return request.method == "GET" or is_bulk or is_free_api(api.name)


def is_free(request: Outgoing) -> bool:
    """Whether a request is one for which a provider charges nothing, such as a moderation by OpenAI."""
    endpoints = [each for each in _endpoints(request.method.upper(), request.url) if is_free_api(each.api.name)]
    return any(_read_prompt(endpoint, request) is not None for endpoint in endpoints)


def _read_prompt(endpoint: _Endpoint, request: Outgoing) -> Prompt | None:
    """Return the prompt of a request, or None if the request is for another service with such a path."""
    if request.method == "GET":
        return endpoint.api.read_request(endpoint.path, dict(parse_qsl(urlsplit(request.url).query)))
    if request.json is None:  # such as a stream. Only an SDK's headers can then vouch for the request
        is_model_call = is_from_sdk(request) and "json" in request.headers.get("content-type", "")
        return Prompt() if is_model_call else None
    if not (is_from_sdk(request) or asks_model(request)):
        return None
    try:
        return endpoint.api.read_request(endpoint.path, request.json)
    except ValueError:
        raise_if_interruption()
        return None


class Exchange:
    """One HTTP request to a model, and its response.

    The client's hook reports what arrives, on any thread. Only interruptions and a fork's refusal
    of the reply leave these methods.
    Inside a `Runtime`'s call the exchange is a `HeldRequest`: it only listens, until it is known to need a record.
    """

    def __init__(
        self,
        endpoint: _Endpoint,
        prompt: Prompt,
        request: Outgoing,
        runtime_call: RuntimeCall | None,
        begun: list[Scope],
    ) -> None:
        self._begun = begun
        self._endpoint = endpoint
        self._api = endpoint.api
        self._prompt = prompt
        self._headers = request.headers
        self._is_from_sdk = is_from_sdk(request)
        self.method = request.method
        self.url = request.url
        self._call = LLMCall.without_content(
            source="sdk", api=endpoint.api.name, provider=endpoint.provider, model=prompt.model
        )
        self._call.chunk_sizes = [] if prompt.is_stream else None
        self._call.start_time = clock.seconds()
        self._body = bodies.Body(endpoint.api)
        self._opening_chunks = 0
        self._status = 0
        self._response_headers: dict[str, str] = {}
        self._has_bytes = False
        self._identity = object()  # stands for the exchange where a reference would keep it in memory
        self._first_ending = threading.Lock()  # the first `end()` takes it, and it is never released
        self._ending: _Ending | None = None
        self._final_reading: bodies.Reading | None = None
        self._scope: WireCall | None = None
        self._root: Call | None = None
        self.reply_check: ReplyCheck | None = None
        """What the reply must pass before the program gets it, in a fork."""
        self._hides_request = runtime_call is not None and runtime_call.hides_request
        self.context = context.get_current()
        """The OpenTelemetry context in which to send the request."""
        if runtime_call is None or self._call.operation != "chat":  # those can't be the `Runtime`'s answer
            self._find_or_start_run()
            self.start_own_call()
        else:
            self._learn_keys(runtime_call.snapshotter)
            self.context = context.set_value(_HELD_BY, runtime_call.call.span_id)
            runtime_call.hold(self)

    def question(self) -> ModelRequest:
        """Return the request in the form in which a replay or a recovery is asked to answer it."""
        return ModelRequest(held(self.context, NODE), self._call, self._prompt, self._is_from_sdk)

    @property
    def has_error_status(self) -> bool:
        """Whether the server has answered with a status of 400 or above."""
        return self._status >= 400

    def note_headers(self, headers: Mapping[str, str]) -> None:
        """Keep the response's headers that are safe to record."""
        self._response_headers.update(response_headers.recordable(headers))

    def responded(self, status: int, decompress: Callable[[bytes], bytes] = bytes) -> None:
        """Note the response's status, and how to decompress the body that will follow."""
        self._status = status
        self._body = bodies.Body(self._api, decompress, is_reply=status < 300)

    def received(self, chunk: bytes) -> None:
        """Add a chunk of the response's body, which the program is about to get."""
        self._add(chunk)
        if self.reply_check is not None and self.reply_check.is_due(chunk):
            self.check_reply()

    def check_reply(self) -> None:
        """Raise, and end the exchange, if a fork refuses what has come of the reply."""
        if self.reply_check is None:
            return
        try:
            self.reply_check.check(self._read().answer.output)
        except AssertionError as refusal:
            self.end(refusal)
            raise

    def _add(self, chunk: bytes) -> None:
        self._has_bytes = True
        call = self._call
        with recording:
            self._body.add(chunk)
            if call.first_chunk_ms is None and call.chunk_sizes is not None and self._status < 300:
                self._time_first_chunk()
            # botocore raises at such an error, and leaves the stream open.
            if event_stream.ERROR_HEADER in chunk and self._read().answer.error:
                self.end()
        if self._scope is not None and self._scope.is_durable and call.chunk_sizes is not None:
            # The program may act on a stream's last events before it closes the stream.
            with recording:
                if self._body.may_end() and self._read().answer.finish_reason:
                    self._scope.commit_so_far()

    def received_whole(self, status: int, body: bytes) -> None:
        """End the exchange with a response that its client has read and decompressed already."""
        self.responded(status)
        self._add(body)
        self.end(is_complete=True)

    def _time_first_chunk(self) -> None:
        """Note the time if the stream has come past its opening events."""
        elapsed = max(clock.seconds() - self._call.start_time, 0)
        self._opening_chunks += 1
        if self._opening_chunks > _MAX_OPENING_CHUNKS or self._body.may_end() or self._read().answer.has_begun:
            self._call.first_chunk_ms = round(elapsed * 1000, 3)

    def end(self, error: BaseException | None = None, is_complete: bool = False) -> None:
        """End the exchange, once. With no error and not complete, the program has stopped reading."""
        with EndingOnError(self._begun):
            if self._first_ending.acquire(blocking=False):
                self._call.end_time = max(clock.seconds(), self._call.start_time)
                self._ending = _Ending(None if isinstance(error, GeneratorExit) else error, is_complete)
                self._close(self._ending)

    def start_own_call(self) -> None:
        """Record the request as a model call of its own."""
        with recording:
            scope = WireCall(self._call, self._describe, self.context, self._begun)
            scope.hides_request = self._hides_request
            scope.response_headers = self._response_headers
            scope.set_server(self._endpoint.host, self._endpoint.port)
            scope.follow(lambda: self._read().answer)
            self._scope = scope
            self.context = scope.context
            if self._prompt.is_stream:
                unfinished.add(self)
        if self._ending is not None:
            self._close(self._ending)

    def observation(self) -> WireObservation:
        """Return what has gone over the wire so far."""
        return WireObservation(
            api=self._api.name,
            provider=self._endpoint.provider,
            host=self._endpoint.host,
            port=self._endpoint.port,
            prompt=self._prompt,
            answer=self._read().answer,
            reused=self._call.reused,
        )

    def _find_or_start_run(self) -> None:
        """Put the request below the running call. If there is none, the request is a run of its own."""
        node = current()
        if tracer.enclose is not None:
            self.context = tracer.enclose(current_context(), None)
            node = held(self.context, NODE)
        run = run_of(node)
        parent = None if node is None or run is None else run.tree.parent_for(node)
        if parent is None:
            self._root = Call(_root_spec(self._api.name), {}, None, lambda root: None, begun=self._begun)
            self.context = self._root.context
        elif parent is not node:  # the node has left memory
            self.context = context.set_value(NODE, reference_to(parent))

    def _describe(self, snapshotter: Snapshotter) -> dict[str, str]:
        """Take the snapshots of the request."""
        self._learn_keys(snapshotter)
        if self._hides_request:
            return {}
        description = Description.of_prompt(snapshotter, self._prompt)
        set_hidden_digest(self._call, held(self.context, NODE), description, snapshotter)
        return description.snapshots

    def _learn_keys(self, snapshotter: Snapshotter) -> None:
        """Teach the run the request's API keys. They aren't recorded, but a server's error may quote one."""
        keys = [value.removeprefix("Bearer ") for name, value in self._headers.items() if snapshotter.names[name]]
        for key in keys + self._endpoint.keys:
            # A local server's key is often a plain word, which mustn't be masked wherever it occurs.
            if len(key) >= 20 or (len(key) >= 8 and any(map(str.isdigit, key))):
                snapshotter.redactor.learn(key)

    def _read(self) -> bodies.Reading:
        """Parse the body so far. Once the exchange has ended, the result is kept."""
        if self._final_reading is not None:
            return self._final_reading
        has_ended = self._ending is not None
        if has_ended:
            self._body.close()
        reading = self._body.read() if self._status < 300 else bodies.Reading(Answer())
        if self._call.operation != "chat":  # its `output` is exact as it is
            reading.answer.make_wire = None
        is_fetch = self.method == "GET"
        if is_fetch or self._prompt.settings.get("background"):
            background.count_once(reading.answer, self._identity, is_fetch)
        if has_ended:
            self._final_reading = reading
        return reading

    def _failure(self, ending: _Ending) -> BaseException | None:
        """Return the error to record, or None if the request succeeded."""
        if ending.error is not None:
            return ending.error
        if self._status >= 300:
            error = HTTPError(f"{self._status} {self._body.text()}".strip())
            error.status_code = self._status
            return error
        reading = self._read()
        if reading.is_cut:
            return ReplyError("the reply is too long to keep, and only part of it is recorded")
        if reading.answer.error:
            return ReplyError(reading.answer.error)
        # A client stops reading an unstreamed reply only if it can't make sense of it.
        was_given_up = self._has_bytes and not self._prompt.is_stream
        if (ending.is_complete or was_given_up) and not reading.is_readable:
            return ReplyError(f"not a reply in the format {self._api.name}: {self._body.text()}")
        if ending.is_complete and not reading.has_ended:
            return ReplyError("the stream ended before the reply was complete")
        return None

    def _close(self, ending: _Ending) -> None:
        """End the exchange's own model call and its own root, if it has them."""
        scope = self._scope
        error = ending.error
        text = None
        if scope is not None:
            with recording:
                error = self._failure(ending)
                reading = self._read()
                text = reading.answer.text
                if reading.has_ended:
                    scope.exhausted()
                if self._call.chunk_sizes is not None:
                    self._call.chunk_sizes = reading.sizes
            scope.end(None, error)
            self._scope = None
            self._body = bodies.Body(self._api)  # frees the bytes
            unfinished.discard(self)
        if self._root is not None:
            self._root.end(None if error else text, error)
        self._begun.clear()


@functools.cache
def _root_spec(name: str) -> CallSpec:
    """Return the spec of the root that stands above a request made outside any decorated function."""
    return CallSpec(name, "", None, checked_options({}))
