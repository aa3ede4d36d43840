"""The digests of a tool's or a root's inputs: its arguments, and the data that its callable is bound to.

A rerun compares the digests, and doesn't skip a tool that changed its inputs.
"""

from collections.abc import Callable, Mapping
from typing import Any

from agentic._secrets import CUT, MARK
from agentic._values import Snapshotter
from agentic._values.content import MAX_ITEMS, ContentReader
from agentic._values.digests import Clients, Digest, Digester, Digests, clients_in, hashes

Bound = Callable[[], dict[str, Any]]
"""Returns the values that a callable is bound to at this moment, by name. The owner of a method is `self`."""

MAX_BOUND_ITEMS = 20_000  # they are read twice for each call of a tool


class Inputs:
    """Makes the digests of one call's inputs, and later tells which inputs the call changed.

    `application` is the top package of the call's function.
    """

    __slots__ = ("_application", "_before", "_bound", "_is_json", "_is_tool", "_params", "_snapshotter", "digests")

    def __init__(
        self, params: dict[str, Any], bound: Bound | None, snapshotter: Snapshotter, application: str, is_tool: bool
    ) -> None:
        self._is_tool = is_tool
        self._params = params
        self._bound = bound
        self._snapshotter = snapshotter
        self._application = application
        self._is_json = False
        self._before: dict[str, str] = {}
        self.digests: Digests = {}

    def read_arguments(self, digester: Digester, snapshot: str, is_json: bool, is_withheld: bool) -> None:
        """Make the digests of the arguments. Plain JSON that its snapshot shows whole needs none.

        `is_json` says that the snapshot met only JSON's types. `is_withheld` says that no file gets the snapshot.
        """
        self._is_json = is_json and CUT not in snapshot
        if not self._is_json:
            self.digests |= digester.digests(self._params, self._reader(MAX_ITEMS), self._snapshotter, self._is_tool)
        elif is_withheld or MARK in snapshot:
            self.digests |= {name: Digest(hash, is_secret=True) for name, hash in self._hashes(self._params).items()}

    def read_bound_data(self, digester: Digester) -> None:
        """Make the digests of the callable's `self`, closure and partial arguments."""
        values = {} if self._bound is None else self._bound()
        if values:
            self.digests |= digester.digests(values, self._reader(MAX_BOUND_ITEMS), self._snapshotter, self._is_tool)

    def watch_arguments(self) -> None:
        """Remember the lists and dicts that have no digest, so that `changed` covers them too."""
        if self._is_json:
            containers = {name: value for name, value in self._params.items() if type(value) in (list, dict)}
            self._before = self._hashes(containers) if containers else {}

    def clients(self) -> Clients:
        """Return the clients that the inputs hold now."""
        bound = {} if self._bound is None else self._bound()
        return clients_in(self._params, self._reader(MAX_ITEMS)) | clients_in(bound, self._reader(MAX_BOUND_ITEMS))

    def changed(self) -> list[str]:
        """The names of the values that differ from what they were when the call began."""
        before = self._before | {name: digest.hash for name, digest in self.digests.items()}
        if not before:
            return []
        now = self._hashes({name: value for name, value in self._params.items() if name in before})
        if self._bound is not None:
            now |= hashes(self._bound(), self._reader(MAX_BOUND_ITEMS))
        return [name for name in before | now if before.get(name) != now.get(name)]

    def _hashes(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        reader = self._reader(MAX_ITEMS)
        reader.expects_json = self._is_json
        return hashes(arguments, reader)

    def _reader(self, max_items: int) -> ContentReader:
        return ContentReader(self._snapshotter.limits.reader, self._application, max_items)
