"""Whether a live call asks what a saved one did: the same arguments, or the same request to a model."""

import json
import re
from collections.abc import Sequence
from typing import Any

from agentic._secrets import CUT, MARK
from agentic._tree.node import Node
from agentic._tree.view import view

Ignored = Sequence[str | re.Pattern[str]]
_IGNORED = "(ignored)"
_NAME = re.compile(r"[A-Za-z_][\w-]*")
# In JSON, in JSON that is itself inside a string, or in a `repr`.
_VALUE = r"""\\"(?:(?!\\").)*\\"|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.+:-]+"""
_NOT_WHOLE = re.compile(rf'{re.escape(MARK)}|{re.escape(CUT)}|"<\w+(?:: [^"]*| [\w.<>]+)?>"')


class Comparer:
    """Compares calls, leaving out what the user's `ignore` names."""

    def __init__(self, ignore: Ignored) -> None:
        if not isinstance(ignore, list | tuple) or not all(isinstance(each, str | re.Pattern) for each in ignore):
            raise TypeError("ignore must be a list of argument names and regular expressions")
        self._given = set(ignore)
        self._names = {each for each in ignore if isinstance(each, str) and _NAME.fullmatch(each)}
        try:
            self._patterns = [re.compile(each) for each in ignore if each not in self._names]
        except re.error as error:
            raise ValueError(f"ignore has a bad regular expression: {error}") from None
        names = "|".join(map(re.escape, self._names))
        self._named = names and re.compile(rf"""(?<![\w-])((?:{names})(?:\\?["']\s*:\s*|=))(?:{_VALUE})""")

    def arguments(self, node: Node) -> dict[str, str]:
        """A call's recorded arguments as JSON texts that can be compared, by name."""
        plain = self._value(view(node, "file").params.value())
        return {name: json.dumps(value, sort_keys=True, ensure_ascii=False) for name, value in plain.items()}

    def changed_arguments(self, saved: Node, live: Node) -> list[str]:
        """The names of those whose snapshots differ."""
        then, now = self.arguments(saved), self.arguments(live)
        return [
            name for name in then | now if not (name in then and name in now and is_same_line(then[name], now[name]))
        ]

    def is_ignored(self, name: str) -> bool:
        return name in self._given

    def lines(self, lines: list[str]) -> list[str]:
        """Those of a request, as they are compared."""
        return list(map(self._text, lines)) if self._names or self._patterns else lines

    def _text(self, text: str) -> str:
        if self._named:
            text = self._named.sub(rf"\1{_IGNORED}", text)
        for pattern in self._patterns:
            text = pattern.sub(_IGNORED, text)
        return text

    def _value(self, plain: Any) -> Any:
        if not (self._names or self._patterns):
            return plain
        if isinstance(plain, dict):
            return {self._text(key): self._value(item) for key, item in plain.items() if key not in self._names}
        if isinstance(plain, list):
            return list(map(self._value, plain))
        if type(plain) in (int, float) and (text := self._text(str(plain))) != str(plain):
            return text
        return self._text(plain) if isinstance(plain, str) else plain


def is_whole(snapshot: str) -> bool:
    """Whether a snapshot has nothing masked, cut or only described."""
    return _NOT_WHOLE.search(snapshot) is None


def between(pieces: list[str], line: str) -> list[str] | None:
    """What the line has between these pieces. None unless it starts with the first, and ends with the last."""
    if len(pieces) == 1 or not line.startswith(pieces[0]):
        return [] if pieces == [line] else None
    gaps, rest = [], line.removeprefix(pieces[0])
    for piece in pieces[1:-1]:
        if (at := rest.find(piece)) < 0:
            return None
        gaps.append(rest[:at])
        rest = rest[at + len(piece) :]
    return [*gaps, rest.removesuffix(pieces[-1])] if rest.endswith(pieces[-1]) else None


def is_same_line(recorded: str, live: str) -> bool:
    """The saved run also masks secrets that became known only after the request was made: a word each."""
    if recorded == live or not 0 < recorded.count(MARK) <= 8:
        return recorded == live
    return re.fullmatch(r'[^\s"]{6,4096}'.join(map(re.escape, recorded.split(MARK))), live) is not None
