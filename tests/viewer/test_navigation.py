"""Getting about a run's page: keys, the mouse, rankings and addresses."""

import json
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import REPO, lines, saved
from support.listed_runs import at
from support.pages import expect, figure, row, search

pytestmark = pytest.mark.service


def test_the_page_can_be_worked_by_keyboard_alone(open_report):
    page = open_report(REPO / "tests/samples/format-1.jsonl")
    rows, title, pane = page.get_by_role("treeitem"), page.locator("h2"), page.locator("#pane")
    expect(rows).to_have_count(8)
    page.keyboard.press("e")
    expect(title).to_have_text("support/lookup_0")
    expect(pane).to_contain_text("KeyError: 41")
    for key in ("ArrowDown", "ArrowDown", "ArrowLeft"):
        page.keyboard.press(key)
    expect(rows).to_have_count(6)
    page.keyboard.type("/ADDRESS")
    expect(title).to_have_text("support/explain_0/address_0")
    expect(pane).to_contain_text("its values were not saved")
    expect(rows).to_have_count(8)
    for key in ("Escape", "End"):
        page.keyboard.press(key)
    for text in ("<-- Current Call", "Be brief.", "订单 42 is late", "120 in"):
        expect(pane).to_contain_text(text)


def test_it_follows_the_systems_theme_and_has_a_switch(open_report):
    page = open_report(REPO / "tests/samples/format-1.jsonl")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.get_by_role("button", name="Light / dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_large_run_draws_only_the_rows_in_view(open_report):
    step = agentic_function(lambda n: f"item {n}.", name="step")
    agentic_function(lambda: len([step(n) for n in range(20_000)]), name="big")()
    page = open_report()
    page.keyboard.type("/item 17345.")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    expect(page.locator("h2")).to_have_text("big/step_17345")
    assert page.get_by_role("treeitem").count() < 60


@pytest.fixture
def busy_run():
    """2,000 calls, of which one is slow, one uses the most tokens, and another costs the most."""
    agentic.configure(prices={"cheap": {"input": 1, "output": 1}, "dear": {"input": 1000, "output": 1000}})

    @agentic_function
    def work(number):
        if number == 700:
            clocks.enter_context(at(time.time() + 1000))
        if asked := {5: ("cheap", 10), 900: ("cheap", 5000), 1500: ("dear", 100)}.get(number):
            Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=asked[1])), asked[0]).exec(
                "Go", context=""
            )

    with ExitStack() as clocks:
        agentic_function(lambda: [work(number) for number in range(2000)] and None, name="batch")()


def test_one_key_or_click_finds_the_slowest_the_largest_and_the_costliest_call(busy_run, open_report):
    page = open_report()
    expect(row(page, "batch")).to_contain_text("5,110")
    for key, label, path in [
        ("s", "Slowest", "batch/work_700"),
        ("t", "Tokens", "batch/work_900/chat:0"),
        ("c", "Costliest", "batch/work_1500/chat:0"),
    ]:
        page.keyboard.press(key)
        expect(page.locator("h2")).to_have_text(path)
        page.keyboard.press("End")
        page.get_by_role("button", name="Tree").click()
        page.get_by_role("button", name=label).click()
        expect(page.locator("h2")).to_have_text(path)
    expect(page.get_by_role("treeitem").first).to_contain_text("$0.10")
    page.keyboard.press("c")
    expect(page.get_by_role("treeitem", selected=True)).to_have_attribute("aria-level", "3")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()


def test_own_time_counts_concurrent_children_once(open_report, logs):
    child = agentic_function(lambda: None, name="child")
    agentic_function(lambda: [child(), child()], name="top")()
    calls = lines(*saved(logs))
    for call, (start, end) in zip(calls, [(0, 10), (1, 5), (3, 7)], strict=True):
        call.update(start_time=1000 + start, end_time=1000 + end)
    Path("timed.jsonl").write_text("".join(json.dumps(call) + "\n" for call in calls))
    expect(figure(open_report("timed.jsonl"), "Own time", "#pane")).to_have_text("4.00 s")


def test_a_calls_address_and_its_path_both_lead_to_it(open_report):
    name = "50% off #1 ü?"
    leaf = agentic_function(lambda: None, name=name)
    agentic_function(lambda: [leaf() for _ in range(12)], name="shop")()
    page, path = open_report(), f"shop/{name}_1"
    page.get_by_role("treeitem").nth(2).click()
    page.wait_for_url("**/report.html#shop/*_1")
    copied = []
    for label in ("Copy path", "Copy link"):
        page.get_by_role("button", name=label).click()
        expect(page.get_by_role("button", name=label)).to_have_count(0)
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert copied == [path, page.url]
    page.reload()
    expect(page.locator("h2")).to_have_text(path)
    for text in copied:
        page.get_by_role("treeitem").last.click()
        search(page, text)
        expect(page.locator("h2")).to_have_text(path)
    page.goto(page.url.partition("#")[0] + "#shop")
    expect(page.locator("h2")).to_have_text("shop")


@pytest.fixture
def deep_run():
    def level(depth):
        return "word " * 2000 if depth == 9 else agentic_function(level, name=f"level{depth + 1}")(depth + 1)

    agentic_function(level, name="level0")(0)


def test_deep_calls_keep_their_names_in_a_narrow_window(deep_run, open_report):
    page = open_report()
    page.set_viewport_size({"width": 420, "height": 900})
    page.keyboard.press("End")
    name = row(page, "level9").locator(".name")
    expect(name).to_be_in_viewport(ratio=1)
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")
    assert page.evaluate("document.documentElement.scrollWidth") == 420


def test_the_keyboard_keeps_its_place_after_fold_all_and_show_all(deep_run, open_report):
    page = open_report()
    page.get_by_role("button", name="Fold all").press("Enter")
    expect(page.get_by_role("treeitem")).to_have_count(2)
    expect(page.get_by_role("button", name="Unfold all")).to_be_focused()
    page.keyboard.press("ArrowDown")
    expect(page.locator("h2")).to_have_text("level0/level1_0")
    page.get_by_role("button", name="Show all").press("Enter")
    assert page.locator("#pane :focus").inner_text() == "word " * 2000


def test_the_mouse_folds_a_call_and_moves_the_divider(deep_run, open_report):
    page = open_report()
    row(page, "level3").locator(".fold-toggle").click()
    expect(page.get_by_role("treeitem")).to_have_count(4)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("treeitem")).to_have_count(10)
    page.get_by_role("separator").hover()
    page.mouse.down()
    page.mouse.move(page.viewport_size["width"] / 2, 400)
    page.mouse.up()
    assert page.locator("#calls").bounding_box()["width"] == page.viewport_size["width"] / 2
