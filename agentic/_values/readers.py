"""Readers: for each type, the function that turns a value into the plain data of its snapshot.

An object of an unknown class is only named. Its `repr` is not called: that may query a database, take
unbounded time or print a key.
"""

import collections
import dataclasses
import enum
import gc
import math
import types
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from agentic._secrets.names import MARK, table
from agentic._values.class_cache import cached_by_class


class Walker(Protocol):
    """The walk in progress, to which a reader hands the parts of its value. `Walk` explains each member."""

    items: int
    weight: int
    shows_empty_fields: bool

    def value(self, value: Any) -> Any: ...
    def named(self, name: str, value: Any) -> Any: ...
    def binary(self, value: bytes | bytearray) -> str | None: ...
    def secret(self, value: Any) -> Any: ...
    def sequence(self, items: Iterable[Any], count: int) -> list[Any]: ...
    def pairs(self, pairs: Iterable[tuple[Any, Any]], count: int) -> dict[str, Any]: ...


Reader = Callable[[Any, Walker], Any]
"""A function that turns a value of one type into plain data."""
_MAX_CACHED_TYPES = 2000
_MISSING = object()


class Readers:
    """Finds and caches the reader for each type. The application's own encoders come first."""

    def __init__(self, encoders: Mapping[type, Callable[[Any], Any]]) -> None:
        self._encoders = dict(encoders)
        self._found: dict[int, tuple[type, Reader]] = {}  # by id, since a metaclass may define equality

    def read(self, kind: type, value: Any, walk: Walker) -> Any:
        """Return a value of this type as plain data."""
        found = self._found.get(id(kind))
        if found is None:
            if len(self._found) > _MAX_CACHED_TYPES:
                self._found.clear()
            found = (kind, self._find(kind))
            self._found[id(kind)] = found
        return found[1](value, walk)

    def encoder_of(self, kind: type) -> Callable[[Any], Any] | None:
        """Return the application's encoder for this type or for its nearest base that has one, or None."""
        for base in kind.__mro__:
            for known, encoder in self._encoders.items():
                if known is base:
                    return encoder
        return None

    def has_own_reader(self, kind: type) -> bool:
        """Whether a snapshot shows the content of this type, though it declares no fields."""
        return any(_short_name(base) in _BY_NAME or _short_name(base) in _PRINTABLE for base in kind.__mro__)

    def _find(self, kind: type) -> Reader:
        encoder = self.encoder_of(kind)
        if encoder is not None:
            return lambda value, walk: walk.value(encoder(value))
        if issubclass(kind, enum.Enum):
            return lambda value, walk: walk.value(f"{type_name(kind)}.{value._name_ or value._value_}")
        if is_framework_context(kind):
            return describe
        fields = _fields(kind)
        if fields:
            return lambda value, walk: _record(value, fields, walk)
        for base in kind.__mro__:
            name = _short_name(base)
            if name in _BY_NAME:
                return _BY_NAME[name]
            if name in _PRINTABLE:
                return _printer(base)
        return describe


def _short_name(kind: type) -> str:
    """Return a class's name as `package.Name`, which stays the same when a library moves it between modules."""
    package = str(kind.__module__).partition(".")[0].lstrip("_")
    return f"{package}.{kind.__name__}"


def is_pydantic_model(kind: type) -> bool:
    return any(_short_name(base) == "pydantic.BaseModel" for base in kind.__mro__)


@cached_by_class
def is_pydantic_secret(kind: type) -> bool:
    return any(_short_name(base) in _PYDANTIC_SECRETS for base in kind.__mro__)


def declared_fields(kind: type) -> tuple[str, ...]:
    """Return the names of the fields of a dataclass, an attrs class or a named tuple."""
    return tuple(name for name, _ in _fields(kind))


def is_framework_context(kind: type) -> bool:
    """Whether the class is the context object that an agent framework passes to a tool."""
    return any(_short_name(base) in _FRAMEWORK_CONTEXTS for base in kind.__mro__)


@cached_by_class
def hidden_fields(kind: type) -> frozenset[str]:
    """Return the fields that a class keeps out of its `repr` or its dumps. They most often hold secrets."""
    declared = vars(kind).get("__pydantic_fields__") or {}
    hidden = [name for name in declared if not _is_dumped(declared, name)]
    return frozenset(hidden + [name for name, is_shown in _fields(kind) if not is_shown])


def type_name(kind: type) -> str:
    """Return a class's `__name__`, without running any code of its metaclass."""
    return str(type.__dict__["__name__"].__get__(kind))


def describe(value: Any, walk: Walker) -> str:
    """Return `<ClassName>` for a value whose content isn't read."""
    walk.weight += 1024
    return f"<{type_name(type(value))}>"


def _fields(kind: type) -> list[tuple[str, bool]]:
    """Return the declared fields of a class, each with whether its `repr` shows the field."""
    members = collections.ChainMap(*(dict(vars(base)) for base in kind.__mro__))
    if "__dataclass_fields__" in members and members["__module__"] != "agentic.context":
        declared = members.get("__pydantic_fields__") or {}
        return [(field.name, field.repr and _is_dumped(declared, field.name)) for field in dataclasses.fields(kind)]
    if "__attrs_attrs__" in members:
        return [(field.name, field.repr is not False) for field in members["__attrs_attrs__"]]
    names = members.get("_fields") if issubclass(kind, tuple) else None
    if isinstance(names, tuple):
        return [(name, True) for name in names]
    return []


def _is_dumped(declared: Mapping[str, Any], name: str) -> bool:
    """Whether pydantic shows this field, both in a `repr` and in a dump."""
    return name not in declared or (declared[name].repr and declared[name].exclude is not True)


def stored_attribute(value: Any, name: str) -> Any:
    """Return an attribute as it is stored, or `_MISSING`. No property or `__getattr__` runs."""
    for base in type(value).__mro__:
        member = vars(base).get(name)
        if type(member) is types.MemberDescriptorType or type_name(type(member)) == "_tuplegetter":
            try:
                return member.__get__(value)  # type: ignore[union-attr]
            except AttributeError:
                return _MISSING
    return object.__getattribute__(value, "__dict__").get(name, _MISSING)


def _record(value: Any, fields: Iterable[tuple[str, bool]], walk: Walker) -> Any:
    """Read an object's declared fields as a dict."""
    # A field that its class keeps out of `repr` is most often a key, so it stays out here too.
    pairs = []
    for name, is_shown in fields:
        item = stored_attribute(value, name)
        if item is _MISSING:
            continue
        if not is_shown and type(item) is str:
            walk.named(name, item[:16_384])  # so that the redactor learns it, if it is a secret
        is_bare = walk.shows_empty_fields and type(item) is dict and not item
        pairs.append((name, item if is_shown or is_bare else MARK))
    return walk.pairs(pairs, len(pairs))


def _pydantic(value: Any, walk: Walker) -> Any:
    declared = vars(type(value)).get("__pydantic_fields__") or {}
    stored = object.__getattribute__(value, "__dict__")
    plain = _record(value, [(name, _is_dumped(declared, name)) for name in stored], walk)
    extra = stored_attribute(value, "__pydantic_extra__")
    return {**plain, **walk.pairs(extra.items(), len(extra))} if type(extra) is dict else plain


def _tuple(value: Any, walk: Walker) -> Any:
    size = tuple.__len__(value)
    if size == 2:  # as in a list of headers
        name, item = tuple.__iter__(value)
        if type(name) in (str, bytes) and len(name) < 64 and walk.items >= 2:
            walk.items -= 2
            name = name if type(name) is str else name.decode(errors="replace")
            return [walk.value(name), walk.named(name, item)]
    return walk.sequence(tuple.__iter__(value), size)


def _sequence(base: Any) -> Reader:
    return lambda value, walk: walk.sequence(base.__iter__(value), base.__len__(value))


def _set(base: Any) -> Reader:
    def read(value: Any, walk: Walker) -> Any:
        plain = _sequence(base)(value, walk)
        if len(plain) == base.__len__(value) and len({type(item) for item in plain}) == 1:
            # Sorted, so that every process makes the same text, as prompt caches and replay need.
            plain.sort(key=None if type(plain[0]) in (str, int, float) else repr)
        return plain

    return read


def _mapping(base: Any) -> Reader:
    return lambda value, walk: walk.pairs(base.items(value), base.__len__(value))


def _mapping_proxy(value: Any, walk: Walker) -> Any:
    """Read the mapping behind a `MappingProxyType` directly. Going through the proxy would run the mapping's code."""
    return walk.value(gc.get_referents(value)[0])


def _chain_map(value: Any, walk: Walker) -> Any:
    layers = [walk.value(layer) for layer in stored_attribute(value, "maps")]
    if any(type(layer) is not dict for layer in layers):
        return layers
    return {key: item for layer in reversed(layers) for key, item in layer.items()}


def _listed(members: Callable[[Any], Iterable[tuple[Any, Any]]]) -> Reader:
    """Return a reader for a library's container, whose keys and values `members` lists."""

    def read(value: Any, walk: Walker) -> Any:
        pairs = list(members(value))
        return walk.pairs(pairs, len(pairs))

    return read


def _printer(base: Any) -> Reader:
    """Return a reader that shows a value as this base class prints it."""
    show = getattr(base, "isoformat", base.__str__)
    return lambda value, walk: walk.value(show(value))


def _int(value: Any, walk: Walker) -> Any:
    bits = int.bit_length(value)
    return int.__add__(value, 0) if bits <= 1024 else f"<int: {bits} bits>"


def _float(value: Any, walk: Walker) -> Any:
    number = float.__mul__(value, 1.0)
    if math.isfinite(number):
        return number
    if math.isnan(number):
        return "NaN"
    return "Infinity" if number > 0 else "-Infinity"


def _bytes(value: Any, walk: Walker) -> str:
    description = walk.binary(value) if type(value) is bytes or type(value) is bytearray else None
    if description is not None:
        return description
    with memoryview(value) as view:
        walk.weight += view.nbytes
        return f"<{type_name(type(value))}: {view.nbytes} bytes>"


def _array(value: Any, walk: Walker) -> str:
    shape = tuple(int(size) for size in value.shape)
    walk.weight += 8 * math.prod(shape)
    dtype = f", {value.dtype}" if hasattr(type(value), "dtype") else ""
    return str(walk.value(f"<{type_name(type(value))}: shape {shape}{dtype}>"))


def _function(value: Any, walk: Walker) -> Any:
    return walk.value(f"<{type_name(type(value))} {value.__name__}>")


def _exception(value: Any, walk: Walker) -> Any:
    return {"exception": type_name(type(value)), "args": walk.value(list(value.args))}


# The context objects that frameworks pass to a tool. They hold the application's dependencies and the conversation.
_FRAMEWORK_CONTEXTS = table(
    """pydantic_ai.RunContext agents.RunContextWrapper langgraph.Runtime langgraph.ToolRuntime langchain.ToolRuntime
    mcp.Context mcp.RequestContext fastmcp.Context strands.ToolContext agno.RunContext"""
)
_HEADERS_AND_ROWS = table(
    """httpx.Headers httpx2.Headers requests.CaseInsensitiveDict urllib3.HTTPHeaderDict starlette.Headers
    werkzeug.Headers django.CaseInsensitiveMapping multidict.MultiDict multidict.MultiDictProxy multidict.CIMultiDict
    multidict.CIMultiDictProxy http.HTTPMessage wsgiref.Headers sqlalchemy.RowMapping asyncpg.Record"""
)
_PYDANTIC_SECRETS = table("pydantic.SecretStr pydantic.SecretBytes pydantic.Secret")
_BY_NAME: dict[str, Reader] = {
    "builtins.str": lambda value, walk: walk.value(str.__str__(value)),
    "builtins.int": _int,
    "builtins.float": _float,
    "builtins.tuple": _tuple,
    "builtins.list": _sequence(list),
    "builtins.set": _set(set),
    "builtins.frozenset": _set(frozenset),
    "builtins.dict": _mapping(dict),
    "builtins.type": lambda value, walk: walk.value(f"<class {type_name(value)}>"),
    "builtins.BaseException": _exception,
    "collections.deque": _sequence(collections.deque),
    "collections.OrderedDict": _mapping(collections.OrderedDict),
    "builtins.mappingproxy": _mapping_proxy,
    "collections.ChainMap": _chain_map,
    "sqlite3.Row": _listed(lambda row: zip(row.keys(), row, strict=True)),
    "sqlalchemy.Row": _listed(lambda row: zip(row._fields, row, strict=True)),
    **dict.fromkeys(_HEADERS_AND_ROWS, _listed(lambda value: value.items())),
    "types.SimpleNamespace": lambda value, walk: walk.value(object.__getattribute__(value, "__dict__")),
    "argparse.Namespace": lambda value, walk: walk.value(object.__getattribute__(value, "__dict__")),
    "pydantic.BaseModel": _pydantic,
    "numpy.generic": lambda value, walk: walk.value(value.item()),
    **{f"builtins.{name}": _bytes for name in ("bytes", "bytearray", "memoryview")},
    **{f"builtins.{name}": _function for name in ("function", "generator", "async_generator", "coroutine")},
    **{
        f"builtins.dict_{view}": lambda value, walk: walk.sequence(value, len(value))
        for view in ("keys", "values", "items")
    },
    **{
        f"collections.{name}": lambda value, walk: walk.value(stored_attribute(value, "data"))
        for name in ("UserDict", "UserList")
    },
    **dict.fromkeys(_PYDANTIC_SECRETS, lambda value, walk: walk.secret(stored_attribute(value, "_secret_value"))),
    **dict.fromkeys(("numpy.ndarray", "pandas.DataFrame", "pandas.Series", "polars.DataFrame", "torch.Tensor"), _array),
    "agentic._Proxy": lambda value, walk: walk.value(stored_attribute(value, "_inner")),
    "array.array": _bytes,
}
_PRINTABLE = frozenset((
    "builtins.complex", "builtins.range", "datetime.datetime", "datetime.date", "datetime.time",
    "datetime.timedelta", "decimal.Decimal", "fractions.Fraction", "uuid.UUID", "pathlib.PurePath",
    "ipaddress.IPv4Address", "ipaddress.IPv6Address", "pydantic._BaseUrl", "pydantic_core.Url", "httpx.URL",
))  # fmt: skip
