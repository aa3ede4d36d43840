import collections
import dataclasses
import datetime
import decimal
import enum
import io
import pickle
import uuid
from pathlib import Path

import msgspec
import numpy
import pandas
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import capture
from support import lines, run, saved, strict

touched = []


def _trap(name):
    def method(*args):
        touched.append(name)
        raise RuntimeError(name)

    return method


TRAPS = """repr str bool eq len iter next getitem getattr format deepcopy contains index float""".split()
MEMBERS = {f"__{name}__": _trap(name) for name in TRAPS} | {
    "items": _trap("items"),
    "__class__": property(_trap("class")),
}
HOSTILE = [
    type(f"Hostile{base.__name__}", (base,), {**MEMBERS, "__hash__": object.__hash__})
    for base in (object, dict, list, str, int, float, tuple, set, bytes)
]


@dataclasses.dataclass
class Box:
    item: object


class Model(pydantic.BaseModel):
    score: float
    when: datetime.date | None = None


class Colour(enum.Enum):
    RED = 1


def cyclic(item):
    box = Box({"list": [item]})
    box.item["list"].append(box)
    return box


def nested(item, levels, width=1):
    for _ in range(levels):
        item = [item] * width
    return item


@agentic_function
def echo(value):
    return value


def recorded(value):
    echo(value)
    echo.context.save("value.jsonl")
    return lines("value.jsonl")[0]["output"]


TEXT = st.text(st.characters(), max_size=8) | st.sampled_from(["\ud800", "password", '"\\', "\0", "😀"])
LEAVES = st.one_of(
    st.none(), st.integers(), st.floats(), TEXT, st.binary(max_size=4), st.decimals(), st.datetimes(),
    st.integers(0, 5000).map(lambda digits: -(10**digits)),
    st.sampled_from([2**70, Colour.RED, Model(score=float("nan")), numpy.zeros(3), print]),
    st.tuples(TEXT, st.integers(0, 3000)).map(lambda pair: pair[0] * pair[1]),
    st.sampled_from(range(len(HOSTILE))).map(lambda index: [HOSTILE[index]()]),
)  # fmt: skip
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.tuples(inner, inner),
        st.dictionaries(TEXT | st.integers() | st.floats() | st.tuples(TEXT), inner, max_size=4),
        inner.map(Box),
        inner.map(cyclic),
        st.tuples(inner, st.integers(0, 40), st.integers(1, 9)).map(lambda arguments: nested(*arguments)),
    ),
    max_leaves=8,
)


def depth_of(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if items is None else 1 + max(map(depth_of, items), default=0)


@pytest.mark.slow
@given(st.data())
def test_any_value_gives_strict_bounded_json_and_spans_that_encode(warnings, data):
    value, size = data.draw(VALUES.map(lambda value: lambda: value))(), data.draw(st.sampled_from([256, 4000]))
    touched.clear()
    agentic.configure(max_value_bytes=size, max_value_depth=8, max_value_items=300, max_attribute_bytes=1000)
    with capture() as got:
        assert echo(value) is value
    (span,), (node,) = got.spans, got.runs
    assert encode_spans([span]).SerializeToString()
    for name in ("input.value", "output.value"):
        strict(span.attributes[name])
        assert len(span.attributes[name].encode()) <= 1000
    node.save("value.jsonl")
    output = lines("value.jsonl")[0]["output"]
    assert len(msgspec.json.encode(output)) <= size and depth_of(output) <= 9
    assert (node.tree() + node.traceback() + node.summarize() + repr(node)).encode()
    assert not touched and not warnings()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Box(Colour.RED), {"item": "Colour.RED"}),
        (Model(score=float("nan"), when=datetime.date(2026, 1, 2)), {"score": "NaN", "when": "2026-01-02"}),
        ({1: Path("a/b"), (1, "x"): {3, 1, 2}, "1": None}, {"1": "a/b", "(1, x)": [1, 2, 3], "1 (2)": None}),
        (collections.namedtuple("Point", "x y")(1, 2), {"x": 1, "y": 2}),
        ([decimal.Decimal("1.10"), uuid.UUID(int=0), 2**70], ["1.10", str(uuid.UUID(int=0)), 2**70]),
        (collections.defaultdict(list, a=collections.deque([1])), {"a": [1]}),
        ([b"abc", numpy.zeros((2, 3)), numpy.int64(4)], ["<bytes: 3 bytes>", "<ndarray: shape (2, 3), float64>", 4]),
        (pandas.DataFrame({"a": [1, 2]}), "<DataFrame: shape (2, 1)>"),
        (cyclic(1), {"item": {"list": [1, "<cycle: Box>"]}}),
        ({"half \ud800": "\udc00"}, {"half \\ud800": "\\udc00"}),
        (list(range(20_000)), [*range(10_000), "…[cut: 20000 items]"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_common_values_come_out_readable_and_untouched(value, expected):
    before = None if isinstance(value, tuple) else pickle.dumps(value)
    assert recorded(value) == expected
    assert before is None or pickle.dumps(value) == before


def test_iterators_and_files_are_described_and_not_advanced():
    numbers, file = (n for n in range(3)), io.StringIO("text")
    assert recorded([numbers, file, iter([])]) == ["<generator <genexpr>>", "<StringIO>", "<list_iterator>"]
    assert (list(numbers), file.read()) == ([0, 1, 2], "text")


def test_the_record_shows_what_the_function_got():
    messages = ["first"]
    echo(messages)
    messages.append("later")
    assert echo.context.output is messages and "later" not in echo.context.tree() + echo.context.summarize()


def test_an_encoder_explains_a_class_and_a_broken_one_does_no_harm():
    agentic.configure(encoders={io.StringIO: lambda file: {"text": file.getvalue(), "token": "abc123def456"}, Box: len})
    assert recorded([io.StringIO("x"), Box(1)]) == [{"text": "x", "token": "[redacted]"}, "<Box>"]


def test_an_exception_that_cannot_be_printed_passes_unharmed(collector, warnings):
    agentic.configure(endpoint=collector.url)
    errors = [type("Mute", (Exception,), {"__str__": _trap("str"), "__bool__": _trap("bool")})(), OSError("\ud800")]

    @agentic_function
    def fail(error):
        raise error

    for error in errors:
        try:
            fail(error)
        except Exception as raised:
            assert raised is error
    assert agentic.flush() and not warnings()
    assert [span.raw.status.message for span in collector.spans] == ["Mute", "\\ud800"]


def test_a_50_mb_string_is_cut_and_the_rest_of_the_value_stays(logs):
    output = recorded({"image": "data:image/png;base64," + "QUJD" * 12_500_000, "status": "ok"})
    assert "…[cut: 50000022 chars]" in output["image"] and output["status"] == "ok"
    assert 500_000 < len(output["image"]) < 1 << 20


def test_a_long_conversation_keeps_its_start_and_its_end(agentic_capture):
    messages = [{"type": "text", "text": f"turn {n} " + "x" * 1000} for n in range(3000)]
    agentic_function(lambda messages: Runtime(lambda blocks, **options: "ok").exec(messages, context=""))(messages)
    chat, call = agentic_capture.spans
    parts = strict(chat.attributes["gen_ai.input.messages"])[0]["parts"]
    assert {"type": "text", "content": "…[cut: 3000 items]"} in parts
    for text in (chat.attributes["gen_ai.input.messages"], call.attributes["input.value"]):
        assert 30_000 < len(text.encode()) <= 60_000 and "turn 0 " in text and "turn 2999 " in text


def test_200_calls_of_100_kb_all_arrive_in_requests_under_the_limit(any_collector):
    agentic.configure(endpoint=any_collector.url, protocol=any_collector.protocol, save="never")
    for _ in range(200):
        echo("汉x" * 25_000)
    assert agentic.flush(30) and len(any_collector.spans) == 200
    assert max(request.size for request in any_collector.requests) <= 3 << 20


def test_chinese_stays_readable_under_an_ascii_locale(logs, collector):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    assert run('agentic_function(lambda: "你好", name="问候")()', **env).stderr == ""
    assert all("你好".encode() in path.read_bytes() for path in logs.glob("2*")) and saved(logs)
    assert collector.spans[0].attributes["output.value"] == '"你好"'


def test_a_node_with_more_prompts_than_a_line_may_hold_still_loads(logs):
    runtime = Runtime(lambda blocks, **options: "ok")
    agentic_function(lambda: [runtime.exec(f"{n:04} " * 200_000) for n in range(70)])()
    calls = agentic.load(*saved(logs)).llm_calls
    assert [call.reply for call in calls] == ["ok"] * 70 and "…[cut: " in calls[0].content[0]["text"]


def test_huge_numbers_count_towards_the_bytes_that_a_digest_reads():
    echo([[10**5000] * 400] * 400)
    echo.context.save("value.jsonl")
    assert lines("value.jsonl")[0]["digests"] == {"value": "?"}
