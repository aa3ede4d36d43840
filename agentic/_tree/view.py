"""The one way out of the tree: what each audience is shown of a node. The policies of the fields decide that.

A value is masked when its snapshot is taken. But a secret may appear in a value before it is first seen under a
secret name, so a view also masks whatever the run has learnt since. Viewing changes nothing that a node holds.
"""

import copy
import operator
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal, NamedTuple

from agentic._settings import configuration
from agentic._tree.digests import digests_for_file, fingerprints_for_file
from agentic._tree.fields import Policy
from agentic._tree.labels import Labels, LabelSet
from agentic._tree.llm_call import CONTENT_FIELDS, EMPTY_CALL, MODEL_CALL_POLICIES, LLMCall
from agentic._tree.marks import NO_MARKS, Marks
from agentic._tree.node import RECORD_FIELDS, LiveRun, Node
from agentic._tree.node_tables import TableKey
from agentic._tree.record import EMPTY_RECORD, POLICIES, CallRecord
from agentic._values import Snapshot, Snapshotter, decode, encode

Audience = Literal["prompt", "person", "file", "span"]

_MAX_CALLERS = 16  # each view of a hand-built node reads their values again


class _FieldNames:
    """The names of a record's fields, grouped by what a view does with them."""

    def __init__(self, policies: dict[str, Policy], handled_apart: Iterable[str]) -> None:
        policies = {name: policy for name, policy in policies.items() if name not in handled_apart}
        self.withheld = [name for name, policy in policies.items() if policy.is_withheld]
        self.masked_when_set = [name for name, policy in policies.items() if policy.masking == "when_set"]
        self.masked_when_shown = [name for name, policy in policies.items() if policy.masking == "when_shown"]


# A docstring and a session are older than the run, so all its secrets apply to them, and not only the late ones.
_CALL = _FieldNames(POLICIES, handled_apart=("prompt", "session"))
_MODEL_CALL = _FieldNames(MODEL_CALL_POLICIES, handled_apart=(*CONTENT_FIELDS, "session"))


class _LateMasking(NamedTuple):
    """A node's fields before and after they were masked at one version of the redactor."""

    version: int
    originals: list[Any]
    masked: list[Any]


_LATE_MASKINGS = TableKey[_LateMasking](is_cache=True)


def shows_values(node: Node, audience: Audience) -> bool:
    """Whether this audience gets the node's values, prompts and error messages."""
    if audience == "span":
        return node.capture in ("all", None) and (node.live.run or configuration).settings.capture == "all"
    if audience == "file":
        return (node.capture or configuration.settings.capture) != "none"
    return node.record.captured


def view(node: Node, audience: Audience) -> CallRecord:
    """The node's record, masked, and without what is withheld from this audience. Don't change the result.

    It is the node's own record if that needs no change, as is usual.
    """
    if node.capture is None:
        return _view_hand_built(node, audience)
    record = node.record if shows_values(node, audience) else _without_values(node.record)
    run = node.live.run
    if run is None:  # it was masked before it was saved
        return record
    redactor = run.snapshotter.redactor
    docstring = redactor.mask_docstring(record.prompt)
    version = redactor.version
    has_late_secrets = version != node.live.masked_at
    has_session_to_mask = version and record.session
    if docstring == record.prompt and not (has_late_secrets or has_session_to_mask or _CALL.masked_when_shown):
        return record

    shown = copy.copy(record)  # in one step, as the call may be ending on another thread
    shown.prompt = docstring
    shown.session = shown.session and view_session(shown.session, run)
    if has_late_secrets:
        _mask_late_secrets(shown, node, run)
    _mask_fully(shown, _CALL.masked_when_shown, node.live.snapshotter or run.snapshotter)
    return shown


def view_for_file(node: Node) -> CallRecord:
    """The node's record as a file or a page shows it."""
    return view(node, "file")


def view_to_keep(node: Node, audience: Audience) -> CallRecord:
    """A view that will outlive the run, in a file or a pickle. Its `fidelity` and `digests` allow for the masking."""
    record = node.record
    shown = view(node, audience)
    is_exact_copy = shown is not record and shown.fidelity == "exact"
    if is_exact_copy and (shown.output != record.output or shown.state != record.state):
        shown.fidelity = "masked"
    run = node.live.run
    if audience == "file" and run is not None and node.live.digests is not None:
        shown = copy.copy(shown)
        shown.digests, shown.changed = digests_for_file(node, shown, run)
        shown.fingerprints = fingerprints_for_file(node, shown, run)
    return shown


def view_model_call(node: Node, call: LLMCall, audience: Audience) -> LLMCall:
    """One of the node's model calls. It is a copy if anything had to be masked or withheld."""
    shown = _view_content(node, call, audience)
    if call.session is not None:
        shown = copy.copy(shown)
        shown.session = view_session(call.session, node.live.run)
    return shown


def _view_content(node: Node, call: LLMCall, audience: Audience) -> LLMCall:
    if not shows_values(node, audience):
        shown = call.with_snapshots({})
        for name in _MODEL_CALL.withheld:
            setattr(shown, name, getattr(EMPTY_CALL, name))
        shown.error = call.error_type
        return shown
    if node.capture is None:
        snapshotter = _hand_built_snapshotter(node)
        shown = call.with_snapshots({name: _retaken(kept, snapshotter) for name, kept in call.snapshots.items()})
        _mask_fully(shown, _MODEL_CALL.masked_when_set + _MODEL_CALL.masked_when_shown, snapshotter)
        return shown
    run = node.live.run
    if run is None or (run.snapshotter.redactor.version == node.live.masked_at and not _MODEL_CALL.masked_when_shown):
        return call
    snapshotter = run.snapshotter.since(node.live.masked_at)
    shown = call.with_snapshots({name: kept.masked(snapshotter) for name, kept in call.snapshots.items()})
    if "logprobs" in shown.snapshots and shown.is_reply_masked():
        shown.set_snapshot("logprobs", None)  # they spell out the secret
    for name in _MODEL_CALL.masked_when_set:
        setattr(shown, name, _without_known_secrets(getattr(shown, name), snapshotter))
    _mask_fully(shown, _MODEL_CALL.masked_when_shown, snapshotter)
    return shown


def view_marks(node: Node, audience: Audience) -> Marks:
    """The node's annotations, log lines and scores."""
    if node.record.marks is None:
        return NO_MARKS
    return view(node, audience).marks or NO_MARKS


def view_error(node: Node, audience: Audience) -> str:
    """The node's error as a reader needs it: with the causes, if it is an exception group."""
    shown = view(node, audience)
    return f"{shown.error}: {shown.causes}" if shown.causes else shown.error


def view_session(session: dict[str, Any], run: LiveRun | None) -> dict[str, Any]:
    """A session's id, user and metadata, without the secrets that this run knows."""
    if run is None or not run.snapshotter.redactor.version:
        return session
    shown: dict[str, Any] = _without_known_secrets({**session, "metadata": None}, run.snapshotter, keep_names=True)
    shown["metadata"] = _without_known_secrets(session.get("metadata", {}), run.snapshotter, keep_names=True)
    return shown


def view_labels(labels: Labels, run: LiveRun) -> Labels:
    """A live run's labels, without the secrets that it has learnt since it was given them."""
    snapshotter = run.snapshotter
    if not snapshotter.redactor.version:
        return labels
    return Labels(
        users=[snapshotter.redactor.mask_known(user) for user in labels.users],
        metadata=_without_known_secrets(labels.metadata, snapshotter, keep_names=True),
        annotations=_without_known_secrets(labels.annotations, snapshotter),
        is_cut=labels.is_cut,
    )


def labels_of(nodes: Iterable[Node], limit: float) -> Labels:
    """The labels of a tree that is whole in memory, as a file has them."""
    found = LabelSet(limit)
    for node in nodes:
        if node.record.session or node.record.marks:
            shown = view(node, "file")
            found.add_session(shown.session or {})
            found.add_annotations((shown.marks or NO_MARKS).annotations)
        for call in node.llm_calls:
            if call.session is not None:
                found.add_session(view_session(call.session, node.live.run))
    return found.labels()


def sessions_in(top: Node) -> Iterator[dict[str, Any]]:
    """The session of each call and model call in a saved tree that has one."""
    for node in top.walk():
        yield from filter(None, (node.session, *(call.session for call in node.llm_calls)))


def _without_values(record: CallRecord) -> CallRecord:
    """A copy in which the withheld fields are empty. It keeps the error's type and the scores."""
    shown = copy.copy(record)
    for name in _CALL.withheld:
        setattr(shown, name, getattr(EMPTY_RECORD, name))
    shown.captured = False
    shown.error = shown.error_type
    shown.marks = record.marks and record.marks.without_values()
    return shown


def _mask_late_secrets(shown: CallRecord, node: Node, run: LiveRun) -> None:
    """Mask, in a copy of a node's record, the secrets that were learnt since the call began."""
    names = _CALL.masked_when_set
    version = run.snapshotter.redactor.version
    originals = [getattr(shown, name) for name in names]
    cache = run.tables.get(_LATE_MASKINGS)
    masking = cache.get(node.number)
    if masking is None or masking.version != version or any(map(operator.is_not, masking.originals, originals)):
        masked = [
            _without_known_secrets(value, run.snapshotter, keep_names=name == "params")
            for name, value in zip(names, originals, strict=True)
        ]
        masking = _LateMasking(version, originals, masked)
        if shown.captured and run.has_in_memory(node):
            cache[node.number] = masking
    for name, value in zip(names, masking.masked, strict=True):
        setattr(shown, name, value)


def _without_known_secrets(value: Any, snapshotter: Snapshotter, keep_names: bool = False) -> Any:
    """A field's value, without the secrets that the run knows by now."""
    if not value:
        return value
    if isinstance(value, str):
        return snapshotter.redactor.mask_known(value)
    if isinstance(value, Snapshot):
        return value.masked(snapshotter, keep_names)
    if isinstance(value, Marks):
        return value.masked(snapshotter)
    return decode(snapshotter.remask(encode(value), keep_names))


def _mask_fully(shown: CallRecord | LLMCall, names: list[str], snapshotter: Snapshotter) -> None:
    """Apply all the rules to these fields of a copy. The run learns nothing from that, or viewing would change it."""
    for name in names:
        value = getattr(shown, name)
        if not value:
            continue
        own = Snapshotter(snapshotter.limits, snapshotter.redactor.copy(), snapshotter.names)
        if isinstance(value, str):
            setattr(shown, name, own.text(value))
        elif isinstance(value, Snapshot):
            setattr(shown, name, _retaken(value, own))
        else:
            setattr(shown, name, decode(own.value(value)))


def _retaken(snapshot: Snapshot, snapshotter: Snapshotter) -> Snapshot:
    return Snapshot(snapshotter.value(snapshot.value()))


def _view_hand_built(node: Node, audience: Audience) -> CallRecord:
    """No run has taken this node's snapshots or masked its fields, so each view does that."""
    snapshotter = _hand_built_snapshotter(node)
    shown = copy.copy(node.record)
    for name in RECORD_FIELDS:  # a subclass may keep one as an attribute of its own
        setattr(shown, name, getattr(node, name))
    shown.prompt = snapshotter.redactor.mask_docstring(node.prompt)
    shown.session = decode(snapshotter.value(node.session))
    if not shows_values(node, audience):
        return _without_values(shown)
    shown.error = snapshotter.text(node.error)
    shown.params = Snapshot(snapshotter.arguments(node.params or {}))
    shown.output = Snapshot(snapshotter.value(node.output))
    shown.raw_reply = None if node.raw_reply is None else Snapshot(snapshotter.value(node.raw_reply))
    _mask_fully(shown, _CALL.masked_when_shown, snapshotter)
    return shown


def _hand_built_snapshotter(node: Node) -> Snapshotter:
    """A snapshotter that knows the secrets in the values of the node and of its nearest callers."""
    snapshotter = configuration.settings.new_snapshotter()
    for each in (node, *islice(node.ancestors(), _MAX_CALLERS)):
        snapshotter.walk().value([each.params, each.output, each.session])
    return snapshotter
