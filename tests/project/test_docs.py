"""Runs every Python block of the README and the docs. A `text` block straight after one is its output.

A block that opens with ```python title="examples/name.py" is an excerpt of that file, which other tests run.
"""

import re
import textwrap

import pytest

from support import REPO, run
from support.models import Verbatim, completion

PAGES = [REPO / "README.md", *sorted((REPO / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)
EXCERPT = re.compile(r'^```python title="(.*?)"\n(.*?)^```\n', re.DOTALL | re.MULTILINE)


def page_id(page):
    return page.relative_to(REPO).with_suffix("").as_posix()


def blocks(pattern):
    return [
        pytest.param(*block, id=f"{page_id(page)}-{number}")
        for page in PAGES
        for number, block in enumerate(pattern.findall(page.read_text(encoding="utf-8")))
    ]


def untimed(text):
    return re.sub(r"\d+ms", "Nms", text)


def order_turns(source):
    """What the model says in an example that offers it a tool for orders."""
    for name in re.findall(r"tools=\[(\w+_order)\]", source):
        call = {"id": "1", "type": "function", "function": {"name": name, "arguments": '{"number": 7}'}}
        yield Verbatim(completion({"tool_calls": [call]}, "tool_calls"))
        yield Verbatim(completion({"content": "Order 7 has shipped."}))


@pytest.mark.slow
@pytest.mark.parametrize(("source", "output"), blocks(BLOCK))
def test_an_example_runs_and_prints_what_the_page_says(source, output, collector, server):
    server.turns += order_turns(source)
    models = {"OPENAI_BASE_URL": server.url, "ANTHROPIC_BASE_URL": server.url}
    models |= {"OPENAI_API_KEY": "key", "ANTHROPIC_API_KEY": "key"}
    done = run(source.replace("http://127.0.0.1:4318", collector.url), PYTHONUTF8="1", **models)
    assert (untimed(done.stdout), done.stderr) == (untimed(output), "")


@pytest.mark.parametrize(("path", "excerpt"), blocks(EXCERPT))
def test_an_excerpt_is_in_its_file(path, excerpt):
    source = (REPO / path).read_text(encoding="utf-8")
    assert any(textwrap.indent(excerpt, " " * width) in source for width in (0, 4, 8))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [path for path, _ in targets if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in targets if anchor and anchor not in anchors(path)] == []
