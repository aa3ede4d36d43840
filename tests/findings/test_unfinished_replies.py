"""Model-labelled runs for the rules `cut_reply`, `filtered_reply` and `refusal`."""

import pytest

from agentic import step
from support.findings import findings_of, rules_of
from support.models import Turn, completion, message

HI = [{"role": "user", "content": "Hi"}]
TEXT = "The order has"
CHAT = ("/chat/completions", {"model": "m", "messages": HI})
MESSAGES = ("/v1/messages", {"model": "m", "max_tokens": 100, "messages": HI})
RESPONSES = ("/responses", {"model": "m", "input": "Hi"})
GEMINI = ("/v1beta/models/m:generateContent", {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]})
CONVERSE = ("/model/m/converse", {"messages": [{"role": "user", "content": [{"text": "Hi"}]}]})
ONLY_THOUGHT = {
    "candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}],
    "usageMetadata": {"promptTokenCount": 15, "thoughtsTokenCount": 2},
}


def response(content, reason=None):
    output = [{"type": "message", "role": "assistant", "content": [content]}]
    ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {"status": "completed"}
    return {"id": "r", "object": "response", "output": output, **ending}


def candidate(reason):
    return {"candidates": [{"content": {"role": "model", "parts": [{"text": TEXT}]}, "finishReason": reason}]}


def conversed(reason):
    return {"output": {"message": {"role": "assistant", "content": [{"text": TEXT}]}}, "stopReason": reason}


@pytest.mark.parametrize(
    ("target", "body", "rules"),
    [
        (CHAT, completion({"content": TEXT}, "length"), ["cut_reply"]),
        (CHAT, completion({"content": None}, "content_filter"), ["filtered_reply"]),
        (CHAT, completion({"refusal": "I can't."}), ["refusal"]),
        (CHAT, completion({"content": 'The word "refusal" means no.', "refusal": None}), []),
        (MESSAGES, message([{"type": "text", "text": TEXT}], "max_tokens"), ["cut_reply"]),
        (MESSAGES, message([], "refusal"), ["refusal"]),
        (MESSAGES, message([{"type": "text", "text": TEXT}], "stop_sequence"), []),
        (MESSAGES, message([{"type": "text", "text": TEXT}], "pause_turn"), []),
        (RESPONSES, response({"type": "output_text", "text": TEXT}, "max_output_tokens"), ["cut_reply"]),
        (RESPONSES, response({"type": "output_text", "text": TEXT}, "content_filter"), ["filtered_reply"]),
        (RESPONSES, response({"type": "refusal", "refusal": "I can't."}), ["refusal"]),
        (GEMINI, candidate("MAX_TOKENS"), ["cut_reply"]),
        (GEMINI, candidate("SAFETY"), ["filtered_reply"]),
        (GEMINI, {"promptFeedback": {"blockReason": "SAFETY"}}, ["filtered_reply"]),
        (GEMINI, candidate("STOP"), []),
        (GEMINI, ONLY_THOUGHT, ["cut_reply"]),
        (CHAT, {"error": {"code": "content_filter", "message": "It was filtered."}}, ["filtered_reply"]),
        (CONVERSE, conversed("max_tokens"), ["cut_reply"]),
        (CONVERSE, conversed("guardrail_intervened"), ["filtered_reply"]),
    ],
)
def test_each_provider_s_endings(target, body, rules, post, logs):
    with step("agent"):
        post(*target, body)
    assert rules_of(logs) == rules


def test_cut_streams_make_one_finding(gpt, server, logs):
    server.turns += [Turn(ending="length")] * 2
    with step("agent"):
        for _ in range(2):
            options = {"stream": True, "stream_options": {"include_usage": True}, "max_tokens": 7}
            list(gpt().client.chat.completions.create(model="m", messages=HI, **options))
    [finding] = findings_of(logs)
    assert finding.title == "2 replies were cut at the token limit"
    assert finding.detail == "m, with a limit of 7 tokens\nThe reply ends: Hello there"
    assert (finding.cost, finding.tokens) == (None, 214)


@pytest.mark.parametrize("limit", [{"max_tokens": 1}, {"max_completion_tokens": 16}])
def test_a_classifier_is_meant_to_be_cut(limit, gpt, server, logs):
    server.turns.append(Turn(pieces=("yes",), ending="length"))
    with step("classify"):
        gpt().client.chat.completions.create(model="m", messages=HI, **limit)
    assert rules_of(logs) == []
