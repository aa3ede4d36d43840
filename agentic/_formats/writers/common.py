"""The rules of writing that hold for every wire format."""

import json
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

from agentic._formats.base import Json
from agentic._formats.fields import as_object
from agentic._tree.messages import Answer, Message, Part, parsed_arguments

CREATED = 1_700_000_000
"""The time of every reply, which isn't recorded."""
_CONTENT = ("text", "media", "uri", "other")


class Cutter:
    """Cuts texts, taken as one, into pieces of the given sizes. The last piece takes the rest."""

    def __init__(self, sizes: list[int]) -> None:
        self._ends = sorted(set(accumulate(sizes[:-1])))
        self._start = 0

    def cut(self, text: str) -> list[str]:
        """The pieces of the next text. There is at least one."""
        start, end = self._start, self._start + len(text)
        self._start = end
        inside = self._ends[bisect_right(self._ends, start) : bisect_left(self._ends, end)]
        return [text[left - start : right - start] for left, right in pairwise([start, *inside, end])]


def first_message(answer: Answer) -> Message:
    return answer.output[0] if answer.output else {"parts": [], "finish_reason": answer.finish_reason}


def parts_of(message: Message) -> list[Part]:
    return [part for part in message["parts"] if part["type"] != "media"]


def extra_of(holder: Message | Part) -> Json:
    """A copy, from which the fields can be taken."""
    return dict(as_object(holder.get("extra")))


def take(fields: Json, *names: str) -> Json:
    """Remove these fields, and return those that were there."""
    return {name: fields.pop(name) for name in names if name in fields}


def finish_word(message: Message, field: str, reasons: Mapping[str, str]) -> str | None:
    """The provider's word for how a reply ended: the reverse of `end_message`."""
    reason = message.get("finish_reason")
    return extra_of(message).get(field) or next((word for word in reasons if reasons[word] == reason), reason)


def arguments_text(arguments: Any) -> str | None:
    """The reverse of `parsed_arguments`."""
    if arguments is None or (isinstance(arguments, str) and parsed_arguments(arguments) == arguments):
        return arguments
    return json.dumps(arguments, ensure_ascii=False, separators=(",", ":"))


def result_of(part: Part, block: Callable[[Part], Json]) -> Any:
    """A tool's result, with a block for each part if it has parts: the reverse of `result_part`."""
    result = part["response"]
    if isinstance(result, list) and all(as_object(each).get("type") in _CONTENT for each in result):
        return [block(each) for each in parts_of({"parts": result})]
    return result
