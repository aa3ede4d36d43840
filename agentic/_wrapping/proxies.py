"""Proxies for generators and coroutines. A proxy makes its call's scope current during each step, and no longer.

Every operation goes to the real object, so results and errors are Python's own, even for misuse.
"""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.context import attach, get_current

from agentic._tracing.scope import Scope
from agentic._tree.weak_values import ClosesItself
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.process import process

_TRACER_FRAME = True
_hooking = Guard("prepare for exit")
_alive: dict["weakref.ref[_Proxy]", None] = {}
"""The proxies that own a scope, oldest first."""
set_class = vars(object)["__class__"].__set__
"""Assigns an object's class. Plain assignment can't, since proxies and wrappers have a `__class__` property."""


def _end_scopes() -> None:
    """End the scopes that are open at exit, while their spans can still be sent.

    The objects themselves are left for Python to close, as it would the bare ones.
    """
    for reference in reversed(_alive.copy()):
        proxy = reference()
        if proxy is not None:
            proxy.agentic_abandon()


process.before_exit(_end_scopes)


def _run_in_scope(scope: Scope, step: Callable[..., Any], *args: Any) -> Any:
    """Call `step(*args)` with the scope's OpenTelemetry context current, then restore the caller's context."""
    outer = get_current()
    is_inside = False
    try:
        try:
            attach(scope.context)
            is_inside = True
            return step(*args)
        finally:
            if is_inside and scope.is_open:
                scope.context = get_current()  # the body may be inside a span of its own when it yields
            attach(outer)
    except BaseException:
        attach(outer)  # again, as an interruption may have cut the lines above short
        raise
    finally:
        del args  # or a thrown exception's traceback would hold the exception


class _Proxy(ClosesItself):
    """The base of all proxies: it forwards attributes, `repr` and `isinstance` to the real object in `_inner`."""

    __slots__ = ("__weakref__", "_inner", "_scope")

    def __init__(self, inner: Any, scope: Scope) -> None:
        self._inner = inner
        self._scope = scope
        _alive[weakref.ref(self, _alive.pop)] = None
        with _hooking:
            process.drain_at_exit()

    def agentic_abandon(self) -> None:
        """End the scope: as a success for a generator that waits at a `yield`, and otherwise as cancelled."""
        is_running = getattr(self._inner, "gi_running", getattr(self._inner, "ag_running", True))
        self._scope.end(None, GeneratorExit() if is_running else None)
        drop_finalizer(self)

    def _must_end_scope(self) -> bool:
        """Whether the finalizer has work to do. The scope is unset if an interruption cut `__init__` short."""
        return hasattr(self, "_scope") and self._scope.is_open

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._inner.__class__

    def __getattr__(self, name: str) -> Any:
        if name in _Proxy.__slots__:
            raise AttributeError(name)
        return getattr(self._inner, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._inner.__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self._inner)


class _Resumable(_Proxy):
    """A proxy that is driven by `send`, `throw` and `close`. Subclasses override `_paused` and `_stopped`."""

    __slots__ = ()

    def send(self, value: Any) -> Any:
        return self._step(self._inner.send, value)

    def throw(self, *error: Any) -> Any:
        try:
            return self._step(self._inner.throw, *error)
        finally:
            del error

    def _step(self, step: Callable[..., Any], *args: Any) -> Any:
        """Resume the real object in the scope, and report whether it paused or stopped."""
        try:
            item = _run_in_scope(self._scope, step, *args)
        except BaseException as error:
            try:
                self._stopped(error)
            except BaseException:  # an interruption
                self._stopped(error)
                raise
            raise
        finally:
            del args
        self._paused(item)
        return item

    def close(self) -> Any:
        try:
            result = _run_in_scope(self._scope, self._inner.close)
        except BaseException as error:
            self._stopped(error)
            raise
        self._stopped(GeneratorExit())
        return result

    def _paused(self, item: Any) -> None:
        """Handle a step that has yielded `item`."""

    def _stopped(self, error: BaseException) -> None:
        """Handle a step that has raised `error`, which is `StopIteration` for a normal return."""
        raise NotImplementedError


class _Iterator(_Resumable):
    """A resumable proxy that also works with `for` and `yield from`."""

    __slots__ = ()

    def __next__(self) -> Any:
        return self._step(self._inner.send, None)

    def __iter__(self) -> Any:
        return self


class Generator(_Iterator):
    """The proxy for a generator. Its scope ends when it is exhausted, fails, is closed or is collected."""

    __slots__ = ()

    def _paused(self, item: Any) -> None:
        self._scope.yielded(item)

    def _stopped(self, error: BaseException) -> None:
        if self._inner.gi_frame is None:  # else it was misuse, such as a second thread's, and it lives on
            if not isinstance(error, GeneratorExit):
                self._scope.exhausted(has_value=isinstance(error, StopIteration) and error.value is not None)
            self._scope.end(None, None if isinstance(error, StopIteration | GeneratorExit) else error)
            drop_finalizer(self)

    def __del__(self) -> None:
        if self._must_end_scope():
            try:
                self.close()
            finally:
                self._scope.end()


class GeneratorCoroutine(Generator):
    """The proxy for a generator that can be awaited, as `types.coroutine` makes."""

    __slots__ = ()

    def __await__(self) -> Any:
        return self


class Coroutine(_Resumable):
    """The proxy for a coroutine that a plain function has returned. Its scope ends when the coroutine does."""

    __slots__ = ()

    def __await__(self) -> Any:
        if self._inner.cr_await is not None:  # `await` checks this only of a real coroutine
            raise RuntimeError("coroutine is being awaited already")
        return _CoroutineIterator(self)

    def _stopped(self, error: BaseException) -> None:
        if isinstance(error, StopIteration):
            self._scope.end(error.value)
            drop_finalizer(self)
        elif self._inner.cr_frame is None:
            self._scope.end(None, error)
            drop_finalizer(self)

    def __del__(self) -> None:
        if self._must_end_scope():
            self._scope.end(None, GeneratorExit())


class _CoroutineIterator:
    """The iterator of an awaited `Coroutine`. `await` would refuse the proxy itself, which claims to be a coroutine."""

    __slots__ = ("close", "send", "throw")

    def __init__(self, coroutine: Coroutine) -> None:
        self.send = coroutine.send
        self.throw = coroutine.throw
        self.close = coroutine.close

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self.send(None)


class AsyncGenerator(_Proxy):
    """The proxy for an async generator.

    The event loop is given the proxy in place of the real generator, so that clean-up runs in the scope.
    """

    __slots__ = ("_finalizer", "_is_hooked")

    def __init__(self, inner: Any, scope: Scope, is_hooked: bool = False) -> None:
        self._finalizer: Callable[[Any], object] | None = None  # the event loop's hook
        self._is_hooked = is_hooked
        super().__init__(inner, scope)

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self._step(self._inner.__anext__)

    def asend(self, value: Any) -> Any:
        return self._step(self._inner.asend, value)

    def athrow(self, *error: Any) -> Any:
        return self._step(self._inner.athrow, *error)

    def aclose(self) -> Any:
        return self._step(self._inner.aclose)

    def _step(self, operation: Callable[..., Any], *args: Any) -> Any:
        awaitable = operation(*args) if self._is_hooked else self._register_and_start(operation, *args)
        return _AsyncStep(awaitable, self._scope, self)

    def _register_and_start(self, operation: Callable[..., Any], *args: Any) -> Any:
        """Begin the first operation, and register the proxy with the event loop's async generator hooks."""
        self._is_hooked = True
        hooks = sys.get_asyncgen_hooks()
        awaitable = first_step(operation, *args)
        self._finalizer = hooks.finalizer
        if hooks.firstiter is not None:
            hooks.firstiter(self)
        return awaitable

    def __del__(self) -> None:
        if not self._must_end_scope():
            return
        scope = self._scope
        if self._finalizer is not None and self._inner.ag_frame is not None:
            # The loop closes a new proxy. If the loop is gone, that proxy's own finalizer ends the scope.
            self._finalizer(AsyncGenerator(self._inner, scope, is_hooked=True))
            return
        _run_in_scope(scope, delattr, self, "_inner")  # Python closes it as the last reference goes
        scope.end()


class AsyncIterator(_Proxy):
    """The proxy for an async iterable that is no generator.

    Its scope ends when it is exhausted, fails, is closed or is collected.
    """

    __slots__ = ("_iterator",)

    def __init__(self, inner: Any, scope: Scope) -> None:
        self._iterator = inner
        super().__init__(inner, scope)

    def __aiter__(self) -> Any:
        self._iterator = _run_in_scope(self._scope, aiter, self._inner)
        return self

    async def __anext__(self) -> Any:
        try:
            item = await _ScopedCoroutine(_next_item(self._iterator), self._scope)
        except StopAsyncIteration:
            self._scope.exhausted()
            self._scope.end()
            drop_finalizer(self)
            raise
        except BaseException as error:
            self._scope.end(None, error)
            drop_finalizer(self)
            raise
        self._scope.yielded(item)
        return item

    def __getattr__(self, name: str) -> Any:
        found = super().__getattr__(name)
        return self._aclose if name == "aclose" else found

    async def _aclose(self) -> None:
        try:
            if self._iterator is not self._inner and hasattr(self._iterator, "aclose"):
                await self._iterator.aclose()
            if hasattr(self._inner, "aclose"):
                await self._inner.aclose()
        finally:
            self._scope.end()
            drop_finalizer(self)

    def __del__(self) -> None:
        if self._must_end_scope():
            self._scope.end()


def _ended_class(kind: type[_Proxy]) -> type[_Proxy]:
    """Return a subclass whose finalizer runs no Python code.

    A subclass can't remove `__del__`, so it gets a built-in that takes no argument and has no effect.
    """
    return type(kind.__name__, (kind,), {"__slots__": (), "__del__": tuple})


_ENDED_CLASSES: dict[type[_Proxy], type[_Proxy]] = {
    kind: _ended_class(kind) for kind in (Generator, GeneratorCoroutine, Coroutine, AsyncGenerator, AsyncIterator)
}


def drop_finalizer(proxy: _Proxy) -> None:
    """Make a proxy whose scope has ended run no Python code when it is collected.

    A signal handler can run in any Python code, and Python drops an exception that is raised in a finalizer.
    """
    ended_class = _ENDED_CLASSES.get(type(proxy))
    if ended_class is not None:
        set_class(proxy, ended_class)


async def _next_item(iterator: Any) -> Any:
    return await anext(iterator)


class _ScopedCoroutine(_Iterator):
    """An awaitable that runs a coroutine in a scope, and leaves the scope open."""

    __slots__ = ()

    def __init__(self, inner: Any, scope: Scope) -> None:
        self._inner = inner
        self._scope = scope

    def __await__(self) -> Any:
        return self

    def _stopped(self, error: BaseException) -> None:
        pass


def first_step(operation: Callable[..., Any], *args: Any) -> Any:
    """Begin an async generator's first operation without registering the generator with the event loop.

    At shutdown the loop closes all that it knows of at once, and would collide with the owner.
    """
    hooks = sys.get_asyncgen_hooks()
    finalizer = None if hooks.finalizer is None else lambda generator: None
    sys.set_asyncgen_hooks(None, finalizer)
    try:
        return operation(*args)
    finally:
        sys.set_asyncgen_hooks(*hooks)


class _AsyncStep(_Iterator):
    """The awaitable of one `anext`, `asend`, `athrow` or `aclose`. Like the real one, it keeps its generator alive."""

    __slots__ = ("_owner",)

    def __init__(self, inner: Any, scope: Scope, owner: AsyncGenerator) -> None:
        self._inner = inner
        self._scope = scope
        self._owner = owner

    def __await__(self) -> Any:
        return self

    def _stopped(self, error: BaseException) -> None:
        if self._owner.ag_frame is None:
            if not isinstance(error, StopIteration | GeneratorExit):  # which are how `aclose` ends
                self._scope.exhausted()
            is_over = isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit)
            self._scope.end(None, None if is_over else error)
            drop_finalizer(self._owner)
        elif isinstance(error, StopIteration):
            self._scope.yielded(error.value)
