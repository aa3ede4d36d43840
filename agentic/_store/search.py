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
from agentic._store.schema import MAX_LINE, Record
from agentic._store.scores import with_later
from agentic._tree.llm_call import snapshots
from agentic._tree.marks import Score
from agentic._tree.node import Node
from agentic._tree.stored import LoadError, Stored, whole

_BEFORE, _AFTER = 30, 60  # characters of an excerpt around the match
_BATCH = 1 << 20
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
        self._piece_bytes = self._piece.encode()

    def hits(self, file: str, trace_id: str) -> Iterator[Hit]:
        """Those in one run, in its order. `trace_id` is that of its `catalog.Entry`."""
        found: dict[tuple[str, str], str] = {}  # a journal has several lines for a call
        if self._may_be_in_file(file):
            sessions: list[object] = [None]
            for record, folded in self._candidates(file):
                with located(file):
                    for field, value in self._fields(record, folded):
                        if (record.path, field) not in found and (excerpt := self._excerpt(value)):
                            found[record.path, field] = excerpt
                if record.session not in sessions[-2:] and (excerpt := self._excerpt(_session(record))):
                    found.setdefault((record.path, "session"), excerpt)  # once, not for each call in it
                    sessions.append(record.session)
        if excerpt := self._excerpt(_scores(with_later([], file, trace_id))):
            found.setdefault((first_record(file).path, "score"), excerpt)
        for (path, field), excerpt in found.items():
            yield Hit(file, trace_id, path, field, excerpt)

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text

    def _may_be_in(self, json: bytes) -> bool:
        if b"\\u" in json:  # another writer may spell any character so
            return True
        if self._ignore_case:
            return self._piece in json.decode(errors="replace").casefold()
        return self._piece_bytes in json

    def _may_be_in_file(self, file: str) -> bool:
        with open(file, "rb") as opened:
            while batch := opened.read(_BATCH):
                if self._may_be_in(batch + opened.readline(MAX_LINE)):
                    return True
        return False

    def _candidates(self, file: str) -> list[tuple[Record, dict[str, Stored]]]:
        """The lines that may hold the text, each with its values that have parts. Those may refer to later lines."""
        parts, candidates = Parts(), []
        with open(file, "rb") as opened:
            for number, raw in numbered_lines(opened, file):
                if b'"repeats"' not in raw and not self._may_be_in(raw):
                    continue
                try:
                    record = parse_line(raw, f"{file}, line {number}")
                    candidates.append((record, parts.restore(record) if record.repeats else {}))
                except LoadError:
                    read(file, Node)  # it says what is wrong, unless that is only a journal's torn last line
        with located(file):
            parts.check()
        return candidates

    def _fields(self, record: Record, folded: dict[str, Stored]) -> Iterator[tuple[str, Any]]:
        """Each field's name, with a JSON value to look through."""

        def value(name: str) -> Any:
            return self._decoded(folded[name]) if name in folded else getattr(record, name)

        yield "name", record.name
        yield "docstring", record.prompt
        yield "params", list((value("params") or {}).values())
        yield "output", value("output")
        if record.error:
            yield "error", [record.error, record.causes, record.error_type, record.stacktrace]
        for field, names in _MODEL_FIELDS.items() if record.llm_calls else ():
            kept = (snapshots(call)[name] for call in record.llm_calls for name in names if name in snapshots(call))
            yield field, (_said(self._decoded(stored)) for stored in kept)
        if record.llm_calls:
            yield "error", [call.error for call in record.llm_calls]
        if record.raw_reply is not None:
            yield "reply", value("raw_reply")
        if marks := record.marks:
            yield "annotation", list(marks.annotations.values())
            yield "log", [line.message for line in marks.logs]
            yield "score", _scores(marks.scores)

    def _decoded(self, stored: Stored) -> Any:
        """None if the text can't be in it."""
        json = whole(stored)
        return decode(json) if self._piece in self._folded(json) else None

    def _excerpt(self, value: Any) -> str:
        """Around the first match among the texts, the keys and the numbers in a value; or nothing."""
        if isinstance(value, str):
            return self._around(value) if self._text in self._folded(value) else ""
        if value is None or isinstance(value, bool):
            return ""
        if isinstance(value, int | float):
            return self._excerpt(encode(value))
        for item in itertools.chain(*value.items()) if isinstance(value, dict) else value:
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
