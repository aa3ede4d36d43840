"""Fits a user's stub to the tool that it stands in for: sync or async, a generator or not, a method or not."""

import copy
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from typing import Any

from agentic._replay.stand_ins import how_it_returns
from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_TRACER_FRAME = True
Function = Callable[..., Any]


def returning(result: object) -> Callable[..., object]:
    """Return a stub that takes any arguments, and gives each call its own copy of the result."""
    return lambda *args, **kwargs: copy.deepcopy(result)


class Stub:
    """One stub, as it is called in place of the function `tool`. `fail` makes the error for a stub that doesn't fit."""

    def __init__(self, stub: Function, tool: Function, fail: Callable[[str], Exception]) -> None:
        self._stub = stub
        self._tool = tool
        self._fail = fail

    def function(self, is_async: bool) -> Function:
        """Return a function that calls the stub, and delivers its result as the tool would."""
        ways: dict[str, Function] = {
            "value": self._value,
            "coroutine": self._coroutine,
            "generator": self._generator,
            "async_generator": self._async_generator,
        }
        return ways["coroutine" if is_async else how_it_returns(self._tool)]

    def _value(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._call(args, kwargs)
        if inspect.iscoroutine(result):
            result.close()
            raise self._fail("its stub is async, and the tool isn't")
        return result

    async def _coroutine(self, /, *args: Any, **kwargs: Any) -> Any:
        result = self._call(args, kwargs)
        return await result if inspect.isawaitable(result) else result

    def _generator(self, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        yield from self._value(*args, **kwargs)

    async def _async_generator(self, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        items = await self._coroutine(*args, **kwargs)
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        else:
            for item in items:
                yield item

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call the stub. A `TypeError` for the wrong parameters would reach the model as the tool's own failure."""
        if _takes_owner(self._tool) and not _takes_owner(self._stub):
            args = args[1:]
        try:
            signature_of(self._stub).bind(*args, **kwargs)
        except TypeError as error:
            raise_if_interruption()
            raise self._fail(f"its stub doesn't take the tool's arguments: {error}") from None
        except ValueError:  # some builtins have no signature
            raise_if_interruption()
        return self._stub(*args, **kwargs)


def _takes_owner(function: Function) -> bool:
    """Whether a function's first parameter is `self` or `cls`."""
    with suppress(TypeError, ValueError):
        return next(iter(signature_of(function).parameters), "") in ("self", "cls")
    return False
