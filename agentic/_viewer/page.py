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
from agentic._tree.llm_call import LLMCall, snapshots, with_snapshots
from agentic._tree.node import Node
from agentic._tree.stored import Stored, in_file, whole
from agentic._tree.view import view, view_error

_MAX_REPEATED = 32 << 20
_PAGE = Path(__file__).parent


def render(parts: list[Part]) -> str:
    import jinja2
    from markupsafe import Markup

    tops = join(parts)
    top = tops[0]
    start = min(part.root.start_time for part in parts)
    rows = _Rows(start, with_service=len(parts) > 1)
    nodes = [rows.row(node, depth) for each in tops for node, depth in outline.outline(each)]
    data = {"nodes": nodes, "docs": list(rows.docs), "total": (max(part.last_seen for part in parts) - start) * 1000}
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


class _Rows:
    """Makes the data of each node. Once the page is full, a value leaves out what it repeats, as in the file."""

    def __init__(self, start: float, with_service: bool) -> None:
        self._start, self._with_service = start, with_service
        self._room = _MAX_REPEATED
        self.docs: dict[str, int] = {}

    def row(self, node: Node, depth: int) -> dict[str, Any]:
        """Empty fields are left out: a page may hold 100,000 of these."""
        usage, shown = node.usage, view(node, "person")
        fields = {
            "name": node.name,
            "step": node.path.rpartition("/")[2] if depth else node.path,
            "depth": depth,
            "status": node.status,
            "start": round((node.start_time - self._start) * 1000, 3),
            "ms": node.duration_ms,
            "doc": self.docs.setdefault(node.prompt, len(self.docs)),
            "args": self._json(shown.stored_args),
            "output": (node.status == "success" or shown.stored_result != "null") and self._json(shown.stored_result),
            "error": node.error
            if node.error == node.error_type
            else f"{node.error_type}: {view_error(node, 'person')}",
            "origin": node.status == "error" and outline.is_origin(node),
            "stack": shown.stack,
            "session": node.session
            and (node.parent is None or node.session != node.parent.session)
            and encode(node.session),
            "tokens": usage.total_tokens,
            "cost": usage.cost,
            "service": self._with_service and node.recorded.origin and node.recorded.origin.service,
            "chats": [
                {"about": headline(call), "texts": texts, "error": call.error}
                for call, texts in zip(node.llm_calls, sections(map(self._model_call, node.llm_calls)), strict=True)
            ],
        }
        return {name: value for name, value in fields.items() if value}

    def _json(self, stored: "Stored | None") -> str | None:
        if stored is None or isinstance(stored, str):
            return stored
        json = whole(stored) if self._room > 0 else in_file(stored, [], [])
        self._room -= len(json)
        return json

    def _model_call(self, call: LLMCall) -> LLMCall:
        """Only what is new of `messages` is shown anyway, but a context is shown whole."""
        content = {
            name: kept if name == "messages" else self._json(kept) or "" for name, kept in snapshots(call).items()
        }
        return with_snapshots(call, content, call.error)
