"""`Snapshotter`: walks a value, masks its secrets, and encodes it within the limits."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from agentic._secrets.heuristics import MIN_CREDENTIAL
from agentic._secrets.names import MARK, SecretNames
from agentic._secrets.redactor import Redactor
from agentic._secrets.rules import encodable
from agentic._values import errors
from agentic._values.bounds import cut_text, fair_share, fit, items_mark, text_mark
from agentic._values.media import DISCARDING, MIN_TEXT, Media, MediaKeeper, in_text, type_of
from agentic._values.walk import Limits, Walk
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_encode = msgspec.json.Encoder().encode
decode: Callable[[str | bytes], Any] = msgspec.json.Decoder().decode
MAX_LIST = 16 << 20
_MAX_MESSAGE = 16_000
_MAX_LABEL = 200
_MARGIN = 8192
_MAX_REMEMBERED = 16 << 20
_NO_NAMES = SecretNames(builtin=False)


def encode(plain: object) -> str:
    """Return plain lists, dicts and scalars as JSON text."""
    return _encode(plain).decode()


class Snapshotter:
    """Takes the snapshots of one run. A snapshot is JSON text, so nothing can change it afterwards."""

    __slots__ = ("_changed", "_since", "keeper", "limits", "names", "redactor")

    def __init__(self, limits: Limits, redactor: Redactor, names: SecretNames | None = None, since: int = 0) -> None:
        self.limits = limits
        self.redactor = redactor
        self.names = redactor.rules.names if names is None else names
        self.keeper: MediaKeeper | None = DISCARDING
        """Takes the media that snapshots describe. With None, media are treated as any other text or bytes."""
        self._since = since
        self._changed: dict[tuple[int, int], str] = {}  # see `each`

    def with_names(self, added: Sequence[str]) -> Snapshotter:
        """Return a snapshotter for the same run, in which the user has marked these names too."""
        return self._with(self.names.plus(added=tuple(added))) if added else self

    def hiding(self, names: Sequence[str]) -> Snapshotter:
        """Return a snapshotter that masks all under these names, but follows only what looks like a credential."""
        return self._with(self.names.plus(hidden=tuple(names)))

    def since(self, version: int) -> Snapshotter:
        """Return a snapshotter whose `remask` is for snapshots taken at this version of the redactor, or later."""
        return Snapshotter(self.limits, self.redactor, self.names, since=version)

    def with_keeper(self, keeper: MediaKeeper | None) -> Snapshotter:
        """Return a snapshotter for the same run, which gives media to another keeper."""
        other = Snapshotter(self.limits, self.redactor, self.names)
        other.keeper = keeper
        return other

    def without_keeping(self) -> Snapshotter:
        """Return a snapshotter for values that no file gets. It describes media as this one does, and keeps none."""
        return self if self.keeper is None else self.with_keeper(DISCARDING)

    def _with(self, names: SecretNames) -> Snapshotter:
        other = Snapshotter(self.limits, self.redactor, names)
        other.keeper = self.keeper
        other._changed = self._changed
        return other

    def walk(self) -> Walk:
        """Return a new walk with these limits and names."""
        return Walk(self.limits, self.names, self.redactor, self.keeper)

    def value(self, value: object, secret: bool = False, walk: Walk | None = None) -> str:
        """Return the snapshot of one value. With `secret`, the value is masked whole and its strings are learnt.

        A caller that wants to know the value's size passes a new `walk`.
        """
        if value is None:
            return "null"
        walk = walk or self.walk()
        plain = walk.secret(value) if secret else walk.value(value)
        json = self.encode(plain, walk.strings)
        if walk.media:
            self.keep_media(walk.media, json)
        return json

    def is_media(self, value: str | bytes) -> bool:
        """Whether a snapshot would describe this value as media."""
        if self.keeper is None:
            return False
        if isinstance(value, bytes):
            return type_of(value) is not None
        return len(value) >= MIN_TEXT and in_text(value) is not None

    def keep_media(self, found: Iterable[Media], json: str) -> None:
        """Keep the media that this finished JSON still describes, which leaves out any that was masked or cut."""
        for media in found:
            if self.keeper is not None and media.sha256 in json:
                self.keeper.keep(media)

    def redacted(self, text: str) -> str:
        """Return the snapshot of a text that is masked already, and so needs only its size bounded."""
        return fit(encode(text), self.limits.size)

    def schema(self, schema: object) -> str:
        """Return the snapshot of a schema. Its names are ignored: a field called `password` holds only a type."""
        walk = Walk(self.limits, _NO_NAMES, self.redactor, None)
        return self.encode(walk.value(schema), walk.strings)

    def each(self, items: list[Any], take: Callable[[Any], str]) -> str:
        """Return the snapshot of a list in which each item has the limits to itself. `take` makes an item's snapshot.

        A conversation comes again at each turn. An item that needed no change before isn't walked again; nor is one
        that did, in the run that learnt its secrets.
        """
        unchanged = self.redactor.rules.memory(self.names).harmless
        snapshots = []
        changed: dict[tuple[int, int], str] = {}
        for item in items:
            try:
                json = _encode(item).decode()
            except (TypeError, ValueError, RecursionError):
                raise_if_interruption()
                json = ""
            key = ~hash(json)  # inverted, as the set holds texts' hashes too
            if not json:
                json = take(item)
            elif key not in unchanged:
                taken = self._changed.get((id(self.names), key)) or take(item)
                if taken == json:
                    unchanged.add(key)
                else:
                    changed[id(self.names), key] = taken
                    json = taken
            snapshots.append(json)
        if changed:
            self._remember(changed)
        return fit(self.remask(f"[{','.join(snapshots)}]"), MAX_LIST)

    def _remember(self, changed: dict[tuple[int, int], str]) -> None:
        if sum(map(len, list(self._changed.values()))) > _MAX_REMEMBERED:
            self._changed.clear()
        self._changed.update(changed)

    def arguments(self, params: dict[str, Any], walk: Walk | None = None) -> str:
        """Return the snapshot of a call's arguments: one JSON object, in which each has the limits to itself."""
        if not params:
            return "{}"
        walk = walk or self.walk()
        items = self.limits.items
        plain = {}
        ends = [0]  # of each argument's strings in `walk.strings`
        has_token = False  # a string with no spaces, which may be generated
        for name, value in params.items():
            walk.items = items
            plain[name] = walk.argument(name, value)
            ends.append(len(walk.strings))
            if type(value) is str and " " not in value and len(value) >= MIN_CREDENTIAL and len(plain) > 1:
                has_token = True
        if has_token:
            walk.learn_from_siblings(plain)
        json = self._uncut(plain, walk.strings, keep_names=True)
        if json is None:
            json = self._cut_arguments(plain, walk.strings, ends)
        if walk.media:
            self.keep_media(walk.media, json)
        return json

    def _cut_arguments(self, plain: dict[str, Any], strings: list[str], ends: list[int]) -> str:
        """Return the snapshot of arguments that are too long together. `ends` splits `strings` by argument."""
        parts = (
            f"{encode(encodable(name))}:{self.encode(value, strings[start:end])}"
            for (name, value), start, end in zip(plain.items(), ends, ends[1:], strict=False)
        )
        before = self.redactor.version
        json = f"{{{','.join(parts)}}}"
        return json if before == self.redactor.version else self.remask(json, keep_names=True)

    def encode(self, plain: Any, strings: list[str]) -> str:
        """Return the snapshot of a walk's result, given the strings that the walk listed."""
        json = self._uncut(plain, strings)
        if json is not None:
            return json
        lengths = [len(text) for text in strings]
        size = self.limits.size
        keep = size if sum(lengths) <= size else max(fair_share(lengths, size * 15 // 16), 32)
        before = self.redactor.version
        json = encode(_map_strings(plain, lambda text: self.text(text, keep), lambda key: self.text(key, 2048)))
        return fit(json if before == self.redactor.version else self.remask(json), self.limits.size)

    def _uncut(self, plain: Any, strings: list[str], keep_names: bool = False) -> str | None:
        """Return the masked JSON, or None if it has to be cut."""
        size = self.limits.size
        chars = sum(map(len, strings))
        if chars > size:
            return None
        changes = self.redactor.changes(strings, chars, self.names) if chars else None
        if changes:
            plain = _with_changes(plain, changes, keep_names)
        try:
            json = _encode(plain)
        except UnicodeEncodeError:
            return None
        return json.decode() if len(json) <= size else None

    def text(self, text: str, keep: int = _MAX_MESSAGE) -> str:
        """Return plain text, masked and cut to about `keep` characters."""
        margin = min(max(keep, 256), _MARGIN) + self.redactor.longest
        return cut_text(text, keep, lambda part: self.redactor.scrub(part, self.names), margin)

    def label(self, name: object) -> str:
        """Return a name or an id, such as a model's, masked and cut short. None gives an empty text."""
        text = "" if name is None else str(name)
        return self.redactor.scrub(text, self.names) if len(text) <= _MAX_LABEL else self.text(text, _MAX_LABEL)

    def error(self, error: BaseException) -> tuple[str, str]:
        """Return an error's masked message and the name of its type."""
        return self.text(errors.message(error)), encodable(errors.qualified_type(error))

    def learn_from(self, owner: object) -> None:
        """Learn the secrets among an object's own attributes, without recording the object."""
        if owner is not None:
            walk = self.walk()
            walk.items = min(walk.items, 1000)
            with suppress(AttributeError):
                walk.value(object.__getattribute__(owner, "__dict__"))
            walk.value(owner)

    def stack(self, error: BaseException) -> str:
        """Return an error's masked stack trace."""
        return self.redactor.mask_known(errors.stack(error, self.text))

    def remask(self, json: str, keep_names: bool = False, keep_lines: bool = False) -> str:
        """Return a snapshot less the secrets that have become known since it was taken."""
        if not self.redactor.may_be_in(json, self._since):
            return json
        mask = functools.partial(self.redactor.mask_known, keep_lines=keep_lines)
        return encode(_masked(decode(json), mask, keep_names))


def _with_changes(plain: Any, changes: dict[str, str], keep_names: bool = False) -> Any:
    """Return what `_masked` does, for a mask that is a table. It makes no call for a string, which is far quicker."""
    if type(plain) is list:
        return [changes.get(item, item) if type(item) is str else _with_changes(item, changes) for item in plain]
    if type(plain) is not dict:
        return changes.get(plain, plain) if type(plain) is str else plain
    if not (keep_names or changes.keys().isdisjoint(plain)):
        return _masked(plain, lambda text: changes.get(text, text), keep_names=False)
    return {
        key: changes.get(item, item) if type(item) is str else _with_changes(item, changes)
        for key, item in plain.items()
    }


def _masked(plain: Any, mask: Callable[[str], str], keep_names: bool) -> Any:
    """Return a plain value with its strings masked. `keep_names` spares the arguments' names at the top."""
    if keep_names:  # a password may well be "password"
        return {name: _map_strings(value, mask, mask) for name, value in plain.items()}
    return _map_strings(plain, mask, mask)


def _map_strings(plain: Any, change: Callable[[str], str], change_key: Callable[[str], str]) -> Any:
    """Return a plain value with each string and key changed. Keys that become equal are numbered."""
    if type(plain) is str:
        return plain if plain == MARK else change(plain)
    if type(plain) is list:
        return [_map_strings(item, change, change_key) for item in plain]
    if type(plain) is not dict:
        return plain
    mapped: dict[str, Any] = {}
    for key, item in plain.items():
        key = change_key(key)
        mapped[f"{key} ({len(mapped)})" if key in mapped else key] = _map_strings(item, change, change_key)
    return mapped


class Yields:
    """The items that a generator has yielded, up to the limits of one value. If all are strings, they are joined."""

    def __init__(self, snapshotter: Snapshotter, secret: bool = False) -> None:
        self._snapshotter = snapshotter
        self._secret = secret
        self.walk = snapshotter.walk()
        self._items: list[Any] = []
        self._plain: list[Any] | None = None  # None while all are strings
        self._count = 0  # of all items, kept or not
        self._chars = 0  # of all items, while all are strings
        self._size = 0  # of the kept items' strings

    def add(self, item: object) -> None:
        """Count an item, and keep it if it is within the limits."""
        self._count += 1
        limits = self._snapshotter.limits
        walk = self.walk
        if self._plain is None:
            if type(item) is str and (len(item) < MIN_TEXT or not self._snapshotter.is_media(item)):
                if item and self._chars <= limits.size + _MARGIN:
                    self._items.append(item)
                self._chars += len(item)
                return
            del self._items[limits.items :]
            self._plain = [walk.value(text) for text in self._items]
            walk.items -= len(self._plain)
            self._size = self._chars
        if walk.items > 0 and self._size + walk.weight <= limits.size:
            walk.items -= 1
            start = len(walk.strings)
            known_media = len(walk.media)
            self._plain.append(walk.value(item))
            self._items.append(item)
            self._size += sum(map(len, walk.strings[start:]))
            self._size += sum(media.size for media in walk.media[known_media:])

    def result(self) -> tuple[Any, str]:
        """Return the items that were kept, and their snapshot."""
        snapshotter = self._snapshotter
        if self._plain is None and self._count:
            text = "".join(self._items)
            if len(text) == self._chars or self._secret:
                return text, snapshotter.value(text, self._secret)
            # The margin goes, as it may end in half a secret.
            start = snapshotter.redactor.scrub(text[: snapshotter.limits.size + _MARGIN], snapshotter.names)[:-_MARGIN]
            return text, fit(encode(start + text_mark(self._chars)), snapshotter.limits.size)
        if self._secret:
            return self._items, snapshotter.value(self._items, secret=True)
        plain = self._plain or []
        if len(plain) < self._count:
            plain = [*plain, items_mark(self._count)]
        json = snapshotter.encode(plain, self.walk.strings)
        snapshotter.keep_media(self.walk.media, json)
        return self._items, json
