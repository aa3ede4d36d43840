"""Fills the page's template with a trace."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from agentic._render import outline
from agentic._render.model_calls import headline, sections
from agentic._render.units import clock
from agentic._snapshot import encode
from agentic._store.join import Part, join
from agentic._tree.node import Node
from agentic._tree.view import view

_PAGE = Path(__file__).parent


def render(parts: list[Part]) -> str:
    import jinja2
    from markupsafe import Markup

    tops = join(parts)
    top = tops[0]
    start = min(part.root.start_time for part in parts)
    docs: dict[str, int] = {}
    nodes = [_node(node, depth, start, docs, len(parts) > 1) for each in tops for node, depth in outline.outline(each)]
    data = {"nodes": nodes, "docs": list(docs), "total": (max(part.last_seen for part in parts) - start) * 1000}
    culprit = outline.culprit(top) if top.status == "error" else None
    data["opening"] = next((number for number, node in enumerate(top.walk()) if node is culprit), None)
    script, style = ((_PAGE / name).read_text(encoding="utf-8") for name in ("report.js", "report.css"))
    template = jinja2.Environment(autoescape=True).from_string((_PAGE / "report.html").read_text(encoding="utf-8"))
    return template.render(
        top=top,
        status=next(part.status for part in parts if part.root is top),
        started=clock(top.start_time),
        calls=len(nodes),
        # With no `<` in it, nothing can end the element that holds the data.
        data=Markup(encode(data).replace("<", "\\u003c")),
        script=Markup(script),
        style=Markup(style),
        script_hash=_hash(script),
        style_hash=_hash(style),
    )


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _node(node: Node, depth: int, start: float, docs: dict[str, int], with_service: bool) -> dict[str, Any]:
    """Empty fields are left out: a page may hold 100,000 of these."""
    usage, shown = node.usage, view(node, "person")
    fields = {
        "name": node.name,
        "step": node.path.rpartition("/")[2] if depth else node.path,
        "depth": depth,
        "status": node.status,
        "start": round((node.start_time - start) * 1000, 3),
        "ms": node.duration_ms,
        "doc": docs.setdefault(node.prompt, len(docs)),
        "args": shown.args,
        "output": (node.status == "success" or node.output is not None) and shown.result,
        "error": node.error if node.error == node.error_type else f"{node.error_type}: {node.error}",
        "origin": node.status == "error" and outline.is_origin(node),
        "stack": shown.stack,
        "session": node.session
        and (node.parent is None or node.session != node.parent.session)
        and encode(node.session),
        "tokens": usage.total_tokens,
        "cost": usage.cost,
        "service": with_service and node.recorded.origin and node.recorded.origin.service,
        "chats": [
            {"about": headline(call), "texts": texts, "error": call.error}
            for call, texts in zip(node.llm_calls, sections(node.llm_calls), strict=True)
        ],
    }
    return {name: value for name, value in fields.items() if value}
