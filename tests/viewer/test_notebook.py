"""A `Context` as a notebook's output."""

from contextlib import suppress

import pytest

import agentic
from agentic import Context, agentic_function
from support import REPO
from support.pages import EVIL, expect

CANARY = "vq8Zr2LmX4pT9sKd"
LONG = [f"line {number} " + "x" * 100 for number in range(30)]


def shown(node):
    return node._repr_html_()


def test_a_secret_that_is_learnt_later_is_not_in_the_output():
    note = agentic_function(lambda lines: None, name="note")
    log_in = agentic_function(lambda password: None, name="log_in")
    top = agentic_function(lambda: [note([*LONG, CANARY]), log_in(CANARY), note(LONG)])
    top()
    for node in top.context.walk():
        assert CANARY not in shown(node)


def test_the_output_has_nothing_of_other_calls_nor_values_that_are_kept_out_of_files():
    step = agentic_function(lambda lines: None, name="step")
    private = agentic_function(lambda lines: None, name="private", capture=False)
    top = agentic_function(lambda: [step([*LONG, "a sibling's"]), step(LONG), private(["a diagnosis"])])
    top()
    assert "line 29" in shown(top.context.children[1])
    assert "a sibling" not in shown(top.context.children[1])
    assert "a diagnosis" not in shown(top.context)


def test_a_finding_quotes_no_value_that_is_kept_out_of_files():
    @agentic_function(kind="tool", capture=False)
    def look_up(patient):
        raise KeyError(patient)

    @agentic_function
    def top():
        with suppress(KeyError):
            look_up("a diagnosis")

    top()
    assert "findings&quot;:[{" in shown(top.context)
    assert "a diagnosis" not in shown(top.context)


def test_a_tree_that_would_swell_the_notebook_gets_advice_instead():
    top = Context(name="<big>")
    top.children = [Context(name="step", parent=top)] * 20_001
    assert shown(top).startswith("<p><code>&lt;big&gt;</code> is too large")


@pytest.mark.service
def test_ipython_shows_the_page_in_a_sandbox(page):
    from IPython.core.formatters import DisplayFormatter

    def fail():
        raise KeyError(EVIL)

    @agentic_function(name='"><img src=x>')
    def top():
        try:
            agentic_function(fail)()
        except KeyError as error:
            raise RuntimeError("no answer") from error

    with suppress(RuntimeError):
        top()
    page.set_content("<input autofocus>" + DisplayFormatter().format(top.context)[0]["text/html"])
    frame = page.frame_locator("iframe")
    expect(frame.locator("h2")).to_have_text('"><img src=x>/fail_0')
    expect(page.locator("input")).to_be_focused()
    frame.get_by_role("button", name="Light / dark").click()
    frame.get_by_role("treeitem").first.click()
    page.keyboard.press("ArrowDown")
    expect(frame.locator("#pane")).to_contain_text("onerror")
    assert page.frames[1].evaluate("origin") == "null"
    assert (page.locator("img").count(), frame.locator("img").count()) == (0, 0)


@pytest.mark.service
def test_a_running_a_loaded_and_a_hand_built_tree_are_shown(page):
    running = agentic_function(lambda: shown(agentic.current()), name="now")()
    loaded = shown(agentic.load(REPO / "tests/samples/format-2.jsonl"))
    by_hand = shown(Context(name="made\ud800", params={"a": 1}))
    page.set_content(running + loaded + by_hand)
    for frame, status in zip(page.locator("iframe").all(), ["running", "success", "unfinished"], strict=True):
        expect(frame.content_frame.locator("#status")).to_have_text(status)
        expect(frame.content_frame.get_by_role("treeitem").first).to_be_attached()
