"""`DigestKey`: the key that seals the digests of one live run's secrets."""

import os

from agentic._settings import Settings
from agentic._store import keys
from agentic._store.journal import Journal
from agentic._tree.tree import Tree
from agentic_exporters.files.processor import saving
from agentic_exporters.support.interruptions import suppress


class DigestKey:
    """A random key. It has a file from its first use until the run has succeeded, as a recovery would need it."""

    __slots__ = ("_folder", "_has_file", "_is_retired", "_journal", "_made", "_tree")

    def __init__(self, settings: Settings, tree: Tree, journal: Journal) -> None:
        self._folder = os.fspath(settings.log_dir)
        self._tree = tree
        self._journal = journal
        self._made: list[bytes] = []  # by the threads that asked first. The first one counts
        self._has_file = False
        self._is_retired = False

    def get(self) -> bytes:
        """The key, which is on disk by now if a recovery may need it. A key from the environment takes its place."""
        shared = keys.from_environment()
        if shared:
            return shared
        if not self._made:  # most runs need no key
            self._made.append(os.urandom(32))
        key = self._made[0]
        if self._journal.is_saved and not self._has_file and not self._has_succeeded():
            with suppress(OSError):  # a recovery then stops at each secret that it can't compare
                keys.write(self._folder, self._tree.root, key)
                self._has_file = True
            self.remove_if_succeeded()  # the root may have ended meanwhile
        return key

    def remove_if_succeeded(self) -> None:
        """Remove the key's file, if the run has succeeded."""
        if self._has_file and self._has_succeeded():
            with saving:
                keys.remove([self._folder], self._tree.root)

    def retire(self) -> None:
        """Note that a recovery has succeeded, which only `recover()` can tell."""
        self._is_retired = True
        self.remove_if_succeeded()

    def _has_succeeded(self) -> bool:
        if self._is_retired:
            return True
        return self._journal.recovers is None and self._tree.root.status == "success" and not self._tree.is_open()
