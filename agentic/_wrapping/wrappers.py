"""What stands in for a decorated callable: one class for each way of running.

They are objects, not functions, because a generator has to take its parent when it is called, and a real
generator function runs no code then. They pass for the function to `inspect`, `pickle` and frameworks.

An interruption can come at any step, also while a call is being ended. So each stand-in has an outer `try` around
all that it does, which ends the call if nothing else has. The context is put back with `attach`, as OpenTelemetry's
`detach` swallows exceptions.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from opentelemetry.context import Context as Ambient
from opentelemetry.context import attach, get_current

from agentic._tracing.call import Call
from agentic._tracing.current import current
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallOptions, CallSpec
from agentic._tracing.waiting import async_wait, wait
from agentic._wrapping import pickling, reloading
from agentic._wrapping.proxies import AsyncGenerator, Coroutine, Generator, GeneratorCoroutine, set_class
from agentic._wrapping.responses import follow_body
from agentic._wrapping.target import Target, unpartial
from agentic._wrapping.tasks import warn_if_task
from agentic.context import Context
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_NO_RESULT: Any = object()
_OWN = ("_agentic_fn", "_agentic_target", "_agentic_binds")


def wrap(fn: Callable[..., Any], options: CallOptions) -> Any:
    """The stand-in for a callable."""
    inner, target = unpartial(fn), Target(fn, options)
    warn_if_task(fn, target.spec.name)
    is_object = not (inspect.isroutine(inner) or inspect.isclass(inner))
    body = inner.__call__ if is_object else inner  # type: ignore[operator]
    kind = _kind(body)
    if is_object and kind is not Function and fn is inner:
        # Frameworks look at an object's `__call__` to tell whether it is async.
        members = {"__call__": staticmethod(kind(body, target)), "__slots__": ()}
        kind = type(kind.__name__, (Function,), members)
    return kind(fn, target)


def _kind(fn: Any) -> type[Function]:
    flags = getattr(getattr(fn, "__code__", None), "co_flags", 0)
    if type(flags) is int and flags & inspect.CO_COROUTINE:
        return CoroutineFunction
    # A plain wrapper from another decorator may hand on the coroutine or generator of what it wraps.
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    return LastingFunction if any(test(each) for each in (fn, inspect.unwrap(fn)) for test in tests) else Function


class Function:
    """Stands in for a plain callable. Its own attributes have a prefix, since all others are the callable's."""

    __slots__ = ("__dict__", "__weakref__", *_OWN)

    def __init__(self, fn: Callable[..., Any], target: Target) -> None:
        self._agentic_fn, self._agentic_target = fn, target
        is_bound = inspect.ismethod(fn) or (isinstance(fn, functools.partial) and sys.version_info < (3, 14))
        self._agentic_binds = hasattr(type(fn), "__get__") and not is_bound
        functools.update_wrapper(self, fn, updated=("__dict__",) if inspect.isfunction(fn) else ())
        if inspect.isfunction(fn):
            self.__dict__[reloading.OPTIONS] = target.spec.options
        if isinstance(fn, functools.partial):
            self.__doc__ = target.spec.doc
            self.__name__ = target.spec.name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer = get_current()
        begun: list[Scope] = []
        result = _NO_RESULT
        try:
            call = self._agentic_target.begin(args, kwargs, begun)
            if call is None:
                return self._agentic_fn(*args, **kwargs)
            try:
                attach(call.context)
                body = self._agentic_fn if call.is_plain else wait(call.body(self._agentic_fn))
                result = body(*args, **kwargs)
            except BaseException as error:
                attach(outer)
                call.end(None, error)
                raise
            attach(outer)
            if type(result) is types.CoroutineType or type(result) is Coroutine:
                # One that the program holds elsewhere too is only being passed around, and must stay the same object.
                unshared = object()
                if sys.getrefcount(result) <= sys.getrefcount(unshared):
                    call.has_returned("coroutine")
                    return Coroutine(result, call)
            if not follow_body(result, call):
                call.end(result)
            return result
        except BaseException as error:
            _end_if_open(begun, outer, result, error)
            raise

    @property
    def context(self) -> Context | None:
        """The tree of the last root call that finished."""
        return self._agentic_target.last_run

    def agentic_parts(self) -> tuple[Callable[..., Any], CallSpec]:
        """The bare callable, and what its calls are."""
        return self._agentic_fn, self._agentic_target.spec

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        fn = self._agentic_fn
        is_undisguised = inspect.ismethod(fn) or inspect.isclass(fn) or pickling.is_asking(sys._getframe().f_back)  # noqa: SLF001
        return type(self) if is_undisguised else fn.__class__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self._agentic_target.spec.name in ("__init_subclass__", "__class_getitem__"):
            instance = owner  # Python makes these class methods only if they are real functions
        return types.MethodType(self, instance) if instance is not None and self._agentic_binds else self

    def __getattr__(self, name: str) -> Any:
        if name in _OWN or name in ("__deepcopy__", "__copy__"):
            raise AttributeError(name)
        return getattr(self._agentic_fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in reloading.PARTS and inspect.isfunction(self._agentic_fn):
            fn, options = self._agentic_fn, self._agentic_target.spec.options
            if name == "__dict__":
                options = value.get(reloading.OPTIONS, options)
                object.__setattr__(self, name, reloading.attributes(self.__dict__, value))
            self._agentic_retarget(reloading.assign(fn, name, value), options)
        elif name in _OWN or name.startswith("__") or inspect.isroutine(self._agentic_fn):
            object.__setattr__(self, name, value)
        else:  # a callable object keeps its own state
            setattr(self._agentic_fn, name, value)

    def _agentic_retarget(self, fn: Callable[..., Any], options: CallOptions) -> None:
        """Stand in for a function that has been edited, and may now even run in another way."""
        target = Target(fn, options)
        target.last_run = self.context
        self._agentic_fn, self._agentic_target = fn, target
        self.__dict__.update({"__wrapped__": fn, reloading.OPTIONS: options})
        set_class(self, _kind(fn))

    def __reduce_ex__(self, protocol: Any) -> Any:
        fn, options = self._agentic_fn, self._agentic_target.spec.options
        caller = sys._getframe().f_back  # noqa: SLF001
        if pickling.is_found_by_name(self) and not pickling.wants_code(caller, self.__module__):
            return self.__qualname__
        if inspect.isfunction(fn) and pickling.is_cloudpickle(caller):
            # Made empty and filled in later, since the function's globals may lead back to this.
            return _empty, (), (fn, options, pickling.attributes(self.__dict__))
        return wrap, (fn, options)

    def __setstate__(self, state: tuple[Callable[..., Any], CallOptions, dict[str, Any]]) -> None:
        fn, options, attributes = state
        Function.__init__(self, fn, Target(fn, options))
        self.__dict__.update(attributes)
        set_class(self, _kind(fn))

    def __repr__(self) -> str:
        return repr(self._agentic_fn)


def _end_if_open(begun: list[Scope], outer: Ambient, result: Any, error: BaseException) -> None:
    """End a call whose stand-in was interrupted. A function that has returned has had its effects, so it succeeded."""
    for call in begun:
        if not call.is_open:
            continue
        attach(outer)
        if result is _NO_RESULT:
            call.end(None, error)
        else:
            call.end(result)


def _empty() -> Function:
    return Function.__new__(Function)


class CoroutineFunction(Function):
    """Stands in for an `async def`. The call begins when its coroutine first runs; if it never does, there is none."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fn, target = self._agentic_fn, self._agentic_target
        try:
            fits = target.bind(*args, **kwargs) is not None
        except TypeError:
            raise_if_interruption()
            fits = False
        if not fits:
            fn(*args, **kwargs).close()  # runs none of the body, and raises what the bare function would
        coroutine: Any = _run(fn, target, args, kwargs)
        coroutine.__name__ = getattr(fn, "__name__", target.spec.name)
        coroutine.__qualname__ = getattr(fn, "__qualname__", target.spec.name)
        return coroutine


async def _run(fn: Callable[..., Any], target: Target, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    outer = get_current()
    begun: list[Scope] = []
    result = _NO_RESULT
    try:
        call = target.begin(args, kwargs, begun)
        if call is None:
            return await fn(*args, **kwargs)
        try:
            attach(call.context)
            body = fn if call.is_plain else await async_wait(call.body(fn, is_async=True))
            result = await body(*args, **kwargs)
        except BaseException as error:
            # An abandoned task is closed by the collector, in the midst of code that has a context of its own.
            if type(error) is not GeneratorExit or current() is call.node:
                attach(outer)
            call.end(None, error)
            raise
        attach(outer)
        if not follow_body(result, call):
            call.end(result)
        return result
    except BaseException as error:
        _end_if_open(begun, outer, result, error)
        raise


class LastingFunction(Function):
    """Stands in for what returns a generator or a coroutine. The call begins at once, and lasts as long as that."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outer = get_current()
        begun: list[Scope] = []
        result = _NO_RESULT
        try:
            call = self._agentic_target.begin(args, kwargs, begun)
            if call is None:
                return self._agentic_fn(*args, **kwargs)
            try:
                attach(call.context)
                body = self._agentic_fn if call.is_plain else wait(call.body(self._agentic_fn))
                result = body(*args, **kwargs)
            except BaseException as error:
                attach(outer)
                call.end(None, error)
                raise
            attach(outer)
            return _lasting(result, call)
        except BaseException as error:
            _end_if_open(begun, outer, result, error)
            raise


def _lasting(result: Any, call: Call) -> Any:
    """What the program gets for a result: a stand-in that ends the call later, or else the result itself."""
    if isinstance(result, types.GeneratorType):
        call.has_returned("generator")
        awaitable = result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE
        return (GeneratorCoroutine if awaitable else Generator)(result, call)
    if isinstance(result, types.AsyncGeneratorType):
        call.has_returned("async_generator")
        return AsyncGenerator(result, call)
    if isinstance(result, types.CoroutineType):
        call.has_returned("coroutine")
        return Coroutine(result, call)
    if not follow_body(result, call):
        call.end(result)
    return result
