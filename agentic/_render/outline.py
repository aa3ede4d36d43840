"""Renders a tree as text for people: `tree()`, `traceback()` and the `.md` file."""

import heapq
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter

from agentic._secrets import MARK
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import MAX_LOGS
from agentic._tree.node import Node
from agentic._tree.record import CallRecord
from agentic._tree.view import Audience, view, view_error, view_marks
from agentic._values import Snapshot, decode, encode, one_line

SIGNS = {"success": "✓", "error": "✗", "running": "…", "cancelled": "⊘"}
_VALUE_CHARS = 100
_ERROR_CHARS = 300
_start = attrgetter("start_time")
_BACKTICKS = re.compile("`{3,}")


def plain(text: str, limit: int = _ERROR_CHARS) -> str:
    """Return a text as one line of about `limit` characters, with nothing in it that a terminal would act on."""
    if len(text) <= limit and text.isprintable():
        return text
    return _unquote(encode(text.encode(errors="backslashreplace").decode()), limit)


def _unquote(json: str, limit: int) -> str:
    """Return JSON as one line, without the quotes if it is a non-empty string."""
    line = one_line(json, limit)
    if line[0] != '"' or line == '""':
        return line
    if "\\" not in line:
        return line[1:-1]
    return "\\".join(part.replace('\\"', '"') for part in line[1:-1].split("\\\\"))


def milliseconds(node: Node) -> str:
    return f"{node.record.duration_ms:.0f}ms"


def arguments(json: str | None, limit: int, redacted: bool = True) -> str:
    """Return a JSON object as `name=value, …`, or "…" for None. `redacted=False` leaves out masked arguments."""
    if json is None:
        return "…"
    pairs = decode(json).items()
    return ", ".join(
        f"{plain(name)}={one_line(encode(value), limit)}" for name, value in pairs if redacted or value != MARK
    )


def outline(root: Node) -> Iterator[tuple[Node, int]]:
    """Yield the nodes of a tree depth first, each with its depth below `root`."""
    stack = [(iter((root,)), 0)]
    while stack:
        nodes, depth = stack[-1]
        node = next(nodes, None)
        if node is None:
            stack.pop()
            continue
        yield node, depth
        if node.children:
            stack.append((iter(tuple(node.children)), depth + 1))


def with_model_calls(root: Node) -> Iterator[tuple[Node | LLMCall, int]]:
    """Yield the nodes as `outline` does, with each node's model calls among its children in order of starting."""
    stack: list[tuple[Node | LLMCall, int]] = [(root, 0)]
    while stack:
        item, depth = stack.pop()
        yield item, depth
        if isinstance(item, Node) and (item.children or item.llm_calls):
            calls = sorted(item.llm_calls, key=_start)
            below: Iterable[Node | LLMCall] = heapq.merge(item.children, calls, key=_start)
            stack += reversed([(inner, depth + 1) for inner in below])


def outcome(node: Node, audience: Audience = "person") -> str:
    """Return a call's error or result as one short line, or "" if it has neither."""
    shown = view(node, audience)
    if shown.error:
        return plain(view_error(node, audience))
    result = _start_of(node, shown.output)
    return "" if result == "null" else _unquote(result, _VALUE_CHARS)


def _start_of(node: Node, snapshot: Snapshot) -> str:
    """Return enough of a snapshot's JSON for one line. A small file's references may expand to gigabytes."""
    return snapshot.preview() if node.live.run is None else snapshot.json()


def tree_lines(root: Node, indent: int = 0, audience: Audience = "person") -> Iterator[str]:
    """Yield the lines of `tree()`: one for each call, and more for its marks and for calls that are missing."""
    forked = _forked_trace_id(root)
    for node, depth in outline(root):
        record = node.record
        margin = "  " * (indent + depth)
        status = node.status
        line = f"{margin}{plain(node.name)} {SIGNS[status]}"
        if status != "running":
            result = outcome(node, audience)
            line = f"{line} {milliseconds(node)} → {result}" if result else f"{line} {milliseconds(node)}"
        yield line + rerun_note(record)
        if forked:
            if node.parent is None:
                yield f"{margin}  · a fork of {forked}"
            for number, call in enumerate(node.llm_calls, 1):
                yield f"{margin}  · model call {number}{rerun_note(call)}"
        if record.marks is not None:
            for mark_line in mark_lines(node, audience):
                yield f"{margin}  {mark_line}"
        index = node.live.children
        if index is not None and index.names is not None:
            evicted = len(index.names) - len(node.children)
            run = node.live.run
            where = "the .jsonl lacks some" if run and run.has_lost_calls() else "the .jsonl has them"
            yield f"{margin}  ({evicted} earlier calls have left memory; {where})"
        elif record.run is not None and record.run.lost:
            yield f"{margin}  {lost_calls(record.run.lost)}"


def rerun_note(call: CallRecord | LLMCall) -> str:
    """Return the words after a call that a rerun took from a saved run, or at which a fork diverged from it."""
    notes = ["reused"] if call.reused else []
    if call.diverged:
        notes.append(f"diverged: {plain(call.diverged)}")
    return f" ({'; '.join(notes)})" if notes else ""


def _forked_trace_id(node: Node) -> str:
    """Return the trace id of the run that a call's run is a fork of. Empty if it is no fork."""
    if node.live.run is not None:
        return node.live.run.forked_trace_id()
    header = [node, *node.ancestors()][-1].record.run
    return header.forks.trace_id if header is not None and header.forks is not None else ""


def mark_lines(node: Node, audience: Audience = "person", max_logs: int = MAX_LOGS) -> Iterator[str]:
    """Yield short lines for a call's annotations, its scores and its latest log lines."""
    marks = view_marks(node, audience)
    if marks.annotations:
        yield f"· {arguments(encode(marks.annotations), _VALUE_CHARS)}"
    for score in marks.scores:
        comment = f": {plain(score.comment)}" if score.comment else ""
        yield f"· score {rating(score.name, score.value)}{comment}"
    logs = marks.logs[-max_logs:]
    earlier = marks.dropped_logs + len(marks.logs) - len(logs)
    if earlier:
        yield f"· ({earlier} earlier log lines)"
    for line in logs:
        first, *rest = line.message.rstrip().split("\n")
        message = f"{plain(first)} … {plain(rest[-1])}" if rest else plain(first)  # a traceback ends in its error
        yield f"· {plain(line.level)} {plain(line.logger)}: {message}"


def rating(name: str, value: float | bool | str) -> str:
    """Return a score as `name=value`."""
    if isinstance(value, str):
        shown = value
    elif isinstance(value, bool):
        shown = encode(value)
    else:
        shown = f"{value:g}"
    return f"{plain(name)}={plain(shown)}"


def lost_calls(count: int) -> str:
    return f"({count} calls of this run never reached its file)"


def call_line(node: Node, label: str) -> str:
    """Return a call's line in `traceback()`: its arguments, status and duration."""
    shown = view(node, "person")
    args = _start_of(node, shown.params) if shown.captured else None
    line = f"{plain(label)}({arguments(args, _VALUE_CHARS, redacted=False)}) → {node.status}"
    return line if node.status == "running" else f"{line}, {milliseconds(node)}"


def is_origin(node: Node) -> bool:
    """Whether the node's error arose or changed in this call, and didn't just pass through from a child."""
    error = view(node, "person").error
    return bool(error) and not any(
        child.error and child.error_type == node.error_type and view(child, "person").error == error
        for child in node.children
    )


def traceback_lines(root: Node) -> Iterator[str]:
    """Yield the lines of `traceback()`."""
    yield "Agentic Traceback:"
    for node, depth in outline(root):
        margin = "  " * (depth + 1)
        yield margin + call_line(node, node.name)
        if node.error and is_origin(node):
            yield f"{margin}  error: {plain(view_error(node, 'person'))}"


def markdown(root: Node) -> Iterator[bytes]:
    """Yield the content of a run's `.md` file in chunks: the tree in a code fence."""
    lines = list(tree_lines(root, audience="file"))
    # The fence must be longer than any run of backticks inside it.
    lengths = [len(backticks) for line in lines if "```" in line for backticks in _BACKTICKS.findall(line)]
    fence = "`" * (max(lengths, default=2) + 1)
    yield f"{fence}text\n".encode()
    for start in range(0, len(lines), 1000):
        yield "\n".join(lines[start : start + 1000]).encode() + b"\n"
    yield f"{fence}\n".encode()


def error_origin(top: Node) -> Node | None:
    """Return the call in which the root's error arose. If the root didn't fail, return the last that raised one."""
    if top.status != "error":
        for node in reversed(list(top.walk())):
            if node.status == "error" and is_origin(node):
                return node
        return None
    node = top
    while True:
        same_error = [
            child for child in node.children if (child.error, child.error_type) == (node.error, node.error_type)
        ]
        if not same_error:
            return node
        node = same_error[-1]
