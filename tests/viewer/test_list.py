"""The list of `agentic ui` in a browser: its figures, filters and order, and how it keeps the reader's place."""

import json
import signal
import time
from pathlib import Path

import pytest

import agentic
from support import finish, start
from support.listed_runs import EVIL_NAME, PRICES, at, deep_error, model, over_two_processes, record, retried
from support.pages import expect, figure, names, search

pytestmark = pytest.mark.service


@pytest.fixture(autouse=True)
def prices():
    agentic.configure(prices=PRICES)


def cells(page, column):
    return page.locator(f"#runs tr:not(.session, .hit) td.{column}")


def test_the_list_and_the_page_have_one_number_of_errors_and_a_filter_for_it(start_ui, page):
    retried(), deep_error(), record("sound")
    page.goto(start_ui().address)
    expect(cells(page, "errors")).to_have_text(["", "1", "2"])
    page.get_by_label("Status").select_option("had errors")
    expect(names(page)).to_have_text(["deep", "retried"])
    for name, errors in (("deep", "1"), ("retried", "2")):
        page.get_by_role("link", name=name).click()
        expect(figure(page, "Errors")).to_have_text(errors)
        expect(page.locator("#error")).to_contain_text(f"({errors})")
        page.go_back()


def test_a_trace_over_two_processes_is_one_row_with_the_figures_of_its_page(start_ui, page):
    with agentic.session("chat"):
        over_two_processes()
        record("next", lambda: model.exec("Hi"))
    page.goto(start_ui().address)
    expect(names(page)).to_have_text(["front", "next"])
    expect(page.locator("tr.session .cost")).to_have_text("$0.03")
    expect(cells(page, "run").first).to_contain_text("2 processes")
    columns = ["Took", "Calls", "Errors", "Tokens", "Cost"]
    listed = [cells(page, column.lower()).first.inner_text() for column in columns]
    assert [cells(page, "status").first.inner_text(), *listed[1:]] == ["success", "2", "1", "2,000", "$0.02"]
    search(page, "count the stock")
    expect(names(page)).to_have_text(["front"])
    names(page).click()
    expect(page.locator("#status")).to_have_text("success")
    assert [figure(page, column).inner_text() for column in columns] == listed
    expect(page.locator("h2")).to_contain_text("front/worker_0")


def test_columns_sort_and_an_unknown_price_is_not_ranked_as_free(start_ui, page):
    record("partly", lambda: [model.exec("Hi"), model.exec("Hi"), model.exec("Hi", model="rare")])
    record("unknown", lambda: model.exec("Hi", model="rare"))
    record("cheap", lambda: model.exec("Hi"))
    record("free")
    page.goto(start_ui().address)
    page.get_by_role("button", name="Cost").click()
    expect(cells(page, "cost")).to_have_text(["?", "≥$0.02", "$0.01", ""])
    expect(page.locator("#about")).to_contain_text("≥$0.03")
    page.get_by_role("button", name="Cost").click()
    expect(names(page)).to_have_text(["free", "cheap", "partly", "unknown"])
    page.get_by_role("button", name="Run", exact=True).click()
    page.reload()
    expect(names(page)).to_have_text(["cheap", "free", "partly", "unknown"])
    expect(page.locator("th[aria-sort=ascending]")).to_have_text("Run")
    page.get_by_role("link", name="partly").click()
    expect(figure(page, "Cost")).to_have_text("≥$0.02")
    page.get_by_role("button", name="Costliest").click()
    expect(page.locator("#rows .cost")).to_have_text(["?", "$0.01", "$0.01", ""])


def test_filters_take_a_part_another_case_spaces_and_a_time_range(start_ui, page):
    with at(time.mktime((2026, 3, 2, 12, 0, 0, 0, 0, -1))), agentic.session("Chat-41", user="Joanne", tenant="Acme"):
        wanted = record("Support", lambda: [model.exec("Hi", model="acme-large"), json.dumps({"to": "Müller"})])
    with agentic.session("other", user="ann"):
        other = record("billing")
    agentic.score("helpful", 0.2, trace_id=wanted.trace_id)
    agentic.score("helpful", 0.9, trace_id=other.trace_id)
    ui = start_ui()
    asked = [{"user": "JOAN"}, {"session": "chat-4"}, {"name": "port"}, {"name": "s*T"}, {"where": "Tenant = acme"}]
    asked += [{"where": "'helpful<0.5' and tenant=Acme"}, {"text": wanted.trace_id[9:19].upper()}]
    assert [ui.names(**each) for each in asked] == [["Support"]] * len(asked)
    assert ui.names(user="ann") == ["billing"]  # as its link asks for it
    page.goto(ui.address)
    for label, text in [("Where", "helpful < 0.5"), ("User", "joan"), ("Search", "müller"), ("Search", "acme-large")]:
        expect(names(page)).to_have_count(2)
        page.get_by_label(label, exact=True).fill(text)
        expect(names(page)).to_have_text(["Support"])
        page.get_by_label(label, exact=True).clear()
    expect(names(page)).to_have_count(2)
    page.get_by_label("Started").select_option("range")
    page.get_by_label("From").fill("2026-03-02T11:00")
    page.get_by_label("To", exact=True).fill("2026-03-02T13:00")
    expect(names(page)).to_have_text(["Support"])
    page.reload()
    expect(page.get_by_label("From")).to_have_value("2026-03-02T11:00")
    page.get_by_label("To", exact=True).fill("2026-03-02T10:00")
    expect(page.get_by_role("alert")).to_contain_text("must begin before it ends")


def test_four_long_scores_are_readable_in_a_narrow_window(start_ui, page):
    id = record("job").trace_id
    for name in ("helpful", "grounded", "relevant", "harmless"):
        agentic.score(name, 2 / 3, trace_id=id)
    page.set_viewport_size({"width": 960, "height": 600})
    page.goto(start_ui().address)
    tags = page.locator("td.marks .tag")
    expect(tags).to_have_text(["helpful 0.667", "grounded 0.667", "relevant 0.667", "harmless 0.667"])
    for tag in tags.all():
        expect(tag).to_be_in_viewport(ratio=1)
        assert tag.evaluate("tag => tag.scrollWidth <= tag.clientWidth")


def test_back_from_a_run_leads_to_where_the_reader_was(start_ui, page):
    for number in range(130):
        record(f"run{number}")
    page.goto(start_ui().address)
    page.get_by_role("button", name="Show more").click()
    link = page.get_by_role("link", name="run15", exact=True)
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    for go_back in (page.go_back, page.locator("#back").click):
        link.click()
        expect(page.locator("h1")).to_have_text("run15")
        record("newer")
        go_back()
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_rows_stay_still_under_the_pointer_while_their_figures_change(start_ui, page):
    id = record("first").trace_id
    page.goto(start_ui().address)
    names(page).hover()
    box = names(page).bounding_box()
    record("second")
    agentic.score("helpful", 1, trace_id=id)
    expect(page.locator("td.marks")).to_have_text("helpful 1")
    expect(page.get_by_role("button", name="Show 1 new run")).to_be_visible()
    assert names(page).bounding_box() == box
    page.get_by_role("button", name="Show 1 new run").click()
    expect(names(page)).to_have_text(["second", "first"])


def test_an_open_search_follows_a_run_to_its_end_and_the_first_run_is_waited_for(start_ui, page, logs):
    page.goto(start_ui(has_folder=False).address.replace("#", "?text=parcel#"))
    expect(page.get_by_role("status")).to_contain_text(f"No run has been saved in {logs} yet")
    assert not logs.exists()
    process = start("""
        @agentic_function
        def live(question):
            while not os.path.exists("go"):
                time.sleep(0.01)
            return "The parcel has left."

        live("My parcel?")
    """)
    try:
        expect(cells(page, "status")).to_have_text("running")
    finally:
        Path("go").touch()
        finish(process)
    expect(cells(page, "status")).to_have_text("success")
    expect(page.locator("tr.hit")).to_contain_text(["My parcel?", "The parcel has left."])


def test_the_page_says_when_the_server_pauses_and_goes_on_after_a_restart(start_ui, page):
    record("first")
    ui = start_ui()
    page.goto(ui.address)
    expect(names(page)).to_have_count(1)
    ui.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
    finally:
        ui.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_be_hidden()
    key = ui.data("token")["key"]
    ui.stop()
    record("second")
    assert start_ui().port == ui.port
    expect(names(page)).to_have_text(["second", "first"])
    expect(page.get_by_role("alert")).to_be_hidden()
    assert key not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    names(page).first.click()
    expect(page.locator("h1")).to_have_text("second")


def test_two_chosen_runs_open_side_by_side(start_ui, page):
    first, second = record(EVIL_NAME), record("second")
    record("third")
    page.goto(start_ui().address)
    page.get_by_role("checkbox", name="Choose third").check()
    page.locator("#runs input").last.check()
    page.get_by_role("link", name="second").press("x")
    expect(page.get_by_role("checkbox", name="Choose third")).not_to_be_checked()
    page.get_by_role("link", name="Compare side by side").click()
    page.wait_for_url(f"**/compare?a={first.trace_id}&b={second.trace_id}*")
    expect(page.locator("body")).to_contain_text("second")
    assert page.locator("img").count() == 0
