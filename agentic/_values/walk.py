"""`Walk`: turns any value into plain lists, dicts and scalars, without running the value's own code."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from agentic._secrets import commands, heuristics, siblings
from agentic._secrets.heuristics import MIN_CREDENTIAL
from agentic._secrets.names import CUT, MARK, Secrecy, SecretNames, is_descriptive, is_store, table
from agentic._secrets.redactor import Redactor
from agentic._values import media, readers
from agentic._values.bounds import items_mark, text_mark
from agentic._values.media import MIN_TEXT, Media, MediaKeeper
from agentic._values.records import MIN_RECORDS, flat_records
from agentic_exporters.support.interruptions import raise_if_interruption

MAX_KEY = 1024
_ITEM_BYTES = 64
_MAX_BYTES = 16_384
# By key: the neighbours that are its value's name, as in `{"name": "API_KEY", "value": …}`.
# Such a value need not look generated, as it must for the general rule in `siblings`.
_NAMED_BY = {
    "value": ("name", "key", "type", "label", "field"),
    "default": ("name", "key"),
    "Value": ("Name", "Key"),
    "ParameterValue": ("ParameterKey", "ParameterName"),
    "key": ("type",),
}
_SECRET_DATA = table("data stringData string_data")  # of a Kubernetes Secret
_ROWS = table("rows data values records results")
_HEADERS = table("columns header headers fields")
READ_WITH_NEIGHBOURS = frozenset(_NAMED_BY) | _SECRET_DATA | _ROWS
# By key: its neighbours that make it a login's password.
_SURE_BESIDE = {"pass": ("user", "username"), "pwd": ("user", "username", "uid")}
_JSON_TYPES = table("string integer number boolean object array null")
_SCHEMA_KEYS = table("$ref anyOf oneOf allOf")
_SCHEMA_VALUES = ("default", "const", "value")


@dataclass(frozen=True)
class Limits:
    """The bounds of one value, and how to read the types that the application has explained."""

    size: int
    depth: int
    items: int
    reader: readers.Readers


class Walk:
    """One pass over a value, which makes its plain form and masks what stands under secret names.

    Strings are not copied or cut, only listed, so the cost depends on the number of items alone.
    """

    __slots__ = (
        "_ancestors",
        "_containers",
        "_hiding",
        "_keeper",
        "_limits",
        "_names",
        "_redactor",
        "_unlisted",
        "is_json",
        "items",
        "media",
        "shows_empty_fields",
        "strings",
        "weight",
    )

    def __init__(self, limits: Limits, names: SecretNames, redactor: Redactor, keeper: MediaKeeper | None) -> None:
        self._keeper = keeper  # with none, media are treated as any other text or bytes
        self._limits = limits
        self._names = names
        self._redactor = redactor
        self._ancestors: list[int] = []  # the ids of the containers that the walk is inside
        self._containers: list[int] = []  # the ids of all that the walk has entered
        self._hiding: Secrecy | None = None  # of the secret that the walk is inside
        self._unlisted = 0  # roughly the bytes of the items themselves, and of the strings that were masked whole
        self.items = limits.items
        """How many more items the walk may visit."""
        self.strings: list[str] = []
        """The strings and keys that the walk has met. Their text is not masked yet."""
        self.media: tuple[Media, ...] = ()
        """The media that the walk has put a description in place of."""
        self.weight = 0
        """Roughly the bytes of what was only described."""
        self.is_json = True
        """Whether the walk has met only JSON's own types."""
        self.shows_empty_fields = False
        """Whether a field that its class hides is shown if it is an empty dict, as two of a `ToolMessage`'s are."""

    @property
    def has_shared(self) -> bool:
        """Whether the walk may have met one container twice, which JSON would make two."""
        return len(self._containers) > 1 and len(set(self._containers)) < len(self._containers)

    def size(self) -> int:
        """Return roughly the bytes of the values that were walked."""
        return sum(map(len, self.strings)) + self.weight + self._unlisted

    def value(self, value: Any) -> Any:
        """Return the plain form of any value."""
        kind = type(value)
        if kind is str:
            if len(value) >= MIN_TEXT:
                return self._long_text(value)
            self.strings.append(value)
            return value
        if value is None or kind is bool or (kind is int and -(1 << 63) < value < 1 << 63):
            return value
        if kind is float and value - value == 0.0:
            return value
        ancestors = self._ancestors
        if id(value) in ancestors:
            self.is_json = False
            return f"<cycle: {readers.type_name(kind)}>"
        if len(ancestors) >= self._limits.depth:
            return f"{CUT}{readers.type_name(kind)} deeper than {self._limits.depth}]"
        ancestors.append(id(value))
        self._containers.append(id(value))
        try:
            if kind is dict:
                return self.pairs(value.items(), len(value))
            if kind is list:
                return self.sequence(value, len(value))
            self.is_json = False
            return self._limits.reader.read(kind, value, self)
        except Exception:
            raise_if_interruption()
            self.is_json = False
            return readers.describe(value, self)
        finally:
            ancestors.pop()

    def _long_text(self, text: str) -> str:
        """Return the plain form of a string that is long enough to be media."""
        is_prose = " " in text[:MIN_TEXT]  # a quick way out for most long texts
        found = None if is_prose or self._keeper is None else media.in_text(text)
        if found is not None:
            description = self._describe(found)
            if not self._hiding:
                return description
        self.strings.append(text)
        return text

    def binary(self, value: bytes | bytearray) -> str | None:
        """Return the description of bytes that are media, or None for any other bytes."""
        found = None if self._keeper is None else media.in_bytes(value)
        return None if found is None else self._describe(found)

    def _describe(self, found: Media) -> str:
        """Return the description of media. Inside a secret, make sure that the run never keeps it."""
        self.is_json = False
        self._unlisted += 2 * len(found.source)  # as a text and its snapshot do, so media fill half of a run's memory
        if not self._hiding:
            self.media += (found,)
        elif self._keeper is not None:
            self._keeper.withhold(found)
        return found.description()

    def sequence(self, items: Iterable[object], count: int) -> list[Any]:
        """Return the plain form of a collection of `count` items."""
        # Listed in one step, since another thread may be changing the container.
        listed = tuple(items if count <= self.items else islice(items, max(self.items, 0)))
        records = self._flat_records(listed) if len(listed) == count >= MIN_RECORDS else None
        if records is not None:
            return records
        plain: list[Any] = []
        has_option = False
        for item in listed:
            if self.items <= 0:
                break
            self.items -= 1
            if type(item) is str:
                if len(item) < MIN_TEXT:
                    self.strings.append(item)
                    plain.append(item)
                else:
                    plain.append(self._long_text(item))
                if "-" in item and item[0] == "-":
                    has_option = True
            else:
                plain.append(self.value(item))
        self._unlisted += len(plain) * _ITEM_BYTES
        if has_option and not self._hiding:
            self._mask_options(plain)
        # As in `["Authorization", …]`; but it may as well be a list of two fields' names.
        if len(plain) == 2 and type(plain[0]) is str and self._names[plain[0]]:
            plain[1] = self._mask_credentials(plain[1], min(self._names[plain[0]], Secrecy.MAYBE))
        if len(plain) > 1 and _is_header(plain[0]):
            self._mask_columns(plain[0], plain[1:])
        elif len(plain) > 1 and type(plain[0]) is str and not self._hiding:
            for secret in siblings.in_items(plain, self._names):
                self._redactor.learn(secret)
        if len(plain) < count:
            self.weight += (count - len(plain)) * _ITEM_BYTES
            plain.append(items_mark(count))
        return plain

    def _flat_records(self, items: Sequence[object]) -> list[Any] | None:
        """Return the plain form of a list of flat records that is within the limits. Return None for any other."""
        if self._hiding or len(self._ancestors) >= self._limits.depth:
            return None
        records = flat_records(items, self.items - len(items), self._is_ordinary_key)
        if records is None:
            return None
        visited = len(items) + records.members
        self.items -= visited
        self._unlisted += visited * _ITEM_BYTES
        self._containers += map(id, items)
        self.strings += records.strings
        return records.copies

    def _is_ordinary_key(self, key: str) -> bool:
        """Whether no rule applies to a key, or to the value under it."""
        return len(key) <= MAX_KEY and not self._names[key] and key not in READ_WITH_NEIGHBOURS

    def _mask_options(self, plain: list[Any]) -> None:
        """Mask what a command's options are given, as in `["psql", "--password", …]`."""
        for index, start, secrecy in list(commands.in_list(plain, self._names)):
            self._redactor.learn(plain[index][start:], "password", secrecy)
            plain[index] = plain[index][:start] + MARK

    def pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> dict[str, Any]:
        """Return the plain form of a mapping of `count` keys and values."""
        plain: dict[str, Any] = {}
        names = self._names
        strings = self.strings
        has_token = False  # a string with no spaces, which may be generated
        listed = tuple(pairs if count <= self.items else islice(pairs, max(self.items, 0)))
        for key, item in listed:
            if self.items <= 0:
                break
            self.items -= 1
            if type(key) is not str or len(key) > MAX_KEY or key in plain:
                key = self._key(key, plain)
            if not self._hiding:
                strings.append(key)
            elif self._hiding is not Secrecy.MARKED and is_descriptive(key):
                continue  # a cookie's domain would be masked all over the run
            secrecy = names[key]
            if secrecy:
                if key in _SURE_BESIDE and names.builtin and _is_login(listed, key):
                    secrecy = max(secrecy, Secrecy.SURE)
                plain[key] = self._under(key, secrecy, item)
            elif key in READ_WITH_NEIGHBOURS:
                plain[key] = self._with_neighbours(key, item, listed)
                has_token = True
            elif type(item) is str:
                if len(item) < MIN_TEXT:
                    strings.append(item)
                    plain[key] = item
                else:
                    plain[key] = self._long_text(item)
                if " " not in item and len(item) >= MIN_CREDENTIAL and len(plain) > 1:
                    has_token = True
            else:
                plain[key] = self.value(item)
        if has_token and not self._hiding:
            self.learn_from_siblings(plain)
        self._unlisted += len(plain) * _ITEM_BYTES
        if len(plain) < count:
            self.weight += (count - len(plain)) * _ITEM_BYTES
            plain["…"] = items_mark(count)
        return plain

    def learn_from_siblings(self, members: dict[str, Any]) -> None:
        """Learn the generated values that an earlier member names as secrets, so that they are masked everywhere."""
        for secret in siblings.in_members(members, self._names):
            self._redactor.learn(secret)

    def _with_neighbours(self, key: str, item: object, pairs: Iterable[tuple[Any, Any]]) -> Any:
        """Return the plain form of a member that its neighbours may show to be a secret, or to hold some."""
        if key in _NAMED_BY:
            name = self._name_beside(key, pairs)
            return self.named(name, item) if name else self.value(item)
        is_data = key in _SECRET_DATA and type(item) is dict
        if is_data and _member(pairs, "kind") == "Secret" and self._names.are_rules_for(key):
            data = self.value(item)
            if type(data) is not dict:
                return data
            return {name: self.secret(data[name], name, Secrecy.HIDDEN) for name in data}
        plain = self.value(item)
        if key in _ROWS and type(plain) is list:
            for other, header in pairs:
                if type(other) is str and other in _HEADERS and type(header) in (list, tuple):
                    self._mask_columns(header, plain)
        return plain

    def _mask_columns(self, header: Sequence[object], rows: list[Any]) -> None:
        """Mask the cells that stand under a secret name."""
        for index, name in enumerate(header):
            if type(name) is not str or not self._names[name]:
                continue
            for row in rows:
                if type(row) is list and len(row) == len(header):
                    row[index] = self._cell(row[index], self._names[name])

    def _cell(self, plain: object, secrecy: Secrecy) -> object:
        """Return a table's cell, masked if it is a secret under a heading of this secrecy."""
        if type(plain) is not str or not heuristics.is_secret_in_column(plain, secrecy):
            return plain
        self._redactor.learn(plain)
        return MARK

    def _name_beside(self, key: str, pairs: Iterable[tuple[object, object]]) -> str:
        """Return the secret name that a neighbour gives to the value under this key, if one does."""
        for neighbour in _NAMED_BY[key]:
            name = _member(pairs, neighbour)
            if name and self._names[name]:
                return name
        return ""

    def named(self, name: str, value: object) -> Any:
        """Return the plain form of a value, masked as far as its name calls for."""
        secrecy = self._names[name]
        return self._under(name, secrecy, value) if secrecy else self.value(value)

    def argument(self, name: str, value: object) -> Any:
        """Return the plain form of an argument. Under a sure name, even what reads as a placeholder is masked."""
        if type(value) is str and value and self._names[name] is Secrecy.SURE:
            return self.secret(value, name, Secrecy.SURE)
        return self.named(name, value)

    def _under(self, name: str, secrecy: Secrecy, value: object) -> Any:
        """Return the plain form of a value that stands under a secret name."""
        if secrecy > Secrecy.SURE:
            return self.secret(value, name, secrecy)
        if type(value) is bytes and heuristics.is_secret(value[:_MAX_BYTES].decode(errors="replace"), secrecy):
            return self.secret(value, name, secrecy)
        if type(value) is str:
            is_secret = heuristics.is_secret_under(name, value, secrecy)
            return self.secret(value, name, secrecy) if is_secret else self.value(value)
        if type(value) is int and secrecy is Secrecy.MAYBE and heuristics.is_secret_number(name, value):
            return MARK
        if secrecy < Secrecy.SURE:
            return self._mask_credentials(self.value(value), secrecy)
        if type(value) is dict and _is_schema(value):
            plain = self._mask_credentials(self.value(value), Secrecy.KEY)
            for key in _SCHEMA_VALUES:
                if type(plain) is dict and key in plain:
                    plain[key] = self._under(name, secrecy, plain[key])
            return plain
        if type(value) is list and _are_complaints(value):
            return self.value(value)
        if type(value) in (dict, list) and is_store(name):
            return self._mask_credentials(self.value(value), Secrecy.MAYBE)
        return self.secret(value, name, secrecy)

    def _mask_credentials(self, plain: Any, secrecy: Secrecy) -> Any:
        """Return a plain value with the strings that look like credentials masked, and learn them."""
        if type(plain) is str and heuristics.is_secret(plain, secrecy):
            self._redactor.learn(plain)
            return MARK
        if type(plain) is list:
            return [self._mask_credentials(item, secrecy) for item in plain]
        if type(plain) is dict:
            return {
                key: item if is_descriptive(key) else self._mask_credentials(item, secrecy)
                for key, item in plain.items()
            }
        return plain

    def secret(self, value: object, name: str = "", secrecy: Secrecy = Secrecy.MARKED) -> Any:
        """Mask a value whole, and learn the strings in it. None and booleans stay, as they give nothing away."""
        if value is None or type(value) is bool:
            return value
        start = len(self.strings)
        hiding = self._hiding
        if hiding is Secrecy.MARKED:
            secrecy = Secrecy.MARKED
        self._hiding = secrecy
        try:
            if type(value) is bytes:
                self.binary(value)
                value = value[:_MAX_BYTES].decode(errors="replace")
            self.value(value)
        finally:
            self._hiding = hiding
        for text in self.strings[start:]:
            self._unlisted += len(text)
            if secrecy is not Secrecy.HIDDEN or heuristics.is_credential(text):
                self._redactor.learn(text, name, secrecy)
        del self.strings[start:]
        return MARK

    def _key(self, key: object, taken: dict[str, Any]) -> str:
        """Return a short string for any key, which differs from the keys that are taken."""
        self.is_json = False
        plain = key.decode(errors="replace") if type(key) is bytes and len(key) <= MAX_KEY else self.value(key)
        text = _key_text(plain)
        return f"{text} ({len(taken)})" if text in taken else text


def _member(pairs: Iterable[tuple[object, object]], key: str) -> str:
    """Return the string under this key, or an empty one."""
    return next((item for other, item in pairs if type(other) is str and other == key and type(item) is str), "")


def _is_header(row: object) -> bool:
    """Whether a row could be the names of columns, and not the first of some pairs of a name and a value."""
    return type(row) is list and all(type(name) is str and name != MARK for name in row)


def _is_login(pairs: Iterable[tuple[object, object]], key: str) -> bool:
    """Whether a user's name stands beside this key, and it holds no working directory."""
    value = _member(pairs, key)
    is_folder = key == "pwd" and (value.startswith(("/", "~")) or value[1:3] == ":\\")
    return not is_folder and any(_member(pairs, user) for user in _SURE_BESIDE[key])


def _are_complaints(items: list[object]) -> bool:
    """Whether a list holds only a field's validation messages."""
    return 0 < len(items) <= 16 and all(type(item) is str and heuristics.is_complaint(item) for item in items)


def _is_schema(members: dict[object, object]) -> bool:
    """Whether a dict describes a field, as JSON Schema does."""
    pairs = tuple(islice(members.items(), 32))
    return _member(pairs, "type") in _JSON_TYPES or any(type(key) is str and key in _SCHEMA_KEYS for key, _ in pairs)


def _key_text(plain: object) -> str:
    """Return the plain form of a key as one string."""
    if type(plain) is list:
        plain = f"({', '.join(map(_key_text, plain))})"
    elif type(plain) is dict:
        plain = f"({', '.join(f'{key}={_key_text(item)}' for key, item in plain.items())})"
    text = str(plain)
    # None of a long key is kept: it can't be cut safely before it has been redacted.
    return text if len(text) <= MAX_KEY else text_mark(len(text))
