"""`agentic report`"""

from __future__ import annotations

import base64
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from agentic import Context
from agentic._render import outline as views
from agentic._snapshot import encode
from agentic._store import join as traces
from agentic._store.catalog import dir_option
from agentic._store.join import Part
from agentic.cli.show import exchange_summary, prompt_text
from agentic.cli.terminal import Trouble, busy, clock
from agentic_exporters.support import disk

_PAGE = Path(__file__).parent.with_name("_viewer")


@click.command(epilog="Example: agentic report 3a39 -o failure.html")
@click.argument("run", required=False)
@dir_option
@click.option("--output", "-o", default="report.html", show_default=True, metavar="FILE", help="- for standard output.")
def report(run: str | None, folders: Sequence[str], output: str) -> None:
    """Write a RUN (by default the latest) as one HTML page that needs no network."""
    if output.lower().endswith((".jsonl", ".md")) or os.path.isdir(output):
        raise Trouble(f"{output} is no place for a page: name an .html file")
    parts = traces.load(traces.find(run, folders))
    with busy("Writing", sum(part.origin.calls for part in parts) > 20_000):
        page = _render(parts).encode()
    if output == "-":
        click.echo(page)
        return
    os.makedirs(os.path.dirname(os.path.abspath(output)), exist_ok=True)
    disk.replace(output, [page])
    click.echo(f"Wrote {output}")


def _render(parts: list[Part]) -> str:
    import jinja2
    from markupsafe import Markup

    tops = traces.join(parts)
    top = tops[0]
    start = min(part.root.start_time for part in parts)
    docs: dict[str, int] = {}
    nodes = [_node(node, depth, start, docs, len(parts) > 1) for each in tops for node, depth in views.outline(each)]
    data = {"nodes": nodes, "docs": list(docs), "total": (max(part.last_seen for part in parts) - start) * 1000}
    culprit = traces.culprit(top) if top.status == "error" else None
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


def _node(node: Context, depth: int, start: float, docs: dict[str, int], with_service: bool) -> dict[str, Any]:
    """Empty fields are left out: a page may hold 100,000 of these."""
    usage = node.usage
    fields = {
        "name": node.name,
        "step": node.path.rpartition("/")[2] if depth else node.path,
        "depth": depth,
        "status": node.status,
        "start": round((node.start_time - start) * 1000, 3),
        "ms": node.duration_ms,
        "doc": docs.setdefault(node.prompt, len(docs)),
        "args": not node._blank and node._args,
        "output": not node._blank and (node.status == "success" or node.output is not None) and node._result,
        "error": node.error if node.error == node.error_type else f"{node.error_type}: {node.error}",
        "origin": node.status == "error" and views.is_origin(node),
        "stack": node._stack,
        "session": node.session
        and (node.parent is None or node.session != node.parent.session)
        and encode(node.session),
        "tokens": usage.total_tokens,
        "cost": usage.cost,
        "service": with_service and node._origin and node._origin.service,
        "chats": [
            {
                "about": exchange_summary(call),
                "prompt": prompt_text(call),
                "reply": call.reply,
                "error": call.error,
                "format": call.response_format and encode(call.response_format),
            }
            for call in node.llm_calls
        ],
    }
    return {name: value for name, value in fields.items() if value}
