"""Settings: from `configure()`, else from the environment, else the defaults."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from agentic._snapshot import Limits, Rules
from agentic_exporters.otlp.destination import PROTOCOLS, Destination
from agentic_exporters.otlp.queue import MAX_QUEUE_BYTES, MAX_REQUEST_BYTES
from agentic_exporters.support.guard import warn_once

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

SAVES = ("always", "errors", "never")
CAPTURES = ("all", "files", "none")
PRICE_KEYS = ("input", "output", "cache_read", "cache_write")
_GENAI_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Options(TypedDict, total=False):
    """The arguments of `configure()`. docs/api.md and docs/production.md describe them."""

    service_name: str | None
    endpoint: str | None
    protocol: Literal["grpc", "http", "http/protobuf"] | None
    headers: Mapping[str, str] | None
    tracer_provider: TracerProvider | None
    set_global: bool | None
    log_dir: str | os.PathLike[str] | None
    save: Literal["always", "errors", "never"] | None
    capture: Literal["all", "files", "none"] | None
    flush_on_root: bool | None
    propagate_threads: bool | None
    control_flow: Sequence[type[BaseException]] | None
    token_counter: Callable[[str], int] | None
    prices: Mapping[str, Mapping[str, float]] | None
    encoders: Mapping[type, Callable[[Any], Any]] | None
    redact: bool | None
    redact_names: Sequence[str] | None
    redact_patterns: Sequence[str | re.Pattern[str]] | None
    allow_names: Sequence[str] | None
    max_value_bytes: int | None
    max_value_depth: int | None
    max_value_items: int | None
    max_prompt_chars: int | None
    max_attribute_bytes: int | None
    max_request_bytes: int | None
    max_queue_bytes: int | None
    max_nodes: int | None


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """A run keeps the settings that it started with."""

    log_dir: str
    limits: Limits
    rules: Rules
    destination: Destination | None
    destination_is_named: bool
    """It comes from `configure()`, not from the environment, which the application's provider reads too."""
    service_name: str | None = None
    tracer_provider: TracerProvider | None = None
    set_global: bool = False
    save: str = "always"
    capture: str = "all"
    flush_on_root: bool = False
    propagate_threads: bool = False
    control_flow: tuple[type[BaseException], ...] = ()
    token_counter: Callable[[str], int] | None = None
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    max_prompt_chars: int = 2_000
    max_attribute_bytes: int = 60_000
    max_request_bytes: int = MAX_REQUEST_BYTES
    max_queue_bytes: int = MAX_QUEUE_BYTES
    max_nodes: int = 100_000


options: dict[str, Any] = {}
_settings: Settings | None = None
_start_folder: Path | None = None


def current() -> Settings:
    return _settings or use(options)


def use(given: dict[str, Any]) -> Settings:
    """Make these checked options the current ones. If that raises, nothing has changed."""
    global _settings, options
    _settings, options = _resolve(given), given
    return _settings


def restore(given: dict[str, Any], settings: Settings) -> None:
    global _settings, options
    _settings, options = settings, given


def choice(name: str, value: Any, valid: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in valid:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}, not {value!r}")


def _resolve(given: dict[str, Any]) -> Settings:
    values = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
    values["log_dir"] = given.get("log_dir") or _log_dir()
    values["control_flow"] = tuple(given.get("control_flow", ()))
    values["save"] = given.get("save") or _variable(SAVES, "AGENTIC_SAVE") or "always"
    values["capture"] = given.get("capture") or _capture()
    # The SDK's own limit would slice the JSON in an attribute.
    sdk_limit = _first("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT")
    if sdk_limit.isdecimal():
        own_limit = given.get("max_attribute_bytes", Settings.max_attribute_bytes)
        values["max_attribute_bytes"] = min(max(int(sdk_limit), 32), own_limit)
    return Settings(
        limits=Limits.of(
            given.get("max_value_bytes", Limits.size),
            given.get("max_value_depth", Limits.depth),
            given.get("max_value_items", Limits.items),
            given.get("encoders", {}),
        ),
        rules=Rules(
            given.get("redact", True),
            given.get("redact_names", ()),
            given.get("redact_patterns", ()),
            given.get("allow_names", ()),
        ),
        destination=_destination(given),
        destination_is_named="endpoint" in given,
        **values,
    )


def _first(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def _variable(valid: Sequence[str], *names: str) -> str | None:
    for name in names:
        if (value := _first(name).lower()) in valid:
            return value
        if value:
            warn_once(name, f"ignoring {name}={value!r}: it must be one of {', '.join(valid)}")
    return None


def _capture() -> str:
    if own := _variable(CAPTURES, "AGENTIC_CAPTURE"):
        return own
    without = ("no_content", "event_only", "false")
    standard = _variable((*without, "span_only", "span_and_event", "true"), _GENAI_CAPTURE)
    return "files" if standard in without else "all"


def _log_dir() -> str:
    global _start_folder
    if _start_folder is None:
        try:
            _start_folder = Path.cwd()
        except OSError:  # it has been deleted
            _start_folder = Path(os.path.expanduser("~"))
    if named := _first("AGENTIC_LOG_DIR"):
        return str(_start_folder / os.path.expanduser(named))
    if {"site-packages", "dist-packages"}.isdisjoint(_start_folder.parts):
        return str(_start_folder / "agentic" / "logs")
    folder = os.path.expanduser(os.path.join("~", ".local", "state", "agentic", "logs"))
    warn_once("log folder", f"the working directory is inside site-packages, so runs are saved in {folder}")
    return folder


def _destination(given: dict[str, Any]) -> Destination | None:
    for_traces = _first("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    endpoint = given.get("endpoint") or for_traces or _first("OTEL_EXPORTER_OTLP_ENDPOINT")
    if not endpoint:
        return None
    protocol = given.get("protocol") or _variable(
        PROTOCOLS, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"
    )
    if "endpoint" in given:
        return Destination.parse(endpoint, protocol, given.get("headers"))
    exporters = {name.strip() for name in _first("OTEL_TRACES_EXPORTER").lower().split(",")}
    if not any(name == "" or name.startswith("otlp") for name in exporters):
        if exporters != {"none"}:
            warn_once("OTEL_TRACES_EXPORTER", "not exporting: OTEL_TRACES_EXPORTER is neither otlp nor none")
        return None
    try:
        return Destination.parse(endpoint, protocol, given.get("headers"), exact=bool(for_traces))
    except ValueError as error:
        warn_once("OTEL_EXPORTER_OTLP_ENDPOINT", f"ignoring OTEL_EXPORTER_OTLP_ENDPOINT: the {error}")
        return None
