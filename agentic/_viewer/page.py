"""Joins a template, its scripts and its styles into one page, which may load nothing else.

The scripts are ES modules, and the browser links them. The page has an import map that gives each module's name,
such as `#shared/dom.js`, a `data:` URL that holds its source. So a page needs no other file, and no build step.
"""

import base64
import hashlib
import json
import string
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from agentic._values import encode
from agentic._viewer.comparison import SideBySide
from agentic._viewer.trace import Trace

Place = Literal["file", "notebook", "server"]
"""Where a page is shown."""
_PageName = Literal["run", "compare", "list"]
"""The name of a page's template, and of its folder of scripts."""

_HERE = Path(__file__).parent
_STYLES: dict[_PageName, list[str]] = {
    "run": ["base", "header", "layout", "tree", "details", "values", "conversation", "review"],
    "compare": ["base", "header", "layout", "tree", "details", "values", "conversation", "compare"],
    "list": ["base", "header", "list", "overview"],
}
# Leaving most characters as they are keeps the page small. `%`, `#` and `?` mean something in a URL,
# `<` could end the script element, and `"` takes more bytes once a notebook has escaped it.
_PLAIN_IN_URL = " " + "".join(character for character in string.punctuation if character not in '%#?<"')


@dataclass(frozen=True)
class Page:
    """A whole HTML document."""

    html: str
    policy: str
    """The content security policy, which the HTML has too."""


def of_data(shown: Trace | SideBySide, place: Place, media: Mapping[str, str]) -> Page:
    """Return the page of one run or of two, with the runs in it. `media` has `data:` URLs by hash."""
    # With no `<` in it, nothing can end the element that holds the data.
    data = encode(shown).replace("<", "\\u003c")
    return _page("run" if isinstance(shown, Trace) else "compare", place, data, media)


def of_served_comparison() -> Page:
    """Return the page of two runs side by side, which asks the server for them."""
    return _page("compare", "server")


def of_served_run() -> Page:
    """Return the page of a run, which asks the server for the run."""
    return _page("run", "server")


def of_served_list() -> Page:
    """Return the page that lists the server's runs."""
    return _page("list", "server")


def _page(name: _PageName, place: Place, data: str = "", media: Mapping[str, str] | None = None) -> Page:
    """Fill a template with its scripts, its styles and `data`, which is JSON."""
    import jinja2

    import_map = _import_map(name)
    style = "\n".join(_read(_HERE / "styles" / f"{sheet}.css") for sheet in _STYLES[name])
    # WebKit lets a module import another by nonce, but not by hash. This nonce is the digest of the page's data,
    # so no recorded text can contain it. Once the modules have loaded, `shared/policy.js` forbids any further script.
    nonce = _digest(import_map + data)
    policy = _policy(place, nonce, style)
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE / "templates"), autoescape=True)
    html = templates.get_template(f"{name}.html").render(
        name=name,
        place=place,
        policy=policy,
        nonce=nonce,
        import_map=import_map,
        style=style,
        data=data,
        media=media or {},
    )
    return Page(html, policy)


def _policy(place: Place, nonce: str, style: str) -> str:
    """Return a content security policy that allows only the page's own scripts and style."""
    rules = [
        "default-src 'none'",
        f"script-src 'nonce-{nonce}'",
        f"style-src 'sha256-{_digest(style)}'",
        "img-src data:",
        "media-src data:",
        "connect-src 'self'" if place == "server" else "connect-src 'none'",
        "base-uri 'none'",
        "form-action 'none'",
        "require-trusted-types-for 'script'",
    ]
    return "; ".join(rules)


def _import_map(name: _PageName) -> str:
    """Return the import map of the shared modules and the page's own, as JSON."""
    imports = {}
    folders = ["shared", "run", name] if name == "compare" else ["shared", name]
    for folder in folders:
        for file in sorted((_HERE / "scripts" / folder).glob("*.js")):
            module = f"{folder}/{file.name}"
            # The comment gives the module its name in stack traces and in the browser's debugger.
            source = f"{_read(file)}//# sourceURL={module}"
            imports[f"#{module}"] = "data:text/javascript;charset=utf-8," + quote(source, safe=_PLAIN_IN_URL)
    return json.dumps({"imports": imports})


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _digest(text: str) -> str:
    """Return a text's SHA-256 digest in base64."""
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
