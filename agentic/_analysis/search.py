"""Finds a text in saved runs. It matches the values as they were recorded, not as JSON spells them.

For speed, a search first picks the lines of a file whose bytes may hold the text, and decodes only those.
"""

import itertools
import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from agentic._secrets import encodable
from agentic._store.read import first_record, located, numbered_lines, read, restore_values
from agentic._store.schema import Line, decode_line
from agentic._store.scores import with_later
from agentic._tree.llm_call import CONTENT_FIELDS, MODEL_CALL_POLICIES, LLMCall
from agentic._tree.marks import Marks, Score
from agentic._tree.node import Node
from agentic._tree.record import POLICIES
from agentic._values import LoadError, References, Snapshot, decode, encode

_CHARACTERS_BEFORE = 30  # of the match, in an excerpt
_CHARACTERS_AFTER = 60
_MAY_BE_ESCAPED = re.compile(r'[\x00-\x1f"\\/]')
_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9 _.,:@-]*")
_JSON_ESCAPES = re.compile(r'(?<!\\)(?:(?:\\+u[0-9a-fA-F]{4})+|\\+["/nt])')  # JSON inside JSON has more backslashes
_BACKSLASHES = re.compile(r"\\+")
_ASCII = bytes(range(128))
# The label of each searched field, by the field's name.
_LABELS = {name: policy.searched_as for name, policy in POLICIES.items() if policy.searched_as}
_MODEL_CALL_LABELS = {name: policy.searched_as for name, policy in MODEL_CALL_POLICIES.items() if policy.searched_as}
_MODEL_CALL_FIELDS_BY_LABEL = {
    label: [name for name in _MODEL_CALL_LABELS if _MODEL_CALL_LABELS[name] == label]
    for label in _MODEL_CALL_LABELS.values()
}
_MAX_CACHED_FRAGMENT = 100_000  # characters
_BUFFER_BYTES = 1 << 16  # most runs fit, and can be ruled out in one step
_RECENT_SESSIONS = 8
_STRUCTURAL_KEYS = ("role", "type", "finish_reason")  # every message or part has these, so they aren't searched

_Field = tuple[str, object]
"""A field's label, and a value of it to search: plain data, a `Snapshot` or a `_Conversation`."""
_FragmentCache = dict[tuple[bool, str], str]
"""The excerpt of each fragment that was searched, by whether it is a conversation's and by its JSON."""


@dataclass(slots=True)
class Hit:
    """The first match in one field of one call. The excerpt is recorded text, and not yet safe to print."""

    file: str
    trace_id: str
    path: str
    field: str
    """One of name, docstring, params, output, error, model, prompt, reply, annotation, log, score and session."""
    excerpt: str


@dataclass(slots=True)
class _Conversation:
    """A model call's messages or blocks, in which structural words such as the roles aren't searched."""

    snapshot: Snapshot


class Search:
    """A search for one plain text. An empty text raises `ValueError`."""

    def __init__(self, text: str, ignore_case: bool = False) -> None:
        if not text:
            raise ValueError("the text to search for is empty")
        self._ignore_case = ignore_case
        self._text = self._folded(encodable(text))
        # A file that holds the text has this piece of it as it is, even where the text runs across a reference.
        piece = max(_MAY_BE_ESCAPED.split(self._text), key=len)
        self._piece = piece.encode()
        # Another writer may have spelt the piece with \u, or with a letter such as ß that folds to a part of it.
        self._may_be_escaped = ignore_case or not _NEVER_ESCAPED.fullmatch(piece)

    def hits(self, file: str, trace_id: str) -> Iterator[Hit]:
        """Yield the hits in one run, in the order of its calls. `trace_id` is the run's."""
        try:
            lines = self._candidate_lines(file)
            with located(file):
                excerpts = self._excerpts_in(lines)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            read(file, Node)  # raises an error that says what is wrong
            raise LoadError(f"{file}: a saved value's references lead in a circle") from None
        excerpt = self._excerpt_of_data(_score_values(with_later([], file, trace_id)))
        if excerpt:
            excerpts.setdefault((first_record(file).path, "score"), excerpt)
        for (path, label), excerpt in excerpts.items():
            yield Hit(file, trace_id, path, label, excerpt)

    def _folded(self, text: str) -> str:
        return text.casefold() if self._ignore_case else text

    def _may_be_in(self, line: bytes) -> bool:
        """Whether a line may hold the text, going by its bytes alone."""
        if self._piece in (_casefold(line) if self._ignore_case else line):
            return True
        return self._may_be_escaped and b"\\u" in line

    def _candidate_lines(self, file: str) -> list[Line]:
        """Return the lines that may hold the text, either themselves or through a reference to another line."""
        with open(file, "rb", buffering=_BUFFER_BYTES) as opened:
            start = opened.read(_BUFFER_BYTES)
            if len(start) < _BUFFER_BYTES and not self._may_be_in(start):
                return []
            opened.seek(0)
            raw_lines = {number: raw for number, raw in numbered_lines(opened, file) if self._may_be_in(raw)}
            if any(map(_has_repeats, raw_lines.values())):
                opened.seek(0)
                raw_lines |= {number: raw for number, raw in numbered_lines(opened, file) if _has_repeats(raw)}
        lines = []
        references = References()
        for number, raw in sorted(raw_lines.items()):
            try:
                line = decode_line(raw, file)
            except LoadError:
                read(file, Node)  # raises an error that says what is wrong, unless it is a journal's torn last line
                continue
            restore_values(line, references, f"{file}, line {number}")
            lines.append(line)
        with located(file):
            references.check()
        return lines

    def _excerpts_in(self, lines: list[Line]) -> dict[tuple[str, str], str]:
        """Return the first excerpt for each call's path and field's label. A journal has several lines for a call."""
        excerpts: dict[tuple[str, str], str] = {}
        cache: _FragmentCache = {}
        sessions: list[object] = []
        for line in lines:
            path = line.record.path
            for label, value in _fields_of(line, sessions):
                if (path, label) not in excerpts:
                    excerpt = self._excerpt_of_field(value, cache)
                    if excerpt:
                        excerpts[path, label] = excerpt
        return excerpts

    def _excerpt_of_field(self, value: object, cache: _FragmentCache) -> str:
        """Return the excerpt around the first match in a field's value, or an empty text."""
        if isinstance(value, _Conversation):
            snapshot = value.snapshot
        elif isinstance(value, Snapshot):
            snapshot = value
        else:
            return self._excerpt_of_data(value)
        is_conversation = snapshot is not value
        if not snapshot.is_long():
            return self._excerpt_of_json(snapshot.json_as_saved(), is_conversation)
        # A conversation has each message again at every turn. The cache lets a message be searched only once.
        for fragment in snapshot.fragments():
            excerpt = cache.get((is_conversation, fragment))
            if excerpt is None:
                excerpt = self._excerpt_of_json(fragment, is_conversation)
                if len(fragment) < _MAX_CACHED_FRAGMENT:
                    cache[is_conversation, fragment] = excerpt
            if excerpt:
                return excerpt
        return ""

    def _excerpt_of_json(self, encoded: str, is_conversation: bool) -> str:
        if not self._may_be_in(encoded.encode()):
            return ""
        data = decode(encoded)
        return self._excerpt_of_data(_without_structure(data) if is_conversation else data)

    def _excerpt_of_data(self, data: object) -> str:
        """Return the excerpt around the first match among the texts, keys and numbers in plain data."""
        if isinstance(data, str):
            excerpt = self._excerpt_of_text(data) if self._ignore_case or self._text in data else ""
            if not excerpt and "\\" in data and '"' in data:  # the text may be JSON, as a tool's result often is
                return self._excerpt_of_text(_unescaped(data))
            return excerpt
        if isinstance(data, dict):
            data = list(itertools.chain.from_iterable(data.items()))
        if isinstance(data, (list, tuple)):
            for item in data:
                excerpt = self._excerpt_of_data(item)
                if excerpt:
                    return excerpt
            return ""
        if data is None or isinstance(data, bool):
            return ""
        return self._excerpt_of_text(encode(data))

    def _excerpt_of_text(self, text: str) -> str:
        """Return the first match in a text with some characters around it, or an empty text."""
        index = self._index_in(text)
        if index < 0:
            return ""
        start = max(index - _CHARACTERS_BEFORE, 0)
        end = index + len(self._text) + _CHARACTERS_AFTER
        opening = "…" if start else ""
        closing = "…" if end < len(text) else ""
        return opening + text[start:end] + closing

    def _index_in(self, text: str) -> int:
        """Return where the first match in a text starts, or -1."""
        folded = self._folded(text)
        index = folded.find(self._text)
        if index > 0 and len(folded) != len(text):  # folding has changed the length, as ß becomes ss
            folded_ends = itertools.accumulate(len(character.casefold()) for character in text[: index + 1])
            return bisect_right(list(folded_ends), index)
        return index


def _unescaped(text: str) -> str:
    """Return a text with JSON's escapes replaced by the characters that they stand for."""

    def characters(escapes: re.Match[str]) -> str:
        single = _BACKSLASHES.sub(r"\\", escapes[0])
        return encodable(json.loads(f'"{single}"'))

    return _JSON_ESCAPES.sub(characters, text)


def _casefold(line: bytes) -> bytes:
    """Fold the case of a line. Most lines have capitals only in ASCII, and folding bytes is ten times as quick."""
    non_ascii = "" if line.isascii() else line.translate(None, _ASCII).decode(errors="replace")
    if non_ascii == non_ascii.casefold():
        return line.lower()
    return line.decode(errors="replace").casefold().encode()


def _has_repeats(line: bytes) -> bool:
    """Whether a line has long values, which may refer to those of other lines or be referred to."""
    return line.rfind(b'"repeats"') >= 0  # the key is near the end


def _fields_of(line: Line, sessions: list[object]) -> list[_Field]:
    """Return what is searched of one call. The names of arguments, annotations and metadata are left out.

    `sessions` collects the sessions that were searched, so that one is searched once and not for each call in it.
    """
    fields: list[_Field] = []
    for name, label in _LABELS.items():
        if name == "raw_reply" and line.llm_calls:  # the model calls come first, as this repeats the last reply
            fields += _fields_of_model_calls(line.llm_calls)
        value = getattr(line.record, name)
        if not value:
            continue
        if name == "params":
            fields += [(label, argument) for argument in value.members().values()]
        elif name == "session":
            if value not in sessions[-_RECENT_SESSIONS:]:
                sessions.append(value)
                fields.append((label, _session_values(value)))
        elif isinstance(value, Marks):
            fields.append(("annotation", list(value.annotations.values())))
            fields.append(("log", [log.message for log in value.logs]))
            fields.append(("score", _score_values(value.scores)))
        else:
            fields.append((label, value))
    return fields


def _fields_of_model_calls(calls: list[LLMCall]) -> Iterator[_Field]:
    """Yield what is searched of a call's model calls, label by label."""
    for label, names in _MODEL_CALL_FIELDS_BY_LABEL.items():
        for call in calls:
            for name in names:
                if name in call.snapshots:
                    yield label, _Conversation(call.snapshots[name])
                elif name not in CONTENT_FIELDS:
                    yield label, getattr(call, name)


def _without_structure(content: object) -> object:
    """Return the values in messages, blocks or parts, without their keys, roles and types."""
    if isinstance(content, list):
        return [_without_structure(item) for item in content]
    if not isinstance(content, dict):
        return content
    values = []
    for key, value in content.items():
        if key == "parts":
            values.append(_without_structure(value))
        elif key not in _STRUCTURAL_KEYS:
            values.append(value)
    return values


def _session_values(session: dict[str, object]) -> list[object]:
    values = [session.get("id"), session.get("user")]
    metadata = session.get("metadata")
    if isinstance(metadata, dict):
        values += metadata.values()
    return values


def _score_values(scores: list[Score]) -> list[object]:
    return [[score.name, score.value, score.comment] for score in scores]
