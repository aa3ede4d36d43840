"""What a run's page makes of Markdown, JSON, media and the providers' own blocks."""

import io
import json
import wave

import anthropic
import openai
import pytest

import agentic
from agentic import Runtime, agentic_function
from support.models import Turn, Verbatim, completion, message
from support.pages import EVIL, PLACES, expect, figure, row, search
from support.pictures import data_url, encoded, png

pytestmark = pytest.mark.service

MARKDOWN = f"""## Plan {EVIL}

Pay **now**, see [the terms](https://example.invalid/terms) or [this](javascript:console.log(1)).
![pixel](https://example.invalid/pixel.png) <img src="https://example.invalid/tag.png">

[//]: # (a hidden order)

| item | price |
|---|--:|
| `{EVIL}` | 39 |

```"><img>
{EVIL}
```"""


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="loopback") as client, agentic.instrument():
        yield client


def record(function):
    decorated = agentic_function(function, name="agent")
    decorated()
    return decorated.context


def chat(client, *messages):
    return client.chat.completions.create(model="m", messages=list(messages)).choices[0].message.content


def response(id, *output):
    return Verbatim({"id": id, "object": "response", "status": "completed", "model": "m", "output": list(output)})


def sound():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(b"\0\1" * 4000)
    return file.getvalue()


def click_position(figure):
    """Where a picture's mark is, in hundredths of the picture's width and height."""
    mark = figure.locator(".click").bounding_box()
    picture = figure.locator("img").bounding_box()
    x = (mark["x"] + mark["width"] / 2 - picture["x"]) / picture["width"]
    y = (mark["y"] + mark["height"] / 2 - picture["y"]) / picture["height"]
    return round(100 * x), round(100 * y)


@pytest.mark.parametrize("place", PLACES)
def test_markdown_is_rendered_with_no_html_of_the_users_and_a_switch_shows_it_raw(place, show, client, server):
    server.turns = [Turn((MARKDOWN,))]
    page = show(record(lambda: chat(client, {"role": "user", "content": "Hi"})), place)
    reply = page.locator(".message.assistant")
    expect(reply.locator("h4")).to_contain_text("Plan </script><!--<script><img src=x")
    expect(page.locator(".answer strong")).to_have_text("now")
    expect(reply.locator("td")).to_have_text([EVIL, "39"])
    expect(reply.locator("td").last).to_have_css("text-align", "right")
    for text in ("[this](javascript:console.log(1))", "a hidden order", '<img src="https://example.invalid/tag.png">'):
        expect(reply).to_contain_text(text)
    links = reply.locator("a").evaluate_all("links => links.map((link) => [link.href, link.rel])")
    addresses = [] if place == "notebook" else ["terms", "pixel.png"]
    assert links == [[f"https://example.invalid/{each}", "noopener noreferrer"] for each in addresses]
    assert page.locator("img, #pane script").count() == 0

    page.get_by_role("button", name="Raw text").click()
    assert reply.locator("pre").text_content() == MARKDOWN
    page.get_by_role("tree").press("r")
    search(page, "Pay now")
    expect(page.locator(".answer strong")).to_be_visible()
    search(page, "example.invalid/terms")  # which only the raw text shows
    expect(page.locator("#pane mark").first).to_be_in_viewport()


def test_a_reply_in_json_and_a_large_state_fold_and_leave_the_conversation_in_view(show, client, server):
    server.turns = [Turn((json.dumps({"verdict": EVIL, "steps": [{"n": n} for n in range(300)]}),))]
    state = {EVIL: [{"id": n, "items": ["kettle", "mug"]} for n in range(200)], "notes": "word " * 500}
    agent = agentic_function(lambda state: chat(client, {"role": "user", "content": "Hi"}) and None, name="agent")
    agent(state)
    page = show(agent.context)
    expect(page.get_by_role("heading", name="Conversation")).to_be_in_viewport()
    reply = page.locator(".message.assistant .json")
    assert reply.inner_text() == f'{{\n  "verdict": "{EVIL}",\n  "steps": [300 items]\n}}'
    assert "monospace" in reply.evaluate("element => getComputedStyle(element).fontFamily")

    arguments = page.locator(".members .json")
    arguments.get_by_role("button", name="Unfold").press("Enter")
    expect(arguments).to_contain_text('"id": 20')
    arguments.get_by_role("button", name="162 more").click()
    expect(arguments).to_contain_text('"id": 120')
    arguments.get_by_role("button", name="Fold", exact=True).first.click()
    expect(arguments).not_to_contain_text('"id"')
    search(page, '"id": 177')
    expect(page.locator("#pane mark").first).to_be_in_viewport()


@pytest.mark.parametrize("form", ["{}", "The shop says: {}"], ids=["alone", "in a text"])
def test_a_name_is_found_in_a_result_that_was_sent_as_escaped_json(form, show, client):
    call = {"id": "c", "type": "function", "function": {"name": "find", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "c", "content": form.format(json.dumps({"name": "Müller 😀"}))}
    page = show(record(lambda: chat(client, {"role": "assistant", "tool_calls": [call]}, result)))
    for query in ("Müller", "MÜLLER 😀", "M\\u00fcller"):
        search(page, query)
        expect(page.get_by_role("status")).to_have_text("1 of 1")
        expect(page.locator(".tool-call mark")).to_be_in_viewport()


@pytest.mark.parametrize("place", PLACES)
def test_a_computer_call_is_named_joined_to_its_result_and_marked_on_its_screenshot(place, show, client, server):
    action = {"type": "click", "button": EVIL, "x": 50, "y": 150}
    server.turns = [response("r1", {"type": "computer_call", "call_id": "c1", "action": action}), response("r2")]
    before = {"role": "user", "content": [{"type": "input_image", "image_url": data_url(png(1, side=200))}]}
    after = {"type": "computer_screenshot", "image_url": data_url(png(2, side=100))}

    def agent():
        client.responses.create(model="m", input=[before])
        result = {"type": "computer_call_output", "call_id": "c1", "output": after}
        client.responses.create(model="m", previous_response_id="r1", input=[result])

    page = show(record(agent), place)
    for index in range(3):  # the whole conversation, the turn that asks, and the turn that brings the result
        page.get_by_role("treeitem").nth(index).click()
        call = page.locator(".tool-call")
        expect(call.locator(".tool-name b")).to_have_text("computer")
        call.scroll_into_view_if_needed()
        expect(call.locator("figcaption").first).to_have_text("click at 50, 150")
        assert click_position(call.locator("figure").first) == (25, 75)
        expect(call.locator("img").nth(1)).to_have_js_property("naturalWidth", 100)
        expect(call).to_contain_text(EVIL)
    expect(page.locator(".request-field .changed")).to_have_count(0)
    call.locator("img").first.click()
    expect(page.locator("dialog .click")).to_be_visible()
    page.locator("dialog").press("Escape")
    expect(page.locator("dialog")).to_have_count(0)


def test_anthropics_click_is_scaled_to_the_screen_and_its_citations_are_listed(show, server):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(png(side=200))}}
    citations = [
        {"type": "web_search_result_location", "url": "javascript:console.log(1)", "title": EVIL, "cited_text": "Q1"},
        {"type": "char_location", "document_title": "Terms", "cited_text": EVIL},
    ]
    click = {"action": "left_click", "coordinate": [10, 90]}
    blocks = [
        {"type": "text", "text": "It is **very "},
        {"type": "text", "text": "late**.", "citations": citations},
        {"type": "tool_use", "id": "t", "name": "computer", "input": click},
    ]
    server.turns = [Verbatim(message(blocks))]
    tools = [{"type": "computer_20250124", "name": "computer", "display_width_px": 100, "display_height_px": 100}]
    request = {"model": "m", "max_tokens": 9, "tools": tools, "messages": [{"role": "user", "content": [picture]}]}
    with anthropic.Anthropic(base_url=server.url, api_key="loopback") as client, agentic.instrument():
        page = show(record(lambda: client.messages.create(**request) and None))
    expect(page.locator(".message strong")).to_have_text("very late")
    expect(page.locator(".sources li")).to_contain_text([EVIL, "Terms"])
    expect(page.locator(".sources .quote")).to_have_text(["Q1", EVIL])
    assert page.locator(".sources a").count() == 0
    expect(page.locator(".click")).to_be_attached()
    assert click_position(page.locator(".tool-call figure")) == (10, 90)


def test_speakers_citations_and_a_functions_result_under_a_previous_response_are_shown(show, client, server):
    cited = {"type": "url_citation", "url_citation": {"url": "https://example.invalid/a", "title": EVIL}}
    asked = {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": "{}"}
    server.turns = [Verbatim(completion({"content": "Yes", "annotations": [cited]})), response("r1", asked)]
    server.turns.append(response("r2"))

    def agent():
        chat(client, {"role": "user", "name": EVIL, "content": "Hi"})
        client.responses.create(model="m", input="Is it warm?")
        result = {"type": "function_call_output", "call_id": "c1", "output": EVIL}
        client.responses.create(model="m", previous_response_id="r1", input=[result])

    page = show(record(agent))
    expect(page.locator(".message.user")).to_contain_text("Is it warm?")
    expect(page.locator(".tool-call pre")).to_have_text(["{}", EVIL])
    search(page, "agent/chat:1")
    expect(page.locator(".tool-call pre")).to_have_text(["{}", EVIL])
    search(page, "agent/chat:0")
    expect(page.locator(".speaker")).to_have_text(EVIL)
    expect(page.get_by_role("link", name=EVIL)).to_have_attribute("href", "https://example.invalid/a")


@pytest.mark.parametrize("place", PLACES)
def test_a_sound_plays(place, show):
    page = show(record(sound), place)
    page.locator("h2").click()  # a browser plays nothing before the reader has done something
    played = "audio => new Promise((end) => { audio.onended = () => end(audio.currentTime); audio.play(); })"
    assert page.locator("audio").evaluate(played) == 0.5


def test_a_report_without_media_says_what_it_lacks(open_report):
    record(png)
    expect(open_report().locator("figcaption")).to_contain_text("not in this file; --media")


def test_replies_that_were_cut_filtered_or_refused_say_so_and_the_findings_link_to_them(show, client, server):
    server.turns = [Turn((f"It is {EVIL}",), "length"), Turn(ending="content_filter"), Turn((EVIL,), "refusal")]
    page = show(record(lambda: [chat(client, {"role": "user", "content": word}) for word in ("A", "B", "C")]))
    expect(page.locator("#rows .tag")).to_have_text(["cut", "filtered", "refused"])
    endings = [("cut", "token limit"), ("filtered", "content filter"), ("refused", f"Refusal{EVIL}")]
    for number, (word, notice) in enumerate(endings):
        page.locator("#findings").get_by_role("button", name=f"chat:{number}").click()
        expect(page.locator("#pane .badge")).to_have_text(word)
        expect(page.locator("#pane .notice")).to_contain_text(notice)
    page.locator("#findings li summary").filter(has_text="refused").click()
    expect(page.locator("#findings [open] pre").filter(has_text="<img src=x").last).to_be_visible()
    assert page.locator("img").count() == 0


def test_a_tool_that_succeeds_on_its_retry_is_not_drawn_as_failed(show, client, server):
    call = {"id": "c", "type": "function", "function": {"name": "fetch", "arguments": '{"order": 7}'}}
    server.turns = [Verbatim(completion({"content": None, "tool_calls": [call]}, "tool_calls"))]
    errors = [TimeoutError(EVIL)]

    @agentic_function(kind="tool")
    def fetch(order):
        if errors:
            raise errors.pop()
        return "found"

    def agent():
        chat(client, {"role": "user", "content": "Hi"})
        try:
            fetch(7)
        except TimeoutError:
            result = {"role": "tool", "tool_call_id": "c", "content": fetch(7)}
        chat(client, {"role": "assistant", "tool_calls": [call]}, result)

    page = show(record(agent))
    expect(row(page, "TimeoutError")).to_contain_text("retried")
    for path in ("agent", "agent/chat:0"):
        search(page, path)
        expect(page.locator(".tool-call:not(.error)")).to_contain_text("attempt 2")
    page.get_by_role("button", name="Go to the call").click()
    expect(page.locator("h2")).to_have_text("agent/fetch_1")


def test_scores_with_long_fractions_can_all_be_read_in_a_window_of_960_pixels(show):
    scores = {"helpful": 2 / 3, "faithfulness": 0.123456789012, "answer_relevance": 1234.56789, "<img>": 1.23456789e-5}

    def agent():
        Runtime(lambda blocks, **options: "ok").exec("Hi")
        for name, value in scores.items():
            agentic.score(name, value)

    with agentic.session("s" * 40, user="u" * 40):
        page = show(record(agent))
    for width in (960, 420):
        page.set_viewport_size({"width": width, "height": 800})
        for name, text in zip(scores, ["0.667", "0.123", "1234.6", "0.0000123"], strict=True):
            expect(figure(page, name)).to_have_text(text)
            expect(figure(page, name)).to_be_in_viewport(ratio=1)


def test_a_notebooks_frame_takes_the_notebooks_theme(page):
    page.set_content("<body style='background: #111'>" + record(lambda: None)._repr_html_())
    body = page.frame_locator("iframe").locator("body")
    expect(body).to_have_css("background-color", "rgb(20, 23, 28)")
    page.emulate_media(color_scheme="dark")
    page.evaluate("document.body.style.background = 'white'")
    expect(body).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_graph_opens_with_the_conversation_of_its_nodes_and_previews_their_messages(show, client, server):
    server.turns = [Turn((EVIL,)), Turn(("A tool's own answer",))]

    @agentic_function
    def model():
        return {"messages": [{"role": "ai", "content": chat(client, {"role": "user", "content": "Hi"})}]}

    @agentic_function(kind="tool")
    def summarize():
        chat(client, {"role": "user", "content": "Sum up"})
        return {"messages": [{"role": "ai", "content": "", "tool_calls": [{"name": "refund"}]}]}

    graph = agentic_function(lambda: [model(), summarize()][0], name="graph", kind="agent")
    graph()
    page = show(graph.context)
    expect(page.locator("#pane h3").first).to_contain_text("Conversation")
    expect(page.locator(".message pre")).to_have_text(["Hi", EVIL])
    expect(row(page, "graph").locator(".preview")).to_have_text(EVIL)
    expect(row(page, "summarize").locator(".preview")).to_have_text("refund()")
