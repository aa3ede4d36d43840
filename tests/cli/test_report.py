from contextlib import suppress
from pathlib import Path

import pytest

from agentic import Runtime, agentic_function
from support import REPO, command, saved


def expect(locator):
    from playwright.sync_api import expect  # `make test` collects this file without Playwright

    return expect(locator)


@pytest.fixture
def open_report(browser):
    """Opens a run's report, and checks afterwards that it asked for nothing and logged nothing."""
    page, requests, complaints = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)

    def open_(*run):
        command("report", *run)
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_
    page.close()
    assert (len(requests), complaints) == (1, [])


def test_report_never_overwrites_a_run(record, logs):
    record(1)
    command("report", "-o", *saved(logs), code=2)
    command("report", "-o", "new/page.html")
    assert Path("new/page.html").read_text(encoding="utf-8").strip() == command("report", "-o", "-").stdout.strip()


@pytest.mark.service
def test_the_page_can_be_worked_by_keyboard_alone(open_report):
    page = open_report(REPO / "tests/samples/format-1.jsonl")
    rows, title, pane = page.get_by_role("treeitem"), page.locator("h2"), page.locator("#pane")
    expect(rows).to_have_count(6)
    page.keyboard.press("e")
    expect(title).to_have_text("support/lookup_0")
    expect(pane).to_contain_text("KeyError: 41")
    for key in ("ArrowDown", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    expect(rows).to_have_count(5)
    page.keyboard.type("/ADDRESS")
    expect(title).to_have_text("support/explain_0/address_0")
    expect(pane).to_contain_text("its values were not saved")
    expect(rows).to_have_count(6)
    for key in ("Escape", "End"):
        page.keyboard.press(key)
    for text in ("<-- Current Call", "Be brief.", "订单 42 is late", "120 tokens in"):
        expect(pane).to_contain_text(text)


@pytest.mark.service
def test_it_follows_the_systems_theme_and_has_a_switch(open_report):
    page = open_report(REPO / "tests/samples/format-1.jsonl")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_role("button", name="Light / dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


@pytest.mark.service
def test_recorded_html_stays_text_and_a_failed_run_opens_at_its_error(open_report):
    evil = "</script><!--<script><img src=x onerror=console.log(1)></title>{{7*7}}"

    def attack(value):
        raise ValueError(Runtime(lambda blocks, **options: evil, evil).exec(evil))

    attack.__doc__ = attack.__name__ = evil
    with suppress(ValueError):
        agentic_function(lambda: agentic_function(attack)([evil, 2**70]), name="<img src=x>")()
    page = open_report()
    assert page.locator("#pane").inner_text().count(evil) >= 6
    assert str(2**70) in page.locator("#pane").inner_text()
    assert (page.locator("img").count(), page.locator("h1").inner_text()) == (0, "<img src=x>")


@pytest.mark.service
def test_a_large_run_draws_only_the_rows_in_view(open_report):
    step = agentic_function(lambda n: f"item {n}.", name="step")
    agentic_function(lambda: len([step(n) for n in range(20_000)]), name="big")()
    page = open_report()
    page.keyboard.type("/item 17345.")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    expect(page.locator("h2")).to_have_text("big/step_17345")
    assert page.get_by_role("treeitem").count() < 60
