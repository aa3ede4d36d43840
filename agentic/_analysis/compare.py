"""Finds the differences between two runs, for `agentic diff` and the page that compares runs. Times aren't compared."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from agentic._analysis.tool_call_ids import ToolCallIds
from agentic._render.model_calls import reply_text
from agentic._render.request_diff import request_lines
from agentic._store.legacy import comparable_calls, format_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._values import encode

_AFTER_EVERYTHING = 1e11  # a time, in seconds


@dataclass
class Change:
    """One difference between an old run and a new one."""

    when: float
    """The time on the old run's clock. Sorting by it puts a cause before its effects."""
    path: str
    what: str
    """What differs, such as "arguments" or "prompt 2"; or "added", "gone" or "order" for the call as a whole."""
    old: object
    new: object


@dataclass
class Comparison:
    """The result of comparing two runs."""

    changes: list[Change] = field(default_factory=list)
    """The differences, with the first divergence first."""
    withheld: list[str] = field(default_factory=list)
    """The paths of the calls whose values weren't compared, because one of the runs didn't save them."""


def compare(old_roots: list[Node], new_roots: list[Node]) -> Comparison:
    """Compare two runs call by call. Calls are matched by path."""
    comparison = Comparison()
    ids = ToolCallIds([*old_roots, *new_roots])
    pending = [(Node(children=old_roots), Node(children=new_roots))]
    while pending:
        old_parent, new_parent = pending.pop()
        for old, new in _match_children(old_parent, new_parent, comparison.changes):
            comparison.changes += filter(_is_difference, _aspects(old, new, ids))
            if not _have_values(old, new):
                comparison.withheld.append(old.path)
            if old.children or new.children:
                pending.append((old, new))
    comparison.changes.sort(key=lambda change: change.when)
    return comparison


def _match_children(old_parent: Node, new_parent: Node, changes: list[Change]) -> Iterator[tuple[Node, Node]]:
    """Yield the pairs of children that have one path. Added, gone and reordered children go to `changes`."""
    unmatched = {node.path: node for node in old_parent.children}
    when = old_parent.start_time
    previous: tuple[Node, Node] | None = None
    for new in new_parent.children:
        old = unmatched.pop(new.path, None)
        if old is None:
            # An added call comes after the replies that may have caused it.
            for old_call, new_call in zip(old_parent.llm_calls, new_parent.llm_calls, strict=False):
                if new_call.end_time <= new.start_time:
                    when = max(when, old_call.end_time + 1e-6)
            changes.append(Change(when, new.path, "added", None, _summary(new)))
            continue
        if previous is not None:
            previous_old, previous_new = previous
            if _ended_before(old, previous_old) and _ended_before(previous_new, new):
                other = previous_old.path
                changes.append(Change(old.start_time, old.path, "order", f"before {other}", f"after {other}"))
        yield old, new
        when = old.end_time or old.start_time
        previous = (old, new)
    changes += [Change(old.start_time, old.path, "gone", _summary(old), None) for old in unmatched.values()]


def _ended_before(first: Node, second: Node) -> bool:
    """Whether the first call ended before the second one started."""
    return 0 < first.end_time <= second.start_time


def _summary(node: Node) -> dict[str, object]:
    """Return what is reported of a call that only one of the runs has."""
    return {"calls": sum(1 for _ in node.walk()), "status": node.status, "params": node.params}


def _have_values(old: Node, new: Node) -> bool:
    return old.record.captured and new.record.captured


def _is_difference(aspect: Change) -> bool:
    """Whether the two values differ as JSON. Python takes 1, 1.0 and True for equal, and JSON doesn't."""
    if aspect.old != aspect.new:
        return True
    return encode(aspect.old) != encode(aspect.new) and json_lines(aspect.old) != json_lines(aspect.new)


def _aspects(old: Node, new: Node, ids: ToolCallIds) -> Iterator[Change]:
    """Yield everything that is compared of two calls, whether or not it differs."""

    def values(old_value: object, new_value: object) -> tuple[object, object]:
        if old.kind == "tool" or old_value == new_value:  # an `id` that a tool takes or gives is its own
            return old_value, new_value
        return ids.hidden_in(old_value), ids.hidden_in(new_value)

    path = old.path
    end = old.end_time or _AFTER_EVERYTHING - old.record.depth  # of the calls that never ended, the inmost is first
    has_values = _have_values(old, new)
    yield Change(old.start_time, path, "docstring", old.prompt, new.prompt)
    if has_values:
        yield Change(old.start_time, path, "arguments", *values(old.params, new.params))
        calls = comparable_calls(old.llm_calls, format_of(old.record), new.llm_calls, format_of(new.record))
        for number, (old_call, new_call) in enumerate(zip_longest(*calls), 1):
            asked_at = answered_at = end
            if old_call is not None:
                asked_at = old_call.start_time
                answered_at = old_call.end_time or end
            yield Change(asked_at, path, f"prompt {number}", _prompt(old_call), _prompt(new_call))
            yield Change(answered_at, path, f"reply {number}", _reply(old_call), _reply(new_call))
    yield Change(end, path, "status", old.status, new.status)
    if old.error or new.error:
        yield Change(end, path, "error", _error(old, has_values), _error(new, has_values))
    if has_values and old.status == new.status:
        yield Change(end, path, "output", *values(old.output, new.output))


def _prompt(call: LLMCall | None) -> str | None:
    return None if call is None else "\n".join(request_lines(call))


def _reply(call: LLMCall | None) -> str | None:
    """Return a model call's error, or else its reply as text."""
    if call is None:
        return None
    if call.error:
        return call.error
    text = reply_text(call, with_ids=False)
    return call.reply if text in ("", '""') else text


def _error(node: Node, with_message: bool) -> str | None:
    text = f"{node.error_type}: {node.error}" if with_message else node.error_type
    return text.removeprefix(": ") or None


def json_lines(value: object) -> list[str]:
    """Return a value as the lines of indented JSON, with its keys sorted."""
    return json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True).split("\n")
