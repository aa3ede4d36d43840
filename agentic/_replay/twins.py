"""Notices when a recovery may have mixed up *twins*: tool calls that differ only in a client or a connection.

Suppose that the saved run has `pay(alices_client, 5)`, and the recovery comes to `pay(bobs_client, 5)` first. A client
is compared by its type, so that call takes the saved one. Alice's call then looks new, and would pay her twice.
"""

from collections import defaultdict
from collections.abc import Hashable

from agentic._replay import stops
from agentic._replay.history import Effect
from agentic._replay.index import Index
from agentic._replay.inputs import LiveInputs


class Twins:
    """Remembers the live calls that took a saved call with no proof that it had their clients. It has no lock."""

    def __init__(self, index: Index) -> None:
        self._index = index
        # By signature, and then by clients and digests, so that a call which is repeated is kept once.
        self._unproven: dict[Hashable, dict[Hashable, tuple[LiveInputs, Effect]]] = defaultdict(dict)

    def meet(self, live: LiveInputs, taken: Effect | None) -> str:
        """Note a live call and the saved one that it has taken. Return why it may have been mixed up, if it may."""
        clients = self._index.matcher.clients(live)
        if not clients or (taken is not None and self._index.has_same_clients(taken, live)):
            return ""
        unproven = self._unproven[live.signature]
        for earlier, effect in unproven.values():
            others = self._index.matcher.clients(earlier)
            names = [name for name in clients if others.get(name) != clients[name]]
            if names and not self._index.difference(effect.node, live, effect.run).changed:
                return stops.other_clients(names, earlier.node)
        if taken is not None:
            unproven.setdefault((frozenset(clients.items()), frozenset(live.digests.items())), (live, taken))
        return ""
