"""Turns on a run's page: their numbers, what each is compared with, and the way between them and back."""

import openai
import pytest

import agentic
from agentic import agentic_function
from support.models import Turn
from support.pages import EVIL, PLACES, expect, row, search

pytestmark = pytest.mark.service


@pytest.fixture
def guarded_chat(server):
    """20 turns, each after a guard that is sent the same messages. Turn 17 has another model and a changed word."""

    @agentic_function
    def chat():
        messages = []
        for turn in range(1, 21):
            server.turns = [Turn(("safe",)), Turn((f"Answer {turn}",))]
            messages.append({"role": "user", "content": f"Question {turn}"})
            ask("m", "Say whether this conversation is safe.", messages)
            tone, model = ("firm", EVIL) if turn == 17 else ("kind", "m")
            ask(model, f"You sell kettles. Be {tone} to customers. {EVIL}", messages)
            messages.append({"role": "assistant", "content": f"Answer {turn}"})

    def ask(model, system, messages):
        client.chat.completions.create(model=model, messages=[{"role": "system", "content": system}, *messages])

    with openai.OpenAI(base_url=server.url, api_key="loopback") as client, agentic.instrument():
        chat()
    return chat.context


def test_a_turn_is_numbered_and_compared_with_the_one_before_or_one_that_is_picked(guarded_chat, show):
    page = show(guarded_chat)
    search(page, "turn 17")
    expect(page.get_by_role("status")).to_have_text("1 of 2")  # the guard's, and the agent's
    page.keyboard.press("Enter")
    expect(page.get_by_role("treeitem", selected=True)).to_contain_text("turn 17Question 17 → Answer 17")
    search(page, "")
    expect(page.get_by_role("button", name="Since chat:31")).to_be_visible()
    expect(page.locator("del")).to_have_text(["m", f"You sell kettles. Be kind to customers. {EVIL}"])
    expect(page.locator("ins").first).to_have_text(EVIL)
    expect(page.locator(".word")).to_have_text(["kind", "firm"])
    expect(page.locator(".message:has(.new) pre")).to_have_text(["Answer 16", "Question 17"])

    page.get_by_label("Compare with").select_option(label="chat:29 · m · turn 15")
    expect(page.locator(".message:has(.new)")).to_have_count(4)
    page.get_by_label("Compare with").select_option(index=0)
    expect(page.locator(".message")).to_have_count(35)

    page.get_by_role("button", name="Next turn").click()
    expect(page.locator(".turns b")).to_have_text("Turn 18")
    for key, path in [("[", "chat/chat:33"), ("[", "chat/chat:31"), ("]", "chat/chat:33")]:
        page.keyboard.press(key)
        expect(page.locator("h2")).to_have_text(path)
    search(page, "chat/chat:1")
    expect(page.get_by_role("button", name="Previous turn")).to_be_disabled()
    expect(page.get_by_role("button", name="Since")).to_have_count(0)
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("place", PLACES)
def test_back_from_a_link_returns_to_the_call_and_to_the_place_in_it(place, show, server):
    runtime = agentic.Runtime(lambda blocks, **options: "ok")
    agent = agentic_function(lambda: runtime.exec("Hi") and "line\n" * 50, name="agent")
    agent()
    page = show(agent.context, place)
    link = page.get_by_role("button", name="Go to the model call")
    link.scroll_into_view_if_needed()
    scrolled = page.locator("#pane").evaluate("pane => pane.scrollTop")
    assert scrolled > 0
    link.click()
    expect(page.locator("h2")).to_have_text("agent/chat:0")
    if place == "notebook":
        page.get_by_role("button", name="Back").click()
    else:
        page.go_back()
    expect(page.locator("h2")).to_have_text("agent")
    expect(page.locator("#pane")).to_have_js_property("scrollTop", scrolled)


def test_a_wrong_address_gets_a_notice_and_the_nearest_call(show):
    top = agentic_function(lambda: agentic_function(lambda: None, name="step")(), name="top")
    top()
    page = show(top.context)
    address = page.url.partition("#")[0]
    page.goto(f"{address}#top/step_0/gone_1")
    expect(page.locator("#wrong-address")).to_have_text("This run has no call at top/step_0/gone_1.")
    expect(page.locator("h2")).to_have_text("top/step_0")
    row(page, "top").click()
    expect(page.locator("#wrong-address")).to_be_hidden()
    page.goto(f"{address}?again#{EVIL}")
    expect(page.locator("#wrong-address")).to_have_text(f"This run has no call at {EVIL}.")


def test_a_served_run_is_numbered_in_its_session_and_links_to_the_runs_around_it(show):
    answer = agentic_function(lambda question: None, name="answer")
    runs = []
    for number in range(1, 4):
        for session in ("other", EVIL):
            with agentic.session(session):
                answer(f"Question {number} of {session}")
        runs.append(answer.context)
    page = show(runs[1], "server")
    expect(page.locator("#session-turns b")).to_have_text("Turn 2 of 3")
    page.locator("#session-turns").get_by_role("link", name="Next").click()
    expect(page.locator("#pane")).to_contain_text(f"Question 3 of {EVIL}")
    expect(page.locator("#session-turns a")).to_have_text(["‹ Previous"])
