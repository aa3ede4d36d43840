"""Switches on and off the recording of the SDKs' model calls, and the watch for requests that aren't recorded."""

import atexit
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from agentic._settings import configuration
from agentic._tracing.tracer import tracer
from agentic_exporters.support.process import process

if TYPE_CHECKING:
    from agentic._integrations.patching import Patch

_TRACER_FRAME = True


def _recording_patches() -> "list[Patch]":
    from agentic._integrations import aiohttp, httpx

    return [*httpx.PATCHES, *aiohttp.RECORDING_PATCHES]


def _watching_patches() -> "list[Patch]":
    from agentic._integrations import aiohttp, botocore, grpc, http_client, httpx, urllib3, websockets

    clients = (aiohttp, botocore, grpc, http_client, httpx, urllib3, websockets)
    return [patch for client in clients for patch in client.PATCHES]


class Instrumentation:
    """Recording is on for as long as any call of `instrument()` hasn't been undone."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds = 0

    def hold(self) -> None:
        for patch in _recording_patches():
            patch.hold()
        with self._lock:
            self._holds += 1
            configuration.is_instrumented = True
            atexit.unregister(_end_open_streams)
            atexit.register(_end_open_streams)

    def release(self) -> None:
        with self._lock:
            self._holds -= 1
            configuration.is_instrumented = self._holds > 0
        for patch in _recording_patches():
            patch.release()


def _end_open_streams() -> None:
    from agentic._integrations.exchange import unfinished

    if left := list(unfinished):
        for exchange in left:
            exchange.end()
        tracer.flush_healthy()
        process.put_aside()


_instrumentation = Instrumentation()


class _Undo:
    """What `instrument()` returns: a `with` block around it undoes it."""

    _is_undone = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        if not self._is_undone:
            self._is_undone = True
            _instrumentation.release()


@contextmanager
def watch_requests() -> Iterator[None]:
    """For the length of a `with` block, show the active rerun each request to a model that isn't recorded."""
    with ExitStack() as held:
        for patch in _watching_patches():
            patch.hold()
            held.callback(patch.release)
        yield


def instrument() -> "AbstractContextManager[None, None]":
    """Record each request that the `openai`, `anthropic` and `google-genai` SDKs make to a model, on any thread.

    Each becomes a model call of the current node and a `chat` span; outside any decorated call, a run of its own.
    It may be called again. As a `with` block, it is undone at the end.
    """
    _instrumentation.hold()
    return _Undo()
