"""Model-labelled runs for the rules `retry` and `tool_failure`."""

import asyncio
from contextlib import suppress

import pytest

import agentic
from agentic import Runtime, agentic_function, step
from support import saved
from support.findings import findings_of, rules_of
from support.models import Turn


@agentic_function(kind="tool")
def look_up(order):
    if order < 0:
        raise KeyError(order)
    return "shipped"


# Trouble


def test_an_sdk_retries_a_request(new_chat, server, logs):
    with step("agent"):
        server.turns += [Turn(status=429), Turn(status=500)]
        new_chat().ask()
    [finding] = findings_of(logs)
    assert finding.title == "2 retries of 1 model request"
    assert "429" in finding.detail
    assert (finding.cost, finding.tokens, len(finding.calls)) == (0, 0, 3)
    assert finding.duration_ms > 0


def test_an_sdk_gives_up(gpt, server, logs):
    server.turns += [Turn(status=500)] * 3
    with pytest.raises(Exception, match="500"), step("agent"):
        gpt().ask()
    assert [finding.title for finding in findings_of(logs)] == ["2 retries of 1 model request, which never succeeded"]


def test_the_program_retries_a_function_whose_request_timed_out(logs):
    outcomes = [TimeoutError("slow"), TimeoutError("slow"), "Hello"]

    def call(blocks, **options):
        outcome = outcomes.pop(0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    @agentic_function
    def answer():
        return Runtime(call).exec("Hi")

    with step("agent"):
        while outcomes:
            with suppress(TimeoutError):
                answer()
    [finding] = findings_of(logs)
    assert (finding.rule, finding.cost, finding.tokens) == ("retry", None, None)


def test_a_tool_is_retried(logs):
    failures = [ConnectionError("reset")] * 5

    @agentic_function(kind="tool")
    def fetch(url):
        if failures:
            raise failures.pop()

    @agentic_function
    def back_off():
        pass

    with step("agent"):
        for _ in range(6):
            try:
                fetch("/orders")
            except ConnectionError:
                back_off()
    [finding] = findings_of(logs)
    assert finding.title == "5 retries of 1 tool call"
    assert finding.detail == 'fetch(url="/orders")\n5 times: ConnectionError: reset'


def test_a_run_goes_on_from_a_tool_s_failure(logs):
    @agentic_function(kind="tool")
    def report(order):
        return look_up(order)

    with step("agent"):
        for order in (-1, 1, -2):
            with suppress(KeyError):
                report(order)
    [finding] = findings_of(logs)
    assert finding.title == "A tool failed 2 times, and the run went on"
    assert [call.path for call in finding.calls] == ["agent/report_0/look_up_0", "agent/report_2/look_up_0"]


def test_a_run_goes_on_and_then_fails_for_another_reason(logs):
    with suppress(KeyError), step("agent"):
        with suppress(KeyError):
            look_up(-1)
        look_up(-2)
    [finding] = findings_of(logs)
    assert [call.path for call in finding.calls] == ["agent/look_up_0"]


def test_a_caller_swallows_a_tool_s_failure_and_then_fails_by_itself(logs):
    with suppress(AttributeError), step("agent"):
        state = None
        with suppress(KeyError):
            state = look_up(-1)
        state.upper()
    [finding] = findings_of(logs)
    assert (finding.rule, [call.path for call in finding.calls]) == ("tool_failure", ["agent/look_up_0"])


def test_a_tool_s_failure_is_named_once_if_its_caller_is_retried(logs):
    orders = [1, -1]

    @agentic_function
    def fetch():
        return look_up(orders.pop())

    with step("agent"):
        while orders:
            with suppress(KeyError):
                fetch()
    assert [finding.title for finding in findings_of(logs)] == ["1 retry of 1 call"]


@pytest.mark.parametrize(
    ("orders", "titles"),
    [
        ([-1, -1, -1], ["2 retries of 1 tool call, which never succeeded"]),
        ([-1, 1], ["A tool failed, and the run went on"]),
    ],
)
def test_a_model_asks_again_in_a_graph_whose_steps_are_calls(orders, titles, gpt, logs):
    with step("graph"):
        chat = gpt()
        for order in orders:
            with step("think"):
                chat.ask(("look_up", {"order": order}))
            with step("tools"), suppress(KeyError):
                look_up(order)
            chat.give("a result")
        chat.ask()
    assert [finding.title for finding in findings_of(logs)] == titles


def test_an_undecorated_tool_s_result_is_marked_as_an_error(claude, logs):
    with step("agent"):
        chat = claude()
        chat.ask(("refund", {"order": 7}))
        chat.give("the bank is down", is_error=True)
        chat.ask()
    [finding] = findings_of(logs)
    assert finding.detail == 'refund({"order":7}) → "the bank is down"'
    assert (finding.rule, finding.duration_ms) == ("tool_failure", None)


def test_a_decorated_tool_s_failure_counts_once(claude, logs):
    with step("agent"):
        chat = claude()
        chat.ask(("look_up", {"order": -1}))
        with suppress(KeyError):
            look_up(-1)
        chat.give("no such order", is_error=True)
        chat.ask()
    assert rules_of(logs) == ["tool_failure"]


# Sound, or with no trouble but the run's own failure


def test_a_failure_that_ends_the_run_after_a_clean_up(logs):
    with suppress(RuntimeError), step("agent"):
        try:
            look_up(-1)
        except KeyError as error:
            look_up(1)
            raise RuntimeError("no order") from error
    assert rules_of(logs) == []


def test_failures_side_by_side_that_end_the_run(logs):
    @agentic_function(kind="tool")
    async def fetch(order):
        await asyncio.sleep(0)
        raise KeyError(order)

    @agentic_function
    async def agent():
        await asyncio.gather(fetch(1), fetch(2))

    with suppress(KeyError):
        asyncio.run(agent())
    assert rules_of(logs) == []


def test_a_failed_request_and_then_another_question(gpt, server, logs):
    with step("agent"):
        server.turns.append(Turn(status=400))
        chat = gpt()
        with pytest.raises(Exception, match="400"):
            chat.ask()
        chat.say("Something else")
        chat.ask()
    assert rules_of(logs) == []


def test_a_cancelled_branch(logs):
    @agentic_function(kind="tool")
    async def slow():
        await asyncio.sleep(60)

    @agentic_function
    async def agent():
        for _ in range(2):
            branch = asyncio.ensure_future(slow())
            await asyncio.sleep(0)
            branch.cancel()
            await asyncio.wait([branch])
        return look_up(1)

    asyncio.run(agent())
    assert rules_of(logs) == []


def test_a_helper_s_exception_and_a_result_that_speaks_of_errors(gpt, logs):
    @agentic_function
    def cached(key):
        raise KeyError(key)

    with step("agent"):
        chat = gpt()
        for key in "aba":
            with suppress(KeyError):
                cached(key)
        chat.use("read_log", {}, "Error: disk full")
        chat.ask()
    assert rules_of(logs) == []


def test_a_recovery_reuses_a_failure(logs):
    problems = [OSError("down")]

    @agentic_function
    def agent():
        with suppress(KeyError):
            look_up(-1)
        look_up(1)
        if problems:
            raise problems.pop()

    with suppress(OSError):
        agent()
    assert rules_of(logs) == ["tool_failure"]
    with agentic.recover(saved(logs)[-1]):
        agent()
    assert rules_of(logs) == []
