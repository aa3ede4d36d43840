"""One HTTP request of an SDK's to a model, recorded from the bytes that pass. It knows no HTTP client."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec
from opentelemetry import context

from agentic._formats import bodies
from agentic._formats.base import Api
from agentic._formats.hosts import provider_of
from agentic._formats.registry import APIS
from agentic._runtime.hidden import Description, set_hidden_digest
from agentic._runtime.intercept import Question
from agentic._tracing.call import Call
from agentic._tracing.clock import clock
from agentic._tracing.current import NODE, current, held, reference_to
from agentic._tracing.ending import EndingOnError
from agentic._tracing.model_call import ModelCall, current_model_call, recording
from agentic._tracing.run import run_of
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallSpec, checked_options
from agentic._tree.llm_call import RUNTIME_OPTIONS, LLMCall
from agentic._tree.messages import Answer, Prompt
from agentic._values import Snapshotter, decode
from agentic_exporters.support.interruptions import raise_if_interruption

unfinished: weakref.WeakSet[Exchange] = weakref.WeakSet()


class HTTPError(Exception):
    """The server answered with an error status. It is recorded and never raised: the SDK raises its own."""

    __module__ = "builtins"  # so that it is recorded by its bare name
    status_code: int


class ReplyError(Exception):
    """The status was a success, but the reply is unusable or can't be read. It is recorded and never raised."""

    __module__ = "builtins"


@dataclass
class Sent:
    """A POST, as its client describes it. The names of `headers` are in lower case."""

    url: str
    headers: Mapping[str, str]
    body: bytes | str


@dataclass(frozen=True)
class _Endpoint:
    """What a URL says of the model behind it. `keys` are those in its query."""

    api: Api
    path: str
    provider: str
    host: str
    port: int | None
    keys: list[str]


@functools.lru_cache(256)
def _endpoint(url: str) -> _Endpoint | None:
    parts = urlsplit(url)
    path, host = unquote(parts.path), parts.hostname or ""
    if (api := next((api for api in APIS if api.serves(path)), None)) is None:
        return None
    port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    return _Endpoint(api, path, provider_of(api, host), host, port, parse_qs(parts.query).get("key", []))


def is_from_sdk(headers: Mapping[str, str]) -> bool:
    return "x-stainless-lang" in headers or "google-genai-sdk" in headers.get("x-goog-api-client", "")


def begin(sent: Sent, begun: list[Scope] | None = None) -> Exchange | None:
    """None unless this request of an SDK's asks a model. `Call` explains `begun`."""
    if (endpoint := _endpoint(sent.url)) is None:
        return None
    outer = current_model_call()
    if outer is not None and not (outer.is_open and outer.caller is current()):
        outer = None
    if outer is not None and outer.call.source == "sdk":  # a transport may send through a client too
        return None
    try:
        body = decode(sent.body)
    except (msgspec.DecodeError, UnicodeDecodeError):  # the program has compressed it, for one
        return Exchange(endpoint, Prompt(), sent, outer, begun)
    try:
        prompt = endpoint.api.read_request(endpoint.path, body)
    except ValueError:  # another service with such a path, whose SDK has the same generator
        raise_if_interruption()
        return None
    return Exchange(endpoint, prompt, sent, outer, begun)


class Exchange:
    """The client's hook tells it what arrives, on any thread. Only interruptions leave its methods.

    Inside a `Runtime`'s call it only listens, until it is known whether it is that call or an earlier attempt.
    """

    def __init__(
        self, endpoint: _Endpoint, prompt: Prompt, sent: Sent, runtime_call: ModelCall | None, begun: list[Scope] | None
    ) -> None:
        self._begun = [] if begun is None else begun
        self._endpoint, self._api, self._prompt, self._headers = endpoint, endpoint.api, prompt, sent.headers
        self._call = LLMCall(source="sdk", api=endpoint.api.name, provider=endpoint.provider)
        self._call.model, self._call.chunk_sizes = prompt.model, [] if prompt.is_stream else None
        self._call.start_time = clock.seconds()
        self._body = bodies.Body(endpoint.api)
        self._status = 0
        self._ending: list[BaseException | None] = []  # empty until it has ended
        self._once = threading.Lock()
        self._is_complete = False
        self._final: bodies.Reading | None = None
        self._scope: ModelCall | None = None
        self._root: Call | None = None
        self._hides_request = runtime_call is not None and runtime_call.hides_request
        self.context = context.get_current()
        """What to send the request in."""
        if runtime_call is None:
            self._begin_run()
            self.record_apart()
        else:
            self._learn_keys(runtime_call.snapshotter)
            runtime_call.adopt(self)

    def question(self) -> Question:
        return Question(held(self.context, NODE), self._call, self._prompt)

    def responded(self, status: int, decompress: Callable[[bytes], bytes] = bytes) -> None:
        self._status = status
        self._body = bodies.Body(self._api, decompress, is_reply=status < 300)

    def received(self, chunk: bytes) -> None:
        call = self._call
        if call.first_chunk_ms is None and call.chunk_sizes is not None and self._status < 300:
            call.first_chunk_ms = round(max(clock.seconds() - call.start_time, 0) * 1000, 3)
        with recording:
            self._body.add(chunk)
        if self._scope is not None and self._scope.is_durable and call.chunk_sizes is not None:
            # The program may act on a stream's last events before it closes the stream.
            with recording:
                if self._body.may_end() and self._read().answer.finish_reason:
                    self._scope.commit_so_far()

    def end(self, error: BaseException | None = None, is_complete: bool = False) -> None:
        """Only the first ending counts. With no error and not complete, the program has stopped reading."""
        with EndingOnError(self._begun):
            if self._once.acquire(blocking=False):
                self._is_complete, self._call.end_time = is_complete, max(clock.seconds(), self._call.start_time)
                self._ending.append(None if isinstance(error, GeneratorExit) else error)
                self._close()

    def record_apart(self) -> None:
        """Become a model call of the current node."""
        with recording:
            scope = ModelCall(self._call, self._describe, self.context, self._begun)
            scope.set_server(self._endpoint.host, self._endpoint.port)
            scope.follow(lambda: self._read().answer)
            self._scope, self.context = scope, scope.context
            if self._prompt.is_stream:
                unfinished.add(self)
        if self._ending:
            self._close()

    def merge_into(self, call: ModelCall) -> None:
        """Tell a `Runtime`'s call, as it ends, what it came to on the wire."""
        call.set_server(self._endpoint.host, self._endpoint.port)
        call.follow(lambda: self._read().answer)
        call.call.reused = self._call.reused
        if not call.call.api:
            call.call.api = self._api.name
            call.call.provider = self._call.provider if call.call.provider == "custom" else call.call.provider
            settings = self._prompt.settings
            if options := call.call.settings:  # a replay sends no request, so it has only these to compare
                settings = {**settings, RUNTIME_OPTIONS: options}
            call.add_prompt(replace(self._prompt, settings=settings))

    def _begin_run(self) -> None:
        """A request that no running call is above is a run of its own."""
        node = current()
        if node is None or (run := run_of(node)) is None or run.tree.parent_for(node) is None:
            self._root = Call(_root_spec(self._api.name), {}, None, lambda root: None, begun=self._begun)
            self.context = self._root.context
        elif (parent := run.tree.parent_for(node)) is not None and parent is not node:  # the node has left memory
            self.context = context.set_value(NODE, reference_to(parent))

    def _describe(self, snapshotter: Snapshotter) -> dict[str, str]:
        self._learn_keys(snapshotter)
        if self._hides_request:
            return {}
        description = Description.of_prompt(snapshotter, self._prompt)
        set_hidden_digest(self._call, held(self.context, NODE), description, snapshotter)
        return description.snapshots

    def _learn_keys(self, snapshotter: Snapshotter) -> None:
        """They aren't recorded, but a server's error may quote one. A local server's is often a plain word."""
        keys = [value.removeprefix("Bearer ") for name, value in self._headers.items() if snapshotter.names[name]]
        for key in keys + self._endpoint.keys:
            if len(key) >= 20 or (len(key) >= 8 and any(map(str.isdigit, key))):
                snapshotter.redactor.learn(key)

    def _read(self) -> bodies.Reading:
        if self._final is not None:
            return self._final
        reading = bodies.Reading(Answer())
        if self._ending:
            self._body.close()
        if self._status < 300:
            reading = self._body.read()
        if self._ending:
            self._final = reading
        return reading

    def _failure(self) -> BaseException | None:
        if self._ending[0] is not None:
            return self._ending[0]
        if self._status >= 300:
            error = HTTPError(f"{self._status} {self._body.text()}".strip())
            error.status_code = self._status
            return error
        reading = self._read()
        if reading.is_cut:
            return ReplyError("the reply is too long to keep, and only part of it is recorded")
        if reading.answer.error:
            return ReplyError(reading.answer.error)
        if self._is_complete and not reading.is_readable:
            return ReplyError(f"not a reply in the format {self._api.name}: {self._body.text()}")
        if self._is_complete and not reading.has_ended:
            return ReplyError("the stream ended before the reply was complete")
        return None

    def _close(self) -> None:
        scope, error, text = self._scope, self._ending[0], None
        if scope is not None:
            with recording:
                error, text = self._failure(), self._read().answer.text
                scope.is_drained = self._read().has_ended
                if self._call.chunk_sizes is not None:
                    self._call.chunk_sizes = self._read().sizes
            scope.end(None, error)
            self._scope = None
            self._body = bodies.Body(self._api)
            unfinished.discard(self)
        if self._root is not None:
            self._root.end(None if error else text, error)
        self._begun.clear()


@functools.cache
def _root_spec(name: str) -> CallSpec:
    return CallSpec(name, "", None, checked_options({}))
