"""The overview of `agentic ui` in a browser."""

import time

import pytest

import agentic
from agentic import agentic_function
from support.cli import data_in_process
from support.listed_runs import EVIL_NAME, PRICES, at, fail, model, record
from support.pages import EVIL, expect, names

pytestmark = pytest.mark.service


def cells(page, table, name):
    row = page.get_by_role("table", name=table).get_by_role("row").filter(has_text=name)
    return row.locator("td.numeric")


def test_it_charts_the_runs_and_shows_what_a_deploy_changed(start_ui, page):
    agentic.configure(prices=PRICES)
    answer = agentic_function(lambda count: [model.exec("Hi") for _ in range(count)], name="answer")
    with at(time.time() - 36 * 3600), agentic.session("a", version="1.9"):
        record("old", lambda: answer(1))
        record("old", lambda: answer(1))
    with at(time.time() - 3600), agentic.session("b", version="1.10"):
        record("new", lambda: answer(2))
        record("failed", lambda: [answer(2), fail()])
    ui = start_ui()
    page.goto(ui.address)
    page.get_by_role("link", name="Overview").click()
    headlines = page.locator(".headline b")
    expect(headlines).to_contain_text(["4", "1", "ms", "$0.06"])
    expect(cells(page, "By function", "answer")).to_contain_text(["4", "0%", "ms", "ms", "1,500", "$0.015", "$0.06"])
    assert [row["sides"][0] for row in ui.data("overview")["models"]] == data_in_process("stats", "--by", "model")

    compare = page.get_by_label("Compare")
    changes = ["2 → 2", "0% → 50.0%+50.0 points", "→", "→", "1,000 → 2,000+100%", "$0.01 → $0.02+100%", "→"]
    compare.select_option(label="Compare by version")
    expect(page.get_by_label("First value")).to_have_value("1.9")
    expect(cells(page, "Runs", "All runs")).to_contain_text(changes)
    expect(cells(page, "By function", "new").first).to_have_text("– → 1")
    page.get_by_label("Second value").select_option("1.9")
    expect(cells(page, "By model", "m").first).to_have_text("2 → 2")
    compare.select_option("split")
    expect(cells(page, "By model", "m").first).to_have_text("2 → 4+100%")
    page.get_by_label("Before and after").fill("2020-01-01T00:00")
    expect(cells(page, "By model", "m").first).to_have_text("– → 6")
    page.get_by_label("Started").select_option("Last day")
    compare.select_option("previous")
    expect(headlines.first).to_have_text("2")
    expect(cells(page, "Runs", "All runs")).to_contain_text(changes)

    page.locator(".of-errors .bar:has(.whole)").click()
    expect(names(page)).to_have_text(["failed"])
    page.go_back()
    expect(headlines.first).to_have_text("2")


def test_hostile_text_stays_text_and_an_unknown_cost_is_marked(start_ui, page):
    agentic.configure(prices=PRICES)
    for value in (EVIL, f"2{EVIL}"):
        with agentic.session("s", **{EVIL: value}):
            record(EVIL_NAME, lambda: [model.exec("Hi"), model.exec("Hi", model=EVIL)])
    page.goto(start_ui().address.replace("#", "?view=overview#"))
    expect(page.locator(".of-cost .headline b")).to_have_text("≥$0.02")
    page.get_by_label("Compare").select_option(label=f"Compare by {EVIL}")
    expect(page.get_by_label("First value")).to_have_value(EVIL)
    expect(page.locator("td.name")).to_have_text(["All runs", EVIL_NAME, EVIL, "m"])
    expect(cells(page, "Runs", "All runs").last).to_have_text("≥$0.01 → ≥$0.01")
    assert page.locator("img").count() == 0
