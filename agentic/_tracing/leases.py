"""Leases: a thread borrows the context of the call or the block that started it, until that call or block ends."""

from __future__ import annotations

import weakref
from collections.abc import Mapping

from opentelemetry import context
from opentelemetry.context import Context

from agentic._tree.node import Node

LEASE = context.create_key("agentic.lease")
BLOCK = context.create_key("agentic.innermost_block")
BUDGET = context.create_key("agentic.budget")


class Lender:
    """A call, a `with` block or a pool job that lends its context to the threads that it starts.

    It takes no lock, so it is safe across a fork.
    """

    def __init__(self, call: Node | None = None, outer: Context | None = None) -> None:
        self.outer = outer
        """Of a block: the context around it."""
        self._call = None if call is None else weakref.ref(call)
        self._is_closed = False
        self._leases: set[weakref.ref[Lease]] = set()

    def is_open(self) -> bool:
        """Whether the call or the block is still running."""
        if self._is_closed:
            return False
        if self._call is None:
            return True
        call = self._call()  # another thread may have made this lender just as the call ended
        return call is not None and call.status == "running"

    def lend(self, values: Context, thread_context: Context | None = None) -> Lease:
        """Lend these context values to a thread. With `thread_context`, a running thread's context is reused."""
        lease = Lease(self, values, Context() if thread_context is None else thread_context)
        self._leases.add(weakref.ref(lease, self._leases.discard))
        if not self.is_open():
            lease.end()
        return lease

    def close(self) -> None:
        """End every lease."""
        self._is_closed = True
        for reference in self._leases.copy():
            lease = reference()
            if lease is not None:
                lease.end()


class Lease:
    """One thread's borrowed context.

    No thread can detach a context on another thread. So the borrower gets its own, which is emptied in place.
    """

    def __init__(self, lender: Lender, values: Context, thread_context: Context) -> None:
        self.lender = lender
        self.lent = dict(values)
        self.context = thread_context
        _replace(thread_context, {**values, LEASE: self})

    def end(self) -> None:
        """Empty the thread's context. If the lender is a block inside an open block, that block takes over.

        The thread keeps its budget, which it mustn't escape by outliving the call that started it.
        """
        if self.context.get(LEASE) is not self:
            return
        budget = self.lent.get(BUDGET)
        outer = self.lender.outer
        enclosing = None if outer is None else open_block(outer)
        if outer is None or enclosing is None:
            _replace(self.context, {BUDGET: budget})
        else:
            enclosing.lend(context.set_value(BUDGET, budget, outer), self.context)

    def taken_back_from(self, derived: Context) -> Context:
        """End the lease. Return the context that the thread derived from it, without the borrowed values."""
        self.end()
        own = {key: value for key, value in derived.items() if key != LEASE and value is not self.lent.get(key)}
        return Context({**self.context, **own})


def open_block(ambient: Context) -> Lender | None:
    """The innermost block or pool job of a context that is still open."""
    block = ambient.get(BLOCK)
    while isinstance(block, Lender):
        if block.is_open():
            return block
        block = None if block.outer is None else block.outer.get(BLOCK)
    return None


def _replace(target: Context, values: Mapping[str, object]) -> None:
    """Replace all values of a context in one step, as another thread may be reading it. None counts as no value."""
    dict.update(target, {**dict.fromkeys(target), **values})
