"""The wrappers that `@agentic_function` returns: one class for each way in which a callable runs.

They are objects, not functions, because a generator has to take its parent when it is called, and a real
generator function runs no code then. They pass for the function to `inspect`, `pickle` and frameworks.

An interruption can come at any step, also while a call is being ended. So each wrapper has an outer `try` around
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
_OWN_ATTRIBUTES = ("_agentic_fn", "_agentic_target", "_agentic_binds")


def wrap(fn: Callable[..., Any], options: CallOptions) -> Any:
    """Return the wrapper that traces each call of `fn`."""
    inner = unpartial(fn)
    target = Target(fn, options)
    warn_if_task(fn, target.spec.name)
    is_object = not (inspect.isroutine(inner) or inspect.isclass(inner))
    body = inner.__call__ if is_object else inner  # type: ignore[operator]
    wrapper_class = _wrapper_class(body)
    if is_object and wrapper_class is not Function and fn is inner:
        # Frameworks look at an object's `__call__` to tell whether it is async.
        members = {"__call__": staticmethod(wrapper_class(body, target)), "__slots__": ()}
        wrapper_class = type(wrapper_class.__name__, (Function,), members)
    return wrapper_class(fn, target)


def _wrapper_class(fn: Any) -> type[Function]:
    """Return the wrapper class that suits the way in which `fn` runs."""
    flags = getattr(getattr(fn, "__code__", None), "co_flags", 0)
    if type(flags) is int and flags & inspect.CO_COROUTINE:
        return CoroutineFunction
    # A plain wrapper from another decorator may hand on the coroutine or generator of what it wraps.
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    for candidate in (fn, inspect.unwrap(fn)):
        if any(test(candidate) for test in tests):
            return ResumableFunction
    return Function


class Function:
    """The wrapper for a plain callable. Its own attributes have a prefix, since all others are the callable's."""

    __slots__ = ("__dict__", "__weakref__", *_OWN_ATTRIBUTES)

    def __init__(self, fn: Callable[..., Any], target: Target) -> None:
        self._agentic_fn = fn
        self._agentic_target = target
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
                # A coroutine that the program also holds elsewhere is only passed on, and must stay the same object.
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
        """Return the undecorated callable and its `CallSpec`."""
        return self._agentic_fn, self._agentic_target.spec

    def agentic_target(self) -> Target:
        """Return what was worked out about the callable at decoration."""
        return self._agentic_target

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        fn = self._agentic_fn
        if inspect.ismethod(fn) or inspect.isclass(fn):
            return type(self)
        if pickling.is_choosing_reducer(sys._getframe().f_back):  # noqa: SLF001
            return type(self)
        return fn.__class__

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if self._agentic_target.spec.name in ("__init_subclass__", "__class_getitem__"):
            instance = owner  # Python makes these class methods only if they are real functions
        return types.MethodType(self, instance) if instance is not None and self._agentic_binds else self

    def __getattr__(self, name: str) -> Any:
        if name in _OWN_ATTRIBUTES or name in ("__deepcopy__", "__copy__"):
            raise AttributeError(name)
        return getattr(self._agentic_fn, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in reloading.PARTS and inspect.isfunction(self._agentic_fn):
            fn = self._agentic_fn
            options = self._agentic_target.spec.options
            if name == "__dict__":
                options = value.get(reloading.OPTIONS, options)
                object.__setattr__(self, name, reloading.merged_attributes(self.__dict__, value))
            self._agentic_retarget(reloading.assign(fn, name, value), options)
        elif name in _OWN_ATTRIBUTES or name.startswith("__") or inspect.isroutine(self._agentic_fn):
            object.__setattr__(self, name, value)
        else:  # a callable object keeps its own state
            setattr(self._agentic_fn, name, value)

    def _agentic_retarget(self, fn: Callable[..., Any], options: CallOptions) -> None:
        """Wrap the edited function that a reloader has made, which may need another wrapper class."""
        target = Target(fn, options)
        target.last_run = self.context
        self._agentic_fn = fn
        self._agentic_target = target
        self.__dict__.update({"__wrapped__": fn, reloading.OPTIONS: options})
        set_class(self, _wrapper_class(fn))

    def __reduce_ex__(self, protocol: Any) -> Any:
        fn = self._agentic_fn
        options = self._agentic_target.spec.options
        caller = sys._getframe().f_back  # noqa: SLF001
        if pickling.is_found_by_name(self) and not pickling.wants_code(caller, self.__module__):
            return self.__qualname__
        if inspect.isfunction(fn) and pickling.is_cloudpickle(caller):
            # Made empty and filled in later, since the function's globals may lead back to this.
            return _empty_wrapper, (), (fn, options, pickling.picklable_attributes(self.__dict__))
        return wrap, (fn, options)

    def __setstate__(self, state: tuple[Callable[..., Any], CallOptions, dict[str, Any]]) -> None:
        fn, options, attributes = state
        Function.__init__(self, fn, Target(fn, options))
        self.__dict__.update(attributes)
        set_class(self, _wrapper_class(fn))

    def __repr__(self) -> str:
        return repr(self._agentic_fn)


def _end_if_open(begun: list[Scope], outer: Ambient, result: Any, error: BaseException) -> None:
    """End a call whose wrapper was interrupted. A function that has returned has had its effects, so it succeeded."""
    for call in begun:
        if not call.is_open:
            continue
        attach(outer)
        if result is _NO_RESULT:
            call.end(None, error)
        else:
            call.end(result)


def _empty_wrapper() -> Function:
    """Return an uninitialized wrapper, for unpickling to fill in through `__setstate__`."""
    return Function.__new__(Function)


class CoroutineFunction(Function):
    """The wrapper for an `async def`. A call is traced from when its coroutine first runs, if it ever does."""

    __slots__ = ()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        fn = self._agentic_fn
        target = self._agentic_target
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
    """Run and trace one call of an `async def`."""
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


class ResumableFunction(Function):
    """The wrapper for a function that returns a generator, an async generator or a coroutine.

    The call begins at once, and lasts until the returned object ends.
    """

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
            return _proxy_or_end(result, call)
        except BaseException as error:
            _end_if_open(begun, outer, result, error)
            raise


def _proxy_or_end(result: Any, call: Call) -> Any:
    """Return a proxy for the result that ends the call later. If it needs none, end the call and return the result."""
    if isinstance(result, types.GeneratorType):
        call.has_returned("generator")
        if result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE:
            return GeneratorCoroutine(result, call)
        return Generator(result, call)
    if isinstance(result, types.AsyncGeneratorType):
        call.has_returned("async_generator")
        return AsyncGenerator(result, call)
    if isinstance(result, types.CoroutineType):
        call.has_returned("coroutine")
        return Coroutine(result, call)
    if not follow_body(result, call):
        call.end(result)
    return result
