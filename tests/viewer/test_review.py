"""A reviewer's keys on a served run's page."""

import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import agentic
from support import text_in
from support.cli import data_in_process
from support.listed_runs import record
from support.pages import EVIL, expect, names

pytestmark = pytest.mark.service
CANARY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def expect_run(page, name):
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator("#review-place")).not_to_be_empty()


def test_a_reviewer_goes_through_the_current_list_by_key(start_ui, page, logs):
    for name in ("job1", "other", "job2", "job3"):
        record(name)
    page.goto(start_ui().address.replace("#", "?name=job&sort=name&ascending=true#"))
    names(page).first.click()
    expect_run(page, "job1")
    page.keyboard.type("gj")
    expect_run(page, "job2")
    page.keyboard.type(f"m{EVIL} just bad {CANARY}\n")
    expect(page.locator("#review-note")).to_contain_text("good or bad to save the comment")
    page.keyboard.type("bj")
    expect_run(page, "job3")
    page.keyboard.press("j")
    expect(page.locator("#review-note")).to_have_text("The list ends here.")
    page.keyboard.press("k")
    expect_run(page, "job2")
    expect(page.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    assert page.get_by_label("Comment").input_value().startswith(f"{EVIL} just bad ")
    expect(page.locator("#pane")).to_contain_text(EVIL)
    assert (page.locator("img").count(), CANARY in text_in(logs)) == (0, False)
    page.get_by_label("Comment").fill("Second thoughts")
    page.get_by_role("button", name="Previous run").click()
    expect_run(page, "job1")
    assert "Second thoughts" in text_in(logs)
    page.go_back()
    expect(page.locator("td.marks")).to_have_text(["good", "bad", ""])
    expect(names(page).first).to_be_focused()
    assert [row["name"] for row in data_in_process("ls", "--where", "review=bad")] == ["job2"]


def test_the_next_run_may_be_on_the_lists_next_page_and_a_failed_save_is_shown(start_ui, page, logs):
    with agentic.session("s", tenant="acme"):
        ids = [record(f"run{number}").trace_id for number in range(101)]
    page.goto(start_ui().address.replace("#", "?flat=true#"))
    names(page).nth(99).click()
    expect_run(page, "run1")
    (logs / "scores" / f"{ids[1]}.jsonl").mkdir(parents=True)
    page.keyboard.type("gj")
    expect(page.locator("#review-note")).to_contain_text("Not saved")
    expect(page.get_by_role("button", name="Good")).to_have_attribute("aria-pressed", "false")
    page.keyboard.press("j")
    expect_run(page, "run0")


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def test_a_page_on_another_port_cannot_cause_a_score_even_with_the_token(start_ui, browser, logs):
    id, ui = record("job").trace_id, start_ui()
    Path("other.html").write_text(f"""
        <form method=post enctype=text/plain action="{ui.origin}/api/score">
        <input name='{{"id":"{id}","value":"bad","comment":"' value='"}}'><button>Send</button></form>
    """)
    with HTTPServer(("127.0.0.1", 0), _Quiet) as other, browser.new_page() as tab:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        try:
            tab.goto(ui.address)
            expect(names(tab)).to_have_count(1)
            tab.goto(f"http://127.0.0.1:{other.server_port}/other.html")
            outcomes = tab.evaluate(
                """([address, id, token]) => Promise.all(["cors", "no-cors"].map((mode) => fetch(address, {
                    method: "POST",
                    mode,
                    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
                    body: JSON.stringify({ id, value: "bad" }),
                }).then((response) => response.type, () => "refused")))""",
                [f"{ui.origin}/api/score", id, ui.token],
            )
            assert outcomes == ["refused", "refused"]
            tab.get_by_role("button").click()
            expect(tab.locator("body")).to_contain_text("Only the pages of")
        finally:
            other.shutdown()
    assert not (logs / "scores").exists()
