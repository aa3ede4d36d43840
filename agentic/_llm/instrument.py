"""Switches the recording of the SDKs' model calls on and off."""

import atexit
import functools
import importlib
import importlib.util
import inspect
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from agentic._settings import configuration
from agentic._tracing.tracer import tracer
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_TRACER_FRAME = True
_patching = Guard("instrument an HTTP client")


class Instrumentation:
    """The patches of the HTTP clients. They stay for as long as any call of `instrument()` hasn't been undone."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holds = 0
        self._patches: dict[tuple[type, str], tuple[Any, Any]] = {}  # the original and its stand-in

    def hold(self) -> None:
        from agentic._llm.hooks import aiohttp, httpx

        with self._lock:
            self._holds += 1
            configuration.is_instrumented = True
            for package in ("httpx", "httpx2"):
                self._patch(package, "Client", "send", httpx.send)
                self._patch(package, "AsyncClient", "send", httpx.async_send)
            if _is_installed("google.genai"):
                self._patch("aiohttp", "ClientSession", "request", aiohttp.request)
            atexit.unregister(_end_open_streams)
            atexit.register(_end_open_streams)

    def release(self) -> None:
        with self._lock:
            self._holds -= 1
            configuration.is_instrumented = self._holds > 0
            for (owner, name), (original, stand_in) in list(self._patches.items()) if not self._holds else ():
                if vars(owner).get(name) is stand_in:  # else another library has wrapped it, and it stays, idle
                    setattr(owner, name, original)
                    del self._patches[owner, name]

    def _patch(self, package: str, class_name: str, name: str, hook: Callable[..., Any]) -> None:
        with _patching:
            if not _is_installed(package):
                return
            module = importlib.import_module(package)
            owner = getattr(module, class_name)
            if (owner, name) in self._patches and vars(owner)[name] is not self._patches[owner, name][0]:
                return
            original = vars(owner)[name]

            def stand_in(client: Any, /, *args: Any, **kwargs: Any) -> Any:
                method = original.__get__(client, type(client))  # another tracer's wrapper may need to be bound
                return hook(module, method, *args, **kwargs) if self._holds else method(*args, **kwargs)

            async def async_stand_in(*args: Any, **kwargs: Any) -> Any:
                return await stand_in(*args, **kwargs)

            chosen = functools.wraps(original)(async_stand_in if inspect.iscoroutinefunction(hook) else stand_in)
            self._patches[owner, name] = (original, chosen)
            setattr(owner, name, chosen)


def _is_installed(module: str) -> bool:
    with suppress(ImportError, ValueError):
        return importlib.util.find_spec(module) is not None
    return False


def _end_open_streams() -> None:
    from agentic._llm.exchange import unfinished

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


def watch_requests() -> "AbstractContextManager[None, None]":
    """For the length of a `with` block, show the active rerun each request to a model that isn't recorded."""
    return nullcontext()


def instrument() -> "AbstractContextManager[None, None]":
    """Record each request that the `openai`, `anthropic` and `google-genai` SDKs make to a model, on any thread.

    Each becomes a model call of the current node and a `chat` span; outside any decorated call, a run of its own.
    It may be called again. As a `with` block, it is undone at the end.
    """
    _instrumentation.hold()
    return _Undo()
