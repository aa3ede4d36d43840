"""The one door out of the tree: what of a node each audience is shown.

Values are masked when their snapshot is taken. A secret may be in a value before it is first seen under a secret
name, so a view masks whatever the run has learnt since. Viewing changes nothing that a node holds.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, cast

from agentic._settings import configuration
from agentic._snapshot import Fidelity, Snapshotter, decode, encode
from agentic._tree.labels import Labels, LabelSet
from agentic._tree.llm_call import LLMCall, Snapshots, snapshots, with_snapshots
from agentic._tree.marks import NO_MARKS, LogLine, Marks, Score
from agentic._tree.node import Node, Owner
from agentic._tree.stored import Stored, masked, whole

_MAX_CALLERS = 16  # each view of a hand-built node reads their values again
Audience = Literal["prompt", "person", "file", "span"]


@dataclass(slots=True)
class NodeView:
    """A node's content, masked. `args`, `result` and `reply` are JSON; the first two are None if withheld."""

    doc: str
    session: dict[str, Any] | None
    error: str
    stack: str = ""
    stored_args: "Stored | None" = None  # these three still refer to what they repeat, as a file does
    stored_result: "Stored | None" = None
    stored_reply: "Stored | None" = None
    marks: Marks = NO_MARKS
    stored_state: "Stored | None" = None  # only a file and a copy of the node have it

    @property
    def annotations(self) -> dict[str, Any]:
        return self.marks.annotations

    @property
    def logs(self) -> list[LogLine]:
        return self.marks.logs

    @property
    def scores(self) -> list[Score]:
        return self.marks.scores

    @property
    def args(self) -> str | None:
        return None if self.stored_args is None else whole(self.stored_args)

    @property
    def result(self) -> str | None:
        return None if self.stored_result is None else whole(self.stored_result)

    @property
    def reply(self) -> str | None:
        return None if self.stored_reply is None else whole(self.stored_reply)


def shows_values(node: Node, audience: Audience) -> bool:
    """Whether this audience gets the node's values, prompts and error messages."""
    recorded = node.recorded
    if recorded.path is None and audience == "file":  # built by hand, so no run has settings for it
        return configuration.settings.capture != "none"
    if audience == "span":
        return recorded.capture == "all" and (node.live.run or configuration).settings.capture == "all"
    return recorded.capture != "none" if audience == "file" else recorded.has_values


def view(node: Node, audience: Audience) -> NodeView:
    recorded, run = node.recorded, node.live.run
    if recorded.path is None:
        return _view_hand_built(node, audience)
    doc = node.prompt if run is None else _docstring(node, run.snapshotter)
    session = node.session and view_session(node.session, run)
    marks = NO_MARKS if recorded.marks is None else view_marks(node, audience)
    if not shows_values(node, audience):
        return NodeView(doc, session, node.error_type, marks=marks)
    if (snapshotter := _knowing_more(node)) is None:
        error, stack = node.error, recorded.stacktrace
        return NodeView(
            doc, session, error, stack, recorded.args, recorded.result, recorded.reply, marks, recorded.state
        )
    state = (snapshotter.redactor.version, node.status, recorded.reply, marks)
    if (kept := node.live.shown) is None or kept[0] != state:
        mask = snapshotter.redactor.mask_known
        args, result = masked(recorded.args, snapshotter, keep_names=True), masked(recorded.result, snapshotter)
        reply = None if state[2] is None else masked(state[2], snapshotter)
        shown = NodeView(doc, session, mask(node.error), mask(recorded.stacktrace), args, result, reply, marks)
        shown.stored_state = recorded.state and masked(recorded.state, snapshotter)
        kept = node.live.shown = (state, shown)
    return cast(NodeView, kept[1])


def view_marks(node: Node, audience: Audience) -> Marks:
    """The node's annotations, log lines and scores."""
    marks = node.recorded.marks or NO_MARKS
    if not shows_values(node, audience):
        marks = marks.without_values()
    snapshotter = _knowing_more(node)
    return marks if snapshotter is None else marks.masked(snapshotter)


def view_fidelity(node: Node, shown: NodeView) -> Fidelity:
    """How true the outcome is that a view of the node shows."""
    recorded = node.recorded
    if shown.stored_result is None:
        return ""
    if recorded.fidelity != "exact":
        return recorded.fidelity
    is_masked = _differs(shown.stored_result, recorded.result) or _differs(shown.stored_state, recorded.state)
    return "masked" if is_masked else "exact"


def _differs(shown: "Stored | None", kept: "Stored | None") -> bool:
    return shown is not kept and whole(shown or "null") != whole(kept or "null")


def view_model_call(node: Node, call: LLMCall, audience: Audience) -> LLMCall:
    """One of the node's model calls. It is a copy if anything had to be masked or withheld."""
    if not shows_values(node, audience):
        withheld = with_snapshots(call, {}, call.error_type)
        withheld.chunk_sizes = None
        return withheld
    if node.recorded.path is None:
        taker = _hand_built_snapshotter(node)
        taken: Snapshots = {name: taker.value(decode(whole(stored))) for name, stored in snapshots(call).items()}
        return with_snapshots(call, taken, taker.text(call.error))
    if not (snapshotter := _knowing_more(node)):
        return call
    snapshotter = snapshotter.since(node.live.masked_at)
    content = {name: masked(stored, snapshotter) for name, stored in snapshots(call).items()}
    return with_snapshots(call, content, snapshotter.redactor.mask_known(call.error))


def view_error(node: Node, audience: Audience) -> str:
    """The node's error as a reader needs it: with the causes, if it is an exception group."""
    error, causes = view(node, audience).error, view_causes(node, audience)
    return f"{error}: {causes}" if causes else error


def view_causes(node: Node, audience: Audience) -> str:
    causes, run = node.recorded.causes, node.live.run
    if not (causes and shows_values(node, audience)):
        return ""
    return causes if run is None else run.snapshotter.redactor.mask_known(causes)


def view_session(session: dict[str, Any], run: Owner | None) -> dict[str, Any]:
    """A session's marks, as seen from this run. They are older than the run, so all its secrets apply."""
    if run is None or not run.snapshotter.redactor.version:
        return session
    marks: dict[str, Any] = decode(run.snapshotter.remask(encode({**session, "metadata": None}), keep_names=True))
    return {**marks, "metadata": decode(run.snapshotter.remask(encode(session.get("metadata", {})), keep_names=True))}


def view_labels(labels: Labels, run: Owner) -> Labels:
    """A live run's labels, less the secrets that it has learnt since it was given them."""
    snapshotter = run.snapshotter
    if not snapshotter.redactor.version:
        return labels
    metadata = decode(snapshotter.remask(encode(labels.metadata), keep_names=True))
    annotations = decode(snapshotter.remask(encode(labels.annotations)))
    return Labels(list(map(snapshotter.redactor.mask_known, labels.users)), metadata, annotations, labels.is_cut)


def labels_of(nodes: Iterable[Node], limit: float) -> Labels:
    """The labels of a tree that is whole in memory, as a file has them."""
    found = LabelSet(limit)
    for node in nodes:
        if node.session or node.recorded.marks:
            shown = view(node, "file")
            found.add_session(shown.session or {})
            found.add_annotations(shown.annotations)
    return found.labels()


def _docstring(node: Node, snapshotter: Snapshotter) -> str:
    """It is older than the run, so all the run's secrets apply."""
    redactor = snapshotter.redactor
    return redactor.mask_known(redactor.rules.docstring(node.prompt))


def _knowing_more(node: Node) -> Snapshotter | None:
    """The run's snapshotter, if it has learnt a secret since the call began."""
    run = node.live.run
    return run.snapshotter if run is not None and run.snapshotter.redactor.version != node.live.masked_at else None


def _hand_built_snapshotter(node: Node) -> Snapshotter:
    """One that knows the secrets in the values of the node and of its nearest callers."""
    snapshotter = configuration.settings.new_snapshotter()
    for each in (node, *islice(node.ancestors(), _MAX_CALLERS)):
        snapshotter.walk().value([each.params, each.output, each.session])
    return snapshotter


def _view_hand_built(node: Node, audience: Audience) -> NodeView:
    snapshotter = _hand_built_snapshotter(node)
    if not shows_values(node, audience):
        return NodeView(_docstring(node, snapshotter), decode(snapshotter.value(node.session)), node.error_type)
    return NodeView(
        doc=_docstring(node, snapshotter),
        session=decode(snapshotter.value(node.session)),
        error=snapshotter.text(node.error),
        stored_args=snapshotter.arguments(node.params),
        stored_result=snapshotter.value(node.output),
        stored_reply=None if node.raw_reply is None else snapshotter.value(node.raw_reply),
    )
