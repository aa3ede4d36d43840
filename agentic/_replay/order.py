"""Has concurrent calls finish in the order that was recorded."""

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

PATIENCE = 2.0
POLL = 0.002
_SETTLING = 0.02  # for the program to take one result before it gets the next


class Progress:
    """How far a live run has come through what was saved. Any thread reads it, and its owner's lock guards writes."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.taken: dict[str, Node | LLMCall | None] = {}
        """By `identity`: the live call that has a saved one's outcome, or None if it is inside such a call."""
        self.given_up: set[str] = set()
        self.waiting: set[str] = set()
        self._moved_at = time.monotonic()

    def move(self) -> None:
        self._moved_at = time.monotonic()

    def has_stalled(self, since: float, patience: float = PATIENCE) -> bool:
        return time.monotonic() - max(since, self._moved_at) > patience

    def is_inside_skipped_call(self, saved: Node | LLMCall) -> bool:
        key = identity(saved)
        return key in self.taken and self.taken[key] is None


@dataclass
class _Ending:
    """The end of a saved call, or of one of its model calls."""

    what: Node | LLMCall
    node: Node

    def __str__(self) -> str:
        return self.node.path if self.what is self.node else f"a model call of {self.node.path}"


class Order:
    """The order in which the calls of one saved run ended."""

    def __init__(self, pairing: Pairing, progress: Progress) -> None:
        self._pairing, self._progress = pairing, progress
        self._endings = sorted(_endings(pairing.root), key=lambda ending: ending.what.end_time)
        self._times = [ending.what.end_time for ending in self._endings]

    def turn(self, saved: Node | LLMCall, node: Node) -> Waiting[None]:
        """Wait for the calls that ended while this one ran. `node` is the call itself, or the one that made it."""
        progress, since, own_end = self._progress, time.monotonic(), saved.end_time or _first_end_inside(saved)
        before = self._endings[
            bisect.bisect_right(self._times, saved.start_time) : bisect.bisect_left(self._times, own_end)
        ]
        before = [ending for ending in before if not _may_follow_from(saved, node, ending)]
        progress.waiting.add(identity(saved))
        try:
            for done, ending in enumerate(before):
                while not self._is_over(ending):
                    if progress.has_stalled(since, self._patience(ending)):
                        self._give_up(ending, before, _Ending(saved, node))
                    yield min(POLL * (len(before) - done), _SETTLING)
            if before and (live := self._live(before[-1])) is not None:
                gap = min(own_end - before[-1].what.end_time, _SETTLING)
                if (pause := min(live.end_time + gap - clock.seconds(), gap)) > 0:
                    yield pause
        finally:
            progress.waiting.discard(identity(saved))
            progress.move()

    def _live(self, ending: _Ending) -> Node | LLMCall | None:
        taken = self._progress.taken.get(identity(ending.what))
        return taken or (self._pairing.live.get(ending.node) if ending.what is ending.node else None)

    def _is_over(self, ending: _Ending) -> bool:
        key, progress = identity(ending.what), self._progress
        if key in progress.given_up or progress.taken.get(key, True) is None:
            return True
        live = self._live(ending) or self._pairing.live.get(ending.node)  # a call that has ended asks no more
        return live is not None and live.status != "running"

    def _patience(self, ending: _Ending) -> float:
        if identity(ending.what) in self._progress.waiting:  # it will give up first
            return 2 * PATIENCE
        is_running = self._live(ending) is not None
        return PATIENCE + (ending.what.end_time - ending.what.start_time if is_running else 0)

    def _give_up(self, late: _Ending, awaited: list[_Ending], waiter: _Ending) -> None:
        missing = [ending for ending in awaited if ending is late or self._live(ending) is None]
        self._progress.given_up.update(identity(ending.what) for ending in missing)
        self._progress.move()
        self._progress.warn(
            f"{waiter} was recorded as ending after {late}, which hasn't ended here. "
            f"After {PATIENCE:g} s with no progress it goes on, out of the recorded order"
        )


def _endings(root: Node) -> Iterator[_Ending]:
    """Those that can be expected again. A function that failed may only have passed on a failure that won't recur."""
    for node in root.walk():
        has_happened = node.record.has_run or node.record.reused
        if has_happened and (node.status == "success" or (node.status == "error" and node.kind == "tool")):
            yield _Ending(node, node)
        for call in node.llm_calls:
            if call.status in ("success", "error") and call.source != "span" and not call.within:
                yield _Ending(call, node)


def _first_end_inside(saved: Node | LLMCall) -> float:
    """A call that never ended waits before it runs again. So it can't wait for its own calls, or any after them."""
    inside = _endings(saved) if isinstance(saved, Node) else ()
    return min((ending.what.end_time for ending in inside), default=math.inf)


def _may_follow_from(saved: Node | LLMCall, node: Node, ending: _Ending) -> bool:
    """The caller of a stream may act on its last event before it closes it."""
    if not isinstance(saved, LLMCall) or saved.chunk_sizes is None or ending.what.start_time < saved.start_time:
        return False
    return ending.node.path.startswith(f"{node.path}/")
