"""Recorded text on a run's page: it stays text, it is shown as it is, and all of it can be found."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import openai
import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import lines, saved
from support.models import Verbatim, completion
from support.pages import EVIL, expect, figure, row, search

pytestmark = pytest.mark.service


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


FIELDS = [
    *["service", "session", "user", "metadata", "name", "doc", "key", "argument", "output", "error", "stack"],
    *["annotation", "logger", "log", "score", "comment", "model", "system", "question", "tool", "setting"],
    *["reasoning", "reply", "call", "id", "parameter", "result", "failure", "reason"],
]


def record_every_field(server, text):
    """A run in which each field that can hold text has `text(field)`."""
    agentic.configure(service_name=text("service"))
    log = logging.Logger(text("logger"))
    log.addHandler(agentic.LogHandler())
    arguments = json.dumps({"a": text("parameter")})
    call = {"id": text("id"), "type": "function", "function": {"name": text("call"), "arguments": arguments}}
    said = {"content": text("reply"), "reasoning_content": text("reasoning"), "tool_calls": [call]}
    server.turns = [Verbatim(completion(said, text("reason")))]

    def refuse(blocks, **options):
        raise ConnectionError(text("failure"))

    def fail():
        raise ValueError(text("error")) from OSError(text("stack"))

    def work(value):
        agentic.annotate(note=text("annotation"))
        agentic.score(text("score"), 1, text("comment"))
        log.warning(text("log"))
        messages = [{"role": "system", "content": text("system")}, {"role": "user", "content": text("question")}]
        tools = [{"type": "function", "function": {"name": "t", "description": text("tool")}}]
        with openai.OpenAI(base_url=server.url, api_key="loopback") as client, agentic.instrument():
            client.chat.completions.create(model=text("model"), messages=messages, tools=tools, stop=text("setting"))
            messages += [{"role": "assistant", **said}]
            messages += [{"role": "tool", "tool_call_id": text("id"), "content": text("result")}]
            client.chat.completions.create(model="m", messages=messages)
        with suppress(ConnectionError):
            Runtime(refuse).exec("Hi", context="")
        with suppress(ValueError):
            agentic_function(fail)()
        return text("output")

    work.__doc__, work.__name__ = text("doc"), text("name").replace("/", "")
    with agentic.session(text("session"), user=text("user"), plan=text("metadata")):
        agentic_function(work)({text("key"): text("argument")})


@pytest.mark.parametrize("form", [EVIL, "C:\\Users\\new", "İß \u202egnp"], ids=["html", "backslashes", "unicode"])
def test_hostile_text_in_any_field_is_found_and_shown_as_text(form, server, open_report):
    record_every_field(server, lambda field: f"{form}[{field}]")
    page = open_report()
    for field in FIELDS:
        text = f"{form}[{field}]".replace("/", "") if field == "name" else f"{form}[{field}]"
        search(page, text)
        hit = page.locator("#pane mark").filter(has_text=text.replace("\u202e", "\\u202e"))
        expect(hit.first).to_be_in_viewport()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 3)


def test_a_hit_is_shown_even_far_into_a_long_value(open_report):
    haystack = agentic_function(lambda size: "hay\n" * size + "needle" + "\nhay" * 50, name="haystack")
    agentic_function(lambda: len([haystack(2000), haystack(60_000)]), name="top")()
    page = open_report()
    page.keyboard.type("/NEEDLE")
    for number in range(2):
        expect(page.locator("h2")).to_have_text(f"top/haystack_{number}")
        expect(page.locator("#pane mark")).to_be_in_viewport()
        expect(page.get_by_role("status")).to_have_text(f"{number + 1} of 2")
        page.keyboard.press("Enter")


def test_a_value_that_several_calls_share_is_found_in_each_and_shown_whole(open_report):
    step = agentic_function(lambda notes: None, name="step")
    notes = [f"note {number} " + "x" * 100 for number in range(30)]
    agentic_function(lambda: [step(notes[:20]), step(notes), step(notes[10:])], name="top")()
    page = open_report()
    for text, found in [("note 3 ", "1 of 2"), ("note 15 ", "1 of 3"), ("repeated", "0 found"), ("note 25 ", "1 of 2")]:
        search(page, text)
        expect(page.get_by_role("status")).to_have_text(found)
    page.get_by_role("button", name="Next match").click()
    assert json.loads(page.locator(".members td").inner_text()) == notes[10:]


def test_a_file_whose_references_would_fill_the_memory_still_opens(open_report, logs):
    step = agentic_function(lambda: None, name="step")
    agentic_function(lambda: [step() for _ in range(21)] and None, name="top")()
    root, *steps = lines(*saved(logs))
    for number, call in enumerate(steps):
        refs = [[at, number, 0, 2 ** (number - 1)] for at in (0, 1)] if number else []
        call.update(
            output=[0, 0] if number else ["x" * 1000], repeats=[{"id": number + 1, "path": ["output"], "refs": refs}]
        )
    Path("crafted.jsonl").write_text("".join(json.dumps(call) + "\n" for call in [root, *steps]))
    page = open_report("crafted.jsonl")
    search(page, "top/step_20")
    expect(page.locator("#pane")).to_contain_text("expands to more than 128 MiB")


def test_values_are_shown_as_they_are(open_report):
    agentic.configure(prices={"m": {"input": 1, "output": 1}})

    @agentic_function
    def show(counts, code, nested):
        Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=30)), "m").exec("Hi")
        return "invoice\u202egnp.exe"

    show({"30": 1, "4": 1.0}, "def f():\n    pass", {"sql": "SELECT 1\nFROM t"})
    page = open_report()
    counts, code, nested = page.locator(".members td").all_inner_texts()
    assert (counts, code) == ('{"30": 1, "4": 1.0}', "def f():\n    pass")
    assert nested == '{\n  "sql": "SELECT 1\n    FROM t"\n}'
    expect(figure(page, "Cost")).to_have_text("$0.00003")
    expect(row(page, "show")).to_contain_text("invoice\\u202egnp.exe")


def test_a_cost_that_is_partly_unknown_says_so(open_report):
    agentic.configure(prices={"m": {"input": 1000, "output": 1}})
    runtime = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=2000)))
    agentic_function(lambda: [runtime.exec("Hi", model=model) for model in ("m", "unpriced")])()
    page = open_report()
    expect(figure(page, "Cost")).to_have_text("≥$2.00")
    expect(page.locator("#rows .cost")).to_have_text(["≥$2.00", "$2.00", "?"])
    expect(figure(page, "Note")).to_have_text("No price is known for unpriced.")
    page.keyboard.press("End")
    expect(figure(page, "Cost", "#pane")).to_have_text("unknown")


def test_missing_tokens_and_an_estimate_are_marked(open_report):
    counting = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=400)), "gpt-4o")
    silent = Runtime(lambda blocks, **options: "ok", "silent")
    agentic_function(lambda: [counting.exec("Hi"), silent.exec("Hi")], kind="retriever")()
    page = open_report()
    expect(figure(page, "Tokens")).to_have_text("≥400")
    expect(page.locator("#rows .cost")).to_have_text(["≥~$0.001", "~$0.001", "?"])
    expect(figure(page, "Note")).to_have_text("Token counts are missing for silent. A cost with ~ is an estimate.")
    expect(page.locator("#rows .kind.retriever")).to_have_count(1)


def test_a_run_whose_models_counted_nothing_has_no_empty_columns(open_report):
    agentic_function(lambda: Runtime(lambda blocks, **options: "ok").exec("Hi"))()
    page = open_report()
    expect(figure(page, "Cost")).to_have_text("unknown")
    expect(page.locator("#columns .tokens")).to_be_hidden()
