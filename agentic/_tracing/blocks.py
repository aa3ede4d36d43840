"""The `with` blocks of one sort that are open, such as those of `replay()`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from opentelemetry import context

from agentic._tracing.current import attached

T = TypeVar("T")


class Blocks(Generic[T]):
    """Blocks may nest, and overlap on different threads. Each removes its own entry."""

    def __init__(self) -> None:
        self._key = context.create_key("agentic.block")
        self.open: dict[T, T | None] = {}
        """Each open block, oldest first, with the one that it is nested in."""

    @contextmanager
    def enter(self, block: T) -> Iterator[None]:
        self.open[block] = self._own()
        try:
            with attached(context.set_value(self._key, block)):
                yield
        finally:
            del self.open[block]

    def candidates(self) -> list[T]:
        """The block that the running code is in; or, if it is in none, the innermost ones of the other threads."""
        if (own := self._own()) is not None:
            return [own]
        blocks = self.open.copy()
        return [block for block in blocks if block not in blocks.values()]

    def _own(self) -> T | None:
        block: Any = context.get_value(self._key)
        return block if block in self.open else None
