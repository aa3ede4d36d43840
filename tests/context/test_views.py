import re
from contextlib import suppress
from pathlib import Path

import pydantic
import pytest
from markdown_it import MarkdownIt

from agentic import Context, agentic_function


def untimed(text):
    return re.sub(r"\d+ms", "Nms", text)


@agentic_function(render="silent")
def observe(task):
    return "found login form"


@agentic_function
def click(element):
    raise RuntimeError("element not interactable")


@agentic_function(compress=True)
def login_flow(username, password, translate=False):
    observe("find login")
    try:
        click("login")
    except RuntimeError as error:
        if translate:
            raise PermissionError("cannot log in") from error
        raise


def test_tree_shows_every_node_whatever_render_and_compress_say():
    with suppress(RuntimeError):
        login_flow("admin", "hunter22")
    assert untimed(login_flow.context.tree(indent=1)).splitlines() == [
        "  login_flow ✗ Nms → element not interactable",
        "    observe ✓ Nms → found login form",
        "    click ✗ Nms → element not interactable",
    ]


def test_traceback_puts_an_error_where_it_arose_and_leaves_secrets_out():
    with suppress(RuntimeError):
        login_flow("admin", "hunter22")
    assert untimed(login_flow.context.traceback()).splitlines() == [
        "Agentic Traceback:",
        '  login_flow(username="admin", translate=false) → error, Nms',
        '    observe(task="find login") → success, Nms',
        '    click(element="login") → error, Nms',
        "      error: element not interactable",
    ]


def test_traceback_repeats_an_error_where_it_changed():
    with suppress(PermissionError):
        login_flow("admin", "hunter22", translate=True)
    errors = [line for line in login_flow.context.traceback().splitlines() if "error:" in line]
    assert errors == ["    error: cannot log in", "      error: element not interactable"]


@pytest.mark.parametrize("text", ["```\n# out\n", "`" * 9, "a\r\nb\u2028c\x1b[2J", "x" * 10_000, "\\" * 999])
def test_no_value_breaks_a_line_or_closes_the_fence(text):
    echo = agentic_function(lambda value: value)
    echo(text)
    tree = echo.context.tree()
    assert len(tree.splitlines()) == 1 and len(tree) < 200 and tree.isprintable()
    echo.context.save("deep/er/RUN.MD")
    tokens = MarkdownIt().parse(Path("deep/er/RUN.MD").read_text(encoding="utf-8"))
    assert [(token.type, token.content) for token in tokens] == [("fence", tree + "\n")]


def test_save_refuses_another_ending():
    observe("x")
    with pytest.raises(ValueError, match=r"\.md or \.jsonl"):
        observe.context.save("run.json")


def test_a_context_can_be_a_field_of_a_pydantic_model():
    node = Context(name="root")
    assert pydantic.TypeAdapter(Context).validate_python(node) is node
