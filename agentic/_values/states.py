"""Judges whether a rerun could rebuild a call's result or error exactly, and makes the `State` for doing so."""

from dataclasses import dataclass
from typing import Any

import msgspec

from agentic._secrets.names import CUT, MARK
from agentic._values import errors
from agentic._values.forms import Fidelity, Shape, State, with_members
from agentic._values.media import Media
from agentic._values.snapshotter import Snapshotter, decode, encode
from agentic._values.splitter import NotSplittable, Split, Splitter, TooLarge
from agentic._values.walk import Limits, Walk

_ESCAPED_SURROGATE = "\\\\ud"
_BEST_FIRST: tuple[Fidelity, ...] = ("exact", "masked", "cut", "described")


@dataclass(frozen=True, slots=True)
class Verdict:
    """The verdict on one result or error: how faithfully it can be rebuilt, and the shape and data for that."""

    fidelity: Fidelity
    shape: Shape | None = None
    json: str | None = None
    """The masked data, or None if the result's snapshot is the same."""
    marks: int = 0
    """How many of the marks in its data are the application's own text."""
    media: tuple[Media, ...] = ()
    """The media that its data may describe."""


EXACT = Verdict("exact")


def state_of(result: Verdict, error: Verdict, changes: Verdict, limit: int) -> tuple[Fidelity, str | None]:
    """Return the fidelity of a whole outcome, and its `State` as JSON, or None if it needs no state."""
    if result is EXACT and error is EXACT and changes is EXACT:
        return "exact", None
    fidelity = max(result.fidelity, error.fidelity, changes.fidelity, key=_BEST_FIRST.index)
    if fidelity not in ("exact", "masked"):
        return fidelity, None
    state = State(shape=result.shape, error_shape=error.shape, changes_shape=changes.shape)
    state.marks = result.marks + error.marks + changes.marks
    if result.json is not None:
        state.data = msgspec.Raw(result.json)
    if error.json is not None:
        state.error = msgspec.Raw(error.json)
    if changes.json is not None:
        state.changes = msgspec.Raw(changes.json)
    encoded = msgspec.json.encode(state)
    if len(encoded) > limit:
        return "cut", None
    return fidelity, None if encoded == b"{}" else encoded.decode()


class Judge:
    """Decides how faithfully one call's outcome can be rebuilt. `tool_limits` is None for a call that is no tool.

    A tool's result may be saved with data beside its snapshot. Any other call's result gets at most a shape.
    """

    __slots__ = ("_is_tool", "_limits", "_snapshotter")

    def __init__(self, snapshotter: Snapshotter, tool_limits: Limits | None) -> None:
        self._snapshotter = snapshotter
        self._is_tool = tool_limits is not None
        self._limits = tool_limits or snapshotter.limits

    def is_whole_media(self, item: str | bytes, is_first: bool) -> bool:
        """Whether a generator's item is media of its own. The first bytes may as well be the start of a longer file."""
        return (type(item) is str or not is_first) and self._snapshotter.is_media(item)

    def splitter(self, is_error: bool = False) -> Splitter:
        return Splitter(self._snapshotter, self._limits, self._is_tool, is_error)

    def result(self, value: Any, snapshot: str, walk: Walk) -> Verdict:
        """Judge a returned value. `walk` is the walk that took its snapshot."""
        if walk.is_json and not walk.has_shared:
            is_cut = CUT in snapshot
            if not (is_cut or MARK in snapshot or _ESCAPED_SURROGATE in snapshot):
                return EXACT
            if decode(snapshot) == value:  # a text may quote a mark
                return Verdict("exact", marks=snapshot.count(MARK))
            if not is_cut:
                return Verdict("described" if _ESCAPED_SURROGATE in snapshot else "masked")
        if not self._is_tool and CUT in snapshot:
            return Verdict("cut")
        if not self._is_tool and walk.weight:
            return Verdict("described")
        return self._split_and_judge(value, self.splitter(), snapshot)

    def error(self, error: BaseException, only_message: bool) -> Verdict:
        """Judge a raised exception. With `only_message`, nothing may be saved that its message doesn't show."""
        judged = self._split_and_judge(error, self.splitter(is_error=True), None)
        if only_message and judged.json is not None:
            message = self._snapshotter.text(errors.message(error))
            if decode(judged.json) not in ({"<args>": []}, {"<args>": [message]}):
                return Verdict("masked")
        return judged

    def _split_and_judge(self, value: Any, splitter: Splitter, snapshot: str | None) -> Verdict:
        try:
            return self.data(splitter.split(value), splitter, snapshot)
        except TooLarge:
            return Verdict("cut")
        except NotSplittable:
            return Verdict("described")

    def data(self, split: Split, splitter: Splitter, snapshot: str | None) -> Verdict:
        """Mask and judge what a splitter has returned. `snapshot` is None for an error."""
        data, shape = split
        try:
            unmasked = encode(data)
        except UnicodeEncodeError:  # a text has half of a surrogate pair
            return Verdict("described")
        if len(unmasked) > self._limits.size:
            return Verdict("cut")
        json = unmasked if unmasked == snapshot else splitter.scanner.value(data)
        marks = json.count(MARK)
        if snapshot is not None and json != snapshot:
            if not self._is_tool:
                return Verdict("cut" if CUT in snapshot else "described")
            if marks + splitter.unhidden < snapshot.count(MARK):  # the data must show nothing that the snapshot hides
                return Verdict("described")
        own_json = None if json == snapshot else json
        if json == unmasked and not splitter.is_masked:
            return Verdict("exact", shape, own_json, marks, tuple(splitter.media))
        return Verdict("masked", shape, own_json, media=tuple(splitter.media)) if marks else Verdict("described")


class YieldedItems:
    """Collects a generator's items for judging. Each is split at once, as the caller may change it afterwards.

    Texts and bytes are joined, so that a secret is found even if it comes in two pieces.
    """

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._splitter = judge.splitter()
        self._pieces: list[Any] = []  # while all the items are texts, or all are bytes
        self._items: list[object] = []  # the items, once they are of any other type or of mixed types
        self._splits: list[Split] = []
        self._loss: Fidelity = ""  # "cut" or "described", once an item couldn't be split

    def add(self, item: Any) -> None:
        if self._loss:
            return
        kind = type(item)
        is_piece = (kind is str or kind is bytes) and not self._splits
        is_piece = is_piece and (not self._pieces or kind is type(self._pieces[0]))
        is_piece = is_piece and not self._judge.is_whole_media(item, is_first=not self._pieces)
        try:
            if is_piece:
                self._splitter.spend(0, len(item) or 1)
                self._pieces.append(item)
                return
            self._splitter.spend(len(self._pieces) + 1, 0)
            known_media = len(self._splitter.media)
            self._splits += [self._splitter.split(value) for value in (*self._pieces, item)]
            # The items stay in memory until the generator ends, so their media count too.
            self._splitter.spend(0, sum(media.size for media in self._splitter.media[known_media:]))
            self._items += [*self._pieces, item]
            self._pieces = []
        except TooLarge:
            self._give_up("cut")
        except NotSplittable:
            self._give_up("described")

    def _give_up(self, loss: Fidelity) -> None:
        self._loss = loss
        self._splitter = self._judge.splitter()
        self._pieces = []
        self._items = []
        self._splits = []

    def judged(self, snapshot: str) -> Verdict:
        """Judge all the items so far as the generator's result."""
        if self._loss:
            return Verdict(self._loss)
        if self._pieces:
            splitter = self._judge.splitter()
            empty = self._pieces[0][:0]  # "" or b""
            data, joined = splitter.split(empty.join(self._pieces))
            shape = with_members(Shape("pieces", sizes=tuple(map(len, self._pieces))), [joined])
            return self._judge.data((data, shape), splitter, snapshot)
        if self._splitter.has_shared_items:
            return self._judged_together(snapshot)
        shapes = [shape for _, shape in self._splits]
        items = [data for data, _ in self._splits]
        of_list = with_members(Shape("list"), shapes) if any(shapes) else None
        return self._judge.data((items, of_list), self._splitter, snapshot)

    def _judged_together(self, snapshot: str) -> Verdict:
        """Judge items that share an object as one list. That fails if an item has changed since it was yielded."""
        splitter = self._judge.splitter()
        try:
            is_unchanged = _are_same([self._judge.splitter().split(item) for item in self._items], self._splits)
            split = splitter.split(self._items)
        except (TooLarge, NotSplittable, UnicodeEncodeError):
            return Verdict("described")
        return self._judge.data(split, splitter, snapshot) if is_unchanged else Verdict("described")


def _are_same(first: list[Split], second: list[Split]) -> bool:
    return encode(first) == encode(second)  # `==` would take 1 for True, and 0.0 for -0.0
