"""`agentic ui` in a browser."""

from pathlib import Path

import pytest

import agentic
from agentic import agentic_function
from support import finish, saved, start
from support.pages import EVIL, expect, figure, names, row, search

pytestmark = pytest.mark.service


def record(name, question="Hi"):
    function = agentic_function(lambda question: agentic_function(str.upper, name="shout")(question), name=name)
    function(question)
    return function.context


def test_a_sessions_turns_are_grouped_and_the_keyboard_opens_one(start_ui, page):
    for name, session in [("one", "chat"), ("alone", "other"), ("two", "chat")]:
        with agentic.session(session, user=f"{session}-user"):
            record(name)
    page.goto(start_ui().address)
    expect(names(page)).to_have_text(["one", "two", "alone"])
    expect(page.locator("tr.session")).to_contain_text("2 turns")
    for key in ("ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(names(page)).to_have_text(["alone"])
    for key in ("Enter", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("two")
    page.get_by_role("link", name="chat", exact=True).click()
    expect(names(page)).to_have_text(["one", "two"])
    page.get_by_role("textbox", name="Session").clear()
    page.get_by_label("Ungroup sessions").check()
    expect(names(page)).to_have_text(["two", "alone", "one"])


def test_a_search_leads_to_the_call_and_back_to_the_same_list(start_ui, page):
    record("wanted", "my parcel"), record("other")
    page.goto(start_ui().address)
    expect(names(page)).to_have_count(2)
    page.keyboard.type("/parcel")
    expect(names(page)).to_have_text(["wanted"])
    page.get_by_role("link", name="wanted/shout_0").first.click()
    expect(page.locator("h2")).to_have_text("wanted/shout_0")
    expect(page.locator("#pane mark").first).to_be_in_viewport()
    page.get_by_role("link", name="Runs").click()
    expect(names(page)).to_have_text(["wanted"])
    page.get_by_label("Where").fill("tenant")
    expect(page.get_by_role("alert")).to_contain_text("is no condition")


def test_a_hit_in_a_prompt_opens_that_model_call(start_ui, page):
    runtime = agentic.Runtime(lambda blocks, **options: "ok")
    agentic_function(lambda: [runtime.exec(text) for text in ("Hi", "My parcel?", "Bye")], name="chat")()
    page.goto(start_ui().address.replace("#", "?text=parcel#"))
    names(page).click()
    expect(page.locator("h2")).to_have_text("chat/chat:1")


@pytest.mark.parametrize("text", ["", "hi"])
def test_a_long_list_comes_a_page_at_a_time(start_ui, page, text):
    for number in range(105):
        record(f"run{number}")
    page.goto(start_ui().address.replace("#", f"?text={text}#"))
    expect(names(page)).to_have_count(100)
    page.get_by_role("button", name="Show more").press("Enter")
    expect(names(page)).to_have_count(105)
    expect(names(page).nth(100)).to_be_focused()


def test_the_next_page_gets_the_focus_when_a_refresh_overtakes_its_request(start_ui, page):
    for number in range(105):
        record(f"run{number}")
    page.goto(start_ui().address)
    expect(names(page)).to_have_count(100)
    held = []
    page.route("**/api/runs?*limit=200", lambda route: held.append(route))
    page.get_by_role("button", name="Show more").press("Enter")
    while len(held) < 2:
        page.wait_for_timeout(50)
    overtaken, refresh = held
    with page.expect_event("requestfinished"):
        overtaken.continue_()
    page.wait_for_timeout(100)  # so that the page has read the first response before the second comes
    refresh.continue_()
    expect(names(page)).to_have_count(105)
    expect(names(page).nth(100)).to_be_focused()


def test_hostile_text_stays_text_in_the_list(start_ui, page, logs):
    name = "<img src=x onerror=console.log(1)>"
    with agentic.session(EVIL, user=EVIL):
        for _ in range(2):
            agentic.score(EVIL, EVIL, trace_id=record(name, EVIL).trace_id)
    (logs / f"{name}.jsonl").write_text(EVIL)
    page.goto(start_ui().address)
    expect(names(page)).to_have_text([name] * 2)
    assert page.locator("#runs").inner_text().count(EVIL) == 8
    expect(page.locator("#notices")).to_contain_text("<img src=x")
    search(page, EVIL[:20])
    expect(page.locator("mark").first).to_have_text(EVIL[:20])
    page.locator("td.started").first.click()
    expect(figure(page, "Session")).to_have_text(EVIL)
    assert page.locator("img").count() == 0


def test_the_token_is_in_no_address_referer_or_cookie(start_ui, page, browser):
    ui = start_ui(record("job").trace_id)
    page.goto(ui.address)
    expect(page.locator("h2")).to_have_text("job")
    assert ui.token not in page.url
    copied = page.url
    page.get_by_role("link", name="Runs").click()
    expect(names(page)).to_have_text(["job"])
    assert [each.url for each in page.requests if ui.token in each.url.partition("#")[0]] == []
    assert [each.url for each in page.requests if each.headers.get("referer")] == []
    assert page.context.cookies() == []
    (other_tab := page.context.new_page()).goto(copied)
    expect(other_tab.locator("h2")).to_have_text("job")
    with browser.new_page() as stranger:
        stranger.goto(copied)
        expect(stranger.get_by_role("alert")).to_contain_text("with its token")
        expect(stranger.get_by_text("Reading the run")).to_be_hidden()
        stranger.goto(ui.address)
        expect(stranger.locator("h2")).to_have_text("job")


LIVE = """
    @agentic_function
    def wait(file):
        while not os.path.exists(file):
            time.sleep(0.01)

    agentic_function(lambda: [wait("one"), wait("two"), wait("three"), wait("never")], name="live")()
"""


def test_it_follows_a_live_run_until_it_is_killed(start_ui, page):
    ui = start_ui()
    page.goto(ui.address)
    expect(page.get_by_role("status")).to_contain_text("No run has been saved")
    process = start(LIVE)
    try:
        names(page).click()
        expect(page.locator("#status")).to_have_text("running")
        Path("one").touch()
        expect(page.locator("h2")).to_have_text("live/wait_1")
        row(page, "wait").click()
        Path("two").touch()
        expect(page.get_by_role("treeitem")).to_have_count(4)
        expect(page.locator("h2")).to_have_text("live/wait_0")
    finally:
        process.kill()
        finish(process, process.wait())
    expect(page.locator("#status")).to_have_text("killed")
    ui.stop()
    expect(page.get_by_role("alert")).to_contain_text("doesn't answer")


LIVE_LOOP = """
    def look(file: str):
        while not os.path.exists(file):
            time.sleep(0.01)
        return f"found {file}"

    files = iter(["one", "two", "never"])

    def model(blocks, **options):
        return agentic.Reply("", tool_calls=[{"name": "look", "arguments": {"file": next(files)}}])

    agentic_function(lambda: agentic.Runtime(model).exec("Look.", tools=[look]), name="live")()
"""


def test_a_live_conversation_goes_on_in_the_details(start_ui, page):
    page.goto(start_ui().address)
    process = start(LIVE_LOOP)
    try:
        names(page).click()
        row(page, "look()").click()
        Path("one").touch()
        expect(page.locator("#pane")).to_contain_text("found one")
        expect(page.get_by_role("treeitem")).to_have_count(5)
        row(page, "live").click()
        Path("two").touch()
        expect(page.locator("#pane")).to_contain_text("the last of 3 model calls")
    finally:
        process.kill()
        finish(process, process.wait())


def test_a_recovered_run_links_to_the_one_that_it_goes_on_from(start_ui, page, logs):
    agentic.configure(durable=True)
    divisors = iter([0, 1])
    job = agentic_function(lambda: 1 / next(divisors), name="job")
    with pytest.raises(ZeroDivisionError):
        job()
    failed = job.context.trace_id
    with agentic.recover(saved(logs)[0]):
        job()
    page.goto(start_ui(job.context.trace_id).address)
    expect(page.locator("#status")).to_have_text("success")
    page.get_by_role("link", name=failed[:8]).click()
    expect(page.locator("#status")).to_have_text("error")
    page.goto(start_ui().address)
    expect(page.locator("#list tr", has_text="recovered").locator(".status")).to_have_text(["error"])


def test_a_later_score_appears_on_an_open_page(start_ui, page):
    id = record("job").trace_id
    page.goto(start_ui(id).address)
    expect(page.locator("h2")).to_have_text("job")
    agentic.score("helpful", 0.25, "Too curt", trace_id=id)
    expect(figure(page, "helpful")).to_have_text("0.25")
    expect(page.locator("#pane")).to_contain_text("Too curt")


def test_a_large_run_shows_its_first_calls_and_then_the_one_in_the_address(start_ui, page):
    step = agentic_function(lambda: None, name="step")
    large = agentic_function(lambda: len([step() for _ in range(20_001)]), name="large")
    large()
    ui, id = start_ui(), large.context.trace_id
    page.goto(ui.address)
    expect(names(page)).to_have_count(1)
    held = []
    page.route("**/api/run?*version=start", lambda route: held.append(route))
    page.goto(f"{ui.origin}/run?id={id}#large/step_20000")
    expect(page.locator("#notices")).to_contain_text("the first 500 of 20,002 calls")
    expect(row(page, "step")).to_be_visible()
    page.unroute_all()
    expect(page.locator("h2")).to_have_text("large/step_20000")
