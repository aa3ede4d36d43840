"""What a run needs to know of its tools and its root, beyond what every call records.

A `Call` tells its observers when it starts and ends, and knows nothing of what they do. Most calls have none.
"""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import msgspec

from agentic._tracing import background, concurrency, questions, spending
from agentic._tracing.bindings import Bindings
from agentic._tracing.current import AskedCall
from agentic._tracing.inputs import Inputs
from agentic._tracing.run import Run
from agentic._tracing.spec import CallSpec
from agentic._tracing.tracer import tracer
from agentic._tree.record import Status
from agentic.context import Context
from agentic_exporters.support.guard import Guard

_matching = Guard("match a call with a model's tool call")


class Arguments(msgspec.Struct):
    """What a call was given, as its observers need it."""

    json: str
    """The snapshot of the arguments."""
    is_plain_json: bool
    """The arguments have only JSON's own types."""
    owner: Any
    """The `self` of a method."""
    bindings: Bindings | None


class CallObserver(Protocol):
    """Follows one call. An error in a method is logged, and stops neither the call nor the other observers."""

    def before_start(self, arguments: Arguments) -> None:
        """The arguments have been recorded, and the node isn't in the tree yet."""

    def before_end(self, status: Status) -> None:
        """The outcome has been recorded, and the node is still running. An interruption may skip this."""

    def after_end(self, is_due: bool) -> None:
        """The node has ended, and its span hasn't. After an interruption, this may be called again."""


def observers_for(node: Context, run: Run, spec: CallSpec, asked: AskedCall | None) -> Sequence[CallObserver]:
    """The observers of a call whose arguments have been recorded. It also decides whether the call is a tool.

    `asked` is the model's tool call that a `Runtime` is about to make, if there is one.
    """
    if node.live.is_tool:
        with _matching:
            node.record.tool_call_id = _id_of_tool_call(node, run, asked)
    elif (run.asked_tools.has_any or run.interceptor or tracer.interceptors.open) and not node.record.is_never_a_tool:
        with _matching:
            is_tool_in_saved_run = any(each.knows_as_tool(node) for each in tracer.interceptors_of(run))
            node.live.is_tool = _answers_tool_call(node, run) or is_tool_in_saved_run
    if not (node.live.is_tool or node.parent is None):
        return ()
    observers: list[CallObserver] = [_InputsObserver(node, run, spec)]
    if node.live.is_tool:
        observers.insert(0, _ToolObserver(node, run, spec))
    if node.parent is None:
        observers.append(_RootObserver(run))
    return observers


class _InputsObserver(CallObserver):
    """Makes the digests by which a rerun compares a tool or a root, and notes which inputs the call changed."""

    def __init__(self, node: Context, run: Run, spec: CallSpec) -> None:
        self._node = node
        self._run = run
        self._application = spec.application
        self._inputs: Inputs | None = None

    def before_start(self, arguments: Arguments) -> None:
        node = self._node
        digester = self._run.digester
        bound = None
        if arguments.bindings is not None:
            bound = functools.partial(arguments.bindings.values, arguments.owner, node.live.is_tool)
        snapshotter = node.live.snapshotter or self._run.snapshotter
        inputs = Inputs(node.params, bound, snapshotter, self._application, node.live.is_tool)
        self._inputs = inputs
        inputs.read_arguments(digester, arguments.json, arguments.is_plain_json, is_withheld=node.capture == "none")
        inputs.read_bound_data(digester)
        if node.live.is_tool:
            inputs.watch_arguments()
        node.live.digests = inputs.digests
        node.live.read_clients = inputs.clients

    def before_end(self, status: Status) -> None:
        if self._inputs is not None and (self._node.live.is_tool or status != "success"):
            self._node.record.changed = self._inputs.changed() or None

    def after_end(self, is_due: bool) -> None:
        self._inputs = None
        self._node.live.read_clients = None


class _ToolObserver(CallObserver):
    """Notes what a recovery must know to skip a tool safely, and puts the tool's end in a durable journal."""

    def __init__(self, node: Context, run: Run, spec: CallSpec) -> None:
        self._node = node
        self._run = run
        self._application = spec.application
        if run.journal.recovers is not None:
            node.record.has_run = False  # until the recovery lets it

    def before_start(self, arguments: Arguments) -> None:
        concurrency.install()  # the run may have imported asyncio since it began
        spending.note_started(spending.current_budgets(), self._node)
        questions.watch(self._node)

    def before_end(self, status: Status) -> None:
        self._node.record.left_running = background.has_work_running(self._node, self._application)

    def after_end(self, is_due: bool) -> None:
        self._node.live.task = None
        if self._run.journal.is_durable:
            self._run.journal.commit(is_due)


class _RootObserver(CallObserver):
    """Records the streams that are still open when the root ends, as they may never be read again."""

    def __init__(self, run: Run) -> None:
        self._run = run

    def before_start(self, arguments: Arguments) -> None:
        pass

    def before_end(self, status: Status) -> None:
        if self._run.open_streams:
            self._run.record_open_streams()

    def after_end(self, is_due: bool) -> None:
        pass


def _id_of_tool_call(node: Context, run: Run, asked: AskedCall | None) -> str:
    """The id of the model's tool call that a tool answers, or an empty string."""
    name = node.record.name
    arguments = node.record.params
    if asked is not None and asked.node is None:
        asked.node = node
        run.asked_tools.take(name, arguments)  # so that no later call gets its id
        return run.snapshotter.label(asked.id)
    found = run.asked_tools.take(name, arguments)
    if found is None and run.open_streams:  # an SDK may run a tool before the reply's stream is over
        run.record_open_streams()
        found = run.asked_tools.take(name, arguments)
    return "" if found is None else found.id


def _answers_tool_call(node: Context, run: Run) -> bool:
    """Whether a call that isn't of `kind="tool"` may be running one of the model's tool calls."""
    if not run.asked_tools.has_any:
        return False
    found = run.asked_tools.take(node.record.name, node.record.params)
    if found is not None:
        node.record.tool_call_id = found.id
    return found is not None or run.asked_tools.may_be_answered_by(node.record.name, node.record.params)
