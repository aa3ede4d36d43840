"""Pairs each call of a live run with the saved call in the same place of the tree."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable

from agentic._replay.comparison import Comparer
from agentic._replay.inputs import SavedInputs
from agentic._tree.node import Node
from agentic_exporters.support.weak import WeakKeyDictionary


class _Children:
    """The unpaired children of a saved call, grouped by name and by signature. Each group is keyed by path."""

    def __init__(self, parent: Node, comparer: Comparer) -> None:
        self.by_name: dict[str, dict[str, Node]] = defaultdict(dict)
        self.by_signature: dict[Hashable, dict[str, Node]] = defaultdict(dict)
        for child in parent.children:
            self.by_name[child.name][child.path] = child
            self.by_signature[signature(child, comparer)][child.path] = child


def signature(node: Node, comparer: Comparer) -> Hashable:
    """Return a key that is equal for calls with the same name and the same recorded arguments."""
    return SavedInputs(node, comparer).signature


class Pairing:
    """Pairs the calls of one live run with those of one saved run. The caller holds the policy's lock."""

    def __init__(self, saved_root: Node, comparer: Comparer) -> None:
        self.root = saved_root
        self._comparer = comparer
        self._saved: WeakKeyDictionary[Node, Node | None] = WeakKeyDictionary()
        self._children: dict[Node, _Children] = {}
        self.live: dict[Node, Node] = {}
        """The live call that each saved call is paired with."""

    def saved(self, node: Node, is_same: Callable[[Node], bool] | None = None) -> Node | None:
        """Return the saved call that a live one is paired with.

        The first use pairs the call and its ancestors. `is_same` then tells apart saved calls with the same arguments.
        """
        unpaired: list[Node] = []
        above: Node | None = node
        while above is not None and above not in self._saved:
            unpaired.append(above)
            above = above.parent
        for live in reversed(unpaired):
            found = self._find(live, is_same if live is node else None)
            if found is not None:
                if found in self.live:  # another live call had it, but only by its place
                    self._saved[self.live[found]] = None
                self.live[found] = live
            self._saved[live] = found
        return self._saved[node]

    def _find(self, node: Node, is_same: Callable[[Node], bool] | None) -> Node | None:
        """Choose an unpaired saved call by path; but threads start in any order, so the same arguments go first."""
        if node.parent is None:
            return self.root if node.name == self.root.name else None
        parent = self._saved[node.parent]
        if parent is None:
            return None
        if parent not in self._children:
            self._children[parent] = _Children(parent, self._comparer)
        children = self._children[parent]
        named = children.by_name[node.name]
        candidates = children.by_signature.get(signature(node, self._comparer)) or named
        if not candidates:
            return None
        path = f"{parent.path}/{node.path.rpartition('/')[2]}"
        first = candidates[path] if path in candidates else next(iter(candidates.values()))
        if is_same is not None:
            first = next(filter(is_same, itertools.chain([first], candidates.values())), first)
        found = candidates.pop(first.path)
        named.pop(found.path, None)
        return found
