"""`CallRecord`, which is all that is saved of one call, and the header of a saved run.

To save something new, declare a field in `CallRecord` and set it. docs/reference/file-format.md describes each field.
"""

from typing import Annotated, Any, Literal

import msgspec

from agentic._tree.fields import Fact, fact, policies_of, user_text
from agentic._tree.labels import Labels
from agentic._tree.marks import Marks, Time
from agentic._tree.query import Render
from agentic._tree.tally import Figures
from agentic._tree.usage import Usage
from agentic._values import EMPTY_OBJECT, NULL, Fidelity, Form, Snapshot

FORMAT = 3
"""The version of the file format that this release writes."""

Status = Literal["running", "success", "error", "cancelled"]
Kind = Literal["function", "agent", "tool", "retriever"]
Returns = Literal["value", "coroutine", "generator", "async_generator"]
Code = tuple[str, str, int]
"""A function's qualified name, file and line."""
PROCESS_CODE = "__main__"
REQUEST_CODE = "starlette.request"
"""Under `agentic run`, these two stand in a root's `code` in place of a function's name."""
TEST_CODE = "pytest"
"""This does so in the root that the pytest mark puts around a test's calls."""
RootKind = Literal["process", "request", "call"]
"""What a run's root stands for. A "call" is an agent, a decorated function or a model call."""
TraceId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{32})?\Z")]
SpanId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{16})?\Z")]


class Recovers(msgspec.Struct):
    """Names the failed run that a recovery continues."""

    trace_id: str
    span_id: str
    first: str  # the span id and start time of the first root in their chain of recoveries
    is_caught_up: bool  # the recovery has reached every tool call of the runs before it


class Forks(msgspec.Struct):
    """Names the saved run that a fork was made from."""

    trace_id: TraceId
    span_id: SpanId


class RunHeader(msgspec.Struct, omit_defaults=True):
    """What the first line of a saved run says about the whole run."""

    calls: int = 0
    errors: int = 0  # the calls that failed, wherever the error began
    open: int = 0  # calls and model calls that were still running
    lost: int = 0  # calls that never reached the file
    service: str = ""
    host: str = ""
    pid: int = 0
    process: str = ""  # tells the process from a later one with the same pid
    capture: str = "all"
    sessions: list[str] = []
    labels: Labels | None = None
    resource: dict[str, Any] = {}
    durable: bool = False
    instrumented: bool = False  # `instrument()` was on, so the run has the model calls of SDKs
    frameworks: list[str] = []  # those whose agents and tools were traced, if the program used them
    recovers: Recovers | None = None
    forks: Forks | None = None
    failed_at: list[str] = []  # the span ids of the calls in which the root's exception, and its causes, arose
    figures: Figures | None = None  # of a finished run. Without them, a reader works them out from the lines


class CallRecord(msgspec.Struct):
    """The saved fields of one call. Each has a policy (see `fields.py`), which says whether it holds a user's text.

    A node has one record, which may hold secrets that were learnt late. Outputs get theirs from `view()`.
    """

    # The function, and the call's place in its run.
    format: Fact[int] = FORMAT  # of the file that the record was loaded from
    name: Annotated[str, fact(searched_as="name")] = ""
    prompt: Annotated[str, user_text("docstring", is_withheld=False)] = ""
    kind: Fact[Kind] = "function"
    code: Fact[Code | None] = None
    framework: Fact[str] = ""  # the integration that made the node, if no decorator did
    render: Fact[Render] = "summary"
    compress: Fact[bool] = False
    path: Fact[str] = ""  # empty in a node that was built by hand
    depth: Fact[int] = 0
    status: Fact[Status] = "running"
    start_time: Fact[Time] = 0.0
    end_time: Fact[Time] = 0.0
    end_order: Fact[int] = 0  # in the run's order of ending, from 1

    # What went in and what came out.
    captured: Fact[bool] = True  # False if the values were withheld from this record
    params: Annotated[Snapshot, user_text(is_masked_when_set=True)] = EMPTY_OBJECT
    output: Annotated[Snapshot, user_text(is_masked_when_set=True)] = NULL
    error: Annotated[str, user_text(is_masked_when_set=True)] = ""
    causes: Annotated[str, user_text("error", is_masked_when_set=True)] = ""  # what failed in an exception group
    error_type: Annotated[str, fact(searched_as="error")] = ""
    stacktrace: Annotated[str, user_text("error", is_masked_when_set=True)] = ""
    raw_reply: Annotated[Snapshot | None, user_text("reply", is_masked_when_set=True)] = None
    marks: Annotated[Marks | None, user_text(is_masked_when_set=True)] = None
    session: Annotated[dict[str, Any] | None, user_text(is_masked_when_set=True, is_withheld=False)] = None
    usage: Fact[Usage | None] = None  # of the call and all below it
    observed_usage: Fact[Usage | None] = None  # what other instrumentation reported directly below the call

    # Its place in the trace.
    trace_id: Fact[TraceId] = ""
    span_id: Fact[SpanId] = ""
    parent_span_id: Fact[SpanId] = ""
    link: Fact[tuple[TraceId, SpanId] | None] = None  # the caller of a `root=True` call
    outgoing: Fact[list[SpanId] | None] = None  # other libraries' client spans directly below the call
    remote_parent: Fact[SpanId] = ""  # of a root under a server span: the span in the calling process
    tool_call_id: Fact[str] = ""  # of the model's tool call that this call answers

    # What a replay or a recovery needs.
    state: Annotated[Snapshot | None, user_text(None, is_masked_when_set=True)] = None  # a `State`, beside `output`
    form: Fact[Form | None] = None  # what format 2 has in place of `state`
    fidelity: Annotated[Fidelity, fact(is_withheld=True)] = ""  # how exactly `output` and `state` give the outcome
    returns: Fact[Returns] = "value"  # how the result reached the caller. That of an `async def` counts as a value
    closed_early: Fact[bool] = False  # of a generator that wasn't read to its end
    digests: Fact[dict[str, str] | None] = None  # of what a tool or a root was given. A live call's are in `Live`
    fingerprints: Fact[dict[str, str] | None] = None  # of the clients among a tool's inputs, by name
    changed: Annotated[list[str] | None, user_text(None, is_masked_when_set=True, is_withheld=False)] = None
    """The names, as in `digests`, of the values that a tool changed."""
    left_running: Fact[bool] = False  # a tool ended while work that it had started went on
    answers: Fact[int] = 0  # how many answers a tool took from LangGraph's `interrupt()`
    has_open_question: Fact[bool] = False  # a tool's own `interrupt()` got no answer
    inner_graphs: Fact[int] = 0  # how many graphs a tool in one of LangGraph's tasks ran
    inner_tasks: Fact[int] = 0  # how many `@task` functions such a tool called

    # What a replay or a recovery did with the call.
    has_run: Fact[bool] = True  # False until its body begins
    reused: Fact[SpanId] = ""  # the saved call that it took its outcome from
    replaces: Fact[SpanId] = ""  # the saved call in doubt that it ran in place of
    is_given: Fact[bool] = False  # its result came from `recover(results=…)`
    diverged: Fact[str] = ""  # in a fork, how the call differs from the saved run
    skipped_usage: Fact[Usage | None] = None  # what the model calls inside a reused tool had taken

    run: Fact[RunHeader | None] = None  # of a loaded root

    @property
    def duration_ms(self) -> float:
        """How long the call took. It is 0.0 while the call runs."""
        return round((self.end_time - self.start_time) * 1e6) / 1000 if self.end_time > self.start_time else 0.0

    @property
    def is_never_a_tool(self) -> bool:
        """Whether this is a framework's agent, handoff or graph node, which a rerun runs whatever it is handed."""
        return bool(self.framework) and self.kind != "tool"

    def error_size(self) -> int:
        """The characters of its error, with the causes and the stack trace."""
        return len(self.error) + len(self.causes) + len(self.stacktrace)

    def snapshots(self) -> dict[str, Snapshot]:
        """The fields that hold a snapshot, by name."""
        found = {name: getattr(self, name) for name in SNAPSHOT_FIELDS}
        return {name: snapshot for name, snapshot in found.items() if snapshot is not None}


POLICIES = policies_of(CallRecord)
EMPTY_RECORD = CallRecord()
"""It has each field's default."""
FIELDS = {field.name: field for field in msgspec.structs.fields(CallRecord)}
SNAPSHOT_FIELDS = tuple(
    name
    for name, field in FIELDS.items()
    if getattr(field.type, "__origin__", field.type) in (Snapshot, Snapshot | None)
)
