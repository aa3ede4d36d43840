"""Finds a text in saved runs: in what was recorded, not in how JSON spells it."""

import functools
import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentic._analysis.repeated import follow_references
from agentic._secrets import encodable
from agentic._store.read import first_record, located, numbered_lines, parse_line, read
from agentic._store.schema import PlainRecord, Record
from agentic._store.scores import with_later
from agentic._tree.marks import Score
from agentic._tree.node import Node
from agentic._values import encode
from agentic._values.parts import LoadError, Path

_BEFORE, _AFTER = 30, 60  # characters of an excerpt around the match
_MAY_BE_ESCAPED = re.compile(r'[\x00-\x1f"\\/]')
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 _.,:@-]*")
_ASCII = bytes(range(128))
_MODEL_FIELDS = {"prompt": ("system", "context", "content", "messages"), "reply": ("reply", "output")}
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
        records = self._candidates(file)
        with located(file):
            try:
                follow_references(records, functools.partial(self._shortened, {}))
                for path, field, value in _fields_of_all(records):
                    if (path, field) not in found and (excerpt := self._excerpt(value)):
                        found[path, field] = excerpt
            except RecursionError:
                raise LoadError("a saved value's references lead in a circle") from None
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

    def _candidates(self, file: str) -> list[PlainRecord]:
        """The lines that may hold the text. If one has parts, so may any other line with parts, by referring to it."""
        with open(file, "rb", buffering=1 << 16) as opened:
            lines = {number: raw for number, raw in numbered_lines(opened, file) if self._may_be_in(raw)}
            if any(map(_has_parts, lines.values())):
                opened.seek(0)
                lines |= {number: raw for number, raw in numbered_lines(opened, file) if _has_parts(raw)}
        records = []
        for _, raw in sorted(lines.items()):
            try:
                records.append(parse_line(raw, file, PlainRecord))
            except LoadError:
                read(file, Node)  # it says what is wrong, unless that is only a journal's torn last line
        return records

    def _shortened(self, missed: dict[int, Any], value: Any, path: Path) -> Any:
        """As little of a long value as gives the same excerpt.

        `missed` has the items of lists that lack the text, by their `id`, so that a message is searched only once.
        """
        if isinstance(value, str):
            at = self._index(value)
            return "" if at < 0 else value[max(at - _BEFORE - 1, 0) : at + len(self._text) + _AFTER + 1]
        if not isinstance(value, list):
            return value if self._excerpt(value) else {}
        has_envelopes = path[0] == "llm_calls" and (len(path) == 3 or path[-1] == "parts")
        for item in value:
            if id(item) in missed or not self._excerpt(item):
                missed[id(item)] = item
            elif not has_envelopes or self._excerpt(_said(item)):
                return [item]
        return []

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


def _fields_of_all(records: list[PlainRecord]) -> Iterator[tuple[str, str, Any]]:
    """Each call's path, with the name of a field and a JSON value to look through."""
    sessions: list[object] = [None]  # each is looked at once, and not for every call in it
    for record in records:
        for field, value in _fields(record):
            if value:
                yield record.path, field, value
        if record.session not in sessions[-8:]:
            sessions.append(record.session)
            yield record.path, "session", _session(record)


def _fields(record: PlainRecord) -> Iterator[tuple[str, Any]]:
    yield "name", record.name
    yield "docstring", record.prompt
    yield "params", record.params.values() if isinstance(record.params, dict) else record.params
    yield "output", [record.output]
    if record.error:
        yield "error", [record.error, record.causes, record.error_type, record.stacktrace]
    if calls := record.llm_calls:
        for field, names in _MODEL_FIELDS.items():
            yield field, (_said(content) for call in calls for name in names if (content := call.get(name)))
        yield "error", [call["error"] for call in calls if call.get("error")]
    yield "reply", record.raw_reply
    if marks := record.marks:
        yield "annotation", marks.annotations.values()
        yield "log", [line.message for line in marks.logs]
        yield "score", _scores(marks.scores)


def _said(content: Any) -> Any:
    """The values in messages, blocks or parts, without the words that each of them has."""
    if isinstance(content, list):
        return [_said(each) for each in content]
    if isinstance(content, dict):
        return [_said(value) if key == "parts" else value for key, value in content.items() if key not in _ENVELOPE]
    return content


def _session(record: Record) -> list[Any]:
    session = record.session or {}
    metadata = session.get("metadata")
    return [session.get("id"), session.get("user"), list(metadata.values()) if isinstance(metadata, dict) else None]


def _scores(scores: list[Score]) -> list[Any]:
    return [[score.name, score.value, score.comment] for score in scores]
