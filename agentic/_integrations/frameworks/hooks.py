"""`Hook`, which puts a function of ours in place of a framework's method or function, and `FieldHook`."""

import functools
import importlib.machinery
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, ModuleType
from typing import Any

import wrapt

from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True
_MAX_LAYOUTS = 64  # of one hook


class Misfit(Exception):
    """The installed version of a library lacks something that its integration needs. The message says what."""


class Intercepted:
    """One call of a hooked method or function. `call["name"]` reads or replaces an argument, by its parameter's name.

    The types are `Any` because they are those of a library that we don't import.
    """

    def __init__(
        self, method: Any, original: Any, instance: Any, layout: inspect.BoundArguments, args: Any, kwargs: Any
    ) -> None:
        self.instance = instance
        """The `self` of a method, the class of a class method, or None."""
        self.method = method
        """The library's own code, not bound to `instance`."""
        self._original = original
        self._signature = layout.signature
        self._places = layout.arguments
        self._args = args
        self._kwargs = kwargs

    def __getitem__(self, name: str) -> Any:
        place = self._places.get(name)
        if isinstance(place, int):
            return self._args[place]
        if isinstance(place, str):
            return self._kwargs[place]
        if isinstance(place, tuple):  # of `*args`
            return tuple(self._args[index] for index in place)
        if isinstance(place, dict):  # of `**kwargs`
            return {keyword: self._kwargs[keyword] for keyword in place}
        parameter = self._signature.parameters[name]
        if parameter.kind is parameter.VAR_KEYWORD:
            return {}
        return () if parameter.kind is parameter.VAR_POSITIONAL else parameter.default

    def __setitem__(self, name: str, value: object) -> None:
        place = self._places.get(name)
        if isinstance(place, int):
            self._args = (*self._args[:place], value, *self._args[place + 1 :])
        else:
            self._kwargs = {**self._kwargs, name: value}
            self._places = {**self._places, name: name}

    def proceed(self) -> Any:
        """Call the library's own code, and return what that returns."""
        return self._original(*self._args, **self._kwargs)

    def proceed_on(self, instance: object) -> Any:
        """As `proceed`, with another object as the method's `self`."""
        return self.method.__get__(instance, type(self.instance))(*self._args, **self._kwargs)


class Hook:
    """A handler in place of `target`, which is "module:function" or "module:Class.method".

    `needs` names the parameters that the handler reads. An `async def` handler fits only an `async def` target.
    A plain handler fits any, and returns what the target would: a value, a coroutine or a generator.
    """

    def __init__(self, target: str, handler: Callable[[Intercepted], object], needs: Sequence[str] = ()) -> None:
        self.target = target
        self.module = module_of(target)
        self._owner_path, _, self._name = target.replace(":", ":.").rpartition(".")
        self._handler = handler
        self._needs = needs
        self._owner: object = None
        self._original: object = None
        self._wrapper: object = None

    def install(self, is_on: Callable[[], bool]) -> None:
        """Replace the target, whose module has been imported. Raise `Misfit` if the handler doesn't fit it."""
        owner = find(self._owner_path)
        if owner is self._owner:
            return
        if self._name not in vars(owner):
            raise Misfit(f"it has no {self.target}")
        original = vars(owner)[self._name]
        self._check(original)
        self._owner = owner
        self._original = original
        self._wrapper = wrapt.FunctionWrapper(original, self._dispatcher(is_on))
        for holder, alias in self._places_of(original):
            setattr(holder, alias, self._wrapper)

    def uninstall(self) -> None:
        """Put the original back. If another library has wrapped our wrapper, ours stays, and only passes calls on."""
        if self._owner is None:
            return
        for holder, alias in self._places_of(self._wrapper):
            setattr(holder, alias, self._original)
        if vars(self._owner).get(self._name) is self._original:
            self._owner = None

    def _check(self, original: Any) -> None:
        function = getattr(original, "__func__", original)
        if not callable(function):
            raise Misfit(f"{self.target} is no function")
        for name in self._needs:
            if name not in signature_of(function).parameters:
                raise Misfit(f"{self.target} has no parameter {name!r}")
        is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
        if inspect.iscoroutinefunction(self._handler) and not is_async:
            raise Misfit(f"{self.target} is not async")

    def _dispatcher(self, is_on: Callable[[], bool]) -> Callable[..., object]:
        """Return the function that wrapt calls in the target's place."""
        layouts: dict[bool, Callable[..., inspect.BoundArguments | None]] = {}

        def dispatch(original: Any, instance: object, args: Any, kwargs: Any) -> object:
            if not is_on():
                return original(*args, **kwargs)
            is_bound = instance is not None
            if is_bound not in layouts:
                layouts[is_bound] = functools.lru_cache(_MAX_LAYOUTS)(
                    functools.partial(_layout, signature_of(original))
                )
            layout = layouts[is_bound](len(args), *kwargs)
            if layout is None:  # the library raises its own error
                return original(*args, **kwargs)
            return self._handler(Intercepted(self._original, original, instance, layout, args, kwargs))

        return dispatch

    def _places_of(self, function: object) -> Iterator[tuple[object, str]]:
        """Yield each holder of the target, with its name there. A library's modules import a function by name."""
        if not isinstance(self._owner, ModuleType):
            if vars(self._owner).get(self._name) is function:
                yield self._owner, self._name
            return
        package = self.module.partition(".")[0]
        for module_name, module in list(sys.modules.items()):
            if module_name.partition(".")[0] == package:
                members = list(getattr(module, "__dict__", {}).items())
                yield from ((module, alias) for alias, member in members if member is function)


class FieldHook:
    """A handler whose result one of the library's functions gets when it reads a field of the user's object.

    The object isn't copied or changed, and all other code reads the field's own value.

    Args:
        field: as "module:Class.field". The reader's module must import that module.
        handler: is given the object and the field's value.
        reader: as "module:function" or "module:Class.method". The functions that are defined inside it count too.
    """

    def __init__(self, field: str, handler: Callable[[Any, Any], object], reader: str) -> None:
        self.module = module_of(reader)
        self._field = field
        self._owner_path, _, self._name = field.rpartition(".")
        self._handler = handler
        self._reader = reader
        self._owner: Any = None

    def install(self, is_on: Callable[[], bool]) -> None:
        """Give the class a `__getattribute__`. Raise `Misfit` if it has one, or the reader doesn't read the field."""
        owner: Any = find(self._owner_path)
        if owner is self._owner:
            return
        find(self._field)
        if owner.__getattribute__ is not object.__getattribute__:
            raise Misfit(f"{self._owner_path} has a __getattribute__")
        readers = [code for code in _code_in(find(self._reader)) if self._name in code.co_names]
        if not readers:
            raise Misfit(f"{self._reader} doesn't read {self._name!r}")

        def read(instance: Any, name: str) -> object:
            value = super(owner, instance).__getattribute__(name)
            if name == self._name and sys._getframe(1).f_code in readers and is_on():  # noqa: SLF001
                return self._handler(instance, value)
            return value

        owner.__getattribute__ = read
        self._owner = owner

    def uninstall(self) -> None:
        """Leave the class as it was."""
        if self._owner is not None:
            del self._owner.__getattribute__
            self._owner = None


def _code_in(function: Any) -> Iterator[CodeType]:
    """Yield the code of a function, and of the functions that are defined inside it."""
    pending = [inspect.unwrap(function).__code__]
    while pending:
        code = pending.pop()
        yield code
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def _layout(signature: inspect.Signature, positional: int, *keywords: str) -> inspect.BoundArguments | None:
    """Return where such a call has each parameter's argument: at an index, or under a keyword.

    Return None if the call doesn't fit the signature.
    """
    with suppress(TypeError):
        return signature.bind(*range(positional), **{keyword: keyword for keyword in keywords})
    return None


def module_of(target: str) -> str:
    """Return the module in a name of the form "module:Class.member"."""
    return target.partition(":")[0]


def find(target: str) -> object:
    """Return what "module:Class.member" names in an imported module, or raise `Misfit`. A declared field is None."""
    found: object = sys.modules[module_of(target)]
    for name in filter(None, target.partition(":")[2].split(".")):
        is_field = any(name in getattr(found, table, ()) for table in ("__dataclass_fields__", "__pydantic_fields__"))
        if not (is_field or hasattr(found, name)):
            raise Misfit(f"it has no {target}")
        found = getattr(found, name, None)
    return found


def exists(module: str) -> bool:
    """Whether a module can be imported, judged without importing it or its packages."""
    if module in sys.modules:
        return True
    name = ""
    folders = None
    for part in module.split("."):
        if name and folders is None:
            return False
        name = f"{name}.{part}" if name else part
        if name in sys.modules:
            folders = getattr(sys.modules[name], "__path__", None)
            continue
        # By its last part alone, or a namespace package would look for its parent among the imported modules.
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None:
            return False
        folders = None if spec.submodule_search_locations is None else list(spec.submodule_search_locations)
    return True
