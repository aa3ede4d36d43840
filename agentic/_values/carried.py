"""Learns the secrets that a callable carries with it, in its `self`, its closure or the globals that it reads.

That data is never recorded, but a result or a prompt may repeat a secret from it. The search runs at each call, so it
reads only names, and only near the surface.
"""

import types
import weakref
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

from agentic._secrets import Redactor
from agentic._secrets.environment import is_secret_setting
from agentic._secrets.heuristics import is_public_id, is_random, is_secret_in_column
from agentic._secrets.names import Secrecy, SecretNames, words
from agentic._values.class_cache import cached_by_class
from agentic._values.content import slot_values
from agentic._values.readers import is_pydantic_secret, stored_attribute

Members = tuple[tuple[Any, Any], ...]
_MAX_MEMBERS = 100  # of one object or dict
_MAX_REMEMBERED = 1000
_MAX_GLOBAL_DEPTH = 4
_WITHOUT_MEMBERS = frozenset(map(id, (str, int, float, bool, bytes, list, tuple, type(None), types.FunctionType)))
_STORAGE = (types.GetSetDescriptorType, types.MemberDescriptorType)


class _Layout(NamedTuple):
    """How the instances of a class are stored."""

    has_dict: bool = False
    has_slots: bool = False
    has_weak_reference: bool = False


class GlobalReads:
    """The globals with secret names that a function's code mentions, as in `API_KEY` or `settings.db.password`."""

    def __init__(self, namespace: dict[str, Any], mentioned: frozenset[str], secret: frozenset[str]) -> None:
        self._namespace = namespace
        self._mentioned = mentioned
        self._secret = secret

    @classmethod
    def of(cls, code: types.CodeType, namespace: dict[str, Any], names: SecretNames) -> "GlobalReads | None":
        """Return the reads of a function with this code and these globals, or None if it mentions no secret name."""
        mentioned = frozenset(_names_in(code))
        secret = frozenset(name for name in mentioned if names[name] >= Secrecy.MAYBE)
        return cls(namespace, mentioned, secret) if secret else None

    def values(self) -> Iterator[tuple[str, object]]:
        """Yield each such name with the value that it has now."""
        return self._values_in(self._namespace, _MAX_GLOBAL_DEPTH)

    def _values_in(self, members: dict[Any, Any], depth: int) -> Iterator[tuple[str, object]]:
        for name in sorted(dict.keys(members) & self._mentioned):
            value = dict.get(members, name)
            if name in self._secret:
                yield name, value
            if depth > 1 and id(type(value)) not in _WITHOUT_MEMBERS:
                yield from self._values_in(_namespace_of(value), depth - 1)


class CarriedSecrets:
    """Finds the secrets in the data that the callables of one run carry, and has the run's redactor follow them."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._names = redactor.rules.names
        self._searched: dict[int, weakref.ref[Any] | None] = {}  # by id. A dict has no weak reference
        self._judged: set[int] = set()  # the hashes of names with their texts

    def learn(self, variables: dict[str, Any]) -> None:
        """Learn from variables and their members, such as `self.api_key`.

        The first time that the run meets an object, its members' members count too, such as `self.client.api_key`.
        """
        for name, value in variables.items():
            if id(type(value)) in _WITHOUT_MEMBERS:
                self._learn_text(name, value)
            else:
                self._search(name, value, depth=2 if self._is_new(value) else 1)

    def learn_globals(self, reads: GlobalReads) -> None:
        """Learn from the globals that a function reads. Many are constants, so only a generated text counts."""
        for name, value in reads.values():
            if is_pydantic_secret(type(value)):
                self._search(name, value, depth=0)
                continue
            for text in _items_or_itself(value):
                if type(text) is str and hash(("global", name, text)) not in self._judged:
                    self._learn_global(name, text)

    def _learn_global(self, name: str, text: str) -> None:
        secrecy = self._names[name]
        is_named = name.isupper() or _is_secret(name, text, secrecy)  # a constant such as `GITHUB_TOKEN` is no cursor
        if is_named and is_random(text) and not is_public_id(text):
            self._redactor.learn(text, name, secrecy)
        self._note_judged(hash(("global", name, text)))

    def _is_new(self, value: object) -> bool:
        if id(value) in self._searched:
            reference = self._searched[id(value)]
            if reference is None or reference() is value:
                return False
        if len(self._searched) >= _MAX_REMEMBERED:
            self._searched.clear()
        self._searched[id(value)] = weakref.ref(value) if _layout(type(value)).has_weak_reference else None
        return True

    def _search(self, name: str, holder: object, depth: int) -> None:
        if is_pydantic_secret(type(holder)):
            self._learn_text(name, stored_attribute(holder, "_secret_value"), Secrecy.MARKED)
        elif depth:
            for key, value in members_of(holder):
                if type(key) is not str:
                    continue
                if type(value) is str:
                    self._learn_text(key, value)
                elif id(type(value)) not in _WITHOUT_MEMBERS:
                    self._search(key, value, depth - 1)

    def _learn_text(self, name: str, value: object, secrecy: Secrecy = Secrecy.NONE) -> None:
        secrecy = secrecy or self._names[name]
        if secrecy < Secrecy.MAYBE or type(value) is not str or hash((name, value)) in self._judged:
            return
        if _is_secret(name, value, secrecy):
            self._redactor.learn(value, name, secrecy)
        self._note_judged(hash((name, value)))

    def _note_judged(self, key: int) -> None:
        if len(self._judged) >= _MAX_REMEMBERED:
            self._judged.clear()
        self._judged.add(key)


def _is_secret(name: str, value: str, secrecy: Secrecy) -> bool:
    """Whether a value is surely a secret. A mask in a tool's result stops a recovery, so a `sync_token` must stay."""
    if secrecy is Secrecy.MARKED:
        return True
    if secrecy is Secrecy.MAYBE and len(words(name)) > 1:
        return False
    return is_secret_setting(name, value, secrecy) if "pass" in name.lower() else is_secret_in_column(value, secrecy)


def _items_or_itself(value: Any) -> list[object]:
    """Return the first items of a list or a tuple, the first values of a dict, or else the value itself."""
    if type(value) is dict:
        return [item for _, item in _first(value)]
    return list(value[:_MAX_MEMBERS]) if type(value) is list or type(value) is tuple else [value]


def _names_in(code: types.CodeType) -> Iterator[str]:
    """Yield the globals, attributes and one-word texts in a function's code, and in the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _names_in(constant)
        elif type(constant) is str and constant.replace("-", "_").isidentifier():
            yield constant


def _namespace_of(value: Any) -> dict[Any, Any]:
    """Return the members of a dict, a module, a class or another object, without running any of its code."""
    kind = type(value)
    if issubclass(kind, dict):
        return cast(dict[Any, Any], value)
    if kind is types.ModuleType:
        return cast(dict[Any, Any], vars(value))
    found: dict[Any, Any] = {}
    for base in reversed(type.__dict__["__mro__"].__get__(value if issubclass(kind, type) else kind)[:-1]):
        found.update(type.__dict__["__dict__"].__get__(base))
    found.update(members_of(value))
    return found


def members_of(value: Any) -> Members:
    """Return the first members of a dict or attributes of an object, without running any of its code."""
    if type(value) is dict:
        return _first(value)
    layout = _layout(type(value))
    members = _first(object.__getattribute__(value, "__dict__")) if layout.has_dict else ()
    return (*members, *slot_values(value)) if layout.has_slots else members


def _first(members: dict[Any, Any]) -> Members:
    return tuple(islice(dict.items(members), _MAX_MEMBERS))  # in one step, since another thread may be changing them


@cached_by_class
def _layout(kind: type) -> _Layout:
    if issubclass(kind, type | types.ModuleType):
        return _Layout()
    bases = [vars(base) for base in kind.__mro__]
    storage = next((base["__dict__"] for base in bases if "__dict__" in base), None)
    has_slots = any(base.get("__slots__") for base in bases)
    return _Layout(type(storage) in _STORAGE, has_slots, bool(kind.__weakrefoffset__))
