"""Decides which classes' objects can be rebuilt from their attributes without running any of the class's code.

Recording and restoring ask the same questions here, so a file can't have an object built that no run would record.
"""

import builtins
import collections
import datetime
import enum
import struct
import types
import zlib
from typing import Any, Literal

import msgspec

from agentic._secrets.names import table
from agentic._values.class_cache import cached_by_class
from agentic._values.libraries import is_library, top_package
from agentic._values.readers import declared_fields, is_framework_context, is_pydantic_model, type_name
from agentic_exporters.support.interruptions import raise_if_interruption

CONTAINERS = (dict, collections.OrderedDict, collections.defaultdict, list, collections.deque, set, bytearray)
"""The built-in bases whose objects are made empty, and then filled."""
IMMUTABLES = (tuple, frozenset, str, bytes, int, float)
"""The built-in bases whose objects are made from their content."""
FACTORIES: dict[str, Any] = {
    factory.__name__: factory
    for factory in (list, dict, set, tuple, int, float, str, bool, collections.Counter, collections.deque)
}
"""The factories that a restored `defaultdict` may have. Any other callable would be code that a file chooses."""
PYDANTIC_SLOTS = ("__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")

_BASES = (object, types.SimpleNamespace, datetime.tzinfo, *CONTAINERS, *IMMUTABLES)
_POINTER = struct.calcsize("P")
_NO_ATTRIBUTES = table("__dict__ __weakref__ __suppress_context__")
_CLOSING_METHODS = table("close aclose disconnect shutdown __enter__ __aenter__")
_HANDLE_PACKAGES = table(
    """agentic agentic_exporters opentelemetry threading queue asyncio concurrent multiprocessing logging weakref
    tempfile unittest"""
)
_PLAIN_HASHES = table("enum uuid pathlib fractions ipaddress")
_MAX_KEY_DEPTH = 32


class ClassPlan(msgspec.Struct, frozen=True):
    """Describes where the objects of one class keep their state, so that they can be recorded and rebuilt."""

    name: str
    """The class's name, as `module:qualified.name`."""
    layout: str
    """A checksum of the fields and slots that the class declares."""
    base: Any
    """The built-in class whose `__new__` makes the objects."""
    slots: dict[str, Any]
    """The descriptor of each slot, by name."""
    fields: tuple[str, ...]
    """The fields that the class declares as a dataclass, a pydantic model, an attrs class or a named tuple."""
    is_model: bool
    """Whether the class is a pydantic model."""


def full_name(kind: type) -> str:
    """Return a class's name as `module:qualified.name`."""
    return f"{kind.__module__}:{type.__dict__['__qualname__'].__get__(kind)}"


def class_member(kind: type, name: str) -> Any:
    """Return what a class or its bases define under this name, or None. No descriptor runs."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), None)


def is_exception_group(kind: type) -> bool:
    """Whether the class is a built-in exception group. The backport for Python 3.10 counts as an ordinary class."""
    return any(full_name(base) == "builtins:BaseExceptionGroup" for base in kind.__mro__)


@cached_by_class
def plan_of(kind: type) -> ClassPlan | None:
    """Return the `ClassPlan` of a class, or None if its objects can't be rebuilt.

    They can't if they have unreadable state, stand for an outside resource, or have a finalizer.
    """
    if kind is object or issubclass(kind, enum.Enum) or class_member(kind, "__del__") is not None:
        return None
    base = compiled_base(kind)
    is_error = issubclass(kind, BaseException)
    if not is_error and not any(base is known for known in _BASES):
        return None
    is_model = is_pydantic_model(kind)
    fields = tuple(class_member(kind, "__pydantic_fields__") or ()) if is_model else declared_fields(kind)
    if is_framework_context(kind):
        return None
    if not is_error and not fields and _is_handle(kind):
        return None
    slots = _slots(kind, base)
    if slots is None or _has_hidden_state(kind, base) or not _can_be_made(kind, base):
        return None
    # The layout leaves out the slots of libraries' base classes and built-in exceptions, which differ between versions.
    own_slots = [name for name, slot in slots.items() if not is_library(slot.__objclass__.__module__, "")]
    declared = " ".join([*fields, *sorted(own_slots)])
    layout = f"{zlib.crc32(declared.encode(errors='replace')):08x}" if declared else ""
    return ClassPlan(full_name(kind), layout, base, slots, fields, is_model)


def compiled_base(kind: type) -> Any:
    """Return the class's nearest base whose `__new__` isn't written in Python."""
    base: Any = kind
    while type(vars(base).get("__new__")) is not types.BuiltinFunctionType:
        if base is collections.OrderedDict or base is collections.defaultdict:  # they inherit `dict.__new__`
            break
        base = base.__base__
    return base


def _is_handle(kind: type) -> bool:
    """Whether the class's objects stand for an outside resource, as a library's clients, files and locks do."""
    if class_member(kind, "__fspath__") is not None:
        return False
    for base in kind.__mro__:
        if is_library(base.__module__, ""):
            is_closable = not _CLOSING_METHODS.isdisjoint(vars(base))
            if is_closable or top_package(base.__module__) in _HANDLE_PACKAGES:
                return True
    return False


def _slots(kind: type, base: type) -> dict[str, Any] | None:
    """Return the descriptors of a class's slots by name, or None if two slots have the same name."""
    slots: dict[str, Any] = {}
    for owner in kind.__mro__:
        is_builtin_error = owner.__module__ == "builtins" and issubclass(owner, BaseException)
        if "__slots__" not in vars(owner) and (not is_builtin_error or is_exception_group(base)):
            continue
        for name, member in vars(owner).items():
            if type(member) is types.MemberDescriptorType and name not in _NO_ATTRIBUTES:
                if name in slots and not is_pydantic_model(kind):
                    return None
                slots.setdefault(name, member)
    return slots


def _has_hidden_state(kind: type, base: type) -> bool:
    """Whether the class's objects are larger than their base, their slots and their `__dict__` account for."""
    if issubclass(kind, BaseException):
        builtin_bases = [owner for owner in kind.__mro__ if owner.__module__ == "builtins"]
        base = max(builtin_bases, key=lambda owner: owner.__basicsize__)
    pointers = 0
    for owner in kind.__mro__:
        if "__slots__" in vars(owner):
            pointers += sum(type(member) is types.MemberDescriptorType for member in vars(owner).values())
    pointers += bool(kind.__dictoffset__ and not base.__dictoffset__)
    pointers += bool(kind.__weakrefoffset__ and not base.__weakrefoffset__)
    return kind.__basicsize__ > base.__basicsize__ + pointers * _POINTER or kind.__itemsize__ != base.__itemsize__


def _can_be_made(kind: type, base: Any) -> bool:
    """Whether the built-in base's `__new__` can make an empty object of the class."""
    if is_exception_group(base):
        return True
    try:
        base.__new__(kind)
    except TypeError:
        raise_if_interruption()
        return False
    return True


def instance_dict(value: Any) -> dict[Any, Any]:
    """Return an object's real `__dict__`, bypassing any property of that name, or a new dict if it has none."""
    for base in type(value).__mro__:
        member = vars(base).get("__dict__")
        if type(member) in (types.GetSetDescriptorType, types.MemberDescriptorType):
            found: dict[Any, Any] = member.__get__(value)  # type: ignore[union-attr]
            return found
    return {}


def slot_values(value: Any, plan: ClassPlan) -> dict[str, Any]:
    """Return the values of an object's slots by name, leaving out unset slots."""
    found = {}
    for name, slot in plan.slots.items():
        try:
            item = slot.__get__(value)
        except AttributeError:
            continue
        # An `OSError` reads None for a `filename` that it lacks, and prints one that was set to None.
        if item is not None or slot.__objclass__.__module__ != "builtins":
            found[name] = item
    return found


def is_plain_key(value: Any, depth: int = 0) -> bool:
    """Whether the value can be hashed and compared without running code that its class's author wrote."""
    kind = type(value)
    if kind is str or kind is int:
        return True
    if depth > _MAX_KEY_DEPTH:
        return False
    hashing = _hashing(kind)
    parts: list[Any] = []
    if issubclass(kind, tuple):
        parts += tuple.__iter__(value)
    elif issubclass(kind, datetime.datetime | datetime.time):
        return value.tzinfo is None or is_library(type(value.tzinfo).__module__, "")
    if hashing == "generated":
        plan = plan_of(kind)
        if plan is None:
            return False
        parts += (*instance_dict(value).values(), *slot_values(value, plan).values())
    return hashing != "custom" and all(is_plain_key(part, depth + 1) for part in parts)


@cached_by_class
def _hashing(kind: type) -> Literal["standard", "generated", "custom"]:
    """Return who wrote a class's `__hash__` and `__eq__`: Python, a tool such as `dataclass`, or the class's author."""
    found: Literal["standard", "generated"] = "standard"
    for name in ("__hash__", "__eq__"):
        method = class_member(kind, name)
        if type(method) is not types.FunctionType:
            continue
        if declared_fields(kind) and method.__code__.co_filename.startswith(("<string>", "<attrs generated")):
            found = "generated"
        elif top_package(method.__module__) not in _PLAIN_HASHES:
            return "custom"
    return found


def is_builtin_sentinel(value: object) -> bool:
    """Whether the value was made by `sentinel()`, which Python has from 3.15. Such a value knows its module."""
    return type(value) is vars(builtins).get("sentinel")


def has_identity_only(value: Any) -> bool:
    """Whether the value is a sentinel, such as `MISSING`: an object with no state that is compared by identity."""
    plan = plan_of(type(value))
    if plan is None or plan.base is not object or class_member(type(value), "__eq__") is not object.__eq__:
        return False
    return not instance_dict(value) and not slot_values(value, plan)


def is_connection(kind: type) -> bool:
    """Whether the class is named like a client, a connection or a request, and declares no fields."""
    plan = plan_of(kind)
    is_record = plan is not None and bool(plan.fields)
    endings = ("Client", "Connection", "Session", "Pool", "Request")
    return not is_record and not issubclass(kind, BaseException) and type_name(kind).endswith(endings)
