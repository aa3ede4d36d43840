"""Runs every Python block of the README and the docs. A `text` block straight after one is its output."""

import re

import pytest

from support import REPO, run
from support.models import Verbatim, completion

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
EXAMPLES = [
    pytest.param(*block, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, block in enumerate(BLOCK.findall(page.read_text(encoding="utf-8")))
]


def untimed(text):
    return re.sub(r"\d+ms", "Nms", text)


def order_turns(source):
    """What the model says in an example that offers it a tool for orders."""
    for name in re.findall(r"tools=\[(\w+_order)\]", source):
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": '{"number": 7}'}}
        yield Verbatim(completion({"tool_calls": [call]}, "tool_calls"))
        yield Verbatim(completion({"content": "Order 7 has shipped."}))


@pytest.mark.parametrize(("source", "output"), EXAMPLES)
def test_an_example_runs_and_prints_what_the_page_says(source, output, collector, server):
    server.turns += order_turns(source)
    models = {"OPENAI_BASE_URL": server.url, "ANTHROPIC_BASE_URL": server.url}
    models |= {"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}
    done = run(source.replace("http://127.0.0.1:4318", collector.url), PYTHONUTF8="1", **models)
    assert (untimed(done.stdout), done.stderr) == (untimed(output), "")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []
