"""Records how a call ended: the snapshot of its result, or its exception."""

from typing import Any

from agentic._snapshot import Snapshotter, Yields, errors
from agentic._snapshot.forms import judge
from agentic._tracing.run import TracedRun
from agentic._tree.node import Node, Status
from agentic._tree.stored import Stored


class Outcome:
    """The outcome of one call. `result`, `snapshot` and `size` are final once the call has ended."""

    __slots__ = ("_is_secret", "_node", "_run", "_snapshotter", "_yields", "result", "size", "snapshot")

    def __init__(self, node: Node, run: TracedRun, snapshotter: Snapshotter, is_secret: bool) -> None:
        self._node = node
        self._run = run
        self._snapshotter = snapshotter
        self._is_secret = is_secret
        self._yields: Yields | None = None
        self.result: Any = None
        self.snapshot: Stored = '"<not captured>"'
        self.size = 0
        """Roughly the bytes of the real result."""

    def expect_items(self) -> None:
        """The call has returned a generator, so its result is what that yields."""
        self._yields = Yields(self._snapshotter, self._is_secret)

    def add_item(self, item: Any) -> None:
        if self._yields is not None:
            self._yields.add(item)

    def record_result(self, result: Any, has_raised: bool) -> None:
        snapshotter = self._snapshotter
        self.result = result
        if self._yields is not None:
            self.result, snapshot = self._yields.result()
            self.size = self._yields.walk.size() or len(snapshot)
            judged = self._yields.judge(self.result, snapshot)
        else:
            walk = snapshotter.walk()
            snapshot = snapshotter.value(result, self._is_secret, walk)
            self.size = walk.size()
            judged = judge(result, snapshot, walk, snapshotter.limits.reader)
        self.snapshot = self._run.keep(self._node, snapshot)
        if not has_raised or self._yields is not None:
            self._run.judge(self._node, *judged)

    def record_error(self, error: BaseException, status: Status, owner: Any) -> None:
        """`owner` is the `self` of a method, whose secrets the message may quote."""
        node, run, snapshotter = self._node, self._run, self._snapshotter
        snapshotter.learn_from(owner)
        message, error_type = snapshotter.error(error)
        run.fail(node, message, error_type, snapshotter.stack(error) if status == "error" else "")
        node.recorded.causes = errors.causes(error, snapshotter.text)
        run.blame.note(node, error)
        if node.parent is None:
            run.failed_at = run.blame.sources(error)
