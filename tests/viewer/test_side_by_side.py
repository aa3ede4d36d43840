"""Two runs side by side, in a file and on the server."""

import webbrowser
from pathlib import Path

import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import fork
from support.cli import in_process
from support.pages import EVIL, expect, figure, row


def record(days):
    """A run whose second call's prompt has `days` far into one line, and which refunds only for 5."""
    runtime = Runtime(lambda blocks, **options: "**Refund**" if "5 days" in str(blocks) else "Wait")
    prompt = "Some words. " * 3000 + f"Refund after {days} days. {EVIL}"

    @agentic_function
    def support():
        agentic_function(lambda: "same", name="greet")()
        if agentic_function(lambda: runtime.exec(prompt, context=""), name="decide")() != "Wait":
            agentic_function(lambda: None, name="<img src=x>")()

    support()
    agentic.flush()
    return support.context.trace_id


@pytest.mark.service
@pytest.mark.parametrize("place", ["file", "server"])
def test_two_runs_open_at_the_first_call_at_which_they_differ(place, page, start_ui):
    a = record(7)
    b = record(5)
    if place == "file":
        in_process("diff", a, b, "-o", "both.html", code=1)
        page.goto(Path("both.html").resolve().as_uri())
    else:
        page.goto(start_ui(a).address)
        page.get_by_role("link", name="Compare").click()
        page.get_by_role("link", name=b[:8]).click()
        page.wait_for_url(f"**/compare?a={a}&b={b}")
    paths = ["support/decide_0/chat:0", "support/decide_0", "support/<img src=x>_0"]
    expect(page.locator("#differing code")).to_have_text(paths)
    expect(page.locator("h2")).to_have_text([paths[0]] * 2)
    expect(page.locator("#differences h3")).to_have_text(["prompt", "reply"])
    expect(page.locator("#differences .word")).to_have_text(["7", "5"])
    expect(page.locator("#differences")).to_contain_text(EVIL)
    expect(page.locator("#b .message.assistant strong")).to_have_text("Refund")
    page.keyboard.press("n")
    expect(page.locator("h2")).to_have_text([paths[1]] * 2)
    page.get_by_role("link", name="only in B").click()
    expect(page.locator("#a")).to_have_text("Run A has no such call.")
    page.goto(page.url.partition("#")[0] + "#nowhere")
    expect(page.locator("#notices")).to_have_text("Neither run has a call at nowhere.")
    assert page.locator("img").count() == 0


def test_diff_opens_its_page_and_exits_as_it_does_without_one(monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    in_process("diff", record(7), record(7), "--open", code=0)
    assert opened == [Path("diff.html").resolve().as_uri()]
    assert '"differences":[]' in Path("diff.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [["-o", "run.jsonl"], ["-o", "both.html", "--json"], ["-o", "-", "--open"]])
def test_diff_refuses_a_page_that_it_cannot_write_as_asked(options):
    run = record(7)
    in_process("diff", run, run, *options, code=2)
    assert [path.name for path in Path().iterdir()] == ["agentic"]


def test_the_routes_of_a_runs_page_need_the_token_and_refuse_bad_input(start_ui):
    run = record(7)
    ui = start_ui()
    for path, method in [("compare", "GET"), ("related", "GET"), ("markdown", "POST")]:
        assert ui.request(f"/api/{path}?id={run}&a={run}&b={run}", method, Authorization="").status == 403
    assert ui.request(f"/api/compare?a={run}&b=nowhere").status == 404
    assert ui.request("/api/markdown", "POST").status == 400


@pytest.mark.service
def test_a_fork_marks_where_it_diverged_and_leads_to_its_original(show):
    runtime = agentic.Runtime(lambda blocks, **options: "ok")
    prompts = ["Tell the customer."]
    agent = agentic_function(lambda: runtime.exec(prompts[-1]), name="agent")
    agent()
    original = agent.context
    original.save("original.jsonl")
    prompts.append("Tell the customer, kindly.")
    with fork("original.jsonl"):
        agent()
    page = show(agent.context, "server")
    row(page, "diverged").click()
    expect(figure(page, "Diverged", "#pane")).to_have_text("new request")
    page.get_by_role("link", name=original.trace_id[:8]).click()
    expect(page.locator("#differences ins")).to_have_text("Tell the customer, kindly.")
