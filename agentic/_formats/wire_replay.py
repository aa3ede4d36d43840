"""Turns a model call's `wire`, which `wire.py` has made, into the bytes that the server sent."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, repeat
from typing import Any

from agentic._formats import event_stream
from agentic._formats.base import Json, ReplyBytes
from agentic._formats.events import SLOT
from agentic._formats.wire import JSON_TOKEN
from agentic._formats.writing import ascii_json, json_list, pieces_of, server_sent_event
from agentic._tree.messages import Message


def write_wire(wire: Json, output: list[Message], logprobs: Sequence[list[Any]] = ()) -> ReplyBytes:
    """Return the reply's bytes, with a chunk for each event. The media parts of `output` must have their `data`.

    Raise `LookupError`, `TypeError` or `ValueError` if a mask, a cut or an edit has broken the `wire`.
    """
    filler = _Filler(wire, output, logprobs)
    names = []
    events = []
    for index, count in wire["order"]:
        template = wire["events"][index]
        for _ in range(count):
            names.append(template.get("name"))
            events.append(filler.next_event(template["data"]))
    framing = wire["framing"]
    if framing == "json":
        return ReplyBytes("application/json", [ascii_json(events[0])])
    if framing == "json_list":
        return json_list(events)
    if framing == "aws":
        return event_stream.write_events(events)
    return ReplyBytes("text/event-stream", list(map(server_sent_event, names, events)))


def needs_logprobs(wire: Json) -> bool:
    """Whether the server sent log probabilities with the reply."""
    return any("logprobs" in slot for slot in wire.get("slots", ()))


class _Filler:
    """Puts the values into the slots of a `wire`'s events, one event after the other."""

    def __init__(self, wire: Json, output: list[Message], logprobs: Sequence[list[Any]]) -> None:
        self._wire = wire
        self._output = output
        self._logprobs = [cycle(values) for values in logprobs]  # a single value stands wherever its slot does
        self._position = -1  # of the event that is being filled
        self._series: dict[int, Iterator[object]] = {}  # for a slot that has another value each time: those to come

    def next_event(self, template: object) -> Any:
        """Return the next event of the reply, which has this template."""
        self._position += 1
        return self._filled(template)

    def _filled(self, value: object) -> Any:
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        if SLOT in value:
            return self._value_of(value[SLOT])
        return {name: self._filled(item) for name, item in value.items()}

    def _value_of(self, index: int) -> object:
        """Return the value that a slot has now."""
        slot = self._wire["slots"][index]
        if "output" in slot:
            return self._from_output(slot)
        if "echo" in slot:
            return self._wire["echo"][slot["echo"]]
        if "text" in slot:
            [text] = self._wire["texts"][slot["text"]].values()
            return text
        if "logprobs" in slot:
            return next(self._logprobs[slot["logprobs"]]) if self._logprobs else slot["or_else"]
        if "position_plus" in slot:
            return self._position + slot["position_plus"]
        if index not in self._series:
            self._series[index] = self._series_of(slot)
        value = next(self._series[index], None)
        if value is None:
            raise ValueError("a slot is used more often than it has values")
        return value

    def _series_of(self, slot: Json) -> Iterator[object]:
        if "numbers" in slot:
            return chain.from_iterable(repeat(number, count) for number, count in slot["numbers"])
        return pieces_of("".join(self._filled(slot["of"])), slot["pieces"])

    def _from_output(self, slot: Json) -> object:
        value: Any = self._output
        for step in slot["output"]:
            value = value[step]
        if "json" in slot:
            return _spelled(value, slot["json"])
        if "base64_after" in slot:
            return slot["base64_after"] + value["data"]
        return value


def _spelled(value: object, spelling: Json) -> str:
    """Return a value as JSON text, with the white space and the escapes that the server used."""
    compact = json.dumps(value, ensure_ascii=spelling.get("is_ascii", False), separators=(",", ":"))
    spaces = spelling.get("spaces", "").split("|")
    tokens = [match[2] for match in JSON_TOKEN.finditer(compact)]
    if len(spaces) != len(tokens):  # it had none, or a mask has replaced an object
        return compact
    return "".join(space + token for space, token in zip(spaces, tokens, strict=True))
