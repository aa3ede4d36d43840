"""Compares recorded texts with live ones, allowing for masked secrets and for what the user's `ignore` names."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentic._secrets import CUT, MARK
from agentic._tree.node import Node
from agentic._tree.view import view

Ignored = Sequence[str | re.Pattern[str]]
"""The `ignore` argument: names of arguments and attributes, and regular expressions."""
_IGNORED = "(ignored)"
_NAME = re.compile(r"[A-Za-z_][\w-]*")
# A value in JSON, in JSON that is itself inside a string, or in a `repr`.
_VALUE = r"""\\"(?:(?!\\").)*\\"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+:-]+"""
_NOT_WHOLE = re.compile(rf'{re.escape(MARK)}|{re.escape(CUT)}|"<\w+(?:: [^"]*| [\w.<>]+)?>"')


class Comparer:
    """Turns a call's arguments, or a request's lines, into texts without what the user's `ignore` names."""

    def __init__(self, ignore: Ignored) -> None:
        if not isinstance(ignore, list | tuple) or not all(isinstance(rule, str | re.Pattern) for rule in ignore):
            raise TypeError("ignore must be a list of argument names and regular expressions")
        self._given = set(ignore)
        self._names = {rule for rule in ignore if isinstance(rule, str) and _NAME.fullmatch(rule)}
        try:
            self._patterns = [re.compile(rule) for rule in ignore if rule not in self._names]
        except re.error as error:
            raise ValueError(f"ignore has a bad regular expression: {error}") from None
        names = "|".join(map(re.escape, self._names))
        self._named_value: re.Pattern[str] | None = None  # such as `"name": value` or `name=value`
        if names:
            self._named_value = re.compile(rf"""(?<![\w-])((?:{names})(?:\\?["']\s*:\s*|=))(?:{_VALUE})""")

    def arguments(self, node: Node) -> dict[str, str]:
        """Return a call's recorded arguments by name, as JSON texts that can be compared."""
        plain = self._value_without_ignored(view(node, "file").params.value())
        return {name: json.dumps(value, sort_keys=True, ensure_ascii=False) for name, value in plain.items()}

    def changed_arguments(self, saved: Node, live: Node) -> list[str]:
        """Return the names of the arguments whose snapshots differ between two calls."""
        then = self.arguments(saved)
        now = self.arguments(live)
        same = {name for name in then.keys() & now.keys() if is_same_line(then[name], now[name])}
        return [name for name in then | now if name not in same]

    def is_ignored(self, name: str) -> bool:
        """Whether `ignore` has exactly this name."""
        return name in self._given

    def lines(self, lines: list[str]) -> list[str]:
        """Return a request's lines with a placeholder for each ignored value."""
        return list(map(self._text_without_ignored, lines)) if self._names or self._patterns else lines

    def _text_without_ignored(self, text: str) -> str:
        if self._named_value is not None:
            text = self._named_value.sub(rf"\1{_IGNORED}", text)
        for pattern in self._patterns:
            text = pattern.sub(_IGNORED, text)
        return text

    def _value_without_ignored(self, plain: Any) -> Any:
        if not (self._names or self._patterns):
            return plain
        if isinstance(plain, dict):
            return {
                self._text_without_ignored(key): self._value_without_ignored(item)
                for key, item in plain.items()
                if key not in self._names
            }
        if isinstance(plain, list):
            return list(map(self._value_without_ignored, plain))
        if type(plain) in (int, float):
            text = self._text_without_ignored(str(plain))
            return plain if text == str(plain) else text
        return self._text_without_ignored(plain) if isinstance(plain, str) else plain


def is_whole(snapshot: str) -> bool:
    """Whether a snapshot has nothing masked, cut or only described."""
    return _NOT_WHOLE.search(snapshot) is None


def between(pieces: list[str], line: str) -> list[str] | None:
    """Return the texts that a line has between these pieces. None unless the line has all of them, end to end."""
    if len(pieces) == 1 or not line.startswith(pieces[0]):
        return [] if pieces == [line] else None
    gaps = []
    rest = line.removeprefix(pieces[0])
    for piece in pieces[1:-1]:
        at = rest.find(piece)
        if at < 0:
            return None
        gaps.append(rest[:at])
        rest = rest[at + len(piece) :]
    return [*gaps, rest.removesuffix(pieces[-1])] if rest.endswith(pieces[-1]) else None


def is_same_line(recorded: str, live: str) -> bool:
    """Whether a live line is the recorded one, where each mask in the recorded line stands for one word.

    The saved run also masks the secrets that became known only after the line was made.
    """
    if recorded == live or not 0 < recorded.count(MARK) <= 8:
        return recorded == live
    return re.fullmatch(r'[^\s"]{6,4096}'.join(map(re.escape, recorded.split(MARK))), live) is not None
