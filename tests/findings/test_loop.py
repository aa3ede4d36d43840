"""Model-labelled runs for the rule `loop`."""

import asyncio
from contextlib import suppress

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function, step
from agentic._analysis.findings import find_all
from support.findings import findings_of, rules_of
from support.models import Turn

GEMINI = "/v1beta/models/gemini-2.5-flash:generateContent"


@agentic_function(kind="tool")
def search(query):
    return "no results"


def saying(text):
    return Runtime(lambda blocks, **options: Reply(text, Usage(input_tokens=100, output_tokens=10)), "m")


# Trouble


def test_a_model_repeats_an_undecorated_tool_with_new_ids(new_chat, logs):
    with step("agent"):
        chat = new_chat()
        for _ in range(5):
            chat.use("search", {"query": "kettle"}, "no results")
        chat.ask()
    [finding] = findings_of(logs)
    assert finding.title == "Loop: the same call was made 5 times, with the same result"
    assert finding.detail == 'search({"query":"kettle"}) → "no results"'
    assert finding.tokens == 4 * 110
    assert finding.cost > 0
    assert len(finding.calls) == 5


@pytest.mark.parametrize("period", [2, 3])
def test_a_cycle_of_several_tools(period, gpt, logs):
    with step("agent"):
        chat = gpt()
        chat.use("start", {}, "ready")
        for turn in range(3 * period + 1):
            chat.use("open", {"page": turn % period}, f"see page {(turn + 1) % period}")
        chat.ask()
    [finding] = findings_of(logs)
    assert finding.title == f"Loop: the same {period} calls were made 3 times, with the same results"


def test_parallel_calls_in_any_order_and_a_sliding_window(gpt, logs):
    with step("agent"):
        chat = gpt()
        for turn in range(4):
            pages = [1, 2] if turn % 2 else [2, 1]
            chat.ask(*[("open", {"page": page}) for page in pages])
            chat.give(*[f"page {page}" for page in pages])
            del chat.messages[1:-3]
        chat.ask()
    assert rules_of(logs) == ["loop"]


def test_a_loop_goes_on_through_a_retry(gpt, server, logs):
    with step("agent"):
        chat = gpt()
        for turn in range(5):
            server.turns += [Turn(status=429)] * (turn == 2)
            chat.use("search", {"query": "kettle"}, "no results")
        chat.ask()
    assert rules_of(logs) == ["loop", "retry"]


def test_a_conversation_that_the_provider_keeps(post, logs):
    with step("agent"):
        request = {"model": "m", "input": "Find it."}
        for turn in range(5):
            call = {"type": "function_call", "call_id": f"call_{turn}", "name": "search", "arguments": "{}"}
            post("/responses", request, {"id": f"r{turn}", "object": "response", "output": [call]})
            result = {"type": "function_call_output", "call_id": f"call_{turn}", "output": "no results"}
            request = {"model": "m", "previous_response_id": f"r{turn}", "input": [result]}
    assert rules_of(logs) == ["loop"]


def test_decorated_tools_are_named_once(gpt, logs):
    with step("agent"):
        chat = gpt()
        for _ in range(6):
            chat.ask(("search", {"query": "kettle"}))
            chat.give(search("kettle"))
        chat.ask()
    [finding] = findings_of(logs)
    assert [call.path for call in finding.calls if call.path != "agent"] == [f"agent/search_{n}" for n in range(6)]


def test_a_runtime_repeats_a_failing_tool_until_its_limit(logs):
    def look_up(order: int):
        raise KeyError(order)

    runtime = Runtime(lambda blocks, **options: Reply("", tool_calls=[{"name": "look_up", "arguments": {"order": 7}}]))
    with pytest.raises(Exception, match="max_turns"), step("agent"):
        runtime.exec("Find it.", tools=[look_up])
    [finding] = findings_of(logs)
    assert finding.rule == "loop"
    assert (finding.cost, finding.tokens) == (None, None)


def ask_gemini(post, contents, part):
    content = {"role": "model", "parts": [part]}
    post(GEMINI, {"contents": contents}, {"candidates": [{"content": content, "finishReason": "STOP"}]})
    contents.append(content)


def search_with_gemini(post, rounds):
    contents = [{"role": "user", "parts": [{"text": "Find it."}]}]
    for _ in range(rounds):
        ask_gemini(post, contents, {"functionCall": {"name": "search", "args": {"query": "kettle"}}})
        contents.append({"role": "user", "parts": [{"functionResponse": {"name": "search", "response": {"hits": 0}}}]})
    ask_gemini(post, contents, {"text": "Sorry."})


def test_tool_calls_without_ids(post, logs):
    with step("agent"):
        search_with_gemini(post, 4)
    assert rules_of(logs) == ["loop"]


def test_a_model_that_names_its_action_in_text(logs):
    runtime = saying("ACTION: search kettle")

    @agentic_function
    def decide():
        return runtime.exec("What next?")

    for ask in (decide, lambda: runtime.exec("What next?")):
        with step("agent"):
            for _ in range(5):
                ask()
                search("kettle")
        assert rules_of(logs) == ["loop"]


def test_a_conversation_that_goes_round_in_words(gpt, logs):
    with step("agent"):
        chat = gpt()
        for _ in range(6):
            chat.ask(text="Let me think.")
            chat.say("Continue.")
    assert rules_of(logs) == ["loop"]


def test_code_that_repeats_a_tool_until_it_gives_up(logs):
    with suppress(TimeoutError), step("agent"):
        for _ in range(8):
            search("kettle")
        raise TimeoutError
    assert rules_of(logs) == ["loop"]


# Sound


@pytest.mark.parametrize(
    "results",
    [["pending"] * 6 + ["finished"], [f"{percent}%" for percent in range(7)], ["same"] * 3, ["ok"] * 6],
    ids=["ends well", "changes", "a few times", "an action"],
)
def test_a_model_polls(results, gpt, logs):
    with step("agent"):
        chat = gpt()
        for result in results:
            chat.use("status", {"job": 1}, result)
        chat.ask()
    assert rules_of(logs) == []


def test_polling_in_a_run_that_has_not_ended(gpt):
    with step("agent") as root:
        chat = gpt()
        for _ in range(6):
            chat.use("status", {"job": 1}, "pending")
        assert find_all(root) == []
    assert [finding.rule for finding in find_all(root)] == ["loop"]


def test_a_model_waits_between_polls(gpt, logs):
    with step("agent"):
        chat = gpt()
        for result in ["pending"] * 5 + ["finished"]:
            chat.use("wait", {"seconds": 5}, "waited 5 seconds")
            chat.use("status", {"job": 1}, result)
        chat.ask()
    assert rules_of(logs) == []


def test_paging_and_editing_between_equal_test_runs(gpt, logs):
    with step("agent"):
        chat = gpt()
        for page in range(5):
            chat.use("list", {"page": page}, "nothing of interest")
        for number in range(5):
            chat.use("edit", {"line": number}, "edited")
            chat.use("test", {}, "1 failed")
        chat.ask()
    assert rules_of(logs) == []


def test_a_whole_conversation_is_sampled_several_times(gpt, post, logs):
    with step("vote"):
        for _ in range(5):
            chat = gpt()
            chat.ask(("search", {"query": "kettle"}))
            chat.give(search("kettle"))
            chat.ask()
        for _ in range(5):
            search_with_gemini(post, 1)
    assert rules_of(logs) == []


def test_one_prompt_is_sampled_several_times(gpt, logs):
    with step("vote"):
        for _ in range(6):
            gpt().ask(text="yes")
        for _ in range(6):
            gpt().ask(("classify", {"label": "spam"}))
        for _ in range(6):
            saying("yes").exec("Is it spam?")
    assert rules_of(logs) == []


def test_a_map_over_equal_inputs_and_a_helper(logs):
    @agentic_function
    def classify(text):
        return saying("spam").exec("Classify it.")

    @agentic_function
    def settings():
        return {"region": "eu"}

    with step("batch"):
        for _ in range(12):
            search("kettle")
        for _ in range(12):
            classify("Buy now")
            search("spam")
    assert rules_of(logs) == []
    with suppress(ValueError), step("batch"):
        for _ in range(30):
            settings()
        raise ValueError
    assert rules_of(logs) == []


def test_other_questions_with_the_same_answer(gpt, logs):
    with step("batch"):
        chat = gpt()
        for number in range(6):
            chat.say(f"Is mail {number} spam?")
            chat.ask(text="search")
            search("spam")
    assert rules_of(logs) == []


def test_equal_calls_at_the_same_time(logs):
    @agentic_function(kind="tool")
    async def fetch():
        await asyncio.sleep(0.001)
        return "page"

    @agentic_function
    async def agent():
        await asyncio.gather(*(fetch() for _ in range(8)))
        raise ValueError

    with suppress(ValueError):
        asyncio.run(agent())
    assert rules_of(logs) == []


def test_values_that_only_look_equal(gpt, logs):
    @agentic_function(kind="tool")
    def check(thing):
        return "invalid"

    with step("agent"):
        chat = gpt()
        for number in range(5):
            chat.use("log_in", {"password": f"hunter{number}-Zx81kq"}, "denied")
        chat.ask()
    assert rules_of(logs) == []

    with suppress(ValueError), step("agent"):
        for lock in [asyncio.Lock().acquire for _ in range(6)]:
            check(lock)
        raise ValueError
    assert rules_of(logs) == []

    agentic.configure(capture="none")
    with suppress(ValueError), step("agent"):
        for number in range(6):
            search(number)
        raise ValueError
    assert rules_of(logs) == []
