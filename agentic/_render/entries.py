"""Renders one node as an entry of a summary, the text that tells a model about the run so far."""

import re

from agentic._render.outline import arguments, milliseconds, plain
from agentic._tree.node import Node
from agentic._tree.record import CallRecord
from agentic._tree.view import Audience, view, view_error
from agentic._values import cut_text, encode, one_line

HEADER = "Execution Context (most recent call last):"
CURRENT = "  <-- Current Call"
LEFT_OUT = " left out to fit the budget)"
INDENT = "    "
_ENTRY = re.compile(r"(?<=\n)(?= *(?:- |\(\d+ \w+ call))")
_ENTRY_WITH_ITS_BREAK = re.compile(r"(?=\n *(?:- |\(\d+ \w+ call))")


def entry(node: Node, label: str, indent: int, level: str, limit: int, audience: Audience) -> str:
    """Return a call's entry: as `level` asks, its arguments, docstring, result or error, status and model reply."""
    shown = view(node, audience)
    if level == "result":
        lines = [f"- {label}"]
    else:
        lines = [f"- {label}({_arguments(shown, limit)})", *_docstring(cut_text(shown.prompt, limit))]
    if shown.error:
        lines.append(_error(node, limit, audience))
    elif shown.status == "success" and shown.captured:
        result = shown.output.json()
        if level == "result" or result != "null":
            lines.append(f"return {one_line(result, limit)}")
    if level != "result":
        lines.append(_status(node))
    if level == "detail" and shown.raw_reply is not None:
        lines.append(f"LLM reply: {one_line(shown.raw_reply.json(), limit)}")
    return _indent(lines, indent)


def brief_entry(node: Node, label: str, indent: int, level: str, limit: int, audience: Audience) -> str:
    """Return the entry of a call whose result is no longer shown: only the call, its error and its status."""
    shown = view(node, audience)
    lines = [f"- {label}" if level == "result" else f"- {label}({_arguments(shown, limit)})"]
    if shown.error:
        lines.append(_error(node, limit, audience))
    if level != "result":
        lines.append(_status(node))
    return _indent(lines, indent)


def current_entry(node: Node, label: str, indent: int, limit: int, audience: Audience) -> str:
    """Return the entry of the call that the summary is made for."""
    shown = view(node, audience)
    return _indent([f"- {label}({_arguments(shown, limit)}){CURRENT}", *_docstring(shown.prompt)], indent)


def left_out(siblings: int, ancestors: int, indent: int) -> str:
    """Return the line that says how many calls were left out to fit the token budget."""
    parts = []
    for count, noun in ((siblings, "earlier call"), (ancestors, "outer call")):
        if count:
            parts.append(f"1 {noun}" if count == 1 else f"{count} {noun}s")
    return f"{INDENT * indent}({' and '.join(parts)}{LEFT_OUT}"


def split_stable(context: str) -> tuple[list[str], str]:
    """Split a summary into the entries that the next summary will repeat, and the rest, for prompt caching.

    A text that is no summary comes back whole as the rest.
    """
    pieces = _ENTRY.split(context) if context.startswith(HEADER) else [context]
    # The entries that change from one summary to the next.
    ends = [index for index, piece in enumerate(pieces) if _first_line(piece).endswith((CURRENT, LEFT_OUT))]
    current = next((index for index in ends if _first_line(pieces[index]).endswith(CURRENT)), None)
    if current is None or not any(_is_below(pieces[current], piece) for piece in pieces[current + 1 :]):
        stable = ends[0] if ends else 0
        return pieces[:stable], "".join(pieces[stable:])
    # No line break follows the last child yet. To stay the same, each child takes the break before it.
    inner = _ENTRY_WITH_ITS_BREAK.split("".join(pieces[current:]))
    rest = inner.pop() if ends[-1] == len(pieces) - 1 else ""
    return pieces[:current] + inner, rest


def _first_line(piece: str) -> str:
    return piece.partition("\n")[0]


def shared_length(first: str, second: str) -> int:
    """Return the length of the common prefix of two texts."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


def _is_below(current: str, piece: str) -> bool:
    """Whether a piece is the entry of a child of the current call, and not a list item in that call's docstring."""
    label = piece[: shared_length(INDENT + current, piece)]
    return (INDENT + current).startswith(f"{label}(") and piece.startswith(f"{label}.")


def label_below(label: str, node: Node) -> str:
    """Return a node's dotted label, given its parent's."""
    return f"{label}.{plain(node.name)}" if label else plain(node.name)


def _arguments(shown: CallRecord, limit: int) -> str:
    return arguments(shown.params.json() if shown.captured else None, limit)


def _error(node: Node, limit: int, audience: Audience) -> str:
    return f"Error: {one_line(encode(view_error(node, audience)), limit)}"


def _status(node: Node) -> str:
    return "Status: running" if node.status == "running" else f"Status: {node.status}, {milliseconds(node)}"


def _docstring(doc: str) -> list[str]:
    return f'"""{doc}"""'.split("\n") if doc else []


def _indent(lines: list[str], indent: int) -> str:
    """Join an entry's lines, with the first at this indent and the others one level deeper."""
    inner = INDENT * (indent + 1)
    indented = [inner + line if line else "" for line in lines]
    indented[0] = INDENT * indent + lines[0]
    return "\n".join(indented)
