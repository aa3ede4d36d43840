"""Runs work that may have to pause, on a thread or on an event loop, so that the work is written only once."""

import time
from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import closing
from typing import TypeVar, cast

T = TypeVar("T")
Waiting = Generator[float, None, T]
"""It yields the seconds to pause for, and returns its result."""
_TRACER_FRAME = True


def wait(work: Waiting[T]) -> T:
    """Run the work on this thread, sleeping at each pause, and return its result."""
    with closing(work):
        while True:
            try:
                pause = next(work)
            except StopIteration as done:
                return cast(T, done.value)
            time.sleep(pause)


async def async_wait(work: Waiting[T]) -> T:
    """Run the work on the event loop, sleeping at each pause, and return its result."""
    import asyncio

    with closing(work):
        while True:
            try:
                pause = next(work)
            except StopIteration as done:
                return cast(T, done.value)
            await asyncio.sleep(pause)


def paced(items: Iterable[T | float]) -> Generator[T, None, None]:
    """Yield the items. A float among them is no item, but the seconds to sleep."""
    for item in items:
        if isinstance(item, float):
            time.sleep(item)
        else:
            yield item


async def async_paced(items: Iterable[T | float]) -> AsyncGenerator[T, None]:
    """Yield the items on the event loop. A float among them is no item, but the seconds to sleep."""
    import asyncio

    for item in items:
        if isinstance(item, float):
            await asyncio.sleep(item)
        else:
            yield item
