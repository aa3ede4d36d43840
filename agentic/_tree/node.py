"""One call as data: the public fields, what a file keeps besides, and what only a live run needs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import msgspec
from typing_extensions import Self

from agentic._settings import Capture, Settings
from agentic._snapshot import Fidelity, Form, Snapshotter
from agentic._snapshot.digests import Digests
from agentic._tree.labels import Labels
from agentic._tree.llm_call import LLMCall
from agentic._tree.marks import Marks
from agentic._tree.query import Query, Render
from agentic._tree.stored import Stored
from agentic._tree.usage import Usage, total

Status = Literal["running", "success", "error", "cancelled"]
Kind = Literal["function", "agent", "tool"]
Code = tuple[str, str, int]
"""A function's qualified name, file and line."""
Returns = Literal["value", "coroutine", "generator", "async_generator"]


class Recovers(msgspec.Struct):
    """The run that another goes on from."""

    trace_id: str
    span_id: str
    first: str  # the span id and start time of the first root in their chain of recoveries
    is_caught_up: bool  # it has come to every tool call of the runs before it


class Origin(msgspec.Struct, omit_defaults=True):
    """What a saved run's first line says of the whole run."""

    calls: int = 0
    errors: int = 0
    open: int = 0
    lost: int = 0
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
    recovers: Recovers | None = None
    failed_at: list[str] = []  # the span ids of the calls in which the root's exception, and its causes, arose


@dataclass(slots=True, kw_only=True)
class Recorded:
    """What a file keeps of a call, beside its public fields. A node that was built by hand has none of it."""

    path: str | None = None
    depth: int = 0
    number: int = 0  # in the run's order of starting
    end_order: int = 0  # in the run's order of ending, from 1
    code: Code | None = None
    capture: Capture = "all"  # where its values may go
    has_values: bool = True  # False if it was loaded from a file that left them out
    format: int = 3  # of the file that it was loaded from
    args: Stored = "{}"  # this and the next two are snapshots
    result: Stored = "null"
    reply: Stored | None = None
    state: Stored | None = None  # a `State`: what a rerun needs beside `result`
    fidelity: Fidelity = ""  # of the outcome that `result` and `state` give
    form: Form | None = None  # of `result`, in format 2
    returns: Returns = "value"  # how the result reached the caller. That of an `async def` counts as a value
    closed_early: bool = False  # of a generator that wasn't read to its end
    digests: dict[str, str] | None = None  # of what a tool or a root was given, as a file has them
    changed: list[str] | None = None  # the names, as in `digests`, of the values that a tool changed
    left_running: bool = False  # a tool ended while work that it had started went on
    is_given: bool = False  # its result came from `recover(results=…)`
    has_run: bool = True  # False unless its body has begun, in a recovery or a replay
    reused: str = ""  # the span id of the call that it took its outcome from
    replaces: str = ""  # the span id of the call in doubt that it ran in place of
    tool_call_id: str = ""  # of a tool that a model asked for
    stacktrace: str = ""
    causes: str = ""  # what failed inside an exception group
    link: tuple[str, str] | None = None  # trace id and span id of the caller of a `root=True` call
    outgoing: list[str] | None = None  # other libraries' client spans directly below it
    remote_parent: str = ""  # of a root under a server span: the span in the calling process
    usage: Usage | None = None  # of the subtree
    observed_usage: Usage | None = None  # what other instrumentation reported directly below it
    marks: Marks | None = None
    origin: Origin | None = None  # of a loaded root


@dataclass(slots=True)
class ChildIndex:
    """A live node's children, indexed so that nothing has to scan them."""

    counts: dict[str, int] = field(default_factory=dict)  # by name
    names: list[str] | None = None  # of them all, in order, once some have left memory
    finished: list[Any] = field(default_factory=list)  # in order of starting
    not_silent: list[Any] | None = None  # those of `finished`, once there is a silent one
    forgotten: int = 0  # how many have left `finished` and memory,
    forgotten_silent: int = 0  # and how many of those were silent


class Owner(Protocol):
    """What a reader of a live node needs of its `Run`."""

    settings: Settings
    snapshotter: Snapshotter
    lock: threading.RLock
    lost: int

    def digest_key(self) -> bytes:
        """The key that seals the digests of this run's secrets."""


@dataclass(slots=True, kw_only=True)
class Live:
    """What a node has only in the process that runs it."""

    run: Owner | None = None
    snapshotter: Snapshotter | None = None  # the run's, with the decorator's `redact`
    query: Query | None = None  # the decorator's `summarize`
    masked_at: int = 0  # the redactor's version when the call began
    children: ChildIndex | None = None
    replayed_usage: Usage | None = None  # of the subtree's model calls that a replay answered, which no file counts
    is_tool: bool = False  # it has `kind="tool"`, or answers a model's tool call
    digests: Digests | None = None  # of what a tool or a root was given. Plain JSON arguments need none
    work: Any = None  # what it has handed to other threads; `_tracing/background.py` owns this
    weak: dict[str, Any] | None = None  # `params` and `output`, if they hold something that closes by itself
    spans_taken: dict[str, set[str]] | None = None  # by a model call's span id: the other tools that reported it
    journalled_calls: int = 0  # how many of its model calls are in the journal, finished
    forgotten_calls: int = 0  # how many of its earliest model calls have left `llm_calls`,
    shelved_calls: list[Stored] | None = None  # and the lines of its file that have those
    error_bytes: int = 0  # of its error, as its run has counted them
    journalled_logs: int = 0  # how many of its log lines are in the journal, with those that were dropped
    line: tuple[object, bytes] | None = None  # its line in a durable run's journal, and the state that this shows
    shown: tuple[object, Any] | None = None  # its latest view that needed more masking, and the state that this shows
    entry: str = ""  # its text in a summary,
    entry_key: str | None = None  # the settings that this was made for,
    entry_version: int = 0  # and the redactor's version when it was last known to show no secret


@dataclass(eq=False, repr=False)
class Node:
    """One call. Only its `Run` changes it, and whatever makes text of it reads it through `view()`."""

    name: str = ""
    prompt: str = ""
    params: dict[str, Any] = field(default_factory=dict)
    parent: Self | None = None
    children: list[Self] = field(default_factory=list)
    render: Render = "summary"
    compress: bool = False
    start_time: float = 0.0
    kind: Kind = "function"
    session: dict[str, Any] | None = None
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    output: Any = None
    error: str = ""
    error_type: str = ""
    status: Status = "running"
    end_time: float = 0.0
    raw_reply: str | None = None
    llm_calls: list[LLMCall] = field(default_factory=list)

    # These two are the tracer's own, and no dataclass fields. The empty defaults are shared and never changed.
    recorded = Recorded()
    live = Live()

    @property
    def path(self) -> str:
        """Such as `login_flow/navigate_0/click_0`: the number counts earlier siblings of that name."""
        if self.recorded.path is not None:
            return self.recorded.path
        steps, node = [], self
        while node.recorded.path is None and node.parent is not None:
            earlier = node.parent.children
            if node in earlier:
                earlier = earlier[: earlier.index(node)]
            steps.append(f"{node.name}_{sum(sibling.name == node.name for sibling in earlier)}")
            node = node.parent
        return "/".join([node.recorded.path or node.name, *reversed(steps)])

    @property
    def duration_ms(self) -> float:
        """0.0 while the call runs."""
        return round((self.end_time - self.start_time) * 1e6) / 1000 if self.end_time > self.start_time else 0.0

    @property
    def usage(self) -> Usage:
        """Tokens and cost of this call and all below it. In a live replay, those that were recorded."""
        return total(self.recorded.usage, self.live.replayed_usage) or Usage()

    def walk(self) -> Iterator[Self]:
        """This node and all below it, in the order of `tree()`."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.children[::-1]

    def ancestors(self) -> Iterator[Self]:
        """Its parent, and so on up to the root."""
        node = self
        while node.parent is not None:
            yield (node := node.parent)
