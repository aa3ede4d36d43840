"""Differences between two runs, and between two requests to a model. Times are no difference."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from agentic._render.model_calls import message_text, reply_text, standing_sections
from agentic._snapshot import encode
from agentic._tree.llm_call import LLMCall, parts_of, snapshots, with_snapshots
from agentic._tree.node import Node

_DURATION = re.compile(r"^( *Status: \w+), \d+ms$", re.MULTILINE)
_MAX_LINES = 40
_SET_ON_REPLIES = ("name", "prefix", "partial")
"""The `extra` fields that a program sets on an assistant's message."""


def request_lines(call: LLMCall) -> list[str]:
    """The ids of tool calls are left out, as a model makes new ones each time."""
    parts = [f"model: {call.model}"]
    if "messages" in snapshots(call):
        parts += _conversation_texts(call.messages)
    else:
        parts.append(call.context)
        for block in call.content:
            rest = {key: value for key, value in block.items() if key != "text"}
            parts += [json.dumps(rest, ensure_ascii=False), str(block.get("text", ""))]
    parts += (f"{title.lower()}: {text}" for title, text in standing_sections(call).items() if text)
    parts += _extra_lines(parts_of(call.system), is_reply=False)
    return _DURATION.sub(r"\1", "\n".join(parts)).split("\n")


def _conversation_texts(messages: list[Any]) -> Iterator[str]:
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
    """Take a result's call off the list. With no ids shown, a result must say which it is, unless it is the first."""
    for place, (call_id, number) in enumerate(unanswered):
        if call_id == id:
            del unanswered[place]
            if place > 0:
                yield f"  (result of call {number})"
            return


def _extra_lines(holders: list[dict[str, Any]], is_reply: bool) -> Iterator[str]:
    """The `extra` fields of a message and its parts, less those that a provider makes anew for each reply."""
    for holder in holders:
        extra = holder.get("extra")
        if not isinstance(extra, dict):
            continue
        for name in sorted(extra):
            is_compared = name in _SET_ON_REPLIES if is_reply else name != "id"
            if is_compared:
                yield f"  (with {json.dumps(name)}: {json.dumps(extra[name], ensure_ascii=False)})"


def own_part(call: LLMCall, *more: str) -> LLMCall:
    """What a `Runtime` was given and gave back, without what it added. Format 1 has no more than that."""
    names = ("context", "content", "response_format", "reply", *more, *(("messages",) if call.turn else ()))
    return with_snapshots(call, {name: kept for name, kept in snapshots(call).items() if name in names}, call.error)


def as_in_format_2(call: LLMCall) -> LLMCall:
    """A copy without what formats 1 and 2 didn't record of a request's media."""
    older = with_snapshots(call, snapshots(call), call.error)
    if "content" in snapshots(call):
        older.content = [_block_in_format_2(block) for block in call.content]
    if "messages" in snapshots(call):
        older.messages = _without_new_extras(call.messages)
    return older


def _block_in_format_2(block: dict[str, Any]) -> dict[str, Any]:
    if block.get("type") == "text":
        return block
    added = "sha256" if "path" in block else "extra"
    return {name: value for name, value in block.items() if name != added}


def _without_new_extras(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_new_extras(each) for each in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") not in ("media", "uri") or not isinstance(value.get("extra"), dict):
        return {name: _without_new_extras(each) for name, each in value.items()}
    part = dict(value)
    extra = {name: each for name, each in part.pop("extra").items() if name not in ("file_name", "url_sha256")}
    return {**part, "extra": extra} if extra else part


def unified(old: list[str], new: list[str], names: tuple[str, str]) -> list[str]:
    diff = [] if old == new else list(difflib.unified_diff(old, new, *names, lineterm="", n=2))
    shown, counts = [], Counter[str]()
    for line in diff:  # each side has its share, or a long removal would hide what replaced it
        counts[line[0]] += 1
        if counts[line[0]] <= _MAX_LINES + 1:
            shown.append(line if counts[line[0]] <= _MAX_LINES else f"{line[0]}…")
    return shown


@dataclass
class Change:
    """One difference between two runs."""

    when: float
    """On A's clock, so that a cause comes before its effects."""
    path: str
    what: str
    old: Any
    new: Any


def changes(old_tops: list[Node], new_tops: list[Node]) -> Iterator[Change]:
    """Calls are matched by path."""
    pending = [(Node(children=old_tops), Node(children=new_tops))]
    while pending:
        old_parent, new_parent = pending.pop()
        by_path = {node.path: node for node in old_parent.children}
        when, previous = old_parent.start_time, None
        for new in new_parent.children:
            old = by_path.pop(new.path, None)
            if old is None:
                # It comes after the replies that may have caused it.
                replies = zip(old_parent.llm_calls, new_parent.llm_calls, strict=False)
                when = max([when, *(a.end_time + 1e-6 for a, b in replies if b.end_time <= new.start_time)])
                yield Change(when, new.path, "added", None, _size(new))
                continue
            if previous and 0 < old.end_time <= previous[0].start_time and 0 < previous[1].end_time <= new.start_time:
                yield Change(
                    old.start_time, old.path, "order", f"before {previous[0].path}", f"after {previous[0].path}"
                )
            yield from _compare(old, new)
            if old.children or new.children:
                pending.append((old, new))
            when, previous = old.end_time or old.start_time, (old, new)
        yield from (Change(old.start_time, old.path, "gone", _size(old), None) for old in by_path.values())


def _size(node: Node) -> dict[str, Any]:
    return {"calls": sum(1 for _ in node.walk()), "status": node.status, "params": node.params}


def _compare(old: Node, new: Node) -> Iterator[Change]:
    for when, what, before, after in _aspects(old, new):
        # Python takes 1, 1.0 and True for equal; JSON doesn't. The order of keys counts in neither.
        if before != after or (encode(before) != encode(after) and json_lines(before) != json_lines(after)):
            yield Change(when, old.path, what, before, after)


def _aspects(old: Node, new: Node) -> Iterator[tuple[float, str, Any, Any]]:
    """All that is compared of two calls: when it happened, what it is, and its value in each."""
    end = old.end_time or 1e11 - old.recorded.depth  # a call that never ended: after everything, the inmost first
    yield old.start_time, "docstring", old.prompt, new.prompt
    has_values = old.recorded.has_values and new.recorded.has_values
    if has_values:
        yield old.start_time, "arguments", old.params, new.params
        calls = [node.llm_calls for node in (old, new)]
        if min(old.recorded.format, new.recorded.format) == 1:
            calls = [[own_part(call) for call in each if call.source == "runtime"] for each in calls]
        if min(old.recorded.format, new.recorded.format) <= 2 < max(old.recorded.format, new.recorded.format):
            calls = [[as_in_format_2(call) for call in each] for each in calls]
        for number, (first, second) in enumerate(zip_longest(*calls), 1):
            prompts = (call and "\n".join(request_lines(call)) for call in (first, second))
            replies = (call and (call.error or _reply(call)) for call in (first, second))
            yield first.start_time if first else end, f"prompt {number}", next(prompts), next(prompts)
            yield (first and first.end_time) or end, f"reply {number}", next(replies), next(replies)
    yield end, "status", old.status, new.status
    errors = (f"{node.error_type}: {node.error}" if has_values else node.error_type for node in (old, new))
    if old.error or new.error:
        yield end, "error", next(errors).removeprefix(": ") or None, next(errors).removeprefix(": ") or None
    if has_values and old.status == new.status:
        yield end, "output", old.output, new.output


def _reply(call: LLMCall) -> str | None:
    return text if (text := reply_text(call, with_ids=False)) not in ("", '""') else call.reply


def json_lines(value: Any) -> list[str]:
    return json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True).split("\n")
