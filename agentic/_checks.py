"""Checks for settings and options. Each takes the argument's name and value, and returns the value to use."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

Check = Callable[[str, Any], Any]
Test = Callable[[Any], bool]


def one_of(valid: Sequence[str]) -> Check:
    """Make a check that accepts only these texts."""

    def check(name: str, value: Any) -> Any:
        if not isinstance(value, str) or value not in valid:
            raise ValueError(f"{name} must be one of {', '.join(map(repr, valid))}, not {value!r}")
        return value

    return check


def between(low: int, high: int) -> Check:
    """Make a check that accepts a whole number in this range."""

    def check(name: str, value: Any) -> Any:
        if type(value) is not int or not low <= value <= high:
            raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}")
        return value

    return check


def call_name(name: str, value: Any) -> Any:
    """Check the decorator's `name` option."""
    if value is not None and not (_is_text(value) and len(value) <= 200 and value.isprintable() and "/" not in value):
        raise ValueError(f"{name} must be one line of 1 to 200 characters with no slash, not {value!r}")
    return value


def _shape(description: str, accept: Test, convert: Callable[[Any], Any] = lambda value: value) -> Check:
    """Make a check that raises `TypeError` unless `accept` passes, and returns the value through `convert`."""

    def check(name: str, value: Any) -> Any:
        if not accept(value):
            raise TypeError(f"{name} must be {description}")  # the value isn't quoted: it may be a key
        return convert(value)

    return check


def _list_of(accept: Test) -> Test:
    return lambda value: isinstance(value, list | tuple | set | frozenset) and all(map(accept, value))


def _mapping_of(key: type, accept: Test) -> Test:
    return lambda value: isinstance(value, Mapping) and all(isinstance(k, key) and accept(v) for k, v in value.items())


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value)


def _is_price(price: Any) -> bool:
    is_rates = _mapping_of(str, lambda rate: isinstance(rate, int | float) and 0 <= rate < 1e12)
    return is_rates(price) and {"input", "output"} <= set(price) <= {"input", "output", "cache_read", "cache_write"}


def _compile(patterns: Any) -> list[re.Pattern[str]]:
    try:
        return [re.compile(pattern) for pattern in patterns]
    except re.error as error:
        raise ValueError(f"redact_patterns has a bad regular expression: {error}") from None


flag = _shape("True or False", lambda value: isinstance(value, bool))
text = _shape("a string", _is_text)
url = _shape("a URL", _is_text)
names = _shape("a list of names", _list_of(_is_text), tuple)
patterns = _shape("a list of regular expressions", _list_of(lambda p: _is_text(getattr(p, "pattern", p))), _compile)
headers = _shape("a dict of strings", _mapping_of(str, lambda value: isinstance(value, str) and value.isprintable()))
provider = _shape("a TracerProvider", lambda value: hasattr(value, "get_tracer"))
span_exporter = _shape("a SpanExporter", lambda value: hasattr(value, "export") and not isinstance(value, type))
predicate = _shape("a function from a run to True or False", callable)
token_counter = _shape("a function from a string to a count", callable)
encoders = _shape("a dict from a type to a function", _mapping_of(type, callable))
folder = _shape(
    "a path",
    lambda value: _is_text(value) or isinstance(value, os.PathLike),
    lambda value: os.path.abspath(os.path.expanduser(value)),
)
exception_types = _shape(
    "a list of exception types", _list_of(lambda cls: isinstance(cls, type) and issubclass(cls, BaseException)), tuple
)
prices = _shape(
    "a dict from a model's name to its dollars a million tokens: input, output, and optionally cache_read and "
    "cache_write",
    _mapping_of(str, _is_price),
)
