"""Differences between two runs. Times are no difference."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from agentic._render.model_calls import reply_text
from agentic._render.request_diff import request_lines
from agentic._store.legacy import comparable_calls, format_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._values import encode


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
    end = old.end_time or 1e11 - old.record.depth  # a call that never ended: after everything, the inmost first
    yield old.start_time, "docstring", old.prompt, new.prompt
    has_values = old.record.captured and new.record.captured
    if has_values:
        yield old.start_time, "arguments", old.params, new.params
        calls = comparable_calls(old.llm_calls, format_of(old.record), new.llm_calls, format_of(new.record))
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
