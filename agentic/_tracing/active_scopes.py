"""Tracks the open `with` blocks of one kind, such as those of `replay()`, and which of them the running code is in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from opentelemetry import context

from agentic._tracing import concurrency
from agentic._tracing.current import attached_as_block, current_context

T = TypeVar("T")


class ActiveScopes(Generic[T]):
    """The open `with` blocks of one kind. They may nest, and may overlap on different threads."""

    def __init__(self) -> None:
        self._key = context.create_key("agentic.block")
        self.open: dict[T, T | None] = {}
        """Each open block, oldest first, with the one that it is nested in."""
        self._private: set[T] = set()

    @contextmanager
    def enter(self, block: T, is_private: bool = False) -> Iterator[None]:
        """Keep a block open for the length of a `with`. A private block is no candidate for code outside it."""
        concurrency.install()
        if is_private:
            self._private.add(block)
        self.open[block] = self._own()
        try:
            with attached_as_block(context.set_value(self._key, block, current_context())):
                yield
        finally:
            del self.open[block]
            self._private.discard(block)

    def candidates(self) -> list[T]:
        """Return the block that the running code is in; or, if it is in none, the innermost ones of other threads."""
        own = self._own()
        if own is not None:
            return [own]
        blocks = self.open.copy()
        return [block for block in blocks if block not in blocks.values() and block not in self._private]

    def is_inside(self, block: T) -> bool:
        """Whether this is the innermost block that the running code is in."""
        return self._own() is block

    def _own(self) -> T | None:
        """Return the block that the running code is in, if that is still open."""
        block: Any = current_context().get(self._key)
        return block if block in self.open else None
