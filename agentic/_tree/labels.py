"""A run's labels, by which `agentic ls` filters: its sessions' users and metadata, and its calls' annotations."""

from collections.abc import Mapping
from typing import Any

import msgspec

Label = str | int | float | bool | None
MAX_LISTED = 200
MAX_SESSIONS = 50
_MAX_TEXT = 200


class Labels(msgspec.Struct, omit_defaults=True):
    """The labels of a whole run, with the distinct values under each name."""

    users: list[str] = []
    metadata: dict[str, list[Label]] = {}
    annotations: dict[str, list[Label]] = {}
    is_cut: bool = False
    """There are more, which only the calls themselves have."""


class LabelSet:
    """Collects labels, up to `limit` of them. Any thread may read it while one adds to it."""

    __slots__ = ("_found", "_is_cut", "_limit", "_session")

    def __init__(self, limit: float = MAX_LISTED) -> None:
        self._found: dict[tuple[str, str, type, Label], None] = {}  # the type is there since `True == 1`
        self._limit = limit
        self._is_cut = False
        self._session: object = None

    def add_session(self, session: dict[str, Any]) -> None:
        """Add a session's user and metadata."""
        if session is self._session:
            return
        self._session = session
        user = session.get("user")
        if isinstance(user, str):
            self._add("users", "", user)
        metadata = session.get("metadata")
        if isinstance(metadata, dict):
            self._add_all("metadata", metadata)

    def add_annotations(self, annotations: Mapping[str, Any]) -> None:
        self._add_all("annotations", annotations)

    def labels(self) -> Labels:
        """Return the labels that have been collected so far."""
        labels = Labels(is_cut=self._is_cut)
        for group, name, _, value in list(self._found):
            if group == "users":
                labels.users.append(str(value))
            else:
                getattr(labels, group).setdefault(name, []).append(value)
        return labels

    def _add_all(self, group: str, values: Mapping[str, Any]) -> None:
        """Add named values to a group. A list counts as each of its items. Objects and long texts are left out."""
        for name, value in values.items():
            items = value if isinstance(value, list) else [value]
            for item in items:
                is_long = isinstance(item, str) and len(item) > _MAX_TEXT
                if not (is_long or isinstance(item, list | dict)):
                    self._add(group, name, item)

    def _add(self, group: str, name: str, value: Label) -> None:
        key = (group, name, type(value), value)
        if len(self._found) < self._limit:
            self._found[key] = None
        elif key not in self._found:
            self._is_cut = True


NO_LABELS = Labels()
