"""How one node reads in a model's context."""

import re

from agentic._render.outline import arguments, milliseconds, plain
from agentic._snapshot import cut_text, encode, one_line
from agentic._tree.node import Node
from agentic._tree.view import Audience, view, view_error

HEADER = "Execution Context (most recent call last):"
CURRENT = "  <-- Current Call"
LEFT_OUT = " left out to fit the budget)"
STEP = "    "
_ENTRY = re.compile(r"(?<=\n)(?= *(?:- |\(\d+ \w+ call))")


def entry(node: Node, label: str, indent: int, level: str, limit: int, audience: Audience) -> str:
    shown = view(node, audience)
    if level == "result":
        lines = [f"- {label}"]
    else:
        lines = [f"- {label}({arguments(shown.args, limit)})", *_docstring(cut_text(shown.doc, limit))]
    if shown.error:
        lines.append(f"Error: {one_line(encode(view_error(node, audience)), limit)}")
    elif node.status == "success" and shown.result is not None and (level == "result" or shown.result != "null"):
        lines.append(f"return {one_line(shown.result, limit)}")
    if level != "result":
        running = node.status == "running"
        lines.append("Status: running" if running else f"Status: {node.status}, {milliseconds(node)}")
    if level == "detail" and shown.reply is not None:
        lines.append(f"LLM reply: {one_line(shown.reply, limit)}")
    return _indent(lines, indent)


def current_entry(node: Node, label: str, indent: int, limit: int, audience: Audience) -> str:
    shown = view(node, audience)
    return _indent([f"- {label}({arguments(shown.args, limit)}){CURRENT}", *_docstring(shown.doc)], indent)


def left_out(siblings: int, ancestors: int, indent: int) -> str:
    counts = ((siblings, "earlier call"), (ancestors, "outer call"))
    parts = [f"{count} {what}{'' if count == 1 else 's'}" for count, what in counts if count]
    return f"{STEP * indent}({' and '.join(parts)}{LEFT_OUT}"


def split_stable(context: str) -> tuple[list[str], str]:
    """The entries of a summary that the next one will repeat, and the rest. An application may pass any text."""
    pieces = _ENTRY.split(context) if context.startswith(HEADER) else [context]
    stable = next((n for n, piece in enumerate(pieces) if piece.partition("\n")[0].endswith((CURRENT, LEFT_OUT))), 0)
    return pieces[:stable], "".join(pieces[stable:])


def label_below(label: str, node: Node) -> str:
    return f"{label}.{plain(node.name)}" if label else plain(node.name)


def _docstring(doc: str) -> list[str]:
    return f'"""{doc}"""'.split("\n") if doc else []


def _indent(lines: list[str], indent: int) -> str:
    inner = STEP * (indent + 1)
    return "\n".join([STEP * indent + lines[0], *(line and inner + line for line in lines[1:])])
