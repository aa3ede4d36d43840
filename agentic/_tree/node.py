"""`Node`: one call in the tree, with its record, its real values and its children."""

# ruff: noqa: RUF009  # the defaults of the fields are descriptors

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, cast

import msgspec
from typing_extensions import Self

from agentic._settings import Capture, Settings
from agentic._tree.llm_call import LLMCall
from agentic._tree.node_tables import NodeTables
from agentic._tree.query import Query, Render
from agentic._tree.record import EMPTY_RECORD, CallRecord, Kind, Status
from agentic._tree.usage import Usage, total
from agentic._tree.weak_values import WeakValues, has_self_closing
from agentic._values import Snapshotter
from agentic._values.digests import Clients, Digests


class LiveRun(Protocol):
    """What the layers below the tracer need of the `Run` that a live node belongs to."""

    settings: Settings
    snapshotter: Snapshotter
    lock: threading.RLock
    tables: NodeTables

    def has_in_memory(self, node: Node) -> bool:
        """Whether a node of this run hasn't been evicted."""

    def has_lost_calls(self) -> bool:
        """Whether some calls have left memory without reaching the run's file."""

    def forked_trace_id(self) -> str:
        """The trace id of the saved run that this run is a fork of. Empty if it is no fork."""

    def digest_key(self) -> bytes:
        """The key that seals the digests of this run's secrets."""


class ChildIndex(msgspec.Struct):
    """A live node's children, indexed so that nothing has to scan them."""

    counts: dict[str, int] = {}  # by name
    names: list[str] | None = None  # of all children in order, once some have left memory
    finished: list[Any] = []  # in order of starting
    not_silent: list[Any] | None = None  # `finished` without the silent ones, once there is a silent one
    forgotten: int = 0  # how many have left `finished` and memory
    forgotten_silent: int = 0  # how many of those were silent


class Live(msgspec.Struct, kw_only=True):
    """What a node has only in the process that runs it. All of it is empty in a loaded or hand-built node."""

    run: LiveRun | None = None
    snapshotter: Snapshotter | None = None  # the run's, with the names from the decorator's `redact`
    query: Query | None = None  # the decorator's `summarize`
    masked_at: int = 0  # the redactor's version when the call began
    children: ChildIndex | None = None
    replayed_usage: Usage | None = None  # of the subtree's model calls that a replay answered, which no file counts
    is_tool: bool = False  # it has `kind="tool"`, or answers a model's tool call
    is_outer_root: bool = False  # `agentic run` has put it around the program's calls, and no summary shows it
    digests: Digests | None = None  # of what a tool or a root was given. Plain JSON arguments need none
    read_clients: Callable[[], Clients] | None = None  # while a tool or a root runs: returns the clients it was given
    task: object = None  # while a tool runs in a task of LangGraph's: what follows that task's questions
    weak_values: WeakValues | None = None  # in place of `params` and `output`, if they hold a generator or a file
    forgotten_calls: int = 0  # how many of its earliest model calls have left `llm_calls`


class _RecordField:
    """A public field of a node that is kept in the node's record, under the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, node: Node | None, owner: type | None = None) -> Any:
        if node is None:  # `dataclass` is asking for the default
            return getattr(EMPTY_RECORD, self._name)
        return getattr(node.record, self._name)

    def __set__(self, node: Node, value: Any) -> None:
        setattr(node.record, self._name, value)

    def __delete__(self, node: Node) -> None:
        delattr(node.record, self._name)


class _ValueField:
    """A public field that is the application's own object for as long as the node holds that.

    The object is then an ordinary attribute, which hides this descriptor. Otherwise the field reads as its snapshot.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, node: Node | None, owner: type | None = None) -> Any:
        if node is None:  # `dataclass` is asking for the default
            return None
        weak_values = node.live.weak_values  # read once, as another thread may drop them
        if weak_values is not None and self._name != "raw_reply":
            return getattr(weak_values, self._name)
        snapshot = getattr(node.record, self._name)
        return None if snapshot is None else snapshot.value()


# To a type checker, a field's default has to be of the field's own type.
_in_record: Callable[[], Any] = _RecordField
_real_value: Callable[[], Any] = _ValueField
VALUE_FIELDS = ("params", "output", "raw_reply")


@dataclass(eq=False, repr=False)
class Node:
    """One call. Only its run changes it, and whatever makes text of it reads it through `view()`.

    The dataclass's fields are the public ones of `Context`. The attributes after them are the tracer's own.
    """

    name: str = _in_record()
    prompt: str = _in_record()
    params: dict[str, Any] = _real_value()
    parent: Self | None = None
    children: list[Self] = field(default_factory=list)
    render: Render = _in_record()
    compress: bool = _in_record()
    start_time: float = _in_record()
    kind: Kind = _in_record()
    session: dict[str, Any] | None = _in_record()
    trace_id: str = _in_record()
    span_id: str = _in_record()
    parent_span_id: str = _in_record()
    output: Any = _real_value()
    error: str = _in_record()
    error_type: str = _in_record()
    status: Status = _in_record()
    end_time: float = _in_record()
    raw_reply: str | None = _real_value()
    llm_calls: list[LLMCall] = field(default_factory=list)

    live = Live()  # shared by the nodes that aren't live, and never changed
    number = 0  # in the run's order of starting
    loaded_from = ""  # of a loaded root: the folder of its file, which has its media
    capture = cast("Capture | None", None)  # where the call's values may go. It is None in a node built by hand

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Give a node that is built by hand its record, before `__init__` sets the fields."""
        node = super().__new__(cls)
        node.record = CallRecord()
        return node

    def __post_init__(self) -> None:
        self.record: CallRecord
        if self.params is None:
            self.params = {}

    @classmethod
    def of_record(cls, record: CallRecord, parent: Self | None, capture: Capture) -> Self:
        """A node for a live or a loaded call. Its values read as their snapshots until they are set."""
        node = object.__new__(cls)
        node.record = record
        node.parent = parent
        node.capture = capture
        node.children = []
        node.llm_calls = []
        return node

    @property
    def path(self) -> str:
        """Such as `login_flow/navigate_0/click_0`: the number counts earlier siblings of that name."""
        steps = []
        node = self
        while not node.record.path and node.parent is not None:
            earlier = node.parent.children
            if node in earlier:
                earlier = earlier[: earlier.index(node)]
            steps.append(f"{node.name}_{sum(sibling.name == node.name for sibling in earlier)}")
            node = node.parent
        start = node.record.path or node.name
        return "/".join([start, *reversed(steps)]) if steps else start

    @property
    def duration_ms(self) -> float:
        """How long the call took. It is 0.0 while the call runs."""
        return self.record.duration_ms

    @property
    def usage(self) -> Usage:
        """Tokens and cost of this call and all below it. In a live replay, those that were recorded."""
        return total(self.record.usage, self.live.replayed_usage) or Usage()

    def hold_values_weakly(self) -> None:
        """Let go of the arguments and the result that would close by themselves. The call must have ended."""
        if has_self_closing(self.params, self.output):
            self.live.weak_values = WeakValues(self.params, self.output)
            vars(self).pop("params", None)
            vars(self).pop("output", None)

    def walk(self) -> Iterator[Self]:
        """This node and all below it, in the order of `tree()`."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack += node.children[::-1]

    def ancestors(self) -> Iterator[Self]:
        """Its parent, and so on up to the root."""
        node = self.parent
        while node is not None:
            yield node
            node = node.parent


RECORD_FIELDS = tuple(name for name, attribute in vars(Node).items() if isinstance(attribute, _RecordField))
"""The public fields that are kept in the record."""
