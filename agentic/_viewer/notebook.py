"""Shows a tree as the output of a notebook's cell."""

import html
import itertools
import time
from pathlib import Path

from agentic._store.journal import media_of
from agentic._store.media_folder import hashes_in
from agentic._tree.node import Node
from agentic._values import encode
from agentic._values.part_table import FreshPartTable, TooLargeError
from agentic._viewer import page, pictures
from agentic._viewer.trace import Process, Trace, of_trees
from agentic_exporters.support.interruptions import suppress

# A notebook keeps each output in its file, and sends it again at each save.
_MAX_CALLS = 20_000
_MAX_PAGE = 8 << 20
_MAX_VALUES = 256 << 20  # bytes, counted before repeats are left out
_MAX_MEDIA = 4 << 20  # characters of `data:` URLs, beside the page
_MAX_MARKDOWN = 200_000  # characters
_THEME_SCRIPT = Path(__file__).parent / "templates" / "notebook-theme.js"
_ROW_HEIGHT = 30  # pixels
_MIN_HEIGHT = 480
_MAX_HEIGHT = 680


def frame(top: Node) -> str:
    """Return the HTML of a sandboxed frame with a tree's page, or a line of advice if the tree is too large."""
    nodes = list(itertools.islice(top.walk(), _MAX_CALLS + 1))
    if len(nodes) <= _MAX_CALLS:
        with suppress(TooLargeError):
            return _frame(top, nodes)
    return (
        f"<p><code>{html.escape(top.path)}</code> is too large for a notebook. Show one of its <code>children</code>, "
        f"or open the saved run with <code>agentic ui {html.escape(top.trace_id[:8])}</code>.</p>"
    )


def _frame(top: Node, nodes: list[Node]) -> str:
    trace = of_trees([top], [_process(top, nodes)], FreshPartTable(_MAX_VALUES), _MAX_MARKDOWN)
    if any(row.function is not None and row.args is None for row in trace.rows):
        # The evidence comes from the tree in memory, and may quote what `capture` keeps out of files.
        trace.findings = [{**finding, "detail": ""} for finding in trace.findings]
    media = _latest_media(top, trace)
    document = page.of_data(trace, "notebook", media).html
    if len(document) - sum(map(len, media.values())) > _MAX_PAGE:
        raise TooLargeError
    height = min(max(200 + _ROW_HEIGHT * len(trace.rows), _MIN_HEIGHT), _MAX_HEIGHT)
    # The div keeps IPython from suggesting its own IFrame, which can't hold a document.
    return (
        f'<div><iframe sandbox="allow-scripts" allow="clipboard-write *" title="A run of {html.escape(trace.name)}" '
        f'style="width: 100%; height: {height}px; border: 1px solid #8884; border-radius: 8px; box-sizing: border-box" '
        f'onload="{html.escape(_THEME_SCRIPT.read_text(encoding="utf-8"))}" '
        f'srcdoc="{html.escape(document)}"></iframe></div>'
    )


def _latest_media(top: Node, trace: Trace) -> dict[str, str]:
    """Return the last media that the page's values refer to, as many as fit, as `data:` URLs by hash."""
    values = encode([trace.rows, trace.parts]).replace("\\", "")  # the values are JSON within JSON
    urls = {}
    available = _MAX_MEDIA
    for sha256 in reversed(dict.fromkeys(hashes_in(values))):
        url = pictures.as_url(media_of(top, sha256))
        if url is None:
            continue
        available -= len(url)
        if available < 0:
            break
        urls[sha256] = url
    return urls


def _process(top: Node, nodes: list[Node]) -> Process:
    """Describe the process of a tree that is in memory."""
    if top.live.run is None:
        return Process(top, "unfinished", max(max(node.start_time, node.end_time) for node in nodes))
    has_forgotten = any(node.live.children is not None and node.live.children.names is not None for node in nodes)
    notice = "Earlier calls have left memory, and are only in the saved run." if has_forgotten else ""
    return Process(top, "running", time.time(), notice=notice)
