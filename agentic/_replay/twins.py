"""Notices when a recovery may have mixed up *twins*: tool calls that differ only in a client or a connection.

Suppose that the saved run has `pay(alices_client, 5)`, and the recovery comes to `pay(bobs_client, 5)` first. A client
is compared by its type, so that call takes the saved one. Alice's call then looks new, and would pay her twice.
The same can happen with one client, whose account the program switches between the calls.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from agentic._replay import stops
from agentic._replay.history import Effect
from agentic._replay.index import Index
from agentic._replay.inputs import LiveInputs, qualified_name
from agentic._tree.node import Node
from agentic._values.client_texts import ClientTexts
from agentic._values.libraries import top_package


class Twins:
    """Remembers the live calls with clients that have taken a saved call. It has no lock."""

    def __init__(self, index: Index) -> None:
        self._index = index
        # The calls with no proof that the saved call had their clients.
        # By signature, and then by clients and digests, so that a call which is repeated is kept once.
        self._unproven: dict[Hashable, dict[Hashable, tuple[LiveInputs, Effect]]] = defaultdict(dict)
        # By `twin_key`, and a client's name and fingerprint: the first such call, and what the client held then.
        self._watched: dict[Hashable, tuple[Node, ClientTexts]] = {}
        self._shared_texts: dict[ClientTexts, ClientTexts] = {}  # so that equal ones take memory once

    def meet(self, live: LiveInputs, taken: Effect | None) -> str:
        """Note a live call and the saved one that it has taken. Return why it may have been mixed up, if it may."""
        clients = self._index.matcher.clients(live)
        if not clients:
            return ""
        return self._check_other_clients(live, taken, clients) or self._check_switched_clients(live, taken, clients)

    def _check_other_clients(self, live: LiveInputs, taken: Effect | None, clients: dict[str, str]) -> str:
        """Look for an earlier twin whose client has another fingerprint."""
        if taken is not None and self._index.has_same_clients(taken, live):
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

    def _check_switched_clients(self, live: LiveInputs, taken: Effect | None, clients: dict[str, str]) -> str:
        """Look for an earlier twin with the same client, in which a text has been replaced or removed since.

        The check ends at the first twin that really runs, since the tool itself may change the client from there on.
        """
        twin_key = self._index.matcher.twin_key(live)
        read_clients = live.node.live.read_clients
        objects_by_name = read_clients() if read_clients else {}
        for name, fingerprint in clients.items():
            key = (twin_key, name, fingerprint)
            objects = objects_by_name.get(name, ())
            watched = self._watched.pop(key, None) if taken is None else self._watched.get(key)
            if watched is not None:
                earlier, texts = watched
                attributes = texts.first_change(objects)
                if attributes is not None:
                    return stops.switched_client(name, attributes, earlier)
            elif taken is not None:
                self._watch(key, live.node, objects)
        return ""

    def _watch(self, key: Hashable, call: Node, clients: Sequence[object]) -> None:
        """Remember what a call's clients hold now."""
        texts = ClientTexts.of(clients, application=top_package(qualified_name(call)))
        self._watched[key] = (call, self._shared_texts.setdefault(texts, texts))
