"""Learns the secrets that a callable carries with it, in its `self` or its closure.

That data is never recorded, but a result or a prompt may repeat a secret from it. The search runs at each call, so it
reads only names, and only near the surface.
"""

import types
import weakref
from itertools import islice
from typing import Any

from agentic._secrets import Redactor
from agentic._secrets.environment import is_secret_setting
from agentic._secrets.names import Secrecy
from agentic._values.class_cache import cached_by_class
from agentic._values.content import slot_values
from agentic._values.readers import is_pydantic_secret, stored_attribute

Members = tuple[tuple[Any, Any], ...]
_MAX_MEMBERS = 100  # of one object or dict
_MAX_REMEMBERED = 1000
_WITHOUT_MEMBERS = frozenset(map(id, (str, int, float, bool, bytes, list, tuple, type(None), types.FunctionType)))
_STORAGE = (types.GetSetDescriptorType, types.MemberDescriptorType)


class CarriedSecrets:
    """Finds the secrets in the data that the callables of one run carry, and has the run's redactor follow them."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._names = redactor.rules.names
        self._searched: dict[int, weakref.ref[Any]] = {}  # by id

    def learn(self, variables: dict[str, Any]) -> None:
        """Learn from variables and their members, such as `self.api_key`.

        The first time that the run meets an object, its members' members count too, such as `self.client.api_key`.
        """
        for name, value in variables.items():
            if id(type(value)) in _WITHOUT_MEMBERS:
                self._learn_text(name, value)
            else:
                self._search(name, value, depth=2 if self._is_new(value) else 1)

    def _is_new(self, value: object) -> bool:
        reference = self._searched.get(id(value))
        if reference is not None and reference() is value:
            return False
        if type(value).__weakrefoffset__:
            if len(self._searched) >= _MAX_REMEMBERED:
                self._searched.clear()
            self._searched[id(value)] = weakref.ref(value)
        return True

    def _search(self, name: str, holder: object, depth: int) -> None:
        if is_pydantic_secret(type(holder)):
            self._learn_text(name, stored_attribute(holder, "_secret_value"), Secrecy.MARKED)
        elif depth:
            for key, value in _members(holder):
                if type(key) is not str:
                    continue
                if type(value) is str:
                    self._learn_text(key, value)
                elif id(type(value)) not in _WITHOUT_MEMBERS:
                    self._search(key, value, depth - 1)

    def _learn_text(self, name: str, value: object, secrecy: Secrecy = Secrecy.NONE) -> None:
        secrecy = secrecy or self._names[name]
        if not secrecy or type(value) is not str or self._redactor.knows(value):
            return
        if secrecy is Secrecy.MARKED or is_secret_setting(name, value, secrecy):
            self._redactor.learn(value, name, secrecy)


def _members(value: Any) -> Members:
    """Return the first members of a dict or attributes of an object, without running any of its code."""
    if type(value) is dict:
        return _first(value)
    has_dict, has_slots = _layout(type(value))
    members = _first(object.__getattribute__(value, "__dict__")) if has_dict else ()
    return (*members, *slot_values(value)) if has_slots else members


def _first(members: dict[Any, Any]) -> Members:
    return tuple(islice(dict.items(members), _MAX_MEMBERS))  # in one step, since another thread may be changing them


@cached_by_class
def _layout(kind: type) -> tuple[bool, bool]:
    """Return whether the instances of a class have a plain `__dict__`, and whether they have slots."""
    if issubclass(kind, type | types.ModuleType):
        return False, False
    bases = [vars(base) for base in kind.__mro__]
    storage = next((base["__dict__"] for base in bases if "__dict__" in base), None)
    return type(storage) in _STORAGE, any(base.get("__slots__") for base in bases)
