"""`configure()`, and the checks on its arguments."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from agentic import _settings as config
from agentic._otel import provider as wiring
from agentic._tracing import threads
from agentic_exporters.otlp.destination import PROTOCOLS
from agentic_exporters.support.guard import forget_warnings

if TYPE_CHECKING:
    from typing_extensions import Unpack

_CHOICES = {"protocol": PROTOCOLS, "save": config.SAVES, "capture": config.CAPTURES}
_RANGES = {
    "max_value_bytes": (256, 16 << 20),
    "max_value_depth": (1, 100),
    "max_value_items": (1, 10**7),
    "max_prompt_chars": (1, 10**9),
    "max_attribute_bytes": (256, 10**9),
    "max_request_bytes": (8192, 10**10),
    "max_queue_bytes": (1024, 10**12),
    "max_nodes": (1, 10**10),
}


def _list_of(accept: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, list | tuple | set | frozenset) and all(map(accept, value))


def _mapping_of(key: type, accept: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, Mapping) and all(isinstance(k, key) and accept(v) for k, v in value.items())


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _is_price(price: Any) -> bool:
    is_rates = _mapping_of(str, lambda rate: isinstance(rate, int | float) and 0 <= rate < 1e12)
    return is_rates(price) and {"input", "output"} <= set(price) <= set(config.PRICE_KEYS)


is_names = _list_of(_is_text)
_SHAPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "service_name": ("a string", _is_text),
    "endpoint": ("a URL", _is_text),
    "headers": ("a dict of strings", _mapping_of(str, lambda value: isinstance(value, str) and value.isprintable())),
    "tracer_provider": ("a TracerProvider", lambda value: hasattr(value, "get_tracer")),
    "log_dir": ("a path", lambda value: _is_text(value) or isinstance(value, os.PathLike)),
    "control_flow": (
        "a list of exception types",
        _list_of(lambda kind: isinstance(kind, type) and issubclass(kind, BaseException)),
    ),
    "token_counter": ("a function from a string to a count", callable),
    "prices": (
        "a dict from a model's name to its dollars a million tokens: input, output, and optionally "
        "cache_read and cache_write",
        _mapping_of(str, _is_price),
    ),
    "encoders": ("a dict from a type to a function", _mapping_of(type, callable)),
    "redact_names": ("a list of names", is_names),
    "allow_names": ("a list of names", is_names),
    "redact_patterns": ("a list of regular expressions", _list_of(lambda p: _is_text(getattr(p, "pattern", p)))),
    **dict.fromkeys(
        ("set_global", "flush_on_root", "propagate_threads", "redact"),
        ("True or False", lambda value: isinstance(value, bool)),
    ),
}


def configure(*, reset: bool = False, **options: Unpack[config.Options]) -> None:
    """Change settings, from the next run on. Calling it is optional.

    A setting that isn't named keeps its value. `None` hands one back to the environment or its default;
    `reset=True` does that for all. A bad argument raises, and changes nothing.
    """
    given = {} if reset else dict(config.options)
    for name, value in options.items():
        if name not in config.Options.__annotations__:
            valid = ", ".join(config.Options.__annotations__)
            raise TypeError(f"configure() has no option {name!r}. The options are {valid}")
        if value is None:
            given.pop(name, None)
        else:
            given[name] = _checked(name, value)
    if given.get("propagate_threads"):
        threads.require()
    if reset:
        forget_warnings()
    settings = config.use(given)
    threads.propagate(settings.propagate_threads)
    wiring.current()


def _checked(name: str, value: Any) -> Any:
    if name in _CHOICES:
        config.choice(name, value, _CHOICES[name])
    elif name in _RANGES:
        low, high = _RANGES[name]
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
    elif not _SHAPES[name][1](value):
        raise TypeError(f"{name} must be {_SHAPES[name][0]}")  # the value isn't quoted: it may be a key
    if name == "redact_patterns":
        try:
            return [re.compile(pattern) for pattern in value]
        except re.error as error:
            raise ValueError(f"redact_patterns has a bad regular expression: {error}") from None
    return os.path.abspath(os.path.expanduser(value)) if name == "log_dir" else value
