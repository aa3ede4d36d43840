"""Reads the whole content of a value as plain data, so that it can be hashed and compared with another run's.

Unlike a snapshot, the content is never masked, cut or stored, and it has the attributes of any object.
Clients, connections and frameworks' contexts are represented by their type alone.
"""

import collections
import datetime
import decimal
import enum
import fractions
import functools
import gc
import io
import pathlib
import re
import sys
import types
import uuid
from collections.abc import Callable, Collection, Iterator
from inspect import getattr_static
from typing import Any

import msgspec

from agentic._secrets.names import table, words
from agentic._values.class_cache import cached_by_class
from agentic._values.fingerprints import is_local
from agentic._values.libraries import is_library, top_package
from agentic._values.readers import (
    Readers,
    hidden_fields,
    is_framework_context,
    is_pydantic_model,
    stored_attribute,
    type_name,
)
from agentic_exporters.support.interruptions import suppress

MAX_ITEMS = 200_000
MAX_BYTES = 64 << 20
_MAX_DEPTH = 64
_MAX_LIBRARY_ITEMS = 200
_MAX_JSON_TEXT = 1 << 16
_PRINTABLE = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    datetime.tzinfo,
    decimal.Decimal,
    fractions.Fraction,
    uuid.UUID,
    pathlib.PurePath,
    complex,
    range,
)
_CONTAINERS: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
_TO_SCALAR: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__index__,
    float: float.__float__,
    bytes: lambda value: memoryview(value).tobytes(),
    bytearray: lambda value: memoryview(value).tobytes(),
}
_SECRET_TYPES = table("SecretStr SecretBytes Secret")
_CLIENT_NAMES = ("Client", "Connection")
_WHOSE = table(
    """account acct user username login email owner customer tenant merchant shop store company org organization team
    workspace project requester sender recipient payer name lastname surname apikey"""
)
_LIBRARY_HANDLE_NAMES = ("Cursor", "Engine", "Pool", "Session", "Context", "Logger", "Executor")
_HANDLE_PACKAGES = table(
    """agentic threading _thread asyncio _asyncio queue _queue concurrent multiprocessing logging socket ssl
    contextvars _contextvars weakref random _random opentelemetry unittest botocore boto3"""
)
_CLOSING_METHODS = table("close aclose disconnect __aenter__ __enter__")
_DATA_METHODS = table("__array__ __array_interface__ __next__ __anext__")
_RUNNABLE_CONFIG_KEYS = table("tags metadata callbacks run_name max_concurrency recursion_limit configurable run_id")
_BOOKKEEPING = table(
    """__dict__ __weakref__ __orig_class__ __pydantic_fields_set__ __pydantic_private__ __pydantic_extra__
    _sa_instance_state _request_id _function_approval_identity"""
)
# Bits of a class's `__flags__`.
_HEAP_TYPE = 1 << 9
_IMMUTABLE_TYPE = 1 << 8


class Unreadable(Exception):
    """A value's content can't be read whole: it is too large, or hidden in a compiled object or an iterator."""


class ContentReader:
    """Reads the values of one call. The limits on items and bytes apply to all of them together."""

    def __init__(self, readers: Readers, application: str, max_items: int = MAX_ITEMS) -> None:
        self._readers = readers
        self._application = application
        self._remaining_items = max_items
        self._remaining_bytes = MAX_BYTES
        self._ancestors: list[int] = []
        self.is_bound_data = False
        """Set while reading `self` or a closure, where an unreadable or large library object counts by its type."""
        self.expects_json = False
        """Set if the values are known to be plain JSON of a bounded size, which `read` returns as it is."""
        self.saw_secret = False
        """Set by `read` on meeting a value whose class marks it as secret. The caller resets it."""
        self.clients: list[object] = []
        """The clients and connections that were met, whose content wasn't read whole. The caller resets it."""

    def members(self, value: Any, is_owner: bool = False) -> dict[str, Any] | None:
        """Return a value's members by name, or None if the value can only be compared as a whole.

        They are an object's attributes, a dict's entries, or the variables that a function has captured. The owner
        of a method has its attributes read even if it is a client.
        """
        kind = type(value)
        if kind is dict:
            is_named = all(type(key) is str and key.isidentifier() for key in list(value))
            return dict(value) if is_named and not _is_runnable_config(value) else None
        if kind is types.FunctionType:
            return self._captured_by(value)
        if not _has_only_attributes(kind) or self._readers.encoder_of(kind) or type_name(kind) in _SECRET_TYPES:
            return None
        if not is_owner and _is_own_client(kind, self._application):
            self.clients.append(value)
            return _identity_of(value)
        if not is_owner and (_is_handle(kind, self._application) or _is_of_library(kind, self._application)):
            return None
        return stored_attributes(value)

    def read(self, value: Any) -> Any:
        """Return the value as lists, dicts and scalars. No method of the value's own class runs."""
        kind = type(value)
        if self.expects_json or value is None or kind is bool or kind is float:
            return value
        if kind is str or kind is bytes:
            if len(value) > self._remaining_bytes:
                raise Unreadable
            self._remaining_bytes -= len(value)
            return _without_spacing(value) if kind is str and self.is_bound_data else value
        if kind is int:
            return value if -(1 << 63) < value < 1 << 63 else _tagged("int", self.read(hex(value)))
        if id(value) in self._ancestors:
            return _tagged("cycle", self._ancestors.index(id(value)))
        if len(self._ancestors) > _MAX_DEPTH:
            raise Unreadable
        self._ancestors.append(id(value))
        try:
            return self._read_object(kind, value)
        finally:
            self._ancestors.pop()

    def _read_object(self, kind: type, value: Any) -> Any:
        if kind is list or kind is tuple:
            return self._read_items(value)
        if kind is dict:
            return _tagged("RunnableConfig", None) if _is_runnable_config(value) else self._read_pairs(value.items())
        name = class_name(kind)
        encoder = self._readers.encoder_of(kind)
        if encoder:
            return _tagged(name, self.read(encoder(value)))
        if issubclass(kind, enum.Enum):
            return _tagged(name, self.read(stored_attribute(value, "_value_")))
        if issubclass(kind, _PRINTABLE):
            base: Any = next(base for base in kind.__mro__ if is_library(base.__module__, ""))
            return _tagged(type_name(base), getattr(base, "isoformat", base.__str__)(value))
        if issubclass(kind, type):
            return _tagged("class", class_name(value))
        if kind is types.FunctionType or kind is types.BuiltinFunctionType:
            return _tagged(value.__qualname__, self._read_pairs(self._captured_by(value).items()))
        if type(getattr_static(kind, "agentic_parts", None)) is types.FunctionType:  # a decorated function
            return self.read(value.agentic_parts()[0])
        if _is_own_client(kind, self._application):
            self.clients.append(value)
            return _tagged(name, self._read_pairs(_identity_of(value).items()))
        if _is_handle(kind, self._application):
            if _is_client(kind):
                self.clients.append(value)
            return _tagged(name, None)
        if type_name(kind) in _SECRET_TYPES or hidden_fields(kind):
            self.saw_secret = True
        if self.is_bound_data and _is_of_library(kind, self._application):
            return _tagged(name, self._read_if_small(kind, value))
        return _tagged(name, self._read_state(kind, value))

    def _read_if_small(self, kind: type, value: Any) -> Any:
        """Read a library's object if it is small, as a parsed command line is. Return None for a large one."""
        allowed = min(self._remaining_items, _MAX_LIBRARY_ITEMS)
        reserve = self._remaining_items - allowed
        self._remaining_items = allowed
        try:
            return self._read_state(kind, value)
        except Unreadable:
            self.clients.append(value)
            return None
        finally:
            self._remaining_items += reserve

    def _read_state(self, kind: type, value: Any) -> Any:
        """Return an object's content, without its class."""
        if kind is types.MethodType:
            return self._read_items([value.__func__, value.__self__])
        if kind is functools.partial:
            return self._read_items([value.func, value.args, value.keywords])
        if kind is re.Pattern:
            return self._read_items([value.pattern, value.flags])
        if kind is io.StringIO or kind is io.BytesIO:
            return self.read(value.getvalue())
        if kind is types.MappingProxyType:
            return self.read(gc.get_referents(value)[0])
        if issubclass(kind, collections.OrderedDict):
            return self._read_items(list(collections.OrderedDict.items(value)))
        if issubclass(kind, dict):
            return self._read_pairs(dict.items(value))
        for scalar, to_scalar in _TO_SCALAR.items():
            if issubclass(kind, scalar):
                return self.read(to_scalar(value))
        for container in _CONTAINERS:
            if issubclass(kind, container):
                self._spend(container.__len__(value))
                items = [self.read(item) for item in tuple(container.__iter__(value))]
                return sorted(items, key=repr) if container in (set, frozenset) else items
        if top_package(kind.__module__) in ("sqlite3", "sqlalchemy") and type_name(kind) == "Row":
            return self._read_items(tuple(value))
        if issubclass(kind, BaseException):
            return self._read_items([vars(BaseException)["args"].__get__(value), stored_attributes(value)])
        if is_library(kind.__module__, self._application) and _defines(kind, _DATA_METHODS):
            return self._read_array(kind, value)
        if _has_only_attributes(kind):
            return self._read_pairs(stored_attributes(value).items())
        return self._opaque()

    def _read_array(self, kind: type, value: Any) -> Any:
        """Return the content of a pandas or NumPy array. Any other library's array or iterator is opaque."""
        package = top_package(kind.__module__)
        if package == "pandas" and type_name(kind) in ("DataFrame", "Series"):
            if value.size > self._remaining_items:
                raise Unreadable
            axes = [list(axis) for axis in value.axes]
            return self._read_items([*axes, value.to_numpy().tolist()])
        if package == "numpy" and not value.dtype.hasobject:
            if value.nbytes > self._remaining_bytes:
                raise Unreadable
            return [str(value.dtype), list(value.shape), self.read(value.tobytes())]
        return self._opaque()

    def _captured_by(self, function: Any) -> dict[str, Any]:
        """Return the closure variables and defaults of an application's function, as in `lambda: pay(account)`."""
        if type(function) is not types.FunctionType or is_library(function.__module__, self._application):
            return {}
        code = function.__code__
        captured: dict[str, Any] = {"__defaults__": function.__defaults__} if function.__defaults__ else {}
        if code.co_name == "<lambda>":
            captured["__names__"] = code.co_names
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                captured[name] = cell.cell_contents
        return captured

    def _opaque(self) -> None:
        """Handle an object whose content is hidden: it reads as None in bound data, and is `Unreadable` elsewhere."""
        if not self.is_bound_data:
            raise Unreadable

    def _read_items(self, items: list[Any] | tuple[Any, ...]) -> list[Any]:
        self._spend(len(items))
        return [self.read(item) for item in tuple(items)]  # listed in one step, as another thread may change it

    def _read_pairs(self, pairs: Collection[tuple[Any, Any]]) -> Any:
        self._spend(len(pairs))
        read = [(self.read(key), self.read(item)) for key, item in tuple(pairs)]
        if all(type(key) is str for key, _ in read):
            return dict(read)
        return _tagged("pairs", sorted(map(list, read), key=lambda pair: repr(pair[0])))

    def _spend(self, count: int) -> None:
        if count > self._remaining_items:
            raise Unreadable
        self._remaining_items -= count


def _without_spacing(text: str) -> Any:
    """Return a text that is a JSON object in compact form, and any other text unchanged.

    An agent keeps a model's tool calls as such texts, and no record has their original spacing.
    """
    if text.startswith('{"') and len(text) < _MAX_JSON_TEXT:
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            return msgspec.json.format(text, indent=-1)
    return text


def class_name(kind: type) -> str:
    """Return a class's name without its module, since a script's module name changes when the script is imported."""
    return str(type.__dict__["__qualname__"].__get__(kind)).rpartition("<locals>.")[2]


def _tagged(tag: str, content: Any) -> dict[str, Any]:
    """Return plain data that is labelled with its type."""
    return {"<type>": tag, "<content>": content}


def _is_runnable_config(members: dict[Any, Any]) -> bool:
    """Whether a dict is the `config` that LangChain passes to a tool."""
    return "configurable" in members and "callbacks" in members and members.keys() <= _RUNNABLE_CONFIG_KEYS


def _defines(kind: type, names: frozenset[str]) -> bool:
    """Whether a class or one of its bases defines any of these names."""
    return any(not names.isdisjoint(vars(base)) for base in kind.__mro__)


@cached_by_class
def _is_handle(kind: type, application: str) -> bool:
    """Whether the class's objects stand for a resource, as clients and locks do, and are no data themselves."""
    if is_framework_context(kind) or kind is types.ModuleType:
        return True
    if _is_named_as_client(kind):
        return True
    if kind is io.StringIO or kind is io.BytesIO:
        return False
    for base in kind.__mro__[:-1]:
        if not is_library(base.__module__, application):
            continue
        if top_package(base.__module__) in _HANDLE_PACKAGES and not _defines(base, table("__dataclass_fields__")):
            return True
        if type_name(base).endswith((*_CLIENT_NAMES, *_LIBRARY_HANDLE_NAMES)):
            return True
        if _defines(base, _CLOSING_METHODS) and not _defines(base, _DATA_METHODS):
            return True
    return False


@cached_by_class
def _is_client(handle: type) -> bool:
    """Whether the objects of a handle's class may say where an effect goes, unlike locks or a framework's contexts."""
    return not (is_framework_context(handle) or handle is types.ModuleType or is_local(handle))


def _is_named_as_client(kind: type) -> bool:
    name = type_name(kind)
    return (
        name.endswith(_CLIENT_NAMES) and name not in _CLIENT_NAMES and not _is_record(kind)
    )  # `Client` may be a person


@cached_by_class
def _is_own_client(kind: type, application: str) -> bool:
    """Whether the class is a client or a connection that the application has written."""
    return _is_named_as_client(kind) and not is_library(kind.__module__, application) and _has_only_attributes(kind)


def _identity_of(client: Any) -> dict[str, Any]:
    """Return the attributes that say whose client this is. Its tokens, counters and caches change with each use."""
    return {
        name: item
        for name, item in stored_attributes(client).items()
        if type(item) in (str, int, uuid.UUID) and _says_whose(name)
    }


def _says_whose(name: str) -> bool:
    """Whether a name is such as `account`, `user_id`, `account_number` or `api_key`."""
    parts = words(name)
    if parts[-2:] == ("api", "key"):
        return True
    noun = parts[-2:-1] if parts[-1:] in (("id",), ("number",), ("slug",)) else parts[-1:]
    return not _WHOSE.isdisjoint(noun)


@cached_by_class
def _is_of_library(kind: type, application: str) -> bool:
    """Whether the class is a library's, declares no fields, and is no container or number."""
    is_plain = kind is types.SimpleNamespace or _is_record(kind) or type_name(kind) in _SECRET_TYPES
    return not is_plain and is_library(kind.__module__, application) and _has_only_attributes(kind)


def _is_record(kind: type) -> bool:
    """Whether the class is a pydantic model, a dataclass or an attrs class."""
    return is_pydantic_model(kind) or _defines(kind, table("__dataclass_fields__ __attrs_attrs__"))


@cached_by_class
def _has_only_attributes(kind: type) -> bool:
    """Whether all the state of the class's objects is in their attributes, as for a class written in Python."""
    if kind is types.SimpleNamespace:
        return True
    if kind is object or issubclass(kind, (enum.Enum, type, *_PRINTABLE)):
        return False
    return all(_is_written_in_python(base) for base in kind.__mro__[:-1])


def _is_written_in_python(kind: type) -> bool:
    if kind.__module__ == "typing":  # `Generic` is compiled from Python 3.12 on, and holds nothing
        return True
    file = getattr(sys.modules.get(kind.__module__), "__dict__", {}).get("__file__") or ""
    is_compiled = file.endswith((".so", ".pyd"))
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE and not is_compiled


def stored_attributes(value: Any) -> dict[str, Any]:
    """Return an object's stored attributes. No property runs, and a property's cached value is left out."""
    kind = type(value)
    found = dict(slot_values(value))
    if kind.__dictoffset__:
        found.update(object.__getattribute__(value, "__dict__"))
    if is_pydantic_model(kind):
        found.update(found.get("__pydantic_extra__") or {})
    left_out = _BOOKKEEPING | _cached_properties(kind)
    return {str(name): item for name, item in found.items() if name not in left_out}


def slot_values(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each slot that is filled."""
    for name, slot in _slot_descriptors(type(value)):
        try:
            yield name, slot.__get__(value)
        except AttributeError:  # it hasn't been set
            continue


@cached_by_class
def _slot_descriptors(kind: type) -> list[tuple[str, Any]]:
    members = [member for base in kind.__mro__ for member in vars(base).items()]
    return [(name, member) for name, member in members if type(member) is types.MemberDescriptorType]


@cached_by_class
def _cached_properties(kind: type) -> frozenset[str]:
    members = [member for base in kind.__mro__ for member in vars(base).items()]
    return frozenset(name for name, member in members if type_name(type(member)) == "cached_property")
