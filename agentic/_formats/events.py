"""`EventLog`, which keeps the events of a streamed reply in little space, whatever their wire format.

Most events of a stream differ only in a piece of text and a few numbers. The log takes those out, and keeps what
remains, the event's template, once. The pieces that continue one text are collected in a `Channel`.
The log knows the usual places of such pieces. `series.py` finds those that are anywhere else.
"""

from dataclasses import dataclass, field

import msgspec

from agentic._formats.base import Json
from agentic._formats.tokens import TOKEN_LISTS, has_logprobs, without_tokens
from agentic._tree.llm_call import MAX_CHUNKS

SLOT = "$slot"
"""The only key of an object that stands in a template for a value that was taken out."""

_MAX_TEMPLATES = 2000
_MAX_BYTES = 32 << 20
# Any string at or below one of these fields is a piece of a longer text, unless it is a label or in a whole value.
_STREAMED = frozenset({"delta", "parts"})
_LABELS = frozenset(
    {"type", "id", "role", "name", "format", "channel", "stop_reason", "stop_sequence", "thoughtSignature"}
)
_WHOLE_VALUES = frozenset(
    {
        *("response", "item", "part", "message", "content_block", "interaction", "error"),
        *("arguments", "input", "result", "functionCall", "functionResponse", "executableCode", "codeExecutionResult"),
        *("citation", "annotation", "annotations", "images", "inlineData", "groundingMetadata"),
    }
)
# These fields tell apart the texts that a stream sends at the same path.
POSITIONS = frozenset(
    {"thought", "index", "output_index", "content_index", "summary_index", "command_index", "contentBlockIndex"}
)
_PADDING = "obfuscation"  # random characters, with which OpenAI hides the length of a piece

_Place = tuple[object, ...]


@dataclass
class Channel:
    """One text that a stream sends in pieces."""

    names: tuple[str, ...]
    """The names of the fields that lead to the pieces."""
    pieces: list[str] = field(default_factory=list)


@dataclass
class Template:
    """What some events have in common.

    In `json`, `{SLOT: n}` is a piece of channel n, and `{SLOT: null}` a number. `{SLOT: [n, form]}` is the next item
    of the log's `logprobs[n]`, with the form that it has without its tokens.
    """

    name: str
    """The name that the stream gives these events, if any."""
    json: bytes
    numbers: list[list[int]] = field(default_factory=list)
    """For each event, the numbers that were taken out of it, in order."""


class EventLog:
    """The events of one stream, as templates, channels and the order in which the templates came."""

    def __init__(self) -> None:
        self.templates: list[Template] = []
        self.channels: list[Channel] = []
        self.logprobs: list[list[bytes]] = []
        """For each place that has log probabilities, their JSON in each event."""
        self.order: list[int] = []
        """The index of each event's template."""
        self.is_whole = True
        """False once the stream has outgrown the log, which then keeps nothing."""
        self._template_indexes: dict[tuple[str, bytes], int] = {}
        self._channel_indexes: dict[_Place, int] = {}
        self._logprobs_indexes: dict[_Place, int] = {}
        self._latest_labels: dict[_Place, str] = {}
        self._numbers: list[int] = []  # of the event that is being added
        self._path: list[str] = []  # the names of the fields that lead to the object that is being read
        self._size = 0

    def add(self, name: str, event: Json | str) -> None:
        """Add the next event. A string is an event that isn't JSON, such as `[DONE]`. No key may be `SLOT`."""
        if not self.is_whole:
            return
        self._numbers = []
        self._path.clear()
        json = msgspec.json.encode(event if isinstance(event, str) else self._object(event, (), False))
        index = self._template_indexes.setdefault((name, json), len(self.templates))
        if index == len(self.templates):
            self.templates.append(Template(name, json))
            self._size += len(json)
        self.templates[index].numbers.append(self._numbers)
        self.order.append(index)
        if len(self.order) > MAX_CHUNKS or len(self.templates) > _MAX_TEMPLATES or self._size > _MAX_BYTES:
            self.give_up()

    def give_up(self) -> None:
        """Drop all that the log has, and keep nothing from now on."""
        self.is_whole = False
        self.templates = []
        self.channels = []
        self.logprobs = []
        self.order = []
        self._template_indexes = {}

    def _object(self, fields: Json, place: _Place, is_streamed: bool) -> Json:
        """Return the template of an object in an event. `place` is its path, with the positions on the way."""
        for name in fields:
            if name in POSITIONS and fields[name]:
                place += (name, str(fields[name]))
        # Some servers give all tool calls one index, and only the first piece of each has its id.
        label = fields.get("id") if is_streamed else fields.get("type")
        if label:
            self._latest_labels[place] = str(label)
        place += (self._latest_labels.get(place),)
        template = dict(fields)
        for name, value in fields.items():
            kind = type(value)
            if kind is str:
                if name == _PADDING:
                    template[name] = ""
                elif value and (is_streamed or name in _STREAMED) and name not in _LABELS:
                    template[name] = self._piece(value, name, place)
            elif kind is int:
                if name not in POSITIONS:
                    self._numbers.append(value)
                    template[name] = {SLOT: None}
            elif not value or name in _WHOLE_VALUES:
                continue
            elif name in TOKEN_LISTS:
                template[name] = self._logprobs(value, place) if has_logprobs(name, value) else without_tokens(value)
            elif kind is dict or kind is list:
                template_of = self._object if kind is dict else self._list
                self._path.append(name)
                template[name] = template_of(value, (*place, name), is_streamed or name in _STREAMED)
                self._path.pop()
        return template

    def _list(self, items: list[object], place: _Place, is_streamed: bool) -> list[object]:
        return [self._object(item, place, is_streamed) if isinstance(item, dict) else item for item in items]

    def _logprobs(self, value: object, place: _Place) -> Json:
        """Add an event's log probabilities to those of their place, and return the slot that stands for them."""
        index = self._logprobs_indexes.setdefault(place, len(self.logprobs))
        if index == len(self.logprobs):
            self.logprobs.append([])
        json = msgspec.json.encode(value)
        self.logprobs[index].append(json)
        self._size += len(json)
        return {SLOT: [index, without_tokens(value)]}

    def _piece(self, text: str, name: str, place: _Place) -> Json:
        """Add a piece of text to its channel, and return the slot that stands for it."""
        index = self._channel_indexes.setdefault((*place, name), len(self.channels))
        if index == len(self.channels):
            self.channels.append(Channel((*self._path, name)))
        self.channels[index].pieces.append(text)
        self._size += len(text)
        return {SLOT: index}
