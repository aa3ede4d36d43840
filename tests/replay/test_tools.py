"""Replay with recorded tools."""

import asyncio
import collections
import datetime
import decimal
import enum
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import ReplayError, capture, replay
from support import REPO, lines


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


@dataclass(frozen=True, slots=True)
class Item:
    colour: Colour
    size: tuple[int, int]


@dataclass
class Gift:
    item: "Item | None"
    tags: set[str] = field(default_factory=set)


@dataclass
class Voucher(Gift):
    cents: int = 0


class Point(NamedTuple):
    x: float
    y: float


class Order(pydantic.BaseModel):
    items: list[Item]
    placed: datetime.datetime = pydantic.Field(alias="placedAt")
    note: str = ""

    @pydantic.field_validator("items")
    @classmethod
    def doubled(cls, items):
        return items * 2


def agent_with(tool, **options):
    """An agent that returns what the tool does, and the list of the tool's real runs."""
    runs = []

    def counted(*args, **kwargs):
        runs.append(args)
        return tool(*args, **kwargs)

    counted.__annotations__ = getattr(tool, "__annotations__", {})
    traced = agentic_function(counted, **{"name": "tool", "kind": "tool", **options})
    return agentic_function(lambda *args, **kwargs: traced(*args, **kwargs), name="agent"), runs


def returning(value, annotation=None):
    def tool():
        return value

    tool.__annotations__ = {"return": annotation}
    return agent_with(tool)


def test_a_refund_is_not_paid_again_and_keeps_its_id(record):
    refund, runs = agent_with(lambda order: {"id": uuid.uuid4().hex})
    agent = agentic_function(lambda: (refund("A-1"), Runtime(lambda blocks, **_: "Done").exec("Tell them.")))
    path, first = record(agent), agent.context.output
    with replay(path, tools="recorded"):
        assert agent() == first
    assert len(runs) == 1
    assert agent.context.tree().endswith("(reused)")


def test_tools_run_by_default_and_a_list_names_functions_of_any_kind(record):
    agent, runs = agent_with(lambda: 1, kind="function")
    path = record(agent)
    for tools, total in [("live", 2), ("recorded", 3), (["tool"], 3)]:
        with replay(path, tools=tools):
            assert (agent(), len(runs)) == (1, total)


ITEM = Item(Colour.RED, (1, 2))


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        ((1, [2, (3,)], {"a": ()}), None),
        ({1: "a", 2: (float("inf"), 2**70)}, None),
        ([datetime.date(2026, 1, 2), decimal.Decimal("1.50"), uuid.UUID(int=5), Path("a/b"), frozenset({1})], None),
        ("It says [redacted] and …[cut: 5 chars] and <Item>.", None),
        (Colour.BLUE, Colour),
        ([Gift(ITEM, {"a", "b"}), Gift(None), Voucher(None, cents=5)], list[Gift]),
        ({"at": Point(1.0, 2.5)}, "dict[str, Point] | None"),
        (Order(items=[ITEM], placedAt=datetime.datetime(2026, 1, 2, tzinfo=datetime.timezone.utc)), Order | str),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_result_comes_back_as_the_type_that_it_had(record, value, annotation):
    agent, runs = returning(value, annotation)
    path = record(agent)
    with replay(path, tools="recorded"):
        again = agent()
    assert (again, type(again), len(runs)) == (value, type(value), 1)
    assert getattr(again, "model_fields_set", None) == getattr(value, "model_fields_set", None)
    assert lines(path)[1]["fidelity"] == "exact"


def test_any_nest_of_json_values_and_tuples_comes_back(tmp_path):
    leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab<>…[] \n")
    nests = st.recursive(
        leaves, lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text("ab"), inner)
    )

    @given(nests)
    def check(value):
        agent, runs = returning(value)
        with capture():
            agent()
            agent.context.save(tmp_path / "run.jsonl")
            with replay(tmp_path / "run.jsonl", tools="recorded"):
                assert (repr(agent()), len(runs)) == (repr(value), 1)

    check()


@pytest.mark.parametrize(
    ("value", "mark", "cause"),
    [
        ("x" * 2000, "cut", "was cut"),
        (list(range(20_000)), "cut", "was cut"),
        ([object()], "described", "only described"),
        (b"abc" * 1000, "cut", "was cut"),
        ("half a pair \ud800", "described", "only described"),
        (collections.defaultdict(lambda: 1), "described", "only described"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_result_that_cannot_be_given_again_is_an_error_that_names_the_call(record, value, mark, cause):
    agentic.configure(max_value_bytes=1000)
    agent, runs = returning(value, Point)
    path = record(agent)
    with pytest.raises(ReplayError, match=f"agent/tool_0: .*{cause}"), replay(path, tools="recorded"):
        agent()
    assert (lines(path)[1]["fidelity"], len(runs)) == (mark, 1)


def test_a_class_whose_fields_have_changed_is_an_error(record):
    path = record(returning(Point(1, 2), Point)[0])
    with pytest.raises(ReplayError, match="fields of Point have changed"), replay(path, ignore=["value"]):
        returning(None, NamedTuple("Point", [("x", int), ("z", int)]))[0]()


def test_a_masked_result_is_a_warning_even_if_its_secret_was_named_later(record):
    fetch, _ = returning("The code is k3y-0f-the-b4nk")
    log_in = agentic_function(lambda password: None)
    agent = agentic_function(lambda: (fetch(), log_in("k3y-0f-the-b4nk"))[0])
    path = record(agent)
    with pytest.warns(UserWarning, match="tool_0: its recorded result has a secret"), replay(path, tools="recorded"):
        assert agent() == "The code is [redacted]"
    assert lines(path)[2]["fidelity"] == "masked"


def test_a_recorded_error_is_raised_again_as_its_own_class(record):
    class Declined(Exception):
        def __init__(self, card, why):
            super().__init__(f"{card}: {why}")

    for error in (Declined("visa", "expired"), KeyError("sku")):

        def tool(error=error):
            raise error

        agent, runs = agent_with(tool)
        with replay(record(agent), tools="recorded"), pytest.raises(type(error)) as caught:
            agent()
        assert (caught.value.args, len(runs)) == (error.args, 1)


def test_changed_arguments_are_an_error_unless_they_are_ignored(record):
    agent, runs = agent_with(lambda **values: "paid")
    path = record(lambda: agent(cents=5, request_id="a", memo="on 2026-12-25"))
    with replay(path, tools="recorded", ignore=["request_id", r"\d+-\d+-\d+"]):
        assert agent(cents=5, request_id="b", memo="on 2027-01-02") == "paid"
    with pytest.raises(ReplayError, match=r'(?s)tool_0: the arguments differ.*\+kwargs={"cents": 6'):  # noqa: SIM117
        with replay(path, tools="recorded", ignore=["request_id"]):
            agent(cents=6, request_id="b", memo="on 2026-12-25")
    assert len(runs) == 1


def test_a_tool_that_the_run_never_called_does_not_run(record):
    once, runs = agent_with(lambda: 1)
    agent = agentic_function(lambda times: [once() for _ in range(times)])
    with pytest.raises(ReplayError, match="agent_1/tool_0: the saved run has no such call"):  # noqa: SIM117
        with replay(record(agent, 1), tools="recorded"):
            agent(2)
    assert len(runs) == 1


def test_every_way_of_running_is_kept(record):
    runs, tool = [], agentic_function(kind="tool")

    @tool
    async def awaited():
        return runs.append(1) or (1,)

    @tool
    def returns_a_coroutine():
        return asyncio.sleep(0, runs.append(1) or 2)

    @tool
    def pieces():
        runs.append(1)
        yield from ("a", "bc")

    @tool
    async def items():
        runs.append(1)
        yield (3,)

    @agentic_function
    async def agent():
        return [await awaited(), await returns_a_coroutine(), *pieces(), *[item async for item in items()]]

    with replay(record(lambda: asyncio.run(agent())), tools="recorded"):
        assert asyncio.run(agent()) == [(1,), 2, "a", "bc", (3,)]
    assert len(runs) == 4


def test_the_model_calls_inside_a_recorded_tool_are_not_missed_in_a_later_context(record):
    runtime = Runtime(lambda blocks, **_: "a reply")
    tool = agentic_function(lambda: runtime.exec("Inner").upper(), kind="tool", render="detail")
    tell = agentic_function(lambda: runtime.exec("Outer"))
    agent = agentic_function(lambda: (tool(), tell()))
    with replay(record(agent), tools="recorded"):
        assert agent() == ("A REPLY", "a reply")


@pytest.mark.parametrize("options", [{"tools": "all"}, {"tools": True}, {"ignore": "id"}, {"ignore": ["("]}])
def test_a_bad_argument_is_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):  # noqa: SIM117
        with replay(REPO / "tests/samples/format-1.jsonl", **options):
            pass
