"""Chooses the `TracerProvider` for the next run, and connects it to our processors and the collector."""

import os
import random
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import msgspec
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator

from agentic._otel.sampler import FollowParent
from agentic._otel.scrub import scrubbed_resource
from agentic._otel.semconv import SCOPE
from agentic._settings import Settings
from agentic._values import decode
from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.forwarder import Forwarder, Prepared
from agentic_exporters.otlp.item import Limits
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import LateLock
from agentic_exporters.support.process import process

if TYPE_CHECKING:  # these load the protocol's classes, which a program that exports nothing shouldn't wait for
    from agentic_exporters.otlp.encode import Encoder
    from agentic_exporters.otlp.queue import ExportQueue

_connecting = Guard("set up OpenTelemetry")
_flushing = Guard("flush the application's TracerProvider")


class Ids(IdGenerator):
    """Makes span and trace ids. The SDK's generator draws on `random`, which would shift a seeded program's numbers."""

    def __init__(self) -> None:
        self._random = random.Random()
        process.after_fork(self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


ids = Ids()


class Pipeline(msgspec.Struct, frozen=True):
    """Where the spans of a run go."""

    settings: Settings
    tracer: trace.Tracer
    resource: dict[str, Any] = {}
    """The masked attributes of the provider's resource, for the header of a saved run."""
    forwarder: Forwarder | None = None
    is_read_by_us_alone: bool = False
    """Whether no processor but ours can see the spans."""
    found: object = None
    """The application's provider, or the API's stand-in for one, when the pipeline was made."""
    joined: trace.TracerProvider | None = None
    """The application's provider, if that makes the spans."""
    on_root: Callable[[Any], None] | None = None
    """Inside `capture()`, the function that takes finished runs in place of the files."""
    is_diverted: bool = False
    """Whether the run is kept apart from the application's own, and so gives no metrics."""


class Observer(Protocol):
    """A `SpanProcessor` that watches other libraries' spans."""

    def for_export(self, span: ReadableSpan) -> Prepared:
        """Return a function that masks a span that is ending."""


class Providers:
    """The providers that we have made or joined. Each gets `saver`, and one export queue serves all.

    A provider that other libraries can reach also gets the processor that `observer` returns.
    """

    def __init__(self, observer: Callable[[], Observer], saver: SpanProcessor) -> None:
        self._observer = observer
        self._saver = saver
        self._pipeline: Pipeline | None = None
        self._private: dict[str | None, TracerProvider] = {}  # by service name
        # These two are keyed by a provider's id, and keep the provider alive.
        self._forwarders: dict[int, tuple[object, Forwarder]] = {}
        self._observed: dict[int, object] = {}
        self._watched: set[int] = set()  # the ids of the providers that have their forwarder as a processor
        self._queue: ExportQueue | None = None
        self._flusher: threading.Thread | None = None
        self._new_lock()
        process.after_fork(self._new_lock)

    def _new_lock(self) -> None:
        self._lock = LateLock()

    def pipeline(self, settings: Settings) -> Pipeline:
        """Return the pipeline for the next run. It is made again only if the settings or the provider have changed."""
        found = settings.tracer_provider
        if found is None or isinstance(found, trace.ProxyTracerProvider):
            found = trace.get_tracer_provider()
        pipeline = self._pipeline
        if pipeline is None or pipeline.settings is not settings or pipeline.found is not found:
            with self._lock.get():
                pipeline = Pipeline(settings, trace.NoOpTracer(), found=found)
                with _connecting:
                    pipeline = self._connect(settings, found)
                self._pipeline = pipeline
        return pipeline

    def observe(self, provider: Any) -> None:
        """Let the observer see this provider's spans."""
        with self._lock.get():
            if id(provider) not in self._observed:
                provider.add_span_processor(self._observer())
                self._observed[id(provider)] = provider

    def _prepare(self, span: ReadableSpan) -> Prepared:
        return self._observer().for_export(span)

    def failed_to_connect(self) -> bool:
        """Whether a collector is named, but export to it couldn't be set up."""
        pipeline = self._pipeline
        if pipeline is None or pipeline.joined is not None:
            return False
        return pipeline.settings.destination is not None and self._queue is None

    def flush_joined(self, deadline: float, wait_for_earlier: bool) -> bool:
        """Flush the application's provider. A thread does it, since the SDK's `force_flush` ignores its timeout."""
        pipeline = self._pipeline
        provider = None if pipeline is None else pipeline.joined
        force_flush = getattr(provider, "force_flush", None)
        if force_flush is None:
            return True
        if self._flusher is not None and self._flusher.is_alive():
            self._flusher.join(max(deadline - time.monotonic(), 0) if wait_for_earlier else 0)
            if self._flusher.is_alive():
                return False
        results = []

        def flush() -> None:
            with _flushing:
                milliseconds = max(int((deadline - time.monotonic()) * 1000), 10)
                results.append(force_flush(milliseconds) is not False)

        with _flushing:
            self._flusher = threading.Thread(target=flush, name="agentic-flush", daemon=True)
            self._flusher.start()
            self._flusher.join(max(deadline - time.monotonic(), 0.01))
        return results == [True]

    def _is_private(self, provider: object) -> bool:
        return any(provider is own for own in self._private.values())

    def _connect(self, settings: Settings, found: Any) -> Pipeline:
        """Join the provider that was found, or make a private one, and add our processors to it."""
        provider = found
        is_absent = isinstance(found, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
        if is_absent or (settings.names_destination and not hasattr(found, "add_span_processor")):
            provider = self._private.get(settings.service_name) or _new_provider(settings.service_name)
            self._private[settings.service_name] = provider
            if settings.set_global and isinstance(found, trace.ProxyTracerProvider):
                trace.set_tracer_provider(provider)
                found = provider
        is_ours = self._is_private(provider)
        resource = getattr(provider, "resource", None)
        attributes = dict(resource.attributes) if isinstance(resource, Resource) else {}
        service = str(attributes.get("service.name", ""))
        if settings.service_name not in (None, service):
            warn_once("service name", f"service_name is ignored: the provider in use has its own, {service!r}")
        if hasattr(provider, "add_span_processor") and id(provider) not in self._forwarders:
            self._forwarders[id(provider)] = (provider, Forwarder(SCOPE, is_ours, self._prepare))
            if not is_ours:
                with _connecting:
                    self._watch_other_spans(provider)
            provider.add_span_processor(self._saver)
        is_private_only = is_ours and provider is not trace.get_tracer_provider()
        if is_ours and not is_private_only:
            self._watch_other_spans(provider)
        with _connecting:
            self._route(settings, is_ours)
        snapshotter = settings.new_snapshotter()
        masked = decode(snapshotter.value(scrubbed_resource(attributes, snapshotter, settings.capture != "none")))
        return Pipeline(
            settings=settings,
            tracer=provider.get_tracer(SCOPE),
            resource=masked if isinstance(masked, dict) else {"service.name": service},
            forwarder=self._forwarders[id(provider)][1] if id(provider) in self._forwarders else None,
            is_read_by_us_alone=is_private_only and _needs_no_sdk_span(settings),
            found=found,
            joined=None if is_ours else provider,
        )

    def _watch_other_spans(self, provider: Any) -> None:
        """Add the processors for other libraries' spans. A provider that only we can reach has no such spans."""
        if id(provider) not in self._watched:
            self.observe(provider)
            self._watched.add(id(provider))
            provider.add_span_processor(self._forwarders[id(provider)][1])

    def _route(self, settings: Settings, is_ours: bool) -> None:
        """Point the export queue at the destination, and the forwarders at the queue.

        An endpoint from the environment isn't used for the application's provider, which reads that variable itself.
        """
        destination = settings.destination
        queue = self._queue
        if queue is not None and destination is not None and _is_same_place(queue.destination, destination):
            if queue.destination != destination and isinstance(destination, Destination):
                queue.set_destination(destination)
        elif queue is not None:
            self._queue = None
            for _, forwarder in self._forwarders.values():
                forwarder.queue = None
            queue.close()
        if destination is not None and (is_ours or settings.names_destination):
            from agentic_exporters.otlp.queue import ExportQueue

            queue = self._queue or ExportQueue(destination)
            queue.encoder = new_encoder(settings)
            self._queue = queue
            queue.limits = Limits(settings.max_request_bytes, settings.max_queue_bytes, settings.max_attribute_bytes)
            log_dir = None if settings.save == "never" else os.fspath(settings.log_dir)
            queue.use_outbox(log_dir, settings.max_outbox_bytes)
        for provider, forwarder in self._forwarders.values():
            forwarder.queue = self._queue if settings.names_destination or self._is_private(provider) else None


def new_encoder(settings: Settings) -> "Encoder":
    """Return an encoder that masks the resource and the scope of each span as these settings ask."""
    from agentic_exporters.otlp.encode import Encoder

    def mask(attributes: Mapping[str, object]) -> dict[str, object]:
        return scrubbed_resource(attributes, settings.new_snapshotter(), settings.capture == "all")

    return Encoder(mask)


def _is_same_place(old: object, new: object) -> bool:
    """Whether two destinations are the same collector or `SpanExporter`, whatever their headers."""
    if isinstance(old, Destination) and isinstance(new, Destination):
        return old.url == new.url
    return old is new


def _needs_no_sdk_span(settings: Settings) -> bool:
    """Whether a `Draft` will do. A `SpanExporter` reads the SDK's span, and only the SDK applies `OTEL_*_LIMIT`."""
    has_limits = any(name.startswith("OTEL_") and name.endswith("_LIMIT") for name in os.environ)
    return not has_limits and isinstance(settings.destination, Destination | None)


def _new_provider(service_name: str | None) -> TracerProvider:
    resource = Resource.create({} if service_name is None else {"service.name": service_name})
    if str(resource.attributes.get("service.name")).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "agentic"}))
    try:
        limits = SpanLimits()
    except ValueError as error:  # its message names the variable
        raise_if_interruption()
        warn_once("span limits", f"using the default span limits: {error}")
        unset = SpanLimits.UNSET
        limits = SpanLimits(128, 128, 128, 128, 128, 128, unset, unset)
    sampler = None if "OTEL_TRACES_SAMPLER" in os.environ else FollowParent()
    return TracerProvider(sampler, resource=resource, id_generator=ids, span_limits=limits)
