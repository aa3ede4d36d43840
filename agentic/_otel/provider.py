"""Chooses the `TracerProvider` for the next run, and connects it to the files and the collector."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator

from agentic import _settings as config
from agentic._otel.semconv import SCOPE
from agentic._tracing.other_spans import Observer
from agentic_exporters import RunProcessor
from agentic_exporters.otlp.forwarder import Forwarder
from agentic_exporters.otlp.queue import Delivery
from agentic_exporters.support import process as lifetime
from agentic_exporters.support.guard import Guard, warn_once

if TYPE_CHECKING:
    from agentic.context import Context

_connecting = Guard("set up OpenTelemetry")
_flushing = Guard("flush the application's TracerProvider")


class Ids(IdGenerator):
    """The SDK's generator draws on `random`: it would shift a seeded program's numbers, and repeat ids."""

    def __init__(self) -> None:
        self.random = random.Random()

    def generate_span_id(self) -> int:
        return self.random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self.random.getrandbits(128) or 1


@dataclass(frozen=True)
class Wire:
    """What a run needs from the set-up."""

    settings: config.Settings
    tracer: trace.Tracer
    service: str = ""
    seen: object = None
    """The application's provider, or the API's stand-in for one, when this was made."""
    joined: Any = None
    """The application's provider, if the spans are its."""
    on_root: Callable[[Context], None] | None = None


ids = Ids()
forced: Wire | None = None
"""Set by `agentic.testing.capture()`."""
_wire: Wire | None = None
_lock = threading.RLock()
_private: dict[str | None, TracerProvider] = {}
_forwarders: dict[int, tuple[Any, Forwarder]] = {}
_observed: dict[int, Any] = {}
_delivery: Delivery | None = None
_flusher: threading.Thread | None = None


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    ids.random.seed()


lifetime.after_fork(_after_fork)


def current() -> Wire:
    global _wire
    lifetime.notice_fork()
    settings = config.current()
    if forced is not None:
        return Wire(settings, forced.tracer, forced.service, on_root=forced.on_root)
    seen = settings.tracer_provider
    if seen is None or isinstance(seen, trace.ProxyTracerProvider):
        seen = trace.get_tracer_provider()
    wire = _wire
    if wire is None or wire.settings is not settings or wire.seen is not seen:
        with _lock:
            wire = Wire(settings, trace.NoOpTracer(), seen=seen)
            with _connecting:
                wire = _connect(settings, seen)
            _wire = wire
    return wire


def _connect(settings: config.Settings, seen: Any) -> Wire:
    is_ours = any(seen is provider for provider in _private.values())
    is_absent = isinstance(seen, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    is_closed = not hasattr(seen, "add_span_processor")
    if is_absent or (is_closed and settings.destination_is_named):
        provider = _private.get(settings.service_name) or _new_provider(settings.service_name)
        if settings.set_global and isinstance(seen, trace.ProxyTracerProvider):
            trace.set_tracer_provider(seen := provider)
        is_ours = True
    else:
        provider = seen
    resource = getattr(provider, "resource", None)
    service = str(resource.attributes.get("service.name", "")) if isinstance(resource, Resource) else ""
    if settings.service_name not in (None, service):
        warn_once("service name", f"service_name is ignored: the provider in use has its own, {service!r}")
    if hasattr(provider, "add_span_processor") and id(provider) not in _forwarders:
        forwarder = Forwarder(None if is_ours else SCOPE)
        _forwarders[id(provider)] = (provider, forwarder)
        observe(provider)
        for processor in (forwarder, RunProcessor()):
            provider.add_span_processor(processor)
    with _connecting:
        _route(settings, is_ours)
    return Wire(settings, provider.get_tracer(SCOPE), service, seen, None if is_ours else provider)


def observe(provider: Any) -> None:
    if id(provider) not in _observed:
        _observed[id(provider)] = provider
        provider.add_span_processor(Observer())


def _new_provider(service_name: str | None) -> TracerProvider:
    resource = Resource.create({} if service_name is None else {"service.name": service_name})
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "agentic"}))
    try:
        limits = SpanLimits()
    except ValueError as error:  # it names the variable
        warn_once("span limits", f"using the default span limits: {error}")
        unset = SpanLimits.UNSET
        limits = SpanLimits(128, 128, 128, 128, 128, 128, unset, unset)
    provider = _private[service_name] = TracerProvider(resource=resource, id_generator=ids, span_limits=limits)
    return provider


def _route(settings: config.Settings, is_ours: bool) -> None:
    global _delivery
    destination, old = settings.destination, _delivery
    if old is not None and destination is not None and old.destination.url == destination.url:
        if old.destination != destination:
            old.aim(destination)
    elif old is not None:
        _delivery = None
        for _, forwarder in _forwarders.values():
            forwarder.delivery = None
        old.close()
    if destination is not None and (is_ours or settings.destination_is_named):
        _delivery = _delivery or Delivery(destination)
        _delivery.max_request_bytes = settings.max_request_bytes
        _delivery.max_queue_bytes = settings.max_queue_bytes
    for provider, forwarder in _forwarders.values():
        wanted = settings.destination_is_named or any(provider is own for own in _private.values())
        forwarder.delivery = _delivery if wanted else None


def flush(timeout: float = 5.0) -> bool:
    """Wait until finished runs are written and their spans delivered.

    True only if that happened in time, and nothing has been lost since the previous `flush()`.
    """
    deadline = time.monotonic() + timeout
    done = lifetime.flush(timeout)
    wire = _wire
    unconnected = wire is not None and wire.joined is None and wire.settings.destination and _delivery is None
    lost = lifetime.take_losses() or unconnected
    return _flush_joined(deadline, wait_for_earlier=True) and done and not lost


def settle() -> None:
    """A flush at the end of a run. A collector that is known to be failing isn't waited for."""
    lifetime.settle()
    _flush_joined(time.monotonic() + lifetime.PATIENCE, wait_for_earlier=False)


def _flush_joined(deadline: float, wait_for_earlier: bool) -> bool:
    """On a thread, because the SDK's `force_flush` ignores its timeout."""
    global _flusher
    provider = _wire and _wire.joined
    if not hasattr(provider, "force_flush"):
        return True
    if _flusher is not None and _flusher.is_alive():
        _flusher.join(max(deadline - time.monotonic(), 0) if wait_for_earlier else 0)
        if _flusher.is_alive():
            return False
    results = []

    def run(provider: Any = provider) -> None:
        with _flushing:
            results.append(provider.force_flush(max(int((deadline - time.monotonic()) * 1000), 10)) is not False)

    with _flushing:
        _flusher = threading.Thread(target=run, name="agentic-flush", daemon=True)
        _flusher.start()
        _flusher.join(max(deadline - time.monotonic(), 0.01))
    return results == [True]
