"""A tool's result comes back in a rerun as it was, or the rerun stops."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import io
import ipaddress
import json
import math
import pathlib
import sqlite3
import subprocess
import sys
import threading
import types
import uuid
import zoneinfo
from contextlib import closing
from typing import Any, Generic, NamedTuple, TypeVar

import attrs
import openai
import pydantic
import pytest
from dateutil import tz
from hypothesis import example, given, settings
from hypothesis import strategies as st

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, capture, replay
from support import finish, lines, run, saved, start
from support.sameness import picture
from support.scripted import ScriptedServer

T = TypeVar("T")
BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")


class Colour(enum.Enum):
    RED = 1


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Pair(NamedTuple):
    left: Any
    right: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    held: Any


@dataclasses.dataclass
class Loose:
    held: Any


@dataclasses.dataclass
class Terse:
    details: dict = dataclasses.field(default_factory=dict, repr=False)


@attrs.define
class Defined:
    held: Any


class Model(pydantic.BaseModel, extra="allow"):
    held: Any = None
    note: str = ""
    _visits: Any = pydantic.PrivateAttr(0)


class Page(pydantic.BaseModel, Generic[T]):
    items: list[T]


class Link(pydantic.BaseModel):
    url: pydantic.HttpUrl
    at: datetime.datetime


class Ordinary:
    __slots__ = ("__dict__", "__private", "never_set")

    def __init__(self, held, other=None):
        self.held = held
        self.__private = other


class Tagged(list):
    pass


class Text(str):
    pass


class Missing:
    pass


MISSING = Missing()


def with_attribute(value, name, item):
    setattr(value, name, item)
    return value


def rows(query):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(query).fetchall()


def cyclic(held):
    parent = Loose([held])
    parent.held.append(Ordinary(parent, parent.held))
    return parent


def local_object():
    @dataclasses.dataclass
    class Receipt:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    return Receipt(5)


RESULTS = {
    "bytes": lambda: [bytes(range(256)), b"", "é\uf780".encode() + b"\xff", "wide".encode("utf-16"), bytearray(b"a")],
    "rows": lambda: rows("""select 1 as id, x'ff00' as "a""b", 1.5, null union select 2, 'b', 0, 1"""),
    "joined rows": lambda: rows("select 1 as id, 2 as id"),
    "process": lambda: subprocess.run([sys.executable, "-c", "print('é')"], capture_output=True, check=True),
    "numbers": lambda: [fractions.Fraction(1, 3), complex(-0.0, math.inf), -math.nan, -0.0, 1 << 5000, range(1, 9, 2)],
    "times": lambda: [
        datetime.timedelta(-1, 2, 3),
        datetime.datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=1),
        datetime.datetime(2026, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2), "EET")),
        datetime.datetime(2026, 1, 1, tzinfo=tz.tzutc()),
        datetime.time(1, 2, tzinfo=BERLIN),
    ],
    "collections": lambda: [
        collections.OrderedDict(b=1, a=2),
        collections.defaultdict(list, a=[1]),
        collections.Counter("hello"),
        collections.deque([1, 2], maxlen=2),
        collections.UserDict(a=1),
        types.SimpleNamespace(a=(1,)),
    ],
    "keys": lambda: {1: 1, "1": 2, (1, "a"): 3, None: 4, b"k": 5, Colour.RED: 6, Frozen(1): {1.5, (2,), None}},
    "records": lambda: [Pair(1, 2), Frozen(Colour.RED), Defined(Access.READ | Access.WRITE), Access(0)],
    "empty hidden field": Terse,
    "more state": lambda: with_attribute(Loose(1), "cached", 2),
    "model": lambda: with_attribute(Model(held=1, more=2), "_visits", 3),
    "models": lambda: [Page[int](items=[1]), pydantic.RootModel[list[int]]([1])],
    "parsed model": lambda: Link(url="https://example.com/a", at="2026-01-02T03:04:05+02:00"),
    "ordinary": lambda: [Ordinary(1, 2), ipaddress.ip_address("10.0.0.1"), pathlib.PureWindowsPath("c:/a")],
    "subclasses": lambda: [with_attribute(Tagged([1]), "tag", Text("a")), {Text("k"): 1}],
    "local class": local_object,
    "shared": lambda: [{"a": 1}] * 3,
    "cyclic": lambda: cyclic(1),
    "quoted marks": lambda: [b"[redacted]", "[redacted]", "…[cut: 5 chars]"],
    "many rows": lambda: [{"id": n, "name": f"n{n}", "price": n / 7, "paid": None} for n in range(2600)],
    "many typed rows": lambda: [Pair(n, decimal.Decimal(n) if n % 3 else None) for n in range(6000)],
    "large text": lambda: "A line of a long report.\n" * 120_000,
}


@pytest.mark.parametrize("make", RESULTS.values(), ids=RESULTS)
def test_a_result_comes_back_as_it_was(rerun, make):
    first = rerun.record(make)
    assert not isinstance(first, Exception)
    again = rerun.again()
    assert again is not first
    if make is RESULTS["parsed model"]:  # its parts are compiled, and have no state that a picture could show
        assert (again, repr(again)) == (first, repr(first))
    else:
        assert picture(again) == picture(first)


def test_a_modules_marker_comes_back_as_itself(rerun):
    rerun.record(lambda: [MISSING, dataclasses.MISSING])
    assert rerun.again() == [MISSING, dataclasses.MISSING]


def test_an_sdks_reply_comes_back_equal_and_dumps_the_same(rerun):
    with closing(ScriptedServer()) as server, openai.OpenAI(base_url=server.url, api_key="key") as client:
        first = rerun.record(lambda: client.chat.completions.create(model="m", messages=[]))
    again = rerun.again()
    assert isinstance(again, openai.types.chat.ChatCompletion)
    assert (again, again.to_dict(), vars(again).keys()) == (first, first.to_dict(), vars(first).keys())
    assert "_request_id" in vars(again).keys() - again.to_dict().keys()


class Finalized:
    def __init__(self):
        self.path = "a"

    def __del__(self):
        pass


class OwnHash:
    def __init__(self):
        self.id = 1

    def __hash__(self):
        return 1


@pytest.mark.parametrize(
    "make",
    [threading.Lock, io.StringIO, Finalized, Missing, lambda: {OwnHash()}, lambda: Ordinary(print), lambda: iter([])],
)
def test_a_result_that_would_come_back_different_stops_the_rerun(rerun, make):
    rerun.record(make)
    with pytest.raises(rerun.error, match=r"tool_0.*only described"):
        rerun.again()


@pytest.mark.parametrize(
    ("limits", "value"),
    [
        ({}, "x" * (17 << 20)),
        ({}, [0] * 500_001),
        ({"max_value_items": 10_000}, [0] * 10_001),
        ({"max_value_bytes": 1000}, b"x" * 1001),
        ({"max_value_depth": 2}, [[[1]]]),
    ],
    ids=["bytes", "items", "own items", "own bytes", "own depth"],
)
def test_a_result_past_the_limits_stops_the_rerun(rerun, limits, value):
    agentic.configure(**limits)
    rerun.record(lambda: value)
    with pytest.raises(rerun.error, match=r"tool_0.*was cut"):
        rerun.again()
    assert "state" not in lines(rerun.path)[1]


@pytest.mark.parametrize("rerun", ["replay"], indirect=True)
def test_a_large_result_is_whole_only_in_its_state(rerun, collector):
    agentic.configure(endpoint=collector.url)
    rerun.record(lambda: [list(range(20_000)), Ordinary("inside")])
    line = lines(rerun.path)[1]
    assert line["output"][0][-1] == "…[cut: 20000 items]"
    assert "inside" in json.dumps(line["state"])
    assert "inside" not in rerun.agent.context.tree() + str([span.raw for span in collector.spans])


def test_a_function_that_is_no_tool_saves_no_more_of_its_result_than_its_snapshot(logs):
    agentic_function(lambda: [Ordinary("inside"), b"inside"])()
    assert "inside" not in saved(logs)[0].read_text()


def test_a_function_that_a_replay_names_gets_its_declared_types_back(logs):
    value = [Frozen((1,)), Page[int](items=[1]), datetime.datetime(2026, 1, 1, tzinfo=BERLIN), {"b", "a"}]
    fetch = agentic_function(lambda: value, name="fetch")
    agent = agentic_function(lambda: fetch())
    agent()
    with replay(saved(logs)[0], tools=["fetch"]):
        again = agent()
    assert again is not value
    assert picture(again) == picture(value)


SHARED = {"model": "m"}


@pytest.mark.parametrize(
    "items",
    [["a", "", "bc"], [b"\xff", b"", b"a"], ["a", b"b", Ordinary(1)], [[SHARED], [SHARED]], []],
    ids=["texts", "bytes", "mixed", "shared", "none"],
)
def test_a_generator_yields_the_same_items(rerun, items):
    rerun.record(lambda: items, use=list)
    assert picture(rerun.again()) == picture(items)


def test_an_item_comes_back_as_it_was_when_it_was_yielded(rerun):
    rerun.record(lambda: [Loose([0]), Loose([1])], use=lambda items: [item.held.pop() for item in items])
    assert rerun.again() == [0, 1]


def test_one_object_that_is_changed_and_yielded_again_stops_the_rerun(rerun):
    def progress():
        state = {"done": 0}
        for state["done"] in range(2):
            yield state

    rerun.record(progress, use=list)
    with pytest.raises(rerun.error, match="only described"):
        rerun.again()


def test_a_result_that_has_left_memory_still_comes_back(rerun):
    agentic.configure(max_run_bytes=1, max_nodes=2)
    first = rerun.record(lambda: Ordinary([b"%d" % n for n in range(3000)]))
    assert picture(rerun.again()) == picture(first)


SCRIPT = """
    import dataclasses, glob, signal
    from agentic import recover
    agentic.configure(durable=True)

    class Receipt:
        def __init__(self, lines):
            self.lines = lines

    def main():
        @dataclasses.dataclass
        class Line:
            cents: int

        @agentic_function(kind="tool")
        def pay():
            print("paid", flush=True)
            return Receipt([Line(5)])

        receipt = pay()
        if sys.argv[1] == "first":
            os.kill(os.getpid(), signal.SIGKILL)
        print(type(receipt) is Receipt, receipt.lines == [Line(5)])

    if sys.argv[1] == "first":
        agentic_function(main)()
    with recover(*glob.glob("agentic/logs/*.jsonl")):
        agentic_function(main)()
"""


def test_the_classes_of_a_script_and_of_a_function_are_found_in_a_new_process():
    assert finish(start(SCRIPT, "first"), code=-9).stdout == "paid\n"
    assert run(SCRIPT, "again").stdout == "True True\n"


ZONES = st.sampled_from([None, datetime.timezone.utc, BERLIN, datetime.timezone(datetime.timedelta(0), "Z")])
KEYS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text("a1<…[]\0\ud800é", max_size=3),
    st.binary(max_size=8),
    st.datetimes(datetime.datetime(1990, 1, 1), datetime.datetime(2040, 1, 1), timezones=ZONES),
    st.times(timezones=ZONES),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.complex_numbers(),
    st.sampled_from([Colour.RED, Access(3), uuid.UUID(int=1), Text("t"), Frozen(1), "[redacted]", "NaN", (1, 2)]),
)
NEVER_EXACT = st.sampled_from([object, Finalized, Missing, lambda: print]).map(lambda make: make())


def nests(inner):
    few = st.lists(inner, max_size=3)
    dicts = st.dictionaries(KEYS | st.sampled_from(["a", "b", "<content>"]), inner, max_size=3)
    return st.one_of(
        few,
        dicts,
        few.map(tuple),
        few.map(Tagged),
        dicts.map(collections.OrderedDict),
        st.sets(KEYS, max_size=3),
        st.builds(collections.deque, few, st.sampled_from([None, 3])),
        st.builds(collections.defaultdict, st.sampled_from([None, int, list, Missing]), dicts),
        st.builds(Pair, inner, inner),
        st.builds(Ordinary, inner, inner),
        st.builds(with_attribute, inner.map(Loose), st.just("more"), inner),
        st.builds(with_attribute, st.builds(Model), st.sampled_from(["held", "_visits", "more"]), inner),
        inner.map(Frozen),
        inner.map(Defined),
        inner.map(lambda item: [item, {"again": item}]),
        inner.map(cyclic),
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tool", "function"])
def test_a_value_that_would_come_back_different_is_never_marked_exact(kind, tmp_path):
    marks = collections.Counter()

    @settings(max_examples=max(300, settings().max_examples))
    @given(st.recursive(st.one_of(KEYS, NEVER_EXACT), nests, max_leaves=8))
    @example(Tagged(["[redacted]"]))
    def check(value):
        runs = []
        fetch = agentic_function(lambda: runs.append(1) or value, kind=kind, name="fetch")
        agent = agentic_function(lambda: fetch(), name="agent")
        with capture():
            agent()
            agent.context.save(tmp_path / "run.jsonl")
            fidelity = lines(tmp_path / "run.jsonl")[1]["fidelity"]
            marks[fidelity] += 1
            if fidelity == "exact":
                with replay(tmp_path / "run.jsonl", tools=["fetch"]):
                    assert picture(agent()) == picture(value)
            elif fidelity == "masked":  # a subclass of a container that quotes the mark is taken to hold a secret
                assert "[redacted]" in repr(picture(value))
                with pytest.warns(UserWarning, match="masked"), replay(tmp_path / "run.jsonl", tools=["fetch"]):
                    agent()
            else:
                with pytest.raises(ReplayError), replay(tmp_path / "run.jsonl", tools=["fetch"]):
                    agent()
        assert len(runs) == 1

    check()
    assert min(marks["exact"], marks["described"]) >= 20
