"""`Runtime` runs the tools that a model calls."""

import asyncio
import threading

import pytest

import agentic
from agentic import Reply, Runtime, agentic_function
from support import saved
from support.tool_models import Said, calls

KEY = "sk-ant-api03-Zx8Qw3Er7Ty1Ui5Op9As2Df6Gh0Jk4Lz"


def add(a: int, b: int = 1):
    """Add two numbers."""
    return a + b


def fail():
    raise PermissionError(f"bad key {KEY}")


def run(model, way="exec", **arguments):
    """The tree of an agent that asks once."""
    agent = agentic_function(lambda: model.ask(way, "Go.", **arguments), name="agent")
    agent()
    return agent.context


def on_disk(logs):
    agentic.flush()
    return "".join(path.read_text(encoding="utf-8") for path in logs.glob("2*"))


def test_parallel_calls_run_and_each_outcome_goes_back_to_the_model(model, way, logs):
    asked = calls(("add", {"a": 2, "b": "3"}), ("add", {"a": "two"}), ("fail", {}), ("launch", {}))
    model.says(asked, "Five.")
    root = run(model, way, tools=[add, fail])
    assert root.output == "Five."
    assert list(model.results().values()) == [
        "5",
        "Error: ArgumentError: a: Input should be a valid integer, unable to parse string as an integer",
        "Error: PermissionError: bad key [redacted]",
        "Error: UnknownToolError: there is no tool 'launch'. The tools are add, fail",
    ]
    nodes = sorted(agentic.load(*saved(logs)).children, key=lambda node: int(node.record.tool_call_id[3:]))
    assert [node.record.tool_call_id for node in nodes] == [id for id, _, _ in asked.calls]
    assert [(node.name, node.kind, node.status) for node in nodes] == [
        ("add", "tool", "success"),
        ("add", "tool", "error"),
        ("fail", "tool", "error"),
        ("unknown_tool", "tool", "error"),
    ]
    assert [[each["role"] for each in call.messages] for call in root.llm_calls] == [
        ["user"],
        ["user", "assistant", "tool"],
    ]


def test_past_the_turn_limit_it_raises_and_the_last_calls_are_not_run(model, way):
    model.says(calls(("add", {"a": 1})), calls(("add", {"a": 2})), "Done.")
    history = []
    with pytest.raises(agentic.TurnLimitError, match="after 2 requests"):
        model.ask(way, "Go.", tools=[add], history=history, max_turns=2)
    assert model.ask(way, "", tools=[add], history=history) == "Done."
    assert list(model.results().values()) == ["2", "This call was not run."]


def test_a_tool_is_an_execute_tool_span_with_its_calls_id(chat, collector):
    agentic.configure(endpoint=collector.url)
    chat.says(Said(calls=[("abc", "add", {"a": 1})]), "Two.")
    run(chat, tools=[add])
    assert agentic.flush()
    assert collector.names() == ["agent", "chat m", "chat m", "execute_tool add"]
    (span,) = [span for span in collector.spans if span.name == "execute_tool add"]
    assert span.attributes["gen_ai.tool.call.id"] == "abc"


def test_a_stream_yields_the_text_of_every_turn(model):
    model.says(calls(("add", {"a": 1}), text="Adding. "), "Two.")
    assert list(model.runtime.stream("Go.", tools=[add]))[-1].endswith("o.")
    model.says(calls(("add", {"a": 1}), text="Adding. "), "Two.")
    assert model.ask("async_stream", "Go.", tools=[add]) == "Adding. Two."


def test_async_and_plain_tools_of_one_reply_run_together(chat):
    meeting = threading.Barrier(3, timeout=20)

    def plain():
        return meeting.wait() >= 0

    async def waiting():
        return await asyncio.to_thread(plain)

    chat.says(calls(("plain", {}), ("waiting", {}), ("plain", {})), "Met.")
    run(chat, "async_exec", tools=[plain, waiting])
    assert list(chat.results().values()) == ["true"] * 3


def test_a_result_reaches_the_model_whole_and_is_recorded_redacted(model, logs):
    text = f"{KEY} " + "é" * 2_000_000

    def read():
        return text

    def account():
        return {"password": "hunter22", "file": "caf\udce9"}

    model.says(calls(("read", {}), ("account", {})), "Seen.")
    run(model, tools=[read, account])
    first, second = model.results().values()
    assert first == text
    assert second.startswith('{"password": "hunter22", "file": "caf')
    assert KEY not in on_disk(logs)
    assert "hunter22" not in on_disk(logs)


@pytest.mark.parametrize("options", [{"capture": False}, {"redact": ["content", "return"]}], ids=str)
def test_what_a_tools_decorator_keeps_secret_is_in_no_record_of_the_conversation(model, options, logs, collector):
    agentic.configure(endpoint=collector.url)

    @agentic_function(**options)
    def diagnose(content: str):
        return {"finding": "gout"}

    model.says(calls(("diagnose", {"content": "sore toe"})), "Rest.", "Again: rest.")
    history = []
    with agentic.instrument():
        run(model, tools=[diagnose], history=history)
        later = run(model, history=history)
    assert list(model.results().values()) == ['{"finding": "gout"}']
    assert "Rest." in str(later.llm_calls[0].messages)
    recorded = on_disk(logs) + str(collector.spans)
    assert "gout" not in recorded
    assert "sore toe" not in recorded


class NeedsApproval(Exception):
    pass


def test_a_pause_passes_through_and_a_retry_repeats_no_effect(model, way):
    agentic.configure(control_flow=[NeedsApproval])
    done, approved = [], []

    def book():
        done.append("book")

    def pay():
        if not approved:
            raise NeedsApproval
        done.append("pay")

    model.says(calls(("book", {}), ("pay", {})), calls(("pay", {})), "Paid.")
    history = []
    with pytest.raises(NeedsApproval):
        model.ask(way, "Go.", tools=[book, pay], history=history)
    approved.append(True)
    assert model.ask(way, "Approved.", tools=[book, pay], history=history) == "Paid."
    assert list(model.results().values()) == ["null", "This call was not run.", "null"]
    assert done == ["book", "pay"]


def test_an_agent_that_is_paused_after_its_own_tools_ran_is_not_called_unrun(chat):
    agentic.configure(control_flow=[NeedsApproval])

    def pay():
        raise NeedsApproval

    def clerk():
        return chat.runtime.exec("Settle it.", tools=[add, pay])

    responses = []
    for inner in (calls(("pay", {})), calls(("add", {"a": 1}), ("pay", {}))):
        chat.says(calls(("clerk", {})), inner)
        history = []
        with pytest.raises(NeedsApproval):
            chat.runtime.exec("Go.", tools=[clerk], history=history)
        responses.append(history[-1]["parts"][0]["response"])
    assert responses == [
        "This call was not run.",
        "This call was not run to its end, so it may have had part of its effect.",
    ]


def test_cancelling_keeps_the_finished_results_and_says_which_call_was_interrupted(chat):
    async def main():
        async def quick():
            return "kept"

        async def slow():
            task.cancel()
            await asyncio.sleep(60)

        task = asyncio.create_task(chat.runtime.async_exec("Go.", tools=[quick, slow], history=history))
        await task

    chat.says(calls(("quick", {}), ("slow", {})))
    history = []
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert [part["response"] for part in history[-1]["parts"]] == [
        "kept",
        "This call was not run to its end, so it may have had part of its effect.",
    ]


def test_a_call_that_the_token_limit_cut_short_is_not_run(model):
    model.says(calls(("add", {"a": 1}), ("add", {"a": 2}), is_cut=True), "Sorry.")
    run(model, tools=[add])
    first, second = model.results().values()
    assert first == "2"
    assert second.startswith("This call was not run: the reply reached its token limit")


def test_arguments_that_are_no_json_are_an_error_and_do_not_spoil_the_next_request(chat):
    chat.says(calls(("add", '{"a": 1')), "Sorry.")
    run(chat, tools=[add])
    assert "Invalid JSON" in str(chat.results())
    assert chat.server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


def test_missing_and_repeated_ids_are_replaced(chat):
    chat.says(Said(calls=[("0", "add", {"a": 1}), (None, "add", {"a": 2})]), Said(calls=[("0", "add", {"a": 3})]), "OK")
    run(chat, tools=[add])
    assert list(chat.results().values()) == ["2", "3", "4"]


def test_a_custom_call_gets_only_the_arguments_that_are_used_and_may_call_tools():
    seen = []

    def call(blocks, model, response_format, **more):
        seen.append(sorted(more))
        if "tools" not in more:
            return "plain"
        last = more["messages"][-1]["parts"][0]
        return (
            str(last["response"])
            if "response" in last
            else Reply("", tool_calls=[{"name": "add", "arguments": '{"a": 4}'}])
        )

    agent = agentic_function(lambda **more: Runtime(call).exec("Go.", **more))
    assert [agent(), agent(history=[]), agent(options={"seed": 1}), agent(tools=[add])] == ["plain"] * 3 + ["5"]
    assert seen == [[], ["messages"], ["options"], ["messages", "tools"], ["messages", "tools"]]
    assert agent.context.llm_calls[0].output[0]["parts"][0]["arguments"] == {"a": 4}


def test_a_streams_tools_belong_to_the_call_that_began_it(chat):
    chat.says(calls(("add", {"a": 1})), "Two.")
    reader = agentic_function(list, name="reader")
    agent = agentic_function(lambda: reader(chat.runtime.stream("Go.", tools=[add])))
    agent()
    assert [child.name for child in agent.context.children] == ["reader", "add"]
    assert len(agent.context.llm_calls) == 2


def test_an_async_stream_that_is_dropped_ends_quietly_with_its_loop(warnings):
    class Streaming(Runtime):  # an SDK's own generators may collide as the loop closes them, with or without us
        async def _async_stream(self, blocks, **more):
            try:
                yield "Hello"
            finally:
                await asyncio.sleep(0)
                closed.append(True)

    async def main():
        kept.append(Streaming().async_stream("Go.", tools=[add], history=history))
        return await anext(kept[0])

    kept, history, closed = [], [], []
    assert asyncio.run(main()) == "Hello"
    assert (history, closed, warnings()) == ([], [True], [])


def test_a_later_call_by_hand_does_not_get_the_id_of_the_models_call(chat):
    tool = agentic_function(add, kind="tool")
    chat.says(Said(calls=[("abc", "add", {"a": 1})]), "Two.")
    agent = agentic_function(lambda: (chat.runtime.exec("Go.", tools=[tool]), tool(1)))
    agent()
    assert [node.record.tool_call_id for node in agent.context.children] == ["abc", ""]
