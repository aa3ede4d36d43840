"""Makes concurrent calls that are answered from the record end in the recorded order."""

import bisect
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agentic._replay.identity import identity
from agentic._replay.pairing import Pairing
from agentic._tracing.clock import clock
from agentic._tracing.waiting import Waiting
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

PATIENCE = 2.0  # seconds without progress after which a waiting call gives up
POLL = 0.002  # seconds between a waiting call's checks
_SETTLING = 0.02  # seconds for the program to take one result before it gets the next


class Progress:
    """Which saved calls a live run has taken, and when it last moved. The policy's lock guards the taking."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.taken: dict[str, Node | LLMCall | None] = {}
        """By `identity`: the live call that has a saved one's outcome, or None for a call inside a skipped one."""
        self.given_up: set[str] = set()
        """The `identity` of each saved call whose end is no longer waited for."""
        self.waiting: set[str] = set()
        """The `identity` of each saved call whose live call is waiting for its turn."""
        self._moved_at = time.monotonic()

    def move(self) -> None:
        """Note that the live run has just made progress."""
        self._moved_at = time.monotonic()

    def has_stalled(self, since: float, patience: float = PATIENCE) -> bool:
        """Whether the run has made no progress for `patience` seconds, counted from `since` at the earliest."""
        return time.monotonic() - max(since, self._moved_at) > patience

    def is_inside_skipped_call(self, saved: Node | LLMCall) -> bool:
        """Whether a saved call won't be made, because a call around it is answered from the record."""
        key = identity(saved)
        return key in self.taken and self.taken[key] is None


@dataclass
class _Ending:
    """The end of a saved call or model call. `node` is that call, or the call that made the model call."""

    call: Node | LLMCall
    node: Node

    def __str__(self) -> str:
        return self.node.path if self.call is self.node else f"a model call of {self.node.path}"


class Order:
    """The order in which the calls of one saved run ended."""

    def __init__(self, pairing: Pairing, progress: Progress) -> None:
        self._pairing = pairing
        self._progress = progress
        self._endings = sorted(_endings(pairing.root), key=lambda ending: ending.call.end_time)
        self._times = [ending.call.end_time for ending in self._endings]

    def turn(self, saved: Node | LLMCall, node: Node) -> Waiting[None]:
        """Wait for the calls that ended while this one ran. `node` is the call itself, or the one that made it."""
        progress = self._progress
        since = time.monotonic()
        own_end = saved.end_time or _first_end_inside(saved)
        first = bisect.bisect_right(self._times, saved.start_time)
        last = bisect.bisect_left(self._times, own_end)
        before = [ending for ending in self._endings[first:last] if not _may_follow_from(saved, node, ending)]
        progress.waiting.add(identity(saved))
        try:
            for done, ending in enumerate(before):
                while not self._is_over(ending):
                    if progress.has_stalled(since, self._patience(ending)):
                        self._give_up(ending, before, _Ending(saved, node))
                    yield min(POLL * (len(before) - done), _SETTLING)
            previous = self._live(before[-1]) if before else None
            if previous is not None:
                gap = min(own_end - before[-1].call.end_time, _SETTLING)
                pause = min(previous.end_time + gap - clock.seconds(), gap)
                if pause > 0:
                    yield pause
        finally:
            progress.waiting.discard(identity(saved))
            progress.move()

    def _live(self, ending: _Ending) -> Node | LLMCall | None:
        """Return the live call that stands for the saved one which ended, if there is one yet."""
        taken = self._progress.taken.get(identity(ending.call))
        if taken is None and ending.call is ending.node:
            return self._pairing.live.get(ending.node)
        return taken

    def _is_over(self, ending: _Ending) -> bool:
        """Whether there is no need to wait for this ending any longer."""
        if identity(ending.call) in self._progress.given_up or self._progress.is_inside_skipped_call(ending.call):
            return True
        live = self._live(ending) or self._pairing.live.get(ending.node)  # a call that has ended asks no more
        return live is not None and live.status != "running"

    def _patience(self, ending: _Ending) -> float:
        """Return the seconds without progress after which a call stops waiting for this ending."""
        if identity(ending.call) in self._progress.waiting:  # that call will give up first
            return 2 * PATIENCE
        if self._live(ending) is None:
            return PATIENCE
        return PATIENCE + (ending.call.end_time - ending.call.start_time)  # it is really running

    def _give_up(self, late: _Ending, awaited: list[_Ending], waiter: _Ending) -> None:
        """Stop waiting for the `late` ending, and for each awaited call that hasn't started, with a warning."""
        missing = [ending for ending in awaited if ending is late or self._live(ending) is None]
        self._progress.given_up.update(identity(ending.call) for ending in missing)
        self._progress.move()
        self._progress.warn(
            f"{waiter} was recorded as ending after {late}, which hasn't ended here. "
            f"After {PATIENCE:g} s with no progress it goes on, out of the recorded order"
        )


def _endings(root: Node) -> Iterator[_Ending]:
    """Yield the endings that can be expected again. A failed function may have passed on a failure that won't recur."""
    for node in root.walk():
        has_happened = node.record.has_run or node.record.reused
        if has_happened and (node.status == "success" or (node.status == "error" and node.kind == "tool")):
            yield _Ending(node, node)
        for call in node.llm_calls:
            if call.status in ("success", "error") and call.source != "span" and not call.within:
                yield _Ending(call, node)


def _first_end_inside(saved: Node | LLMCall) -> float:
    """Return when the first call inside a saved call ended.

    A call that never ended waits before it runs again. So it can't wait for its own calls, or for any after them.
    """
    inside = _endings(saved) if isinstance(saved, Node) else ()
    return min((ending.call.end_time for ending in inside), default=math.inf)


def _may_follow_from(saved: Node | LLMCall, node: Node, ending: _Ending) -> bool:
    """Whether an ending may depend on a saved stream, whose caller may act on its last event before closing it."""
    if not isinstance(saved, LLMCall) or saved.chunk_sizes is None or ending.call.start_time < saved.start_time:
        return False
    return ending.node.path.startswith(f"{node.path}/")
