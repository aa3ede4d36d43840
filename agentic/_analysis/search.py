"""Finds a text in saved runs: in what was recorded, not in how JSON spells it."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from agentic._secrets import encodable
from agentic._store.read import first_record, located, numbered_lines, read, restore_values
from agentic._store.schema import Line, decode_line
from agentic._store.scores import with_later
from agentic._tree.llm_call import CONTENT_FIELDS, MODEL_CALL_POLICIES
from agentic._tree.marks import Marks, Score
from agentic._tree.node import Node
from agentic._tree.record import POLICIES
from agentic._values import LoadError, References, Snapshot, decode, encode

_BEFORE, _AFTER = 30, 60  # characters of an excerpt around the match
_MAY_BE_ESCAPED = re.compile(r'[\x00-\x1f"\\/]')
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 _.,:@-]*")
_ASCII = bytes(range(128))
_SEARCHED = {name: policy.searched_as for name, policy in POLICIES.items() if policy.searched_as}
_SEARCHED_IN_CALLS = {name: policy.searched_as for name, policy in MODEL_CALL_POLICIES.items() if policy.searched_as}
_MAX_REMEMBERED = 100_000
_ENVELOPE = ("role", "type", "finish_reason")  # of a message and its parts


@dataclass(slots=True)
class Hit:
    """The first match in one field of one call. The excerpt is recorded text, and not yet safe to print."""

    file: str
    trace_id: str
    path: str
    field: str
    """name, docstring, params, output, error, prompt, reply, annotation, log, score or session."""
    excerpt: str


class Search:
    """A search for one plain text. Making it raises `ValueError` if that is empty."""

    def __init__(self, text: str, ignore_case: bool = False) -> None:
        if not text:
            raise ValueError("the text to search for is empty")
        self._ignore_case = ignore_case
        self._text = self._folded(encodable(text))
        # A file that holds the text has this piece of it as it is, even where the text runs across a reference.
        piece = max(_MAY_BE_ESCAPED.split(self._text), key=len)
        self._piece = piece.encode()
        # Another writer may have spelt it with \u, or a letter such as ß that folds to a part of it.
        self._may_be_spelt = ignore_case or not _NEVER_ESCAPED.fullmatch(piece)

    def hits(self, file: str, trace_id: str) -> Iterator[Hit]:
        """Those in one run, in its order. `trace_id` is that of its `catalog.Entry`."""
        found: dict[tuple[str, str], str] = {}  # a journal has several lines for a call
        misses: set[tuple[bool, str]] = set()
        try:
            lines = self._candidates(file)
            with located(file):
                for path, field, value in _fields_of_all(lines):
                    if (path, field) not in found and (excerpt := self._excerpt_of_field(value, misses)):
                        found[path, field] = excerpt
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            read(file, Node)  # it says what is wrong
            raise LoadError(f"{file}: a saved value's references lead in a circle") from None
        if excerpt := self._excerpt(_scores(with_later([], file, trace_id))):
            found.setdefault((first_record(file).path, "score"), excerpt)
        for (path, field), excerpt in found.items():
            yield Hit(file, trace_id, path, field, excerpt)

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text

    def _may_be_in(self, json: bytes) -> bool:
        return self._piece in (_casefold(json) if self._ignore_case else json) or (
            self._may_be_spelt and b"\\u" in json
        )

    def _candidates(self, file: str) -> list[Line]:
        """The lines that may hold the text. If one has parts, so may any other line with parts, by referring to it."""
        with open(file, "rb", buffering=1 << 16) as opened:
            raw_lines = {number: raw for number, raw in numbered_lines(opened, file) if self._may_be_in(raw)}
            if any(map(_has_parts, raw_lines.values())):
                opened.seek(0)
                raw_lines |= {number: raw for number, raw in numbered_lines(opened, file) if _has_parts(raw)}
        lines = []
        references = References()
        for number, raw in sorted(raw_lines.items()):
            try:
                line = decode_line(raw, file)
            except LoadError:
                read(file, Node)  # it says what is wrong, unless that is only a journal's torn last line
                continue
            restore_values(line, references, f"{file}, line {number}")
            lines.append(line)
        with located(file):
            references.check()
        return lines

    def _excerpt_of_field(self, value: Any, misses: set[tuple[bool, str]]) -> str:
        """Around the first match in a field's value. `misses` has the long values' fragments that lack the text.

        A conversation has each message again at every turn, and so that is searched only once.
        """
        is_conversation = isinstance(value, _Conversation)
        snapshot = value.snapshot if is_conversation else value
        if not isinstance(snapshot, Snapshot):
            return self._excerpt(value)
        if not snapshot.is_long():
            return self._excerpt(_said(snapshot.value()) if is_conversation else snapshot.value())
        for fragment in snapshot.fragments():
            if (is_conversation, fragment) in misses:
                continue
            if excerpt := self._excerpt(_said(decode(fragment)) if is_conversation else decode(fragment)):
                return excerpt
            if len(fragment) < _MAX_REMEMBERED:
                misses.add((is_conversation, fragment))
        return ""

    def _excerpt(self, value: Any) -> str:
        """Around the first match among the texts, the keys and the numbers in a value; or nothing."""
        kind = type(value)
        if kind is str:
            return self._around(value) if self._ignore_case or self._text in value else ""
        if value is None or kind is bool:
            return ""
        if kind is int or kind is float:
            return self._excerpt(encode(value))
        for item in itertools.chain(*value.items()) if kind is dict else value:
            if excerpt := self._excerpt(item):
                return excerpt
        return ""

    def _index(self, text: str) -> int:
        """Where the first match starts, or -1."""
        folded = self._folded(text)
        at = folded.find(self._text)
        if at > 0 and len(folded) != len(text):  # as ß has become ss
            return bisect_right(list(itertools.accumulate(len(each.casefold()) for each in text[: at + 1])), at)
        return at

    def _around(self, text: str) -> str:
        if (at := self._index(text)) < 0:
            return ""
        start, end = max(at - _BEFORE, 0), at + len(self._text) + _AFTER
        return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"


def _casefold(json: bytes) -> bytes:
    """Most lines have capitals only in ASCII, and then folding their bytes is ten times as quick."""
    others = "" if json.isascii() else json.translate(None, _ASCII).decode(errors="replace")
    return json.lower() if others == others.casefold() else json.decode(errors="replace").casefold().encode()


def _has_parts(line: bytes) -> bool:
    return line.rfind(b'"repeats"') >= 0  # which is near the end


@dataclass(slots=True)
class _Conversation:
    """A model call's messages or blocks. Words such as their roles aren't searched."""

    snapshot: Snapshot


def _fields_of_all(lines: list[Line]) -> Iterator[tuple[str, str, Any]]:
    """Each call's path, with the label of a field and a value to look through."""
    sessions: list[object] = [None]  # each is looked at once, and not for every call in it
    for line in lines:
        record = line.record
        for name, label in _SEARCHED.items():
            value = getattr(record, name)
            if name == "raw_reply":  # it repeats the last model call's reply
                yield from ((record.path, *each) for each in _fields_of_model_calls(line))
            if name == "session":
                if value in sessions[-8:]:
                    continue
                sessions.append(value)
            if value:
                yield from ((record.path, *each) for each in _pieces(name, label, value))


def _pieces(name: str, label: str, value: Any) -> Iterator[tuple[str, Any]]:
    """What is searched of one field, with its labels. The names of arguments, annotations and metadata aren't."""
    if name == "params":
        yield from ((label, argument) for argument in value.members().values())
    elif name == "session":
        metadata = value.get("metadata")
        yield label, [value.get("id"), value.get("user"), list(metadata.values()) if type(metadata) is dict else None]
    elif isinstance(value, Marks):
        yield "annotation", list(value.annotations.values())
        yield "log", [line.message for line in value.logs]
        yield "score", _scores(value.scores)
    else:
        yield label, value


def _fields_of_model_calls(line: Line) -> Iterator[tuple[str, Any]]:
    for label in dict.fromkeys(_SEARCHED_IN_CALLS.values()) if line.llm_calls else ():
        names = [name for name, its_label in _SEARCHED_IN_CALLS.items() if its_label == label]
        for call in line.llm_calls:
            for name in names:
                if name in call.snapshots:
                    yield label, _Conversation(call.snapshots[name])
                elif name not in CONTENT_FIELDS:
                    yield label, getattr(call, name)


def _said(content: Any) -> Any:
    """The values in messages, blocks or parts, without the words that each of them has."""
    if isinstance(content, list):
        return [_said(each) for each in content]
    if isinstance(content, dict):
        return [_said(value) if key == "parts" else value for key, value in content.items() if key not in _ENVELOPE]
    return content


def _scores(scores: list[Score]) -> list[Any]:
    return [[score.name, score.value, score.comment] for score in scores]
