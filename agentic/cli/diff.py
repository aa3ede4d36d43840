"""`agentic diff`"""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import click

from agentic import Context
from agentic._render.outline import plain
from agentic._snapshot import encode
from agentic._store import join as traces
from agentic._store.catalog import dir_option
from agentic._store.compare import request_lines, unified
from agentic.cli.terminal import block, emit, emit_json, json_option, style

_MAX_LINE = 240


@dataclass
class _Change:
    when: float
    """On A's clock, so that a cause comes before its effects."""
    path: str
    what: str
    old: Any
    new: Any


@click.command(epilog="Example: agentic diff worked.jsonl 3a39")
@click.argument("a")
@click.argument("b")
@dir_option
@json_option
def diff(a: str, b: str, folders: Sequence[str], as_json: bool) -> None:
    """Compare two runs call by call, the first divergence first. Times don't count.

    Exits with 0 if they are the same, 1 if they differ, and 2 on trouble.
    """
    old, new = (traces.join(traces.load(traces.find(run, folders, whole_trace=False))) for run in (a, b))
    changes = sorted(_changes(old, new), key=lambda change: change.when)
    if as_json:
        emit_json([{"path": each.path, "change": each.what, "a": each.old, "b": each.new} for each in changes])
    else:
        emit(line for change in changes for line in _lines(change))
    raise SystemExit(1 if changes else 0)


def _changes(old_tops: list[Context], new_tops: list[Context]) -> Iterator[_Change]:
    pending = [(Context(children=old_tops), Context(children=new_tops))]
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
                yield _Change(when, new.path, "added", None, _size(new))
                continue
            if previous and 0 < old.end_time <= previous[0].start_time and 0 < previous[1].end_time <= new.start_time:
                yield _Change(
                    old.start_time, old.path, "order", f"before {previous[0].path}", f"after {previous[0].path}"
                )
            yield from _compare(old, new)
            if old.children or new.children:
                pending.append((old, new))
            when, previous = old.end_time or old.start_time, (old, new)
        yield from (_Change(old.start_time, old.path, "gone", _size(old), None) for old in by_path.values())


def _size(node: Context) -> dict[str, Any]:
    return {"calls": sum(1 for _ in node.walk()), "status": node.status, "params": node.params}


def _compare(old: Context, new: Context) -> Iterator[_Change]:
    end = old.end_time or 1e11 - old._depth  # a call that never ended: after everything, the inmost first
    pairs: list[tuple[float, str, Any, Any]] = [(old.start_time, "docstring", old.prompt, new.prompt)]
    has_values = not (old._blank or new._blank)
    if has_values:
        pairs.append((old.start_time, "arguments", old.params, new.params))
        for number, (first, second) in enumerate(zip_longest(old.llm_calls, new.llm_calls), 1):
            prompts = (call and "\n".join(request_lines(call)) for call in (first, second))
            replies = (call and (call.error or call.reply) for call in (first, second))
            pairs.append((first.start_time if first else end, f"prompt {number}", next(prompts), next(prompts)))
            pairs.append(((first and first.end_time) or end, f"reply {number}", next(replies), next(replies)))
    pairs.append((end, "status", old.status, new.status))
    errors = (f"{node.error_type}: {node.error}" if has_values else node.error_type for node in (old, new))
    if old.error or new.error:
        pairs.append((end, "error", *(text.removeprefix(": ") or None for text in errors)))  # type: ignore[arg-type]
    if has_values and old.status == new.status:
        pairs.append((end, "output", old.output, new.output))
    for when, what, before, after in pairs:
        # Python takes 1, 1.0 and True for equal; JSON doesn't. The order of keys counts in neither.
        if before != after or (encode(before) != encode(after) and _text(before) != _text(after)):
            yield _Change(when, old.path, what, before, after)


def _text(value: Any) -> list[str]:
    return json.dumps(value, indent=1, ensure_ascii=False, sort_keys=True).split("\n")


def _lines(change: _Change) -> Iterator[str]:
    path = plain(change.path, 2000)
    if change.what in ("added", "gone"):
        size = change.old or change.new
        below = f", with {size['calls'] - 1} below it" if size["calls"] > 1 else ""
        yield style(f"{path}: {change.what} ({size['status']}{below})", bold=True)
        return
    yield style(f"{path}: {change.what}", bold=True)
    are_texts = all(isinstance(value, str | None) for value in (change.old, change.new)) and change.old != ""
    old, new = (
        ([] if value is None else value.split("\n")) if are_texts else _text(value)
        for value in (change.old, change.new)
    )
    lines = [line for line in unified(old, new, ("a", "b"))[2:] if not line.startswith("@@")]
    removed, added = ([line for line in lines if line[0] == sign] for sign in "-+")
    starts = {line: _first_difference(*pair) for pair in zip(removed, added, strict=False) for line in pair}
    for line in lines:
        skip = starts.get(line, 0) if len(line) > _MAX_LINE else 0
        text = line[0] + ("…" if skip else "") + line[1 + skip :]
        text = block(text[:_MAX_LINE] + "…" * (len(text) > _MAX_LINE))
        yield style(text, fg={"+": "green", "-": "red"}.get(line[0]))


def _first_difference(removed: str, added: str) -> int:
    """Where to start showing two long lines, so that what differs is in view."""
    return max(len(os.path.commonprefix([removed[1:], added[1:]])) - 40, 0)  # noqa: RUF071
