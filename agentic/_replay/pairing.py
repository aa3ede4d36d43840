"""Which saved call each call of a live run repeats."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable

from agentic._replay.comparison import Comparer
from agentic._replay.inputs import SavedInputs
from agentic._tree.node import Node


class _Children:
    """The children of a saved call that are still to be paired, each by its path."""

    def __init__(self, parent: Node, comparer: Comparer) -> None:
        self.by_name: dict[str, dict[str, Node]] = defaultdict(dict)
        self.by_arguments: dict[object, dict[str, Node]] = defaultdict(dict)
        for child in parent.children:
            self.by_name[child.name][child.path] = child
            self.by_arguments[signature(child, comparer)][child.path] = child


def signature(node: Node, comparer: Comparer) -> Hashable:
    """Return a key that is equal for calls with the same name and the same recorded arguments."""
    return SavedInputs(node, comparer).signature


class Pairing:
    """Pairs one live run with one saved run. Its user has the lock."""

    def __init__(self, saved_root: Node, comparer: Comparer) -> None:
        self.root, self._comparer = saved_root, comparer
        self._saved: weakref.WeakKeyDictionary[Node, Node | None] = weakref.WeakKeyDictionary()
        self._children: dict[Node, _Children] = {}
        self.live: dict[Node, Node] = {}
        """By saved call."""

    def saved(self, node: Node, is_same: Callable[[Node], bool] | None = None) -> Node | None:
        """The saved call that a live one repeats. `is_same` tells apart saved calls with the same arguments."""
        unpaired: list[Node] = []
        above: Node | None = node
        while above is not None and above not in self._saved:
            unpaired.append(above)
            above = above.parent
        for each in reversed(unpaired):
            if (found := self._find(each, is_same if each is node else None)) is not None:
                if found in self.live:  # which had it only by its place
                    self._saved[self.live[found]] = None
                self.live[found] = each
            self._saved[each] = found
        return self._saved[node]

    def _find(self, node: Node, is_same: Callable[[Node], bool] | None) -> Node | None:
        """By path; but threads start in any order, so a call with the same arguments goes first."""
        if node.parent is None:
            return self.root if node.name == self.root.name else None
        if (parent := self._saved[node.parent]) is None:
            return None
        if parent not in self._children:
            self._children[parent] = _Children(parent, self._comparer)
        children = self._children[parent]
        named, same = children.by_name[node.name], children.by_arguments.get(signature(node, self._comparer))
        if not (choice := same or named):
            return None
        path = f"{parent.path}/{node.path.rpartition('/')[2]}"
        first = choice[path] if path in choice else next(iter(choice.values()))
        if is_same is not None:
            first = next(filter(is_same, itertools.chain([first], choice.values())), first)
        found = choice.pop(first.path)
        named.pop(found.path, None)
        return found
