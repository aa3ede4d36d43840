"""Writes what the next recovery must know of this one, should this one be killed too."""

import threading
from collections import deque

from agentic._replay.history import Effect
from agentic._replay.index import Index
from agentic._replay.stops import Stopper
from agentic._replay.unseen import UnseenTools
from agentic._store.chain import Chain
from agentic._tracing.run import Run
from agentic._tree.record import Recovers
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True


class RecoveryFile:
    """A recovery's own journal, and its entry in the chain's list of runs.

    A saved tool call is *settled* once the live run has a call that is marked as standing for it. When all are, the
    journal is *caught up*: it says all that the earlier runs say of tools, so a later recovery can do without those.

    `first` is the id of the chain's first run, and `lock` is the recovery's.
    """

    def __init__(
        self, index: Index, unseen: UnseenTools, chain: Chain, first: str, stopper: Stopper, lock: threading.RLock
    ) -> None:
        self._index = index
        self._unseen = unseen
        self._chain = chain
        self._first = first
        self._stopper = stopper
        self._lock = lock
        self._is_listed = False
        self._to_settle = deque(effect for effect in index.history.effects.values() if effect.replaced_by is None)
        self._settled: set[Effect] = set()

    def begin(self, run: Run) -> None:
        """Mark the live run as the one that continues the chain's latest run."""
        latest = self._index.history.runs[-1].root
        run.journal.go_on_from(Recovers(latest.trace_id, latest.span_id, self._first, self._is_caught_up()))

    def add_to_chain(self, run: Run) -> None:
        """Add the live run to the chain's list, unless it is there. Stop the recovery if that fails."""
        if self._is_listed:
            return
        self.commit(run)
        try:
            self._chain.add(run.journal.stem() + ".jsonl")
        except OSError as error:
            raise_if_interruption()
            raise self._stopper.stop(f"this recovery can't be added to the run's list of them ({error})") from None
        self._is_listed = True

    def settle(self, run: Run, effect: Effect | None) -> None:
        """Settle a saved call, if one is given, and mark the journal as caught up if it now is.

        Call it after the live call has been marked, so that no journal is caught up without that mark.
        """
        with self._lock:
            if effect is not None:
                self._settled.add(effect)
            if self._is_caught_up():
                run.journal.catch_up()

    def commit(self, run: Run) -> None:
        """Write the journal now. Stop the recovery if that fails."""
        if not run.journal.commit():
            raise self._stopper.stop(
                "the journal can't be written, so a later recovery wouldn't know what this one did. "
                "Make room in the log folder, and recover again"
            )

    def _is_caught_up(self) -> bool:
        while self._to_settle and self._is_settled(self._to_settle[0]):
            self._to_settle.popleft()
        return not self._to_settle and not self._index.history.gap and not self._unseen.blocking()

    def _is_settled(self, effect: Effect) -> bool:
        return effect in self._settled or self._index.is_inside_skipped_call(effect.node)
