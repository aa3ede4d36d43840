"""Finds a text in saved runs: in what was recorded, not in how JSON spells it."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agentic._snapshot import decode, encodable, encode
from agentic._store.read import first_record, located, numbered_lines, parse_line, read
from agentic._store.references import Parts
from agentic._store.schema import PlainRecord, Record
from agentic._store.scores import with_later
from agentic._tree.llm_call import LLMCall, snapshots
from agentic._tree.marks import Score
from agentic._tree.node import Node
from agentic._tree.stored import LoadError, Stored, whole

_BEFORE, _AFTER = 30, 60  # characters of an excerpt around the match
_MAY_BE_ESCAPED = re.compile(r'[\x00-\x1f"\\/]')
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
        self._piece = max(_MAY_BE_ESCAPED.split(self._text), key=len)

    def hits(self, file: str, trace_id: str) -> Iterator[Hit]:
        """Those in one run, in its order. `trace_id` is that of its `catalog.Entry`."""
        found: dict[tuple[str, str], str] = {}  # a journal has several lines for a call
        sessions: list[object] = [None]  # each is looked at once, and not for every call in it
        for record, folded in self._candidates(file):
            fields = self._fields(record, folded)
            if record.session not in sessions[-8:]:
                sessions.append(record.session)
                fields = itertools.chain(fields, [("session", _session(record))])
            try:
                for field, value in fields:
                    if (record.path, field) not in found and (excerpt := self._excerpt(value)):
                        found[record.path, field] = excerpt
            except LoadError as error:
                raise LoadError(f"{file}: {error}") from None
        if excerpt := self._excerpt(_scores(with_later([], file, trace_id))):
            found.setdefault((first_record(file).path, "score"), excerpt)
        for (path, field), excerpt in found.items():
            yield Hit(file, trace_id, path, field, excerpt)

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text

    def _may_be_in(self, line: bytes) -> bool:
        json = line.decode(errors="replace")
        return self._piece in self._folded(json) or "\\u" in json  # another writer may spell any character so

    def _candidates(self, file: str) -> list[tuple[Record, dict[str, Stored]]]:
        """The lines that may hold the text, each with its values that have parts. Those may refer to later lines."""
        with open(file, "rb") as opened:
            matching = {number: raw for number, raw in numbered_lines(opened, file) if self._may_be_in(raw)}
            with_parts = {}
            if any(b'"repeats"' in raw for raw in matching.values()):  # only then can another line refer to it
                opened.seek(0)
                with_parts = {number: raw for number, raw in numbered_lines(opened, file) if b'"repeats"' in raw}
        if not any(b'"refs"' in raw for raw in with_parts.values()):
            with_parts = {}
        parts, candidates = Parts(), []
        for number, raw in sorted((matching | with_parts).items()):
            try:
                record = parse_line(raw, file, Record if number in with_parts else PlainRecord)
                candidates.append((record, parts.restore(record) if number in with_parts else {}))
            except LoadError:
                read(file, Node)  # it says what is wrong, unless that is only a journal's torn last line
        with located(file):
            parts.check()
        return candidates

    def _fields(self, record: Record, folded: dict[str, Stored]) -> Iterator[tuple[str, Any]]:
        """Each field's name, with a JSON value to look through."""
        params, output, reply = (
            self._decoded(folded[name]) if name in folded else getattr(record, name)
            for name in ("params", "output", "raw_reply")
        )
        yield "name", record.name
        yield "docstring", record.prompt
        yield "params", params and params.values()
        yield "output", output
        if record.error:
            yield "error", [record.error, record.causes, record.error_type, record.stacktrace]
        if calls := record.llm_calls:
            for field, names in _MODEL_FIELDS.items():
                yield field, (_said(self._content(call, name)) for call in calls for name in names)
            yield "error", [call.get("error") if isinstance(call, dict) else call.error for call in calls]
        if reply is not None:
            yield "reply", reply
        if marks := record.marks:
            yield "annotation", marks.annotations.values()
            yield "log", [line.message for line in marks.logs]
            yield "score", _scores(marks.scores)

    def _content(self, call: LLMCall | dict[str, Any], name: str) -> Any:
        if isinstance(call, dict):
            return call.get(name)
        return None if (stored := snapshots(call).get(name)) is None else self._decoded(stored)

    def _decoded(self, stored: Stored) -> Any:
        """None if the text can't be in it."""
        json = whole(stored)
        return decode(json) if self._piece in self._folded(json) else None

    def _excerpt(self, value: Any) -> str:
        """Around the first match among the texts, the keys and the numbers in a value; or nothing."""
        kind = type(value)
        if kind is str:
            return self._around(value) if self._text in self._folded(value) else ""
        if value is None or kind is bool:
            return ""
        if kind is int or kind is float:
            return self._excerpt(encode(value))
        for item in itertools.chain(*value.items()) if kind is dict else value:
            if excerpt := self._excerpt(item):
                return excerpt
        return ""

    def _around(self, text: str) -> str:
        folded = self._folded(text)
        at = folded.index(self._text)
        if len(folded) != len(text):  # as ß has become ss
            at = bisect_right(list(itertools.accumulate(len(each.casefold()) for each in text[: at + 1])), at)
        start, end = max(at - _BEFORE, 0), at + len(self._text) + _AFTER
        return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"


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
