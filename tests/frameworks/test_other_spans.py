"""The support agent without `instrument()`, where only other instrumentation sees its model calls."""

import pytest
from frameworks.cases import BESIDE_OTHERS
from frameworks.runs import PROMPTS, REPLIES, TOKENS, prompt_of, tokens_of, transcript

from support.support_server import ANSWER

pytestmark = pytest.mark.frameworks
every_case = pytest.mark.parametrize("case", BESIDE_OTHERS, ids=str)


@pytest.fixture
def run(case, runs):
    return runs.get(case, is_instrumented=False)


def reported_tokens(case):
    """Traceloop adds the one output token that a stream opens with to the stream's final count."""
    if case.others == ("traceloop",) and "streamed" in case.agent.function:
        return [(given, cached, written + 1) for given, cached, written in TOKENS]
    return TOKENS


@every_case
def test_the_agent_works_as_it_does_untraced(run):
    assert run.answer == ANSWER
    assert run.warnings == []


@every_case
def test_each_request_is_one_model_call_of_the_node_that_made_it(case, run):
    assert run.callers == case.agent.callers
    assert [call.source for call in run.calls] == ["span"] * 3
    assert [call.model for call in run.calls] == [case.agent.model] * 3


@every_case
def test_tokens_are_counted_once(case, run):
    expected = reported_tokens(case)
    assert [tokens_of(call.usage) for call in run.calls] == expected
    assert tokens_of(run.root.usage) == tuple(map(sum, zip(*expected, strict=True)))


@pytest.mark.parametrize("case", [case for case in BESIDE_OTHERS if case.others != ("anthropic_own",)], ids=str)
def test_the_conversation_is_saved_if_any_span_carries_it(run):
    assert [prompt_of(call) for call in run.calls] == PROMPTS
    assert [transcript(call.output) for call in run.calls] == REPLIES


@every_case
def test_no_reply_from_a_span_becomes_a_raw_reply(run):
    assert len(run.calls) == 3
    assert [node.path for node in run.root.walk() if node.raw_reply is not None] == []


@every_case
def test_neither_key_is_in_a_file_or_a_span(run):
    assert run.files_with_a_secret() == []
    assert run.spans_with_a_secret() == []
