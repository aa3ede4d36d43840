"""`Transcript`: what a tool loop has recorded of its conversation, so that a turn describes only the new messages."""

from typing import cast

from agentic._runtime.hidden import Description
from agentic._runtime.request import Request
from agentic._secrets import CUT, MARK
from agentic._tracing import conversation
from agentic._tree.messages import Message
from agentic._values import GrowingList, Snapshot, Snapshotter
from agentic._values.snapshotter import MAX_LIST
from agentic_exporters.support.interruptions import suppress

_SCALARS = (str, int, float, bool, type(None))


class Transcript:
    """The snapshots of the messages that one tool loop has sent so far.

    It starts again if the program changes one of those messages, or if one holds a secret that the run learns later.
    `is_shared` says that the program holds the messages, as its `history`. Only then are they compared at each turn.
    """

    def __init__(self, is_shared: bool) -> None:
        self._is_shared = is_shared
        self._snapshotter: Snapshotter | None = None
        self._is_usable = True
        self._start_again()

    def _start_again(self) -> None:
        self._copies: list[object] = []  # of shared messages, as they were sent
        self._items: list[str] = []  # the messages' snapshots
        self._bytes = 0
        self._version = 0  # the snapshots have none of the secrets that the redactor knew at this version
        self._has_marked_part = False
        self._redacted: list[object] = []
        # The messages that are masked or cut, and their snapshots. The request's digest is made of these alone.
        self._hidden: list[Message] = []
        self._hidden_items: list[str] = []

    def follow(self, request: Request) -> None:
        """Begin a turn. Call this before the other methods."""
        is_unchanged = False
        with suppress(Exception):  # the program may have put any object into a message
            is_unchanged = self._copies == request.messages[: len(self._copies)]
        if not is_unchanged:
            self._start_again()

    def has_withheld_values(self, request: Request) -> bool:
        """Return what the request's method of this name does."""
        return self._has_marked_part or request.has_withheld_values(first=len(self._items))

    def describe(self, request: Request, snapshotter: Snapshotter) -> tuple[Description, GrowingList | None]:
        """Return a description that is good for the request's digest, and the snapshot of all its messages.

        If the second is None, the description has that snapshot.
        """
        if snapshotter is not self._snapshotter:
            self._snapshotter = snapshotter
            self._start_again()
        redactor = snapshotter.redactor
        version = redactor.version
        first = len(self._items)
        description = request.describe(snapshotter, first)
        if first and redactor.version != self._version and redactor.may_be_in(",".join(self._items), self._version):
            self._start_again()
            return self.describe(request, snapshotter)

        new_json = description.snapshots.get("messages", "[]")
        self._is_usable = self._is_usable and self._add(request.messages[first:], description, new_json)
        if not self._is_usable:
            self._start_again()
            return (request.describe(snapshotter) if first else description), None
        self._version = version
        snapshots = {**description.snapshots, "messages": f"[{','.join(self._hidden_items)}]"}
        raw = {**description.raw, "messages": self._hidden}
        return Description(snapshots, raw, self._redacted), GrowingList(list(self._items), new_json)

    def _add(self, messages: list[Message], description: Description, json: str) -> bool:
        """Add a turn's new messages. Return False if they aren't plain data, or the conversation is too long."""
        copies = None
        with suppress(TypeError, RecursionError):
            copies = [_copy(message) for message in messages] if self._is_shared else []
        items = Snapshot(json).items()
        self._bytes += len(json.encode())
        if copies is None or not items or len(items) != len(messages) or self._bytes > MAX_LIST // 2:
            return False
        for message, item in zip(cast("list[Message]", description.raw["messages"]), items, strict=True):
            if MARK in item or CUT in item:
                self._hidden.append(message)
                self._hidden_items.append(item)
        self._has_marked_part |= conversation.has_marked_part(messages)
        self._redacted += description.redacted
        self._items += items
        self._copies += copies
        return True


def _copy(value: object) -> object:
    """Return a copy of plain data that shares its strings, which makes comparing quick. Raise for other values."""
    if type(value) is dict:
        return {key: _copy(item) for key, item in value.items()}
    if type(value) is list:
        return [_copy(item) for item in value]
    if type(value) is tuple:
        return tuple(map(_copy, value))
    if type(value) not in _SCALARS:
        raise TypeError
    return value
