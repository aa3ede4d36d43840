"""The settings of `configure()`, each declared once with its default, its check and its environment variable."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args

from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SpanExporter
from opentelemetry.trace import TracerProvider

from agentic import _checks as check
from agentic._secrets import Redactor, Rules
from agentic._values import Limits, Readers, Snapshotter
from agentic_exporters.otlp.destination import PROTOCOLS, Destination
from agentic_exporters.otlp.item import Limits as QueueLimits
from agentic_exporters.support.guard import warn_once
from agentic_exporters.support.interruptions import raise_if_interruption

T = TypeVar("T")
Save = Literal["always", "errors", "never"]
Capture = Literal["all", "files", "none"]


@dataclass(eq=False)
class Setting(Generic[T]):
    """The declaration of one argument of `configure()`. On a `Settings` object, the attribute is the value instead."""

    default: Any
    check: Callable[[str, Any], Any]
    from_environment: Callable[[], Any] = lambda: None

    if TYPE_CHECKING:

        def __get__(self, settings: object, owner: object) -> T: ...
        def __set__(self, settings: object, value: T | None) -> None: ...


def _first(*variables: str) -> str:
    """Return the first of these environment variables that is set, or an empty string."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), "")


def _variable(valid: Sequence[str], *variables: str) -> str | None:
    """Return the first valid value among these environment variables. An invalid value is warned about."""
    for name in variables:
        value = _first(name).lower()
        if value in valid:
            return value
        if value:
            warn_once(name, f"ignoring {name}={value!r}: it must be one of {', '.join(valid)}")
    return None


def _capture() -> str | None:
    """Return `capture` as the environment gives it, by our variable or by OpenTelemetry's."""
    own = _variable(get_args(Capture), "AGENTIC_CAPTURE")
    if own:
        return own
    without = ("no_content", "event_only", "false")
    valid = (*without, "span_only", "span_and_event", "true")
    return "files" if _variable(valid, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in without else None


@functools.cache
def _first_working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:  # it has been deleted
        raise_if_interruption()
        return Path(os.path.expanduser("~"))


@functools.cache
def _console() -> SpanExporter:
    return ConsoleSpanExporter()


def _log_dir() -> str:
    """Return the default log folder."""
    start = configuration.start_folder or _first_working_directory()
    named = _first("AGENTIC_LOG_DIR")
    if named:
        return str(start / os.path.expanduser(named))
    if {"site-packages", "dist-packages"}.isdisjoint(start.parts):
        return str(start / "agentic" / "logs")
    folder = os.path.expanduser(os.path.join("~", ".local", "state", "agentic", "logs"))
    warn_once("log folder", f"the working directory is inside site-packages, so runs are saved in {folder}")
    return folder


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """The value of every setting: what `configure()` was given, or else the environment, or else the default.

    It never changes once it is made, and a run keeps the one that it started with.
    """

    service_name: Setting[str | None] = Setting(None, check.text)
    endpoint: Setting[str | None] = Setting(None, check.url)
    protocol: Setting[Literal["grpc", "http", "http/protobuf"] | None] = Setting(None, check.one_of(PROTOCOLS))
    headers: Setting[Mapping[str, str] | None] = Setting(None, check.headers)
    span_exporter: Setting[SpanExporter | None] = Setting(None, check.span_exporter)
    export_if: Setting[Callable[[Any], object] | None] = Setting(None, check.predicate)
    tracer_provider: Setting[TracerProvider | None] = Setting(None, check.provider)
    set_global: Setting[bool] = Setting(False, check.flag)
    log_dir: Setting[str | os.PathLike[str]] = Setting(None, check.folder, _log_dir)
    save: Setting[Save] = Setting(
        "always", check.one_of(get_args(Save)), lambda: _variable(get_args(Save), "AGENTIC_SAVE")
    )
    capture: Setting[Capture] = Setting("all", check.one_of(get_args(Capture)), _capture)
    durable: Setting[bool] = Setting(True, check.flag)
    flush_on_root: Setting[bool] = Setting(False, check.flag)
    propagate_threads: Setting[bool] = Setting(True, check.flag)
    control_flow: Setting[Sequence[type[BaseException]]] = Setting((), check.exception_types)
    token_counter: Setting[Callable[[str], int] | None] = Setting(None, check.token_counter)
    prices: Setting[Mapping[str, Mapping[str, float]]] = Setting({}, check.prices)
    encoders: Setting[Mapping[type, Callable[[Any], Any]]] = Setting({}, check.encoders)
    redact: Setting[bool] = Setting(True, check.flag)
    redact_names: Setting[Sequence[str]] = Setting((), check.names)
    redact_patterns: Setting[Sequence[str | re.Pattern[str]]] = Setting((), check.patterns)
    allow_names: Setting[Sequence[str]] = Setting((), check.names)
    max_value_bytes: Setting[int] = Setting(1 << 20, check.between(256, 16 << 20))
    max_value_depth: Setting[int] = Setting(32, check.between(1, 100))
    max_value_items: Setting[int] = Setting(10_000, check.between(1, 10**7))
    max_prompt_chars: Setting[int] = Setting(2_000, check.between(1, 10**9))
    max_attribute_bytes: Setting[int] = Setting(60_000, check.between(256, 10**9))
    max_request_bytes: Setting[int] = Setting(QueueLimits.request_bytes, check.between(8192, 10**10))
    max_queue_bytes: Setting[int] = Setting(QueueLimits.queue_bytes, check.between(1024, 10**12))
    max_outbox_bytes: Setting[int] = Setting(256 << 20, check.between(1024, 10**15))
    max_log_bytes: Setting[int | None] = Setting(None, check.between(1, 10**15))
    max_run_bytes: Setting[int] = Setting(256 << 20, check.between(1, 10**15))
    max_media_bytes: Setting[int] = Setting(256 << 20, check.between(0, 10**15))
    max_nodes: Setting[int] = Setting(100_000, check.between(1, 10**10))

    def __post_init__(self) -> None:
        self.given: dict[str, Any] = {}
        for field in fields(Settings):
            setting: Any = field.default
            value = getattr(self, field.name)
            if value is None or value is setting:
                value = setting.from_environment() or setting.default
            else:
                value = self.given[field.name] = setting.check(field.name, value)
            setattr(self, field.name, value)
        if self.given.get("durable") and self.given.get("save") == "never":
            raise ValueError('durable=True needs a journal, and save="never" writes none')
        if self.given.get("durable") and self.save == "never":
            warn_once("durable", "durable=True does nothing while AGENTIC_SAVE is never")
        # The SDK's own limit would slice the JSON in an attribute.
        sdk_limit = _first("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
        if sdk_limit.isdecimal():
            self.max_attribute_bytes = min(max(int(sdk_limit), 32), self.max_attribute_bytes)
        self.limits = Limits(self.max_value_bytes, self.max_value_depth, self.max_value_items, Readers(self.encoders))
        self.rules = Rules(self.redact, self.redact_names, self.redact_patterns, self.allow_names)
        self.destination = self.span_exporter if self.span_exporter is not None else self._destination()
        self.names_destination = bool(self.endpoint) or self.span_exporter is not None
        """Whether an argument gave the destination, which then gets the spans of the application's provider too."""

    def new_snapshotter(self) -> Snapshotter:
        """Make a snapshotter for a new run, which has seen no secret yet."""
        return Snapshotter(self.limits, Redactor(self.rules))

    def _destination(self) -> Destination | SpanExporter | None:
        """Work out where spans go, from the arguments and the `OTEL_*` variables."""
        variables = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
        if self.endpoint:
            is_http = self.endpoint.rstrip("/").endswith("/v1/traces")  # an argument beats a variable
            protocol = self.protocol or ("http" if is_http else _variable(PROTOCOLS, *variables))
            return Destination.parse(self.endpoint, protocol, self.headers)
        for_traces = _first("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        endpoint = for_traces or _first("OTEL_EXPORTER_OTLP_ENDPOINT")
        exporters = {name.strip() for name in _first("OTEL_TRACES_EXPORTER").lower().split(",")}
        if not (endpoint and any(name == "" or name.startswith("otlp") for name in exporters)):
            if "console" in exporters:
                return _console()
            if endpoint and exporters != {"none"}:
                warn_once("OTEL_TRACES_EXPORTER", "not exporting: OTEL_TRACES_EXPORTER is not otlp, console or none")
            return None
        protocol = self.protocol or _variable(PROTOCOLS, *variables)
        try:
            return Destination.parse(endpoint, protocol, self.headers, exact=bool(for_traces))
        except ValueError as error:
            raise_if_interruption()
            warn_once("OTEL_EXPORTER_OTLP_ENDPOINT", f"ignoring OTEL_EXPORTER_OTLP_ENDPOINT: the {error}")
            return None


class Configuration:
    """Holds the settings in force. Only the `Tracer` replaces them."""

    is_instrumented = False
    """`instrument()` is on."""
    frameworks: frozenset[str] = frozenset()
    """The frameworks whose integrations are on: not excluded, and not known to misfit."""
    start_folder: Path | None = None
    """The folder in which `agentic run` was started. The log folder is relative to it."""
    from_flags: Mapping[str, Any] = {}
    """The settings that the flags of `agentic run` give. They count as a first call of `configure()`."""

    @functools.cached_property
    def settings(self) -> Settings:
        """The settings in force. The environment is read at first use, not at import."""
        return Settings(**self.from_flags)

    def given(self) -> dict[str, Any]:
        """Return the arguments that `configure()` has been given so far."""
        return self.settings.given if "settings" in vars(self) else dict(self.from_flags)

    def use(self, settings: Settings) -> None:
        self.settings = settings


configuration = Configuration()
