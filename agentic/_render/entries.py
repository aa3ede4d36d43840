"""How one node reads in a model's context."""

import re

from agentic._render.outline import arguments, milliseconds, plain
from agentic._tree.node import Node
from agentic._tree.record import CallRecord
from agentic._tree.view import Audience, view, view_error
from agentic._values import cut_text, encode, one_line

HEADER = "Execution Context (most recent call last):"
CURRENT = "  <-- Current Call"
LEFT_OUT = " left out to fit the budget)"
STEP = "    "
_ENTRY = re.compile(r"(?<=\n)(?= *(?:- |\(\d+ \w+ call))")
_ENTRY_WITH_ITS_BREAK = re.compile(r"(?=\n *(?:- |\(\d+ \w+ call))")


def entry(node: Node, label: str, indent: int, level: str, limit: int, audience: Audience) -> str:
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
    """The entry of a call whose result is no longer shown: only the call, its error and its status."""
    shown = view(node, audience)
    lines = [f"- {label}" if level == "result" else f"- {label}({_arguments(shown, limit)})"]
    if shown.error:
        lines.append(_error(node, limit, audience))
    if level != "result":
        lines.append(_status(node))
    return _indent(lines, indent)


def current_entry(node: Node, label: str, indent: int, limit: int, audience: Audience) -> str:
    shown = view(node, audience)
    return _indent([f"- {label}({_arguments(shown, limit)}){CURRENT}", *_docstring(shown.prompt)], indent)


def left_out(siblings: int, ancestors: int, indent: int) -> str:
    counts = ((siblings, "earlier call"), (ancestors, "outer call"))
    parts = [f"{count} {what}{'' if count == 1 else 's'}" for count, what in counts if count]
    return f"{STEP * indent}({' and '.join(parts)}{LEFT_OUT}"


def split_stable(context: str) -> tuple[list[str], str]:
    """The entries of a summary that the next one will repeat, and the rest. An application may pass any text."""
    pieces = _ENTRY.split(context) if context.startswith(HEADER) else [context]
    ends = [n for n, piece in enumerate(pieces) if _first_line(piece).endswith((CURRENT, LEFT_OUT))]
    current = next((n for n in ends if _first_line(pieces[n]).endswith(CURRENT)), None)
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
    """How many characters at the start of two texts are the same."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def _is_below(current: str, piece: str) -> bool:
    """Whether the piece's label goes on from the current call's, as an item of a list in its docstring doesn't."""
    label = piece[: shared_length(STEP + current, piece)]
    return (STEP + current).startswith(f"{label}(") and piece.startswith(f"{label}.")


def label_below(label: str, node: Node) -> str:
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
    inner = STEP * (indent + 1)
    indented = [line and inner + line for line in lines]
    indented[0] = STEP * indent + lines[0]
    return "\n".join(indented)
