"""Compares two values more strictly than `==`, by way of the pickle protocol and not of the tracer's own reading."""

import datetime
import enum
import sqlite3
import struct


def picture(value, seen=None):
    """Equal for two values only if their types, order, hidden state and shared objects are the same."""
    seen = {} if seen is None else seen
    kind = type(value)
    if value is None or kind in (bool, int, str, bytes, range) or isinstance(value, type | enum.Enum):
        return kind, value
    if kind is float:
        return struct.pack("d", value)
    if kind is complex:
        return struct.pack("dd", value.real, value.imag)
    if kind is tuple:
        return kind, [picture(item, seen) for item in value]
    if kind is sqlite3.Row:
        return kind, value.keys(), picture(tuple(value))
    if kind.__module__.partition(".")[0] in ("datetime", "decimal", "fractions", "uuid", "pathlib", "zoneinfo"):
        return kind, repr(value), type(getattr(value, "tzinfo", None)), _offset(value)
    if kind is frozenset:
        return kind, sorted(repr(picture(item)) for item in value)
    if id(value) in seen:
        return "the same as", seen[id(value)][0]
    seen[id(value)] = (len(seen), value)
    if kind is set:
        return kind, sorted(repr(picture(item)) for item in value)
    if kind is list:
        return kind, [picture(item, seen) for item in value]
    if kind is dict:
        return kind, [picture(pair, seen) for pair in value.items()]
    if callable(value):
        return value
    _, arguments, state, items, pairs = (*value.__reduce_ex__(4), None, None, None)[:5]
    return kind, picture((arguments, state, list(items or ()), list(pairs or ())), seen)


def _offset(value):
    return value.utcoffset() if isinstance(value, datetime.datetime) else None
