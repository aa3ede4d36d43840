"""`evaluate()`: which runs are cases, what the function is given, and what can and can't pass."""

import asyncio
import dataclasses
import datetime
import decimal
import enum
import functools
import math
import queue
import shutil
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import openai
import pydantic
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic.testing import EvalError, evaluate, fork, replay
from support import REPO, saved
from support.cli import data_in_process, in_process

ran = []
asked = []
given = []
app = {}


@pytest.fixture(autouse=True)
def fresh():
    app.clear()
    app.update(prompt="good", after=lambda order: None)


def model(blocks, **options):
    asked.append(blocks[-1]["text"])
    return Reply(blocks[-1]["text"], usage=Usage(input_tokens=10, output_tokens=5, cost=0.25))


runtime = Runtime(model)


@agentic_function(kind="tool")
def refund(order):
    ran.append(order)
    return f"receipt {order}"


def body(order):
    reply = runtime.exec(f"{app['prompt']} {order}", context="")
    refund(order)
    app["after"](order)
    return reply


@agentic_function
def support(order):
    return body(order)


def is_good(run):
    return "good" in run.output


def record(function=support, arguments=range(4)):
    for argument in arguments:
        with suppress(ZeroDivisionError):
            function(argument)
    forget()


def forget():
    assert agentic.flush()
    for each in (ran, asked, given):
        each.clear()


def outcomes(evaluation):
    return [trial.outcome for case in reversed(evaluation.cases) for trial in case.trials]


def problems(evaluation):
    return " ".join(trial.problem for case in evaluation.cases for trial in case.trials if trial.problem)


def test_an_unchanged_program_passes_for_free_and_costs_the_same_as_before():
    record()
    evaluation = evaluate(support, {"cheap": lambda run: -run.usage.cost})
    assert (evaluation.passed, asked, ran, evaluation.paid.cost) == (True, [], [], 0)
    assert (evaluation.cost.before, evaluation.cost.after, evaluation.tokens.after) == (0.25, 0.25, 15)
    assert evaluation.checks["cheap"].difference == 0


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_worse_prompt_fails_and_names_its_cases(jobs):
    record()
    app["prompt"] = "bad"
    evaluation = evaluate(support, [is_good], jobs=jobs, repeat=2)
    assert not evaluation
    assert evaluation.failures == ["is_good is worse by 1, and the tolerance is 0"]
    assert [case.worse for case in evaluation.cases] == [["is_good"]] * 4
    assert (len(asked), ran, evaluation.paid.cost, evaluation.checks["is_good"].cases) == (8, [], 2, 4)


def test_the_tolerance_is_inclusive():
    record(arguments=range(20))
    app["after"] = lambda order: 1 / order
    assert evaluate(support, tolerance=0.05)
    assert not evaluate(support, tolerance=0.049)


async def awaited(order):
    await asyncio.sleep(0)
    return await asyncio.to_thread(body, order)


def yielded(order):
    yield body(order)


async def streamed(order):
    yield body(order)


def pooled(order):
    with ThreadPoolExecutor() as pool:
        return pool.submit(body, order).result()


async def read(stream):
    return [item async for item in stream]


WAYS = {awaited: asyncio.run, yielded: list, streamed: lambda stream: asyncio.run(read(stream)), pooled: str}


@pytest.mark.parametrize("jobs", [1, 3])
@pytest.mark.parametrize("bare", WAYS)
def test_any_kind_of_function_is_run_to_its_end(bare, jobs):
    function = agentic_function(bare)
    record(lambda order: WAYS[bare](function(order)))
    app["prompt"] = "very good"
    evaluation = evaluate(function, [is_good], jobs=jobs)
    assert (evaluation.passed, outcomes(evaluation), len(asked), ran) == (True, ["ok"] * 4, 4, [])


def test_async_cases_share_one_event_loop_and_run_at_the_same_time():
    arrived = []
    everyone = asyncio.Event()

    @agentic_function
    async def meet(order):
        if app["prompt"] == "meet":
            arrived.append(asyncio.get_running_loop())
            if len(arrived) == 4:
                everyone.set()
            await asyncio.wait_for(everyone.wait(), 30)

    record(lambda order: asyncio.run(meet(order)))
    app["prompt"] = "meet"
    assert evaluate(meet, jobs=4)
    assert len(set(arrived)) == 1


def test_event_loops_on_several_threads_may_share_one_async_client(server):
    client = openai.AsyncOpenAI(api_key="key", base_url=server.url, max_retries=0, timeout=60)

    @agentic_function
    def ask(order):
        messages = [{"role": "user", "content": f"{app['prompt']} {order}"}]
        asyncio.run(client.chat.completions.create(model="m", messages=messages))

    record(agentic_function(name="ask")(lambda order: None), range(12))
    evaluation = evaluate(ask, jobs=3)
    assert (problems(evaluation), len(server.requests)) == ("", 12)


class Tier(enum.Enum):
    GOLD = 1


@dataclasses.dataclass(frozen=True)
class Item:
    name: str
    price: decimal.Decimal
    tier: Tier | None = None


class Order(pydantic.BaseModel):
    number: int = pydantic.Field(alias="Number")
    items: list[Item]
    placed: datetime.datetime
    note: str = ""

    @pydantic.field_validator("number")
    @classmethod
    def doubled(cls, value):
        return 2 * value


class Point(NamedTuple):
    x: int
    y: float


ITEM = Item("mug", decimal.Decimal("1.50"), Tier.GOLD)
NOON = datetime.datetime(2025, 1, 2, 12, tzinfo=datetime.timezone.utc)


def taking(annotation):
    def take(value):
        given.append(value)

    if annotation is not None:
        take.__annotations__["value"] = annotation
    return agentic_function(take)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Item, ITEM),
        (Order, Order(Number=1, items=[ITEM], placed=NOON)),
        (str | Item, ITEM),
        (Item, {"name": "a dict, whatever the annotation says"}),
        (dict[int, tuple[Item, ...]], {1: (ITEM,)}),
        (Point, Point(1, 2.0)),
        (set[uuid.UUID], {uuid.UUID(int=7)}),
        (list[Path], [Path("a/b")]),
        (datetime.timedelta, datetime.timedelta(days=-1, seconds=5.5)),
        (str | datetime.date, NOON.date()),
        ("Item", ITEM),
        (None, {1, 2}),
        (tuple, (1, 2)),
        (None, "<b>"),
    ],
)
def test_an_argument_comes_back_with_its_type(annotation, value):
    function = taking(annotation)
    record(function, [value])
    evaluation = evaluate(function)
    assert (problems(evaluation), given, type(given[0])) == ("", [value], type(value))


@pytest.mark.parametrize(
    ("annotation", "value", "cause"),
    [
        (str, "my key is sk_test_Qm7vX2pL9wRt4ZbN8cHy3KdF", "has a secret masked in it"),
        (dict, {"password": "hunter2hunter2"}, "has a secret masked in it"),
        (list, list(range(20_000)), "was cut"),
        (None, ITEM, "no annotation"),
        (None, threading.Lock(), "no annotation"),
        (bytes, b"\x00\x01", "can't be made again"),
        (Point, ITEM, "can't be made again"),
    ],
    ids=range(7),
)
def test_a_lost_argument_is_never_passed_on(annotation, value, cause):
    function = taking(annotation)
    record(function, [value])
    evaluation = evaluate(function, tolerance=100)
    assert (evaluation.passed, outcomes(evaluation), given) == (False, ["can't be restored"], [])
    assert cause in problems(evaluation)


def test_every_kind_of_parameter_is_filled_and_a_default_client_is_kept():
    client = threading.Lock()

    class Bot:
        @agentic_function
        def answer(self, first, /, *rest: Item, connection=client, **more):
            given.append((first, rest, connection, more))

    Bot().answer(1, ITEM, tone="dry")
    forget()
    assert evaluate(Bot().answer)
    assert given == [(1, (ITEM,), client, {"tone": "dry"})]
    with pytest.raises(EvalError, match="is a method"):
        evaluate(Bot.answer)


def test_a_changed_default_is_warned_of_and_a_partial_tries_it():
    record(agentic_function(name="ask")(lambda order, model="old": None))
    ask = agentic_function(name="ask")(lambda order, model="new": given.append(model))
    with pytest.warns(UserWarning, match="another value for model"):
        evaluate(ask, limit=1)
    evaluate(functools.partial(ask, model="new"), limit=1)
    assert given == ["old", "new"]


@agentic_function(kind="tool")
def ask_billing(order):
    return body(order)


def test_an_agent_inside_a_tool_is_tried_if_live_names_the_tool_and_is_otherwise_named():
    triage = agentic_function(lambda order: ask_billing(order), name="triage")
    record(triage)
    app["prompt"] = "bad"
    with pytest.warns(UserWarning, match="the model calls inside ask_billing weren't tried"):
        assert evaluate(triage, [is_good]).cases[0].trials[0].untried == ["ask_billing"]
    evaluation = evaluate(triage, [is_good], live=["ask_billing"])
    assert evaluation.failures == ["is_good is worse by 1, and the tolerance is 0"]
    assert (evaluation.changed_tool_calls.after, len(asked), ran) == (0, 4, [])


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_new_tool_call_diverges_unless_it_is_stubbed(jobs):
    record()
    app["after"] = lambda order: order == 2 and refund(99)
    evaluation = evaluate(support, jobs=jobs)
    assert (evaluation.passed, outcomes(evaluation)) == (False, ["ok", "ok", "diverged", "ok"])
    evaluation = evaluate(support, jobs=jobs, stubs={"refund": lambda order: "fake"})
    assert (evaluation.passed, evaluation.changed_tool_calls.after, ran) == (True, 0.25, [])


@pytest.mark.parametrize("jobs", [1, 4])
def test_a_tool_on_a_background_thread_never_runs_even_between_forks(jobs, logs):
    orders = queue.Queue()

    @agentic_function
    def job(order):
        refund(order)

    def serve():
        for order in iter(orders.get, None):
            with suppress(AssertionError):
                job(order)
            orders.task_done()

    def hand_over(run):
        orders.put(99)
        orders.join()
        return True

    threading.Thread(target=serve, daemon=True).start()
    record()
    app["after"] = hand_over
    assert not evaluate(support, jobs=jobs)
    app["after"] = lambda order: None
    assert not evaluate(support, [hand_over], jobs=jobs)
    orders.put(None)
    assert agentic.flush()
    assert (ran, len(saved(logs))) == ([], 4)


@pytest.mark.parametrize("crash", [sys.exit, queue.SimpleQueue().get_nowait])
def test_a_crash_is_never_an_improvement(crash):
    record()
    app["after"] = lambda order: order == 0 and crash()
    evaluation = evaluate(support, {"silent": lambda run: run.output is None, "length": lambda run: len(run.output)})
    assert (evaluation.passed, outcomes(evaluation)) == (False, ["crashed", "ok", "ok", "ok"])
    assert (evaluation.checks["silent"].after, evaluation.cost.cases) == (0, 3)


def test_a_run_that_failed_before_may_fail_again_or_get_better():
    app["after"] = lambda order: 1 / order
    record()
    assert evaluate(support, [is_good])
    assert evaluate(support, status="error")
    app["after"] = lambda order: {}[order]
    assert evaluate(support, status="error").failures == ["no new run succeeded"]
    app["after"] = lambda order: None
    assert evaluate(support, [is_good]).checks["is_good"].difference == 0.25


@pytest.mark.parametrize("is_on_old", [False, True])
@pytest.mark.parametrize("bad", [lambda: None, lambda: math.nan, lambda: math.inf, lambda: "yes", lambda: {}["x"]])
def test_a_check_with_no_usable_value_fails_the_evaluation(bad, is_on_old):
    record()
    app["prompt"] = "new"
    evaluation = evaluate(support, {"judge": lambda run: bad() if is_good(run) == is_on_old else 1.0})
    assert (evaluation.passed, outcomes(evaluation)) == (False, ["check failed"] * 4)
    assert ("saved run, judge" if is_on_old else "new run, judge") in problems(evaluation)


def test_a_check_may_ask_a_model_which_is_paid_for_but_no_part_of_any_run(logs):
    @agentic_function
    async def judge(run):
        return "good" in await runtime.async_exec(f"Judge {run.output}", context="")

    record(arguments=range(12))
    evaluation = evaluate(support, [judge], jobs=4)
    assert (evaluation.passed, evaluation.checks["judge"].after) == (True, 1)
    assert (evaluation.paid.cost, evaluation.cost.after) == (6, 0.25)
    assert (len(saved(logs)), len(saved(logs / "evals"))) == (12, 12)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_budget_stops_it_and_what_was_done_is_kept(jobs):
    record(arguments=range(10))
    app["prompt"] = "very good"
    evaluation = evaluate(support, max_cost=0.5, jobs=jobs)
    assert (evaluation.passed, evaluation.stopped) == (False, "budget")
    assert 2 <= len(asked) <= 1 + jobs
    assert outcomes(evaluation) == ["ok"] * len(asked)
    assert "the budget of $0.50 is used up" in evaluation.failures[0]


def test_replays_forks_and_evaluations_are_no_cases_and_a_recovered_run_counts_once(logs):
    app["after"] = lambda order: 1 / order
    record(arguments=[0, 1])
    failed, worked = saved(logs)
    app["after"] = lambda order: None
    for block, order in ((agentic.recover(failed), 0), (replay(worked), 1), (fork(worked), 1)):
        with block:
            support(order)
    shutil.copy(worked, logs / "copy.jsonl")
    for _ in range(2):
        evaluation = evaluate(support)
        assert (outcomes(evaluation), evaluation.checks["succeeded"].before) == (["ok", "ok"], 1)


def test_no_matching_run_is_an_error_that_says_what_there_is(logs):
    record()
    other = agentic_function(name="support_v2")(body)
    with pytest.raises(EvalError, match=r"no saved run of support_v2 .* runs of support \(4\)"):
        evaluate(other)
    with pytest.raises(EvalError, match="that the filters pick"):
        evaluate(support, user="nobody")
    with pytest.raises(EvalError, match="runs is empty"):
        evaluate(support, runs=[])
    assert outcomes(evaluate(other, name="support")) == ["ok"] * 4
    assert outcomes(evaluate(lambda order: support(order), runs=saved(logs)[:2])) == ["ok"] * 2
    assert "made no run of support" in problems(evaluate(lambda order: None, name="support"))


def test_a_damaged_run_is_counted_and_named(logs):
    record()
    path = saved(logs)[0]
    path.write_bytes(path.read_bytes()[:-30])
    assert path.name in problems(passes_without_one_of_four(support))


def passes_without_one_of_four(function):
    with pytest.warns(UserWarning, match="leave out 1 of 4 runs"):
        evaluation = evaluate(function, [is_good])
    assert sorted(outcomes(evaluation)) == ["can't be restored", "ok", "ok", "ok"]
    assert (evaluation.passed, evaluation.changed_tool_calls.after, ran) == (True, 0, [])
    assert [(check.cases, check.difference) for check in evaluation.checks.values()] == [(3, 0), (3, 0)]
    return evaluation


def test_a_masked_argument_fails_no_unchanged_program_and_hides_no_worse_one():
    record(arguments=[1, 2, 3, "my key is sk_test_Qm7vX2pL9wRt4ZbN8cHy3KdF"])
    passes_without_one_of_four(support)
    app["prompt"] = "bad"
    assert evaluate(support, [is_good]).failures == ["is_good is worse by 1, and the tolerance is 0"]


def test_an_unchanged_program_passes_where_an_outage_ended_a_run_before_its_tool():
    @agentic_function
    def desk(order):
        app["after"](order)
        return body(order)

    app["after"] = lambda order: 1 / order
    record(desk)
    app["after"] = lambda order: None
    assert "ended early" in problems(passes_without_one_of_four(desk))
    assert evaluate(desk, status="error").failures == ["1 of 1 runs can't be restored, which is over half"]
    assert evaluate(desk, stubs={"refund": lambda order: "fake"}).checks["succeeded"].difference == 0.25


def test_an_unchanged_program_passes_where_the_result_of_a_tool_is_lost():
    @agentic_function(kind="tool")
    def connect(order):
        return threading.Lock() if order == 0 else order

    app["after"] = connect
    record()
    passes_without_one_of_four(support)
    app["after"] = lambda order: connect(order or 99)
    assert outcomes(evaluate(support)) == ["diverged", "ok", "ok", "ok"]


def test_a_stream_that_its_reader_left_before_the_tool_fails_no_unchanged_program():
    @agentic_function
    def stream(order):
        yield "good"
        yield body(order)

    left = stream(0)
    next(left)
    left.close()
    record(lambda order: list(stream(order)), [1, 2, 3])
    passes_without_one_of_four(stream)


def test_a_check_finds_the_calls_inside_a_reused_tool():
    inner = agentic_function(kind="tool", name="clerk")(lambda order: body(order))
    desk = agentic_function(name="desk")(lambda order: inner(order))
    seen = []

    def look(run):
        seen.append([(call.path, call.output, len(call.llm_calls), call.usage.cost) for call in run.walk()])
        return any(call.name == "refund" for call in run.walk())

    record(desk, [1])
    with pytest.warns(UserWarning, match="inside clerk"):
        evaluation = evaluate(desk, [look])
    assert (evaluation.passed, evaluation.checks["look"].after, evaluation.cost.after, ran) == (True, 1, 0.25, [])
    assert seen[0] == seen[1]


@pytest.mark.parametrize("processor", [SimpleSpanProcessor, BatchSpanProcessor])
def test_the_spans_of_other_libraries_reach_no_backend(processor):
    exporter = InMemorySpanExporter()
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor(exporter))
    library = provider.get_tracer("library")
    app["after"] = lambda order: library.start_span("inside").end()
    record()
    assert provider.force_flush()
    exporter.clear()
    agentic.configure(tracer_provider=provider)
    with library.start_as_current_span("job"):
        assert evaluate(library.start_as_current_span("around")(lambda order: support(order)), name="support", jobs=2)
    library.start_span("later").end()
    provider.shutdown()
    assert [span.name for span in exporter.get_finished_spans()] == ["job", "later"]


def test_its_runs_reach_no_listing_and_no_collector_and_push_no_run_out(logs, collector):
    record()
    size = sum(path.stat().st_size for path in logs.glob("*_support_*"))
    agentic.configure(endpoint=collector.url, max_log_bytes=2 * size)
    for _ in range(3):
        evaluate(support, repeat=3)
    assert agentic.flush()
    assert (len(data_in_process("ls")), list(collector.spans)) == (4, [])
    assert 12 < len(saved(logs / "evals")) <= 20
    in_process("prune", "--max-size", f"{size}b")
    assert len(saved(logs)) == 4
    assert len(saved(logs / "evals")) <= 4


@pytest.mark.parametrize("is_inside_tool", [False, True])
def test_erasing_a_user_erases_the_runs_that_were_made_from_theirs(is_inside_tool, logs):
    @agentic_function(kind="tool")
    def log_in(user):
        with agentic.session(f"of {user}", user=user):
            refund(user)

    function = agentic_function(name="visit")(lambda user: log_in(user)) if is_inside_tool else support
    for user in ("ann", "bob"):
        with nullcontext() if is_inside_tool else agentic.session(f"of {user}", user=user):
            function(user)
    assert evaluate(function)
    in_process("prune", "--user", "ann")
    remaining = [*saved(logs), *saved(logs / "evals")]
    assert [list(agentic.load(path).params.values()) for path in remaining] == [["bob"], ["bob"]]


def test_a_run_of_the_released_format_is_a_case(logs):
    root = agentic.load(REPO / "tests/samples/format-2.jsonl")
    function = agentic_function(name=root.name)(lambda **more: None)
    evaluation = evaluate(function, runs=REPO / "tests/samples/format-2.jsonl")
    assert (evaluation.passed, len(evaluation.cases)) == (False, 1)
