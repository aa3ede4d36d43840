"""The rules by which a model call is recorded once and its tokens are counted once, case by case."""

from dataclasses import replace

import pytest

from agentic import Reply, Usage
from agentic._tracing.reconcile import (
    InnerRequest,
    InnerRuntimeCall,
    SpanObservation,
    TokensCountedInside,
    find_same_call,
    is_split,
    reconcile,
)
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Answer

ZERO = Usage(cost=0.0)
ONE, TWO, SEVEN = (Usage(output_tokens=count) for count in (1, 2, 7))
HELLO = {"role": "assistant", "parts": [{"type": "text", "content": "Hello"}]}
REPLY = Reply("Hello", ONE)
WIRE = Answer(output=[HELLO], usage=TWO, model="wire", id="wire", finish_reason="stop")
ANSWERED = InnerRequest(is_same_caller=True, has_failed=False, has_usage=True)
UNCOUNTED = replace(ANSWERED, has_usage=False)
FAILED = replace(ANSWERED, has_failed=True)
IN_A_FUNCTION = replace(ANSWERED, is_same_caller=False)


def span(span_id="a", **fields):
    defaults = {"library": f"library {span_id}", "start_time": 10, "end_time": 20, "model": "m", "usage": SEVEN}
    return SpanObservation(span_id=span_id, **defaults | fields)


def known(span_id="known", **fields):
    defaults = {"source": "span", "status": "success", "start_time": 11, "end_time": 19, "model": "m", "usage": SEVEN}
    return LLMCall(span_id=span_id, **defaults | fields)


# The observations; then the usage, and where it is from.
USAGE = {
    "nobody says": ({}, None, None),
    "only the runtime says": ({"reply": REPLY}, ONE, "answer"),
    "only the wire says": ({"reply": Reply("Hello"), "wire": WIRE}, TWO, "answer"),
    "the runtime goes before the wire": ({"reply": REPLY, "wire": WIRE}, ONE, "answer"),
    "the wire goes before a span": ({"wire": WIRE, "inside": [span()]}, TWO, "answer"),
    "only a span says": ({"inside": [span()]}, SEVEN, "spans"),
    "two libraries see one call": ({"inside": [span("a"), span("b")]}, SEVEN, "spans"),
    "the second library has the usage": ({"inside": [span("a", usage=None), span("b")]}, SEVEN, "spans"),
    "one library sees two calls": ({"inside": [span("a"), span("b", library="library a")]}, SEVEN + SEVEN, "spans"),
    "a span is around another": ({"inside": [span("a"), span("b", inner_span_id="a", usage=ONE)]}, SEVEN, "spans"),
    "a span is around the second report of a call": (
        {"inside": [span("a", usage=None), span("b", usage=None), span("c", inner_span_id="b")]},
        SEVEN,
        "spans",
    ),
    "a span is around a call that is recorded elsewhere": ({"inside": [span(inner_span_id="other")]}, None, None),
    "a failed attempt is extra": ({"wire": WIRE, "inside": [FAILED]}, TWO, "answer"),
    "several requests count themselves": ({"reply": REPLY, "inside": [ANSWERED, ANSWERED]}, ZERO, "inner_calls"),
    "a failure after an answer is no attempt": ({"reply": REPLY, "inside": [UNCOUNTED, FAILED]}, ZERO, "inner_calls"),
    "several requests have no usage, but the runtime": ({"reply": REPLY, "inside": [UNCOUNTED]}, ONE, "answer"),
    "several requests have no usage, nor the runtime": ({"wire": WIRE, "inside": [UNCOUNTED]}, ZERO, "inner_calls"),
    "a decorated function made the request": ({"reply": REPLY, "inside": [IN_A_FUNCTION]}, ZERO, "inner_calls"),
    "the tokens are counted further in": ({"reply": REPLY, "inside": [TokensCountedInside()]}, ZERO, "inner_calls"),
    "a router spends nothing": ({"inside": [InnerRuntimeCall()]}, ZERO, "inner_calls"),
    "a router says what it spent itself": ({"reply": REPLY, "inside": [InnerRuntimeCall()]}, ONE, "answer"),
    "a span says what a router spent itself": ({"inside": [InnerRuntimeCall(), span()]}, SEVEN, "spans"),
}


@pytest.mark.parametrize(("observations", "usage", "usage_from"), USAGE.values(), ids=USAGE)
def test_the_tokens_are_counted_once(observations, usage, usage_from):
    reconciled = reconcile(**observations)
    assert (reconciled.usage, reconciled.usage_from) == (usage, usage_from)


# The observations beside a reply with a usage; then whether our span, and our metrics, report the tokens.
REPORTING = {
    "nobody else reports": ({}, True, True),
    "a span inside has the tokens": ({"inside": [span()]}, False, False),
    "a span inside has no tokens": ({"inside": [span(usage=None)]}, True, True),
    "an inner request has the tokens": ({"inside": [ANSWERED]}, False, False),
    "an SDK's own span is around": ({"enclosing_library": "anthropic"}, False, True),
    "an instrumentation's span is around": ({"enclosing_library": "opentelemetry.instrumentation.x"}, False, False),
    "a saved run answered": ({"is_reused": True}, False, False),
}


@pytest.mark.parametrize(("observations", "on_span", "in_metrics"), REPORTING.values(), ids=REPORTING)
def test_the_tokens_are_reported_once(observations, on_span, in_metrics):
    reconciled = reconcile(REPLY, **observations)
    assert (reconciled.reports_on_span, reconciled.reports_metrics) == (on_span, in_metrics)


@pytest.mark.parametrize(
    ("inside", "is_call_split", "has_tokens_inside"),
    [
        ([], False, False),
        ([FAILED, FAILED], False, False),
        ([FAILED, ANSWERED], True, True),
        ([UNCOUNTED], True, False),
        ([IN_A_FUNCTION], False, True),
        ([TokensCountedInside()], False, True),
        ([InnerRuntimeCall(), span()], False, False),
    ],
)
def test_only_an_answered_request_of_its_own_splits_a_call(inside, is_call_split, has_tokens_inside):
    assert is_split(inside) is is_call_split
    assert reconcile(inside=inside).has_tokens_inside is has_tokens_inside


def test_the_answer_has_the_wires_messages_and_what_the_runtime_says_of_them():
    reply = Reply("Other", model="runtime", tool_calls=[{"name": "look"}])
    wire = replace(WIRE)
    assert reconcile(reply, wire).answer == replace(WIRE, model="runtime")
    assert wire == WIRE


def test_without_the_wire_the_answer_has_the_runtimes_tool_calls():
    (message,) = reconcile(Reply("", tool_calls=[{"name": "look"}])).answer.output
    assert [part["name"] for part in message["parts"]] == ["look"]


def test_a_split_call_takes_no_answer_from_the_wire():
    assert reconcile(wire=WIRE, inside=[ANSWERED]).answer == Answer()


# What a known call and a span have other than their defaults; then whether they are one call.
MATCHING = {
    "nothing tells them apart": ({}, {}, True),
    "the call is still running": ({"end_time": 0, "status": "running", "usage": None}, {}, True),
    "the call ended before": ({"start_time": 1, "end_time": 9}, {}, False),
    "the call began after": ({"start_time": 21, "end_time": 22}, {}, False),
    "a runtime made the call": ({"source": "runtime"}, {}, False),
    "the request is within the span": ({"source": "sdk"}, {}, True),
    "the request began before the span": ({"source": "sdk", "start_time": 9}, {}, False),
    "one id outweighs the rest": ({"response_id": "r", "model": "x", "usage": ONE}, {"response_id": "r"}, True),
    "the ids differ": ({"response_id": "r"}, {"response_id": "s"}, False),
    "only the call failed": ({"status": "error"}, {}, False),
    "both failed": ({"status": "error"}, {"status": "error"}, True),
    "the output tokens differ": ({"usage": ONE}, {}, False),
    "the input tokens differ": ({"usage": replace(SEVEN, input_tokens=5)}, {}, True),
    "the model has a date": ({"model": "m-2026"}, {}, True),
    "the model is unknown": ({"model": ""}, {}, True),
    "the models differ": ({"model": "x"}, {}, False),
}


@pytest.mark.parametrize(("of_call", "of_span", "is_same"), MATCHING.values(), ids=MATCHING)
def test_a_span_matches_a_call_that_nothing_tells_it_from(of_call, of_span, is_same):
    call = known(**of_call)
    assert find_same_call(span(**of_span), [call], {}) is (call if is_same else None)


def test_a_library_reports_each_call_once():
    first, second = known("first"), known("second")
    assert find_same_call(span(library="x"), [first, second], {"first": {"x"}}) is second
    assert find_same_call(span(library="x"), [first], {"first": {"x"}}) is None


def test_the_best_match_has_the_same_id_or_else_the_same_tokens():
    plain, counted, named = known("1", usage=None), known("2"), known("3", usage=None, response_id="r")
    assert find_same_call(span(response_id="r"), [plain, counted, named], {}) is named
    assert find_same_call(span(), [plain, counted, named], {}) is counted
    assert find_same_call(span(usage=None), [plain, counted, named], {}) is plain
