"""Records how a call ended: the snapshot of its result or its exception, and the state that a rerun needs."""

import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec

from agentic._settings import Settings
from agentic._tracing.run import Run
from agentic._tree.node import Node
from agentic._tree.record import Status
from agentic._values import Limits, Snapshot, Snapshotter, Yields, errors
from agentic._values.flat import flat_snapshot
from agentic._values.states import EXACT, Judge, Verdict, YieldedItems, state_of

# What a rerun can be given of a tool's outcome, unless the application has set the limits on values itself.
MAX_TOOL_BYTES = 16 << 20
MAX_TOOL_DEPTH = 64
MAX_TOOL_ITEMS = 500_000
_NOT_JUDGED = Verdict("described")
_NOT_CAPTURED = Snapshot.of("<not captured>")


class Outcome(msgspec.Struct, eq=False):
    """Records the result or the error of one call. `result`, `snapshot` and `size` are final once it has ended."""

    _node: Node
    _run: Run
    _snapshotter: Snapshotter
    _is_secret: bool
    _has_return_value: bool = False
    _yields: Yields | None = None
    _items: YieldedItems | None = None
    _judged: Verdict = _NOT_JUDGED
    _changes: Verdict = EXACT
    result: Any = None
    snapshot: Snapshot = _NOT_CAPTURED
    size: int = 0
    """Roughly the bytes of the real result."""
    is_flat: bool = False
    """Whether the result is only a scalar, or a small dict of scalars."""

    def expect_items(self) -> None:
        """Note that the call has returned a generator, so that its result is the items that it yields."""
        self._yields = Yields(self._snapshotter, self._is_secret)
        if not self._is_secret:
            self._items = YieldedItems(self._judge())

    def add_item(self, item: Any) -> None:
        """Add an item that the generator has yielded."""
        if self._yields is not None:
            self._yields.add(item)
        if self._items is not None:
            self._items.add(item)

    def lose_return_value(self) -> None:
        """Note that the call has a return value beside its items. That isn't recorded, so the outcome isn't exact."""
        self._has_return_value = True

    def record_changes(self, read: Callable[[], dict[str, object]]) -> None:
        """Record what a tool changed in its framework's state. It is part of the outcome, and comes before the rest."""
        self._changes = _NOT_JUDGED  # so that no rerun skips the tool, if what follows fails
        changes = read()
        if not changes:
            self._changes = EXACT
        elif not self._is_secret:  # or else they may hold the result
            self._changes = self._judge_changes(changes)

    def can_restore(self, changes: dict[str, object]) -> bool:
        """Whether these changes would come back exactly, if they were recorded."""
        return not self._is_secret and self._judge_changes(changes).fidelity == "exact"

    def _judge_changes(self, changes: dict[str, object]) -> Verdict:
        walk = self._snapshotter.walk()
        snapshot = self._snapshotter.value(changes, False, walk)
        judged = self._judge().result(changes, snapshot, walk)
        return dataclasses.replace(judged, json=judged.json or snapshot)

    def record_result(self, result: Any, has_raised: bool) -> None:
        """Take the snapshot of the result, and judge whether a rerun could restore the result exactly."""
        self.result = result
        is_plain_call = self._yields is None and not (self._is_secret or self._has_return_value)
        flat = flat_snapshot(result, self._snapshotter) if is_plain_call else None
        if flat is None:
            self._walk_result(result)
        else:
            self.snapshot = self._run.keep(self._node, flat)
            self.size = len(flat)
            self._judged = EXACT
            self.is_flat = True
        if not has_raised:
            self._record_state(EXACT)

    def _walk_result(self, result: Any) -> None:
        snapshotter = self._snapshotter
        walk = snapshotter.walk()
        # Any other result keeps its form, as prompts that saved runs are compared with may quote it.
        walk.shows_empty_fields = bool(self._node.record.framework)
        if self._yields is not None:
            self.result, snapshot = self._yields.result()
            self.size = self._yields.walk.size() or len(snapshot)
        else:
            snapshot = snapshotter.value(result, self._is_secret, walk)
            self.size = walk.size()
        self.snapshot = self._run.keep(self._node, snapshot)

        if self._has_return_value:
            self._items = None
        elif self._items is not None:
            self._judged = self._items.judged(snapshot)
            self._items = None
        elif self._is_secret:
            self._judged = EXACT if self.result is None or type(self.result) is bool else Verdict("masked")
        else:
            self._judged = self._judge().result(result, snapshot, walk)

    def record_error(self, error: BaseException, status: Status, owner: Any) -> None:
        """Record the call's exception. `owner` is the `self` of a method, whose secrets the message may quote."""
        node = self._node
        run = self._run
        snapshotter = self._snapshotter
        snapshotter.learn_from(owner)
        message, error_type = snapshotter.error(error)
        node.record.stacktrace = snapshotter.stack(error) if status == "error" else ""
        node.record.error = message
        node.record.error_type = error_type
        node.record.causes = errors.causes(error, snapshotter.text)
        run.blame.note(node, error)
        if node.parent is None:
            run.journal.failed_at = run.blame.sources(error)
        # Its attributes may hold what the application keeps out of files: this call's result, or another's values.
        is_withheld = self._is_secret or (run.tree.withholds_values and not node.live.is_tool)
        self._record_state(self._judge().error(error, only_message=is_withheld))

    def fill_gaps(self, error: BaseException | None, status: Status, is_recorded: bool) -> None:
        """Complete a record whose making failed or was interrupted. It reads none of the application's values."""
        record = self._node.record
        if status != "success" and not record.error_type:
            record.error = record.error_type = type(error).__name__
        if not is_recorded and record.fidelity == "exact":
            record.fidelity = "described"  # what else the call did is unknown, so no rerun may skip it

    def _judge(self) -> Judge:
        return Judge(self._snapshotter, _tool_limits(self._run.settings) if self._node.live.is_tool else None)

    def _record_state(self, error: Verdict) -> None:
        """Store the fidelity of the outcome, and the state that a rerun needs to restore it."""
        node = self._node
        fidelity, state = state_of(self._judged, error, self._changes, MAX_TOOL_BYTES)
        node.record.fidelity = fidelity
        if state is not None:
            self._snapshotter.keep_media(self._judged.media + error.media + self._changes.media, state)
            node.record.state = self._run.keep(node, state)
            self.size += len(state)


def _tool_limits(settings: Settings) -> Limits:
    """Return the limits on a tool's restorable outcome, which are wider than those on a snapshot."""
    given = settings.given
    return Limits(
        size=given.get("max_value_bytes", MAX_TOOL_BYTES),
        depth=given.get("max_value_depth", MAX_TOOL_DEPTH),
        items=given.get("max_value_items", MAX_TOOL_ITEMS),
        reader=settings.limits.reader,
    )
