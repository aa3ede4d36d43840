"""The format of a saved run."""

from dataclasses import fields
from typing import Annotated, Any

import msgspec

from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import Marks, Time
from agentic._tree.node import Code, Kind, Node, Recorded, Returns, RunHeader, Status
from agentic._tree.query import Render
from agentic._tree.usage import Usage
from agentic._values import Fidelity, Form
from agentic._values.parts import Count, Repeat

FORMAT = 3
MAX_LINE = 64 << 20

TraceId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{32})?\Z")]
SpanId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{16})?\Z")]


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """One line. docs/file-format.md describes each field."""

    format: int
    path: str
    name: str
    status: Status
    depth: int
    parent: str | None
    children: list[str]
    prompt: str
    params: Any
    output: Any
    error: str
    raw_reply: Any
    render: Render
    compress: bool
    start_time: Time
    end_time: Time
    duration_ms: float
    trace_id: TraceId
    span_id: SpanId
    parent_span_id: SpanId | None
    kind: Kind
    llm_calls: list[LLMCall]
    usage: Usage | None
    session: dict[str, Any] | None
    end_order: int = 0
    code: Code | None = None
    error_type: str = ""
    stacktrace: str = ""
    causes: str = ""
    captured: bool = True
    link: tuple[TraceId, SpanId] | None = None
    observed_usage: Usage | None = None
    run: RunHeader | None = None
    llm_calls_from: int = 0
    logs_from: Count = 0
    outgoing: list[SpanId] | None = None
    remote_parent: SpanId = ""
    tool_call_id: str = ""
    fidelity: Fidelity = ""
    form: Form | None = None
    state: Any = None
    returns: Returns = "value"
    closed_early: bool = False
    digests: dict[str, str] | None = None
    changed: list[str] | None = None
    left_running: bool = False
    is_given: bool = False
    has_run: bool = True
    reused: SpanId = ""
    replaces: SpanId = ""
    marks: Marks | None = None
    repeats: list[Repeat] = []


class PlainRecord(Record, gc=False):
    """A line whose model calls stay JSON objects. Making `LLMCall`s of them is most of the work of reading it."""

    llm_calls: list[dict[str, Any]]  # type: ignore[assignment]


def _shared_with(model: Any, *translated: str) -> list[str]:
    return [
        each.name for each in fields(model) if each.name in Record.__struct_fields__ and each.name not in translated
    ]


# A field that has the same name here and on the node, or on its `Recorded`, is written and read with no more code.
NODE_FIELDS = _shared_with(Node, "parent", "children", "parent_span_id")
RECORDED_FIELDS = _shared_with(Recorded, "state")


def copied(source: object, names: list[str]) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}
