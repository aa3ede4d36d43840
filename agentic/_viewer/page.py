"""Joins a template, its scripts and its styles into one page, which may load nothing else."""

import base64
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from agentic._values import encode
from agentic._viewer.trace import Trace

Place = Literal["file", "notebook", "server"]

_HERE = Path(__file__).parent
# The scripts of a page share one scope, and only the last one starts anything.
_COMMON = ["dom", "units", "theme"]
_RUN = [
    *["json", "values", "trace", "messages", "diff", "search"],
    *["blocks", "conversation", "details", "tree", "header", "divider", "run"],
]
_RUN_STYLES = ["base", "header", "layout", "tree", "details", "conversation"]


@dataclass(frozen=True)
class Page:
    html: str
    policy: str
    """The content security policy, which the HTML has too."""


def of_trace(trace: Trace, place: Place) -> Page:
    """The page of a run, with the run in it."""
    # With no `<` in it, nothing can end the element that holds the data.
    data = encode(trace).replace("<", "\\u003c")
    return _page("run", [*_COMMON, *_RUN, "start-embedded"], _RUN_STYLES, place, data)


def of_served_run() -> Page:
    """The same page, which asks the server for its run."""
    return _page("run", [*_COMMON, *_RUN, "api", "start-served"], _RUN_STYLES, "server")


def of_served_list() -> Page:
    return _page("list", [*_COMMON, "search", "api", "list-rows", "start-list"], ["base", "header", "list"], "server")


def _page(template: str, scripts: list[str], styles: list[str], place: Place, data: str = "") -> Page:
    import jinja2

    script = '"use strict";\n' + _joined("scripts", scripts, ".js")
    style = _joined("styles", styles, ".css")
    rules = [
        "default-src 'none'",
        f"script-src '{_hash(script)}'",
        f"style-src '{_hash(style)}'",
        "img-src data:",
        "connect-src 'self'" if place == "server" else "connect-src 'none'",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    ]
    policy = "; ".join(rules)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True)
    fields = {"script": script, "style": style, "policy": policy, "place": place, "data": data}
    return Page(templates.get_template(f"{template}.html").render(fields), policy)


def _joined(folder: str, names: list[str], suffix: str) -> str:
    return "\n".join((_HERE / folder / f"{name}{suffix}").read_text(encoding="utf-8") for name in names)


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
