"""Model calls on a run's page."""

import json

import anthropic
import httpx
import openai
import pytest

import agentic
from agentic import Runtime, agentic_function
from agentic.providers import OpenAIRuntime
from support.models import Turn, Verbatim, completion, message
from support.pages import expect, figure, search

pytestmark = pytest.mark.service


@pytest.fixture
def ask(server):
    with openai.OpenAI(base_url=server.url, api_key="loopback") as client, agentic.instrument():
        yield lambda messages, **more: client.chat.completions.create(model="m", messages=messages, **more)


def user(text):
    return {"role": "user", "content": text}


def asking_for(*cities, id=None):
    calls = [
        {
            "id": id or f"call-{city}",
            "type": "function",
            "function": {"name": "weather", "arguments": json.dumps({"city": city})},
        }
        for city in cities
    ]
    return Verbatim(
        completion({"content": None, "reasoning_content": "Let me check.", "tool_calls": calls}, "tool_calls")
    )


@agentic_function(kind="tool")
def weather(city):
    return f"{len(city)} degrees"


@agentic_function(kind="agent")
def agent(ask):
    messages = [{"role": "system", "content": "Be brief."}, user("Where is it warmest?")]
    while (reply := ask(messages).choices[0].message).tool_calls:
        messages.append(reply)
        for call in reversed(reply.tool_calls):
            result = weather(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"It is {result}"})


def tool_calls(page):
    return [each.locator("pre").all_inner_texts() for each in page.locator(".tool-call").all()]


def test_a_tool_loop_reads_as_one_conversation(ask, server, open_report):
    server.turns = [asking_for("Oslo", "Lisbon"), Turn(("Lisbon.",))]
    agent(ask)
    page = open_report()
    expect(page.get_by_role("treeitem").locator(".name")).to_have_text(["agent", "m", "weather", "weather", "m"])
    expect(page.locator(".role")).to_have_text(["system", "user", "assistant", "assistant"])
    pairs = [['{"city": "Oslo"}', "It is 4 degrees"], ['{"city": "Lisbon"}', "It is 6 degrees"]]
    assert tool_calls(page) == pairs
    expect(page.locator("#pane")).not_to_contain_text("Let me check.")
    page.get_by_text("Reasoning").press("Enter")
    expect(page.get_by_text("Let me check.")).to_be_visible()
    page.get_by_role("treeitem").nth(1).click()
    assert tool_calls(page) == pairs
    page.get_by_role("button", name="Go to the call").first.click()
    expect(page.locator("h2")).to_have_text("agent/weather_1")


def test_a_runtimes_own_tool_loop_reads_the_same_way(server, open_report):
    server.turns = [asking_for("Oslo")]
    runtime = OpenAIRuntime("m", base_url=server.url, api_key="loopback")
    agentic_function(lambda: runtime.exec("Is it warm?", tools=[weather]), name="agent")()
    page = open_report()
    assert tool_calls(page) == [['{"city": "Oslo"}', "4 degrees"]]
    page.keyboard.press("End")
    expect(page.locator(".message:has(.new) .role")).to_have_text(["assistant"])
    search(page, "Current Call")
    expect(page.locator("#pane mark")).to_be_in_viewport()


def test_tool_calls_that_share_an_id_keep_their_own_results(ask, server, open_report):
    server.turns = [asking_for("Oslo", id="call_0"), asking_for("Lisbon", id="call_0")]
    agent(ask)
    page = open_report()
    assert [result for _, result in tool_calls(page)] == ["It is 4 degrees", "It is 6 degrees"]
    search(page, "agent/chat:1")
    assert [result for _, result in tool_calls(page)] == ["It is 4 degrees", "It is 6 degrees"]


def test_a_tool_call_with_no_id_links_to_the_call_with_its_arguments(server, open_report):
    cities = ("Oslo", "Lisbon")
    asked = [{"functionCall": {"name": "weather", "args": {"city": city}}} for city in cities]
    server.turns = [Verbatim({"candidates": [{"content": {"role": "model", "parts": asked}, "finishReason": "STOP"}]})]
    url, sdk = f"{server.url}/v1beta/models/g:generateContent", {"x-goog-api-client": "google-genai-sdk/1.0"}

    @agentic_function
    def gemini():
        httpx.post(url, headers=sdk, json={"contents": [{"role": "user", "parts": [{"text": "Is it warm?"}]}]})
        return [weather(city) for city in reversed(cities)]

    with agentic.instrument():
        gemini()
    page = open_report()
    assert tool_calls(page) == [['{"city": "Oslo"}', "4 degrees"], ['{"city": "Lisbon"}', "6 degrees"]]
    page.get_by_role("button", name="Go to the call").first.click()
    expect(page.locator("h2")).to_have_text("gemini/weather_1")


def test_a_turn_shows_what_is_new_and_folds_the_rest(ask, open_report):
    @agentic_function
    def chat():
        messages = []
        for turn in range(30):
            ask(messages := [*messages, user(f"Question {turn}. " + "Some words. " * 100)])
            messages.append({"role": "assistant", "content": f"Answer {turn}."})
            ask([user(f"Is turn {turn} polite?")])  # another conversation, in between

    chat()
    page = open_report()
    search(page, "chat/chat:58")
    expect(page.locator(".message:has(.new)")).to_contain_text(["Answer 28.", "Question 29."])
    expect(page.locator(".message")).to_have_count(3)
    expect(page.locator("#pane").get_by_text("Question 29.")).to_be_in_viewport()
    page.get_by_text("57 unchanged messages").click()
    expect(page.locator(".message")).to_have_count(60)
    page.get_by_role("button", name="Since chat:56").click()
    expect(page.locator("h2")).to_have_text("chat/chat:56")
    search(page, "Answer 3.")
    page.keyboard.press("Shift+Enter")
    expect(page.locator("h2")).to_have_text("chat/chat:58")
    expect(page.locator("#pane mark")).to_be_in_viewport()


def test_a_changed_system_prompt_a_changed_setting_and_dropped_messages_are_marked(ask, open_report):
    rules = "".join(f"Rule {number}.\n" for number in range(40))

    @agentic_function
    def chat():
        ask([{"role": "system", "content": rules + "Be kind."}, user("One"), user("Two")], temperature=0)
        ask([{"role": "system", "content": rules + "Be firm."}, user("Two"), user("Three")], temperature=1)

    chat()
    page = open_report()
    page.keyboard.press("End")
    expect(page.locator("del")).to_have_text(['{"temperature": 0}', "Be kind."])
    expect(page.locator("ins")).to_have_text(['{"temperature": 1}', "Be firm."])
    for text in ("40 unchanged lines", "1 message no longer sent"):
        expect(page.get_by_text(text)).to_be_visible()


@pytest.mark.parametrize("separator", ["\n", " "], ids=["lines", "one line"])
def test_a_prompt_that_grows_as_one_text_shows_its_new_end(separator, open_report):
    runtime = Runtime(lambda blocks, **options: "ok")
    history = separator.join(f"Earlier remark number {number}." for number in range(1500)) + separator
    agentic_function(lambda: [runtime.exec(history + end) for end in ("Why?", "And now?")], name="chat")()
    page = open_report()
    page.keyboard.press("End")
    expect(page.locator("ins")).to_have_text(["And now?"])
    expect(page.locator("ins")).to_be_in_viewport()


def test_a_cache_mark_that_moves_changes_no_message(server, open_report):
    def text(words, **more):
        return user([{"type": "text", "text": words, **more}])

    @agentic_function
    def chat():
        mark = {"cache_control": {"type": "ephemeral"}}
        with anthropic.Anthropic(base_url=server.url, api_key="loopback") as client, agentic.instrument():
            client.messages.create(model="m", max_tokens=9, messages=[text("One", **mark)])
            client.messages.create(model="m", max_tokens=9, messages=[text("One"), text("Two", **mark)])

    server.turns = [Verbatim(message([{"type": "text", "text": "Yes"}]))] * 2
    chat()
    page = open_report()
    page.keyboard.press("End")
    expect(page.locator(".message:has(.new) pre")).to_have_text(["Two"])
    expect(page.get_by_text("1 unchanged message")).to_be_visible()


def test_model_calls_that_fail_before_one_succeeds_count_as_errors(ask, server, open_report):
    server.turns = [Turn(status=429), Turn(status=429)]
    agentic_function(lambda: ask([user("Hi")]) and None, name="chat")()
    page = open_report()
    expect(figure(page, "Errors")).to_have_text("2")
    page.get_by_role("button", name="Next error (2)").click()
    expect(page.locator("h2")).to_have_text("chat/chat:0")
    expect(page.locator(".failure")).to_contain_text("429")


def test_a_run_that_a_model_call_ended_opens_at_that_call(ask, server, open_report):
    server.turns = [Turn(status=400)]
    with pytest.raises(openai.BadRequestError):
        agentic_function(lambda: ask([user("Hi")]), name="chat")()
    page = open_report()
    expect(page.locator("h2")).to_have_text("chat/chat:0")
    expect(figure(page, "Errors")).to_have_text("1")
