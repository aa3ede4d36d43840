"""How one node reads in a model's context."""

from __future__ import annotations

from typing import TYPE_CHECKING

from agentic._render.outline import arguments, milliseconds, plain
from agentic._snapshot import cut_text, encode, one_line
from agentic._tree.view import texts

if TYPE_CHECKING:
    from agentic.context import Context

HEADER = "Execution Context (most recent call last):"
CURRENT = "  <-- Current Call"
LEFT_OUT = " left out to fit the budget)"
STEP = "    "


def entry(node: Context, label: str, indent: int, level: str, limit: int, withhold: bool) -> str:
    text = texts(node, withhold)
    if level == "result":
        lines = [f"- {label}"]
    else:
        lines = [f"- {label}({arguments(text.args, limit)})", *_docstring(cut_text(text.doc, limit))]
    if text.error:
        lines.append(f"Error: {one_line(encode(text.error), limit)}")
    elif node.status == "success" and text.result is not None and (level == "result" or text.result != "null"):
        lines.append(f"return {one_line(text.result, limit)}")
    if level != "result":
        running = node.status == "running"
        lines.append("Status: running" if running else f"Status: {node.status}, {milliseconds(node)}")
    if level == "detail" and text.reply is not None:
        lines.append(f"LLM reply: {one_line(text.reply, limit)}")
    return _indent(lines, indent)


def current_entry(node: Context, label: str, indent: int, limit: int, withhold: bool) -> str:
    text = texts(node, withhold)
    return _indent([f"- {label}({arguments(text.args, limit)}){CURRENT}", *_docstring(text.doc)], indent)


def left_out(siblings: int, ancestors: int, indent: int) -> str:
    counts = ((siblings, "earlier call"), (ancestors, "outer call"))
    parts = [f"{count} {what}{'' if count == 1 else 's'}" for count, what in counts if count]
    return f"{STEP * indent}({' and '.join(parts)}{LEFT_OUT}"


def label_below(label: str, node: Context) -> str:
    return f"{label}.{plain(node.name)}" if label else plain(node.name)


def _docstring(doc: str) -> list[str]:
    return f'"""{doc}"""'.split("\n") if doc else []


def _indent(lines: list[str], indent: int) -> str:
    inner = STEP * (indent + 1)
    return "\n".join([STEP * indent + lines[0], *(line and inner + line for line in lines[1:])])
