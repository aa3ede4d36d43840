"""Turns any value into plain lists, dicts and scalars, without running the value's own code."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agentic._snapshot import readers
from agentic._snapshot.bounds import CUT, items_mark, text_mark
from agentic._snapshot.names import DESCRIPTIVE, MARK, SecretNames
from agentic._snapshot.redactor import Redactor

_MAX_KEY = 1024
_ITEM_BYTES = 64


@dataclass(frozen=True)
class Limits:
    """The bounds of one value, and how to read the types that the application has explained."""

    size: int
    depth: int
    items: int
    reader: readers.Readers


class Walk:
    """One walk. Strings are not copied or cut, only listed, so that it costs what the items cost."""

    __slots__ = ("_above", "_hiding", "_limits", "_names", "_redactor", "items", "strings", "weight")

    def __init__(self, limits: Limits, names: SecretNames, redactor: Redactor) -> None:
        self._limits, self._names, self._redactor = limits, names, redactor
        self._above: list[int] = []
        self._hiding = False
        self.items = limits.items
        """How many more it may visit."""
        self.strings: list[str] = []
        self.weight = 0
        """Roughly the bytes of what was only described."""

    def size(self) -> int:
        """Roughly the bytes of the values that it has walked."""
        return sum(map(len, self.strings)) + self.weight

    def value(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            self.strings.append(value)
            return value
        if value is None or kind is bool or (kind is int and -(1 << 63) < value < 1 << 63):
            return value
        if kind is float and value - value == 0.0:
            return value
        above = self._above
        if id(value) in above:
            return f"<cycle: {readers.type_name(kind)}>"
        if len(above) >= self._limits.depth:
            return f"{CUT}{readers.type_name(kind)} deeper than {self._limits.depth}]"
        above.append(id(value))
        try:
            if kind is dict:
                return self.pairs(value.items(), len(value))
            if kind is list:
                return self.sequence(value, len(value))
            return self._limits.reader.read(kind, value, self)
        except Exception:
            return readers.describe(value, self)
        finally:
            above.pop()

    def sequence(self, items: Iterable[Any], count: int) -> list[Any]:
        plain = []
        # Listed in one step, since another thread may be changing the container.
        for item in tuple(items if count <= self.items else islice(items, max(self.items, 0))):
            if self.items <= 0:
                break
            self.items -= 1
            plain.append(self.value(item))
        if len(plain) < count:
            self.weight += (count - len(plain)) * _ITEM_BYTES
            plain.append(items_mark(count))
        return plain

    def pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> dict[str, Any]:
        plain: dict[str, Any] = {}
        names, strings = self._names, self.strings
        listed = tuple(pairs if count <= self.items else islice(pairs, max(self.items, 0)))
        for key, item in listed:
            if self.items <= 0:
                break
            self.items -= 1
            if type(key) is not str or len(key) > _MAX_KEY or key in plain:
                key = self._key(key, plain)
            if not self._hiding:
                strings.append(key)
            elif key.lower() in DESCRIPTIVE:
                continue  # "string" in a schema, or a cookie's domain, would be masked all over the run
            if (names[key] and not _is_models_token(key, listed)) or (key == "value" and self._is_named(plain)):
                plain[key] = self.secret(item)
            elif type(item) is str:
                strings.append(item)
                plain[key] = item
            else:
                plain[key] = self.value(item)
        if len(plain) < count:
            self.weight += (count - len(plain)) * _ITEM_BYTES
            plain["…"] = items_mark(count)
        return plain

    def _is_named(self, plain: dict[str, Any]) -> bool:
        """As in `{"name": "Authorization", "value": …}`."""
        name = plain.get("name") or plain.get("key")
        return type(name) is str and self._names[name]

    def named(self, name: str, value: Any) -> Any:
        return self.secret(value) if self._names[name] else self.value(value)

    def secret(self, value: Any) -> Any:
        """Mask a value, and remember the strings in it. That a secret is missing is no secret."""
        if value is None or type(value) is bool:
            return value
        if type(value) is bytes:
            value = value[:16_384].decode(errors="replace")
        start, hiding = len(self.strings), self._hiding
        self._hiding = True
        try:
            self.value(value)
        finally:
            self._hiding = hiding
        for text in self.strings[start:]:
            self._redactor.learn(text)
        del self.strings[start:]
        return MARK

    def _key(self, key: Any, taken: dict[str, Any]) -> str:
        plain = key.decode(errors="replace") if type(key) is bytes and len(key) <= _MAX_KEY else self.value(key)
        text = _short(plain)
        return f"{text} ({len(taken)})" if text in taken else text


def _is_models_token(key: str, pairs: Iterable[tuple[Any, Any]]) -> bool:
    return key == "token" and any(type(other) is str and other == "logprob" for other, _ in pairs)


def _short(plain: Any) -> str:
    if type(plain) is list:
        plain = f"({', '.join(map(_short, plain))})"
    elif type(plain) is dict:
        plain = f"({', '.join(f'{key}={_short(item)}' for key, item in plain.items())})"
    text = str(plain)
    # None of a long key is kept: it can't be cut safely before it has been redacted.
    return text if len(text) <= _MAX_KEY else text_mark(len(text))
