"""Work that may have to wait, written once for threads and for event loops."""

import time
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import closing
from typing import TypeVar, cast

T = TypeVar("T")
Waiting = Generator[float, None, T]
"""It yields the seconds to pause for, and returns its result."""
_TRACER_FRAME = True


def wait(work: Waiting[T]) -> T:
    with closing(work):
        while True:
            try:
                pause = next(work)
            except StopIteration as done:
                return cast(T, done.value)
            time.sleep(pause)


async def async_wait(work: Waiting[T]) -> T:
    import asyncio

    with closing(work):
        while True:
            try:
                pause = next(work)
            except StopIteration as done:
                return cast(T, done.value)
            await asyncio.sleep(pause)


def paced(items: Iterable[T | float]) -> Generator[T, None, None]:
    """The items, with a pause in the place of each number."""
    for item in items:
        if isinstance(item, float):
            time.sleep(item)
        else:
            yield item


async def async_paced(items: Iterable[T | float]) -> AsyncGenerator[T, None]:
    import asyncio

    for item in items:
        if isinstance(item, float):
            await asyncio.sleep(item)
        else:
            yield item
