"""Codecs that record and rebuild types whose state isn't in plain attributes, such as bytes, dates and paths.

A codec applies to one exact class. A saved file can only pick among these codecs, and can name no other function.
"""

import contextlib
import datetime
import decimal
import fractions
import functools
import math
import pathlib
import re
import struct
import sys
import uuid
from collections.abc import Callable
from typing import Any

import msgspec

from agentic._values.libraries import top_package
from agentic._values.readers import type_name
from agentic_exporters.support.interruptions import suppress

Parts = tuple[Any, str]
"""A value in simpler types, and a detail for decoding it. The detail isn't masked, so it holds no user's text."""


class Codec(msgspec.Struct, frozen=True):
    """The two functions that take a value of one type apart, and put it together again.

    `split` returns None for a value that `join` wouldn't give back unchanged.
    """

    split: Callable[[Any], Parts | None]
    join: Callable[[Any, str], Any]


def codec_name(kind: type) -> str:
    """Return the key that this class would have in `CODECS`."""
    return f"{top_package(kind.__module__)}.{type_name(kind)}"


def imported(module: str) -> Any:
    """Return a module that the program has already imported. Reading a file never imports one."""
    if module not in sys.modules:
        raise LookupError(f"{module} has not been imported")
    return sys.modules[module]


# Bytes are kept as text, so that a secret in them is found and masked, at once or later, as in any other text.
# A byte that is no UTF-8 becomes a character of the private use area.
# In UTF-8, Python's escapes for such bytes (U+DC80 to U+DCFF) and ours (U+F780 to U+F7FF) differ only in how they
# start. Replacing those starts is many times quicker than `str.translate`.
_ESCAPE_STARTS = ((b"\xed\xb2", b"\xef\x9e"), (b"\xed\xb3", b"\xef\x9f"))
_PRIVATE_USE = re.compile(b"\xef[\x9e\x9f][\x80-\xbf]")
_WIDE_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def _split_bytes(value: bytes | bytearray) -> Parts:
    """Return bytes as text, and the encoding: a wide one, "" for UTF-8, or "binary" for escaped bytes."""
    if b"\0" in value:
        for encoding in _WIDE_ENCODINGS:
            with suppress(UnicodeDecodeError):
                text = value.decode(encoding)
                if "\0" not in text and 4 * len(text.encode("ascii", "ignore")) > len(text):
                    return text, encoding
    with suppress(UnicodeDecodeError):
        return value.decode(), ""
    data = value.decode(errors="surrogateescape").encode(errors="surrogatepass")
    data = _PRIVATE_USE.sub(lambda own: own[0].decode("ascii", "surrogateescape").encode(errors="surrogatepass"), data)
    for python_start, our_start in _ESCAPE_STARTS:
        data = data.replace(python_start, our_start)
    return data.decode(), "binary"


def _join_bytes(text: str, detail: str) -> bytes:
    if detail == "binary":
        data = text.encode(errors="surrogatepass")
        for python_start, our_start in _ESCAPE_STARTS:
            data = data.replace(our_start, python_start)
        return data.decode(errors="surrogatepass").encode(errors="surrogateescape")
    return text.encode(detail if detail in _WIDE_ENCODINGS else "utf-8")


def _split_float(value: float) -> Parts:
    """Split an infinity or a NaN, for which JSON has no number."""
    if not math.isnan(value):
        return "Infinity" if value > 0 else "-Infinity", ""
    bits = struct.pack(">d", value)
    return "NaN", "" if bits == struct.pack(">d", math.nan) else bits.hex()


def _join_float(text: str, bits: str) -> float:
    return float(struct.unpack(">d", bytes.fromhex(bits))[0] if bits else text)


def _split_datetime_or_time(value: datetime.datetime | datetime.time) -> Parts | None:
    """Split a datetime or a time. The detail has its `fold`, and then its zone's name unless the offset is enough."""
    zone: Any = value.tzinfo
    zone_type = codec_name(type(zone))
    fold = "fold" if value.fold else ""
    if zone is None or (zone_type == "datetime.timezone" and len(zone.__getinitargs__()) == 1):
        return value.isoformat(), fold
    if zone_type == "zoneinfo.ZoneInfo" and _split_zone(zone):
        return value.isoformat(), f"{fold} {zone.key}"
    if zone_type == "pydantic_core.TzInfo":
        return value.isoformat(), f"{fold} <pydantic>"
    return [value.replace(tzinfo=None).isoformat(), zone], fold


def _join_datetime_or_time(kind: Any, parts: Any, detail: str) -> Any:
    fold, _, zone_name = detail.partition(" ")
    if type(parts) is list:
        return kind.fromisoformat(parts[0]).replace(tzinfo=parts[1], fold=int(bool(fold)))
    written = kind.fromisoformat(parts).replace(fold=int(bool(fold)))
    if not zone_name:
        return written
    if zone_name == "<pydantic>":
        zone = imported("pydantic_core").TzInfo(written.utcoffset().total_seconds())
    else:
        zone = _join_zone(zone_name, "")
    moment = written.replace(tzinfo=zone)
    if moment.utcoffset() != written.utcoffset():
        raise ValueError(f"the rules of {zone_name} have changed")
    return moment


def _split_zone(zone: Any) -> Parts | None:
    """Split a `ZoneInfo` into its key. Return None for a zone that was read from a custom file."""
    return (zone.key, "") if repr(zone) == f"zoneinfo.ZoneInfo(key={zone.key!r})" else None


def _join_zone(key: str, detail: str) -> datetime.tzinfo:
    import zoneinfo  # most programs never need it

    return zoneinfo.ZoneInfo(key)


def _split_row(row: Any) -> Parts:
    pairs = list(zip(row.keys(), row, strict=True))
    by_name = dict(pairs)
    if len(by_name) < len(pairs):  # two columns have the same name
        return pairs, ""
    return by_name, ""


def _join_row(columns: Any, detail: str) -> Any:
    import sqlite3  # some builds of Python lack it

    pairs = list(columns.items()) if type(columns) is dict else columns
    cursor = _cursor_with(tuple(name for name, _ in pairs))
    return sqlite3.Row(cursor, tuple(value for _, value in pairs))


@functools.lru_cache(32)
def _cursor_with(names: tuple[str, ...]) -> Any:
    """Return a cursor with these column names, which a `sqlite3.Row` needs. Its empty database is closed at once."""
    import sqlite3

    quoted = (name.replace('"', '""') for name in names)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        return database.execute("SELECT " + ", ".join(f'NULL AS "{name}"' for name in quoted) + " WHERE 0")


def _split_validation_error(error: Any) -> Parts | None:
    parts = {"title": error.title, "errors": error.errors(include_url=False)}
    with suppress(Exception):  # as for an error type of the application's own
        if not (vars(error) or error.args) and str(_join_validation_error(parts, "")) == str(error):
            return parts, ""
    return None


def _join_validation_error(parts: dict[str, Any], detail: str) -> Any:
    error = imported("pydantic_core").ValidationError.from_exception_data(parts["title"], parts["errors"])
    error.args = ()  # as when a model raises it
    return error


def _as_text(read: Callable[[str], Any]) -> Codec:
    """Return a codec that keeps `str(value)`, and rebuilds the value with `read`."""
    return Codec(lambda value: (str(value), ""), lambda text, _: read(text))


def _as_list(make: Callable[..., Any], *names: str) -> Codec:
    """Return a codec that keeps the named attributes, and rebuilds the value by passing them to `make`."""
    return Codec(lambda value: ([getattr(value, name) for name in names], ""), lambda parts, _: make(*parts))


def _of_library(module: str, name: str) -> Codec:
    """Return a text codec for a class of a library that the program may not have imported."""
    return _as_text(lambda text: getattr(imported(module), name)(text))


def _split_uuid(value: uuid.UUID) -> Parts | None:
    return (str(value), "") if value.is_safe is uuid.SafeUUID.unknown else None


CODECS: dict[str, Codec] = {
    "builtins.bytes": Codec(_split_bytes, _join_bytes),
    "builtins.bytearray": Codec(_split_bytes, lambda text, detail: bytearray(_join_bytes(text, detail))),
    "builtins.float": Codec(_split_float, _join_float),
    "builtins.int": Codec(lambda value: (hex(value), ""), lambda text, _: int(text, 16)),
    "builtins.complex": _as_list(complex, "real", "imag"),
    "builtins.range": _as_list(range, "start", "stop", "step"),
    "datetime.date": _as_text(datetime.date.fromisoformat),
    "datetime.datetime": Codec(_split_datetime_or_time, functools.partial(_join_datetime_or_time, datetime.datetime)),
    "datetime.time": Codec(_split_datetime_or_time, functools.partial(_join_datetime_or_time, datetime.time)),
    "datetime.timedelta": _as_list(datetime.timedelta, "days", "seconds", "microseconds"),
    "datetime.timezone": Codec(lambda zone: (zone.__getinitargs__(), ""), lambda parts, _: datetime.timezone(*parts)),
    "zoneinfo.ZoneInfo": Codec(_split_zone, _join_zone),
    "decimal.Decimal": _as_text(decimal.Decimal),
    "fractions.Fraction": _as_list(lambda top, bottom: fractions.Fraction(top, bottom), "numerator", "denominator"),
    "uuid.UUID": Codec(_split_uuid, lambda text, _: uuid.UUID(text)),
    "pathlib.PosixPath": _as_text(pathlib.PosixPath),
    "pathlib.WindowsPath": _as_text(pathlib.WindowsPath),
    "pathlib.PurePosixPath": _as_text(pathlib.PurePosixPath),
    "pathlib.PureWindowsPath": _as_text(pathlib.PureWindowsPath),
    "sqlite3.Row": Codec(_split_row, _join_row),
    "httpx.URL": _of_library("httpx", "URL"),
    "httpx2.URL": _of_library("httpx2", "URL"),
    "pydantic_core.Url": _of_library("pydantic_core", "Url"),
    "pydantic_core.ValidationError": Codec(_split_validation_error, _join_validation_error),
}
