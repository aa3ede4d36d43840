"""Makes a model call's `wire`: the reply as the server sent it, with references to what `output` holds already.

`wire_replay` turns it into bytes again, and docs/reference/file-format.md describes it.
It works alike for every wire format.

No piece of a streamed text is kept apart from the rest, as redaction couldn't find a secret in it. And the reply's
texts and tool arguments are only referred to, so whatever `output` masks, now or later, is masked here too.
A reply that can't be kept in that way gets no `wire`, and a replay then uses its format's writer.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, Literal

import msgspec

from agentic._formats.base import Json
from agentic._formats.events import SLOT, Channel, EventLog, Template
from agentic._formats.fields import as_object
from agentic._formats.reading import has_media, without_media
from agentic._formats.series import Column, Series, varying_series
from agentic._formats.tokens import TOKEN_LISTS, has_logprobs, spells_only, without_tokens
from agentic._tree.messages import Message, media_part, parsed_arguments

Framing = Literal["json", "sse", "json_list", "aws"]
"""How a body holds its events: as one object, server-sent events, a JSON list, or an AWS event stream."""
Path = tuple[str | int, ...]

JSON_TOKEN = re.compile(r'(\s*)("[^"\\]*(?:\\.[^"\\]*)*"|[^\s"{}\[\],:]+|[{}\[\],:]|\Z)')
"""Matches the white space before a token of JSON, and the token. The last match has no token."""
_MIN_SHARED = 24  # a shorter value takes less space than a reference to it
_MIN_PREFIX = 12
_ECHOED = ("instructions", "tools", "text")  # the long settings that a Response repeats from its request
_PREVIEWS = "partial_image_b64"  # drafts of an image, which `output` doesn't have
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")


class _NotKeptError(Exception):
    """The reply has something that a `wire` can't hold safely."""


def of_body(body: Json, output: list[Message]) -> Json | None:
    """Return the unmasked `wire` of an unstreamed reply, or None if it can't have one."""
    builder = _Builder(output)
    try:
        return builder.finish("json", [{"data": builder.event(body)}], [[0, 1]])
    except _NotKeptError:
        return None


def of_stream(log: EventLog, framing: Framing, output: list[Message]) -> Json | None:
    """Return the unmasked `wire` of a streamed reply, or None if it can't have one."""
    if not log.is_whole or not log.order:
        return None
    builder = _Builder(output)
    try:
        events, order = _without_duplicates(builder.templates(log), log.order)
        return builder.finish(framing, events, _runs(order))
    except _NotKeptError:
        return None


class _Slot(dict[str, int]):
    """A slot that the builder has made, as opposed to an object of the server's with the same key."""


class _Builder:
    """Builds one `wire`, by putting slots in place of the values that are kept elsewhere."""

    def __init__(self, output: list[Message]) -> None:
        self._slots: list[Json] = []
        self._slot_indexes: dict[bytes, int] = {}
        self._own_texts: list[Json] = []
        self._unjoined: list[object] = []
        self._echo: Json = {}
        self._output = output
        self._logprobs: list[list[Any]] = []  # for each slot of log probabilities, its value at each use
        self._paths: dict[str | bytes, Path] = {}  # of the values in `output`: a string, or the JSON of any other
        self._media_paths: dict[str, Path] = {}  # by hash
        self._contents: list[str] = []  # the parts' texts, in order
        self._unreferenced: set[Path] = set()  # the texts, arguments and media that no slot refers to yet
        for number, message in enumerate(output):
            for index, part in enumerate(message["parts"]):
                self._index_part(part, (number, "parts", index))
            self._index(message.get("extra"), (number, "extra"))

    def finish(self, framing: Framing, events: list[Json], order: list[list[int]]) -> Json:
        """Return the `wire` with these events.

        Its `unjoined` is not for saving. It has the pieces of `texts`, to check that joining has hidden no secret.
        Its `logprobs` is saved apart, as a mask in `output` must take it away.
        """
        if self._unreferenced:
            raise _NotKeptError  # the events have that value in some other form, which masking might miss
        return {
            "framing": framing,
            "events": events,
            "order": order,
            "slots": self._slots,
            "texts": self._own_texts,
            "echo": self._echo,
            "unjoined": self._unjoined,
            "logprobs": self._logprobs if self._can_keep_logprobs() else [],
        }

    def _can_keep_logprobs(self) -> bool:
        output_json = msgspec.json.encode(self._output).decode() if self._logprobs else ""
        return all(spells_only(values, output_json) for values in self._logprobs)

    def event(self, event: object) -> object:
        """Return an event, or an unstreamed body, with slots."""
        fields = as_object(event)
        if fields.get("object") == "response":
            event = self._without_echo(fields)
        elif as_object(fields.get("response")):
            event = {**fields, "response": self._without_echo(fields["response"])}
        event = self._with_slots(event)
        if has_media(event):
            raise _NotKeptError  # it has media that `output` lacks
        return event

    def templates(self, log: EventLog) -> list[Json]:
        """Return the templates of a stream's events, with slots."""
        channels = [self._channel(channel) for channel in log.channels]
        self._logprobs = [list(map(msgspec.json.decode, values)) for values in log.logprobs]
        events = []
        for template in log.templates:
            data = self.event(self._filled(msgspec.json.decode(template.json), channels, _numbers_of(template)))
            events.append({"name": template.name, "data": data} if template.name else {"data": data})
        for series in varying_series([event["data"] for event in events], log.order):
            if isinstance(series.values[0], str):
                series.replace(self._channel(Channel(series.names, series.values)))
            else:
                series.replace(self._numbers(series))
        return events

    def _filled(self, value: Any, channels: list[object], numbers: Iterator[object]) -> object:
        """Return a template of an `EventLog` with what stands for its pieces, numbers and log probabilities."""
        if isinstance(value, list):
            return [self._filled(item, channels, numbers) for item in value]
        if not isinstance(value, dict):
            return value
        if SLOT not in value:
            return {name: self._filled(item, channels, numbers) for name, item in value.items()}
        if value[SLOT] is None:
            return next(numbers)
        if isinstance(value[SLOT], list):
            return self._logprobs_slot(*value[SLOT])
        return channels[value[SLOT]]

    # What `output` holds

    def _index_part(self, part: Json, path: Path) -> None:
        if part["type"] == "media":
            self._index(part, path)
            return
        for name, value in part.items():
            if name not in ("content", "arguments"):
                self._index(value, (*path, name))
            elif value:
                self._unreferenced.add(self._paths.setdefault(_key_of(value), (*path, name)))
                if name == "content":
                    self._contents.append(value)

    def _index(self, value: object, path: Path) -> None:
        """Note where a value of `output` is, and each value inside it."""
        if isinstance(value, dict) and value.get("type") == "media" and "sha256" in value:
            self._unreferenced.add(self._media_paths.setdefault(value["sha256"], path))
            self._index(value.get("extra"), (*path, "extra"))
            return
        if not value or not isinstance(value, str | dict | list):
            return
        key = _key_of(value)
        # However short it is, an object may name a secret, and a `text` may have come in pieces.
        if len(key) < _MIN_SHARED and not isinstance(value, dict) and path[-1] != "text":
            return
        if not isinstance(value, str):
            for name, item in value.items() if isinstance(value, dict) else enumerate(value):
                self._index(item, (*path, name))
        self._paths.setdefault(key, path)

    # Slots

    def _slot(self, meaning: Json) -> _Slot:
        """Return the slot with this meaning. Slots with the same meaning share an entry."""
        index = self._slot_indexes.setdefault(msgspec.json.encode(meaning), len(self._slots))
        if index == len(self._slots):
            self._slots.append(meaning)
        return _Slot({SLOT: index})

    def _reference(self, path: Path, **details: object) -> _Slot:
        self._unreferenced.discard(path)
        return self._slot({"output": path, **details})

    def _with_slots(self, value: object) -> object:
        """Return a copy of any JSON, with a slot for each value that `output` holds.

        The copy's slots are plain dicts, of which a snapshot is quicker to take.
        """
        if isinstance(value, str):
            slot = self._text_slot(value)
            return self._checked(value) if slot is None else dict(slot)
        if isinstance(value, _Slot):
            return dict(value)
        if not value or isinstance(value, Column) or not isinstance(value, (dict, list)):
            return value
        path = self._paths.get(_key_of(value))
        if path is not None:
            return dict(self._reference(path))
        if isinstance(value, list):
            return [self._with_slots(item) for item in value]
        if SLOT in value:
            raise _NotKeptError
        copy = {}
        for name, item in value.items():
            if name in TOKEN_LISTS:
                copy[name] = self._in_place_of_tokens(name, item)
            elif name == _PREVIEWS:
                copy[name] = ""
            elif item is None or isinstance(item, (int, float)):
                copy[name] = item
            else:
                copy[name] = self._with_slots(item)
        return copy

    def _in_place_of_tokens(self, name: str, value: object) -> object:
        """Return what stands for one of the `TOKEN_LISTS`."""
        if not has_logprobs(name, value):
            return without_tokens(value)
        if [value] not in self._logprobs:  # a stream of a Response repeats them whole
            self._logprobs.append([value])
        return dict(self._logprobs_slot(self._logprobs.index([value]), without_tokens(value)))

    def _logprobs_slot(self, index: int, form: object) -> _Slot:
        """Return the slot for some log probabilities. Slots aren't masked, so their form keeps no text."""
        if isinstance(form, dict):
            form = {name: [] if item == [] else None for name, item in form.items()}
        return self._slot({"logprobs": index, "or_else": form})

    def _text_slot(self, text: str) -> _Slot | None:
        """Return a slot for a string that `output` holds as it is, as parsed JSON or as media; or else None."""
        if text in self._paths:
            return self._reference(self._paths[text])
        if self._media_paths and text:
            header = _DATA_URL.match(text)
            prefix = header[0] if header else ""
            path = self._media_paths.get(media_part("", None, text[len(prefix) :])["sha256"])
            if path is not None:
                return self._reference(path, base64_after=prefix)
        if text.lstrip()[:1] in ("{", "["):
            path = self._paths.get(_key_of(parsed_arguments(text)))
            if path is not None:
                return self._reference(path, json=_spelling_of(text))
        return None

    def _checked(self, text: str) -> str:
        """Return a string that stays in the `wire`. It mustn't be a text so far, which may end inside a secret."""
        if len(text) >= _MIN_PREFIX and any(content.startswith(text) for content in self._contents):
            raise _NotKeptError
        return text

    def _without_echo(self, response: Json) -> Json:
        """Return a Response with slots for its long settings. Kept apart, they are saved once in a conversation."""
        response = dict(response)
        for name in _ECHOED:
            value = response.get(name)
            if value and self._echo.setdefault(name, without_media(value) if has_media(value) else value) == value:
                response[name] = self._slot({"echo": name})
        return response

    def _channel(self, channel: Channel) -> object:
        """Return what stands for each piece of a channel: a slot, or the text itself if it came in one piece."""
        text = "".join(channel.pieces)
        if text not in self._paths and any(text in content for content in self._contents):
            raise _NotKeptError  # the rest of that text came in another channel
        if len(channel.pieces) == 1:
            return text
        whole = self._text_slot(text)
        sources = [whole] if whole else self._content_slots(text)
        if not sources:
            self._own_texts.append({channel.names[-1]: text})  # under its name, which may mark a secret
            self._unjoined += [_nested(channel.names, piece) for piece in dict.fromkeys(channel.pieces)]
            sources = [self._slot({"text": len(self._own_texts) - 1})]
        self._slots.append({"pieces": [len(piece) for piece in channel.pieces], "of": sources})
        return _Slot({SLOT: len(self._slots) - 1})

    def _content_slots(self, text: str) -> list[_Slot]:
        """Return the slots of the parts whose texts make up this text, in order; or none if they don't."""
        found = []
        position = 0
        for content in self._contents:
            if text.startswith(content, position):
                found.append(content)
                position += len(content)
        if position < len(text):
            return []
        return [self._reference(self._paths[content]) for content in found]

    def _numbers(self, series: Series) -> _Slot:
        """Return the slot for a series of numbers.

        Counters and times only rise or only fall. Any other series may be tokens, so all but its last number become 0.
        """
        numbers = series.values
        if all(type(number) is int for number in numbers):
            offsets = {number - position for number, position in zip(numbers, series.positions, strict=True)}
            if len(offsets) == 1:
                return self._slot({"position_plus": offsets.pop()})
        rises = any(before < after for before, after in pairwise(numbers))
        falls = any(before > after for before, after in pairwise(numbers))
        if rises and falls:
            numbers = [0] * (len(numbers) - 1) + numbers[-1:]
        self._slots.append({"numbers": _runs(numbers)})
        return _Slot({SLOT: len(self._slots) - 1})


def _numbers_of(template: Template) -> Iterator[object]:
    """Yield what stands for each number of a template: the number if it never changes, or else a `Column`."""
    for numbers in zip(*template.numbers, strict=True):
        yield numbers[0] if len(set(numbers)) == 1 else Column(numbers)


def _nested(names: tuple[str, ...], value: object) -> object:
    """Return the value inside an object for each name, the first outermost."""
    for name in reversed(names):
        value = {name: value}
    return value


def _runs(numbers: list[int]) -> list[list[int]]:
    """Return pairs of a number and how often it comes in a row."""
    return [[number, len(list(run))] for number, run in groupby(numbers)]


def _without_duplicates(templates: list[Json], order: list[int]) -> tuple[list[Json], list[int]]:
    """Return the templates with equal ones made one, and the index of each event's template among those."""
    keys = [msgspec.json.encode(template) for template in templates]
    distinct = dict(zip(keys, templates, strict=True))
    indexes = {key: index for index, key in enumerate(distinct)}
    return list(distinct.values()), [indexes[keys[index]] for index in order]


def _key_of(value: object) -> str | bytes:
    """Return what a value is looked up by: a string itself, and the JSON of anything else."""
    return value if isinstance(value, str) else msgspec.json.encode(value)


def _spelling_of(json: str) -> Json:
    """Return how a JSON text is written, without any of its values: its white space, and whether it escapes."""
    spelling: Json = {}
    spaces = [space for space, _ in JSON_TOKEN.findall(json)]
    if any(spaces):
        spelling["spaces"] = "|".join(spaces)
    if json.isascii() and "\\u" in json:
        spelling["is_ascii"] = True
    return spelling
