"""The support agent under `instrument()`, on each SDK and framework, alone and beside other instrumentation."""

import json

import pytest
from frameworks.cases import ALONE, BESIDE_OTHERS
from frameworks.runs import (
    COST,
    MASKED_ANSWER,
    PROMPTS,
    REPLIES,
    RESULTS,
    TOKENS,
    TOOL_CALLS,
    TOTAL_TOKENS,
    prompt_of,
    sentence_in,
    tokens_of,
    transcript,
)

from support.support_server import ANSWER, API_KEY, ORDER_KEY, THOUGHT

pytestmark = pytest.mark.frameworks
CASES = [*ALONE, *BESIDE_OTHERS]
every_case = pytest.mark.parametrize("case", CASES, ids=str)


def only(condition):
    return pytest.mark.parametrize("case", list(filter(condition, CASES)), ids=str)


@pytest.fixture
def run(case, runs):
    return runs.get(case, is_instrumented=True)


def chat_spans(run):
    spans = {span.span_id: span for span in run.spans}
    return [spans[call.span_id] for call in run.calls]


@every_case
def test_the_agent_works_as_it_does_untraced(run):
    assert run.answer == ANSWER
    assert len(run.server.requests) == 3
    assert run.warnings == []


@every_case
def test_each_request_is_one_model_call_of_the_node_that_made_it(case, run):
    assert run.callers == case.agent.instrumented_callers
    assert [call.response_id for call in run.calls] == run.server.reply_ids
    assert [call.source for call in run.calls] == ["sdk"] * 3
    assert [call.status for call in run.calls] == ["success"] * 3


@every_case
def test_the_whole_conversation_is_saved(run):
    assert [prompt_of(call) for call in run.calls] == PROMPTS
    assert [transcript(call.output) for call in run.calls] == REPLIES
    assert run.calls[-1].reply == MASKED_ANSWER


@only(lambda case: case.agent.api in ("openai.responses", "anthropic.messages"))
def test_reasoning_is_saved_apart_from_the_reply(run):
    first = run.calls[0]
    assert [part["content"] for part in first.output[0]["parts"] if part["type"] == "reasoning"] == [THOUGHT]
    assert not first.reply


@every_case
def test_a_model_call_says_how_it_was_asked(case, run):
    call, (setting, value) = run.calls[-1], case.agent.setting
    assert call.api == case.agent.api
    assert call.model == case.agent.model
    assert call.server_address == "127.0.0.1"
    assert call.settings[setting] == value
    parameters = {tool["name"]: list(tool["parameters"]["properties"]) for tool in call.tools}
    assert parameters == {"look_up_order": ["order_id"], "refund": ["order_id", "item"]}


@every_case
def test_tokens_and_cost_are_counted_once(run):
    assert [tokens_of(call.usage) for call in run.calls] == TOKENS
    assert tokens_of(run.root.usage) == TOTAL_TOKENS
    assert run.root.usage.cost == pytest.approx(COST)


@only(lambda case: len(case.others) <= 1)
def test_the_spans_tokens_add_up_to_the_total(run):
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in run.spans) == TOTAL_TOKENS[0]


@only(lambda case: not case.others)
def test_each_model_call_is_a_chat_span_under_its_node(case, run):
    callers = [node.span_id for node in run.root.walk() for _ in node.llm_calls]
    assert [span.parent for span in chat_spans(run)] == callers
    assert [span.name for span in run.spans if span.name.startswith("chat")] == [f"chat {case.agent.model}"] * 3


@only(lambda case: not case.others)
def test_a_chat_span_follows_the_genai_conventions(case, run):
    attributes, (setting, value) = chat_spans(run)[-1].attributes, case.agent.setting
    system = {"role": "system", "parts": json.loads(attributes.get("gen_ai.system_instructions", "[]"))}
    assert transcript([system, *json.loads(attributes["gen_ai.input.messages"])]) == PROMPTS[-1]
    assert transcript(json.loads(attributes["gen_ai.output.messages"])) == REPLIES[-1]
    assert attributes[f"gen_ai.request.{setting}"] == value
    assert attributes["server.address"] == "127.0.0.1"


@every_case
def test_each_tool_span_has_the_id_of_the_call_that_asked_for_it(run):
    tools = {node.span_id for node in run.root.walk() if node.kind == "tool"}
    spans = {span.attributes.get("gen_ai.tool.call.id"): span.attributes for span in run.spans if span.span_id in tools}
    assert set(spans) == set(RESULTS)
    arguments = {call_id: json.loads(span["gen_ai.tool.call.arguments"]) for call_id, span in spans.items()}
    assert arguments == {call.id: call.arguments for call in TOOL_CALLS}
    assert {call_id: sentence_in(span["gen_ai.tool.call.result"]) for call_id, span in spans.items()} == RESULTS


@every_case
def test_the_tools_are_calls_of_the_agent(case, run):
    paths = sorted(node.path for node in run.root.walk() if node.kind == "tool")
    assert paths == case.agent.instrumented_tools


@every_case
def test_both_keys_reach_the_model_and_neither_a_file_nor_a_span(run):
    assert API_KEY in str(run.server.headers[-1])
    assert ORDER_KEY in str(run.server.requests[-1])
    assert run.files_with_a_secret() == []
    assert run.spans_with_a_secret() == []
