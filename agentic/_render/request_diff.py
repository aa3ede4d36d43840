"""Renders a request to a model as lines of text, and shows the difference between two requests."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from agentic._render.model_calls import message_text, standing_sections
from agentic._tree.llm_call import LLMCall, parts_of

_DURATION = re.compile(r"^( *Status: \w+), \d+ms$", re.MULTILINE)
_MAX_LINES = 40
_SET_ON_REPLIES = ("name", "prefix", "partial")
"""The `extra` fields that a program sets on an assistant's message."""


def request_lines(call: LLMCall) -> list[str]:
    """Return a request as lines to compare. Durations and tool calls' ids are left out, as they differ in each run."""
    parts = [f"model: {call.model}"]
    if "messages" in call.snapshots:
        parts += _conversation_texts(call.messages)
    else:
        parts.append(call.context)
        for block in call.content:
            rest = {key: value for key, value in block.items() if key != "text"}
            heading = "user:" if rest == {"type": "text"} else json.dumps(rest, ensure_ascii=False)
            parts += [heading, str(block.get("text", ""))]
    parts += (f"{title.lower()}: {text}" for title, text in standing_sections(call).items() if text)
    parts += _extra_lines(parts_of(call.system), is_reply=False)
    return _DURATION.sub(r"\1", "\n".join(parts)).split("\n")


def _conversation_texts(messages: list[Any]) -> Iterator[str]:
    """Yield the text of each message, with notes on its `extra` fields and on tool results that are out of order."""
    unanswered: list[tuple[object, int]] = []  # the id and the number of each call in the latest reply that has any
    for message in messages:
        yield message_text(message, with_ids=False)
        if not isinstance(message, dict):
            continue
        parts = parts_of(message)
        yield from _extra_lines([message, *parts], is_reply=message.get("role") == "assistant")
        ids = [part.get("id") for part in parts if part.get("type") == "tool_call"]
        if ids:
            unanswered = [(id, number) for number, id in enumerate(ids, 1)]
        for part in parts:
            if part.get("type") == "tool_call_response":
                yield from _out_of_order(part.get("id"), unanswered)


def _out_of_order(id: object, unanswered: list[tuple[object, int]]) -> Iterator[str]:
    """Remove a result's tool call from `unanswered`. Unless it was the first there, yield a line that names it."""
    for place, (call_id, number) in enumerate(unanswered):
        if call_id == id:
            del unanswered[place]
            if place > 0:
                yield f"  (result of call {number})"
            return


def _extra_lines(holders: list[dict[str, Any]], is_reply: bool) -> Iterator[str]:
    """Yield a line for each `extra` field of a message and its parts, except fields that are new in each reply."""
    for holder in holders:
        extra = holder.get("extra")
        if not isinstance(extra, dict):
            continue
        for name in sorted(extra):
            is_compared = name in _SET_ON_REPLIES if is_reply else name != "id"
            if is_compared:
                yield f"  (with {json.dumps(name)}: {json.dumps(extra[name], ensure_ascii=False)})"


def unified(old: list[str], new: list[str], names: tuple[str, str]) -> list[str]:
    """Return the lines of a unified diff of two texts, cut to a limited number of each kind."""
    if old == new:
        return []
    shown = []
    counts: Counter[str] = Counter()
    # Each sign has its own limit, or a long removal would hide what replaced it.
    for line in difflib.unified_diff(old, new, *names, lineterm="", n=2):
        sign = line[0]
        counts[sign] += 1
        if counts[sign] <= _MAX_LINES:
            shown.append(line)
        elif counts[sign] == _MAX_LINES + 1:
            shown.append(f"{sign}…")
    return shown
