"""Locks that an interruption can't leave held, and that work under gevent."""

import _thread
import sys
import threading

# Python 3.14 may run a signal handler after `with` has taken a lock, and before the block that would release it
# begins (python/cpython#148874). If the handler raises, as on Ctrl-C or a timeout, the lock stays held.
_WITH_LEAKS_LOCKS = sys.version_info[:2] == (3, 14)


class _PromptLock(_thread.RLock):  # type: ignore[misc]  # the stubs call it final
    """A re-entrant lock whose `with` block begins before any signal handler can run."""

    __slots__ = ()

    def __enter__(self) -> bool:  # type: ignore[override]
        # Handlers run after a call of a builtin, but not after a loop has fetched an item, or after a `return`.
        for is_taken in iter(self.acquire, None):
            return is_taken
        return False


def new_lock() -> "threading.RLock":
    """Return a re-entrant lock. Use it in place of `threading.RLock()` wherever the application's thread takes it."""
    lock = threading.RLock()
    return _PromptLock() if _WITH_LEAKS_LOCKS and type(lock) is _thread.RLock else lock


def protect_span(span: object) -> None:
    """Give a new span of the SDK's a lock like ours. Ending or exporting it would wait forever for a leaked one."""
    if not _WITH_LEAKS_LOCKS:
        return
    lock = new_lock()
    for holder in (span, getattr(span, "_attributes", None), getattr(span, "_events", None)):
        if type(getattr(holder, "_lock", None)) in (_thread.LockType, _thread.RLock):
            holder._lock = lock  # type: ignore[union-attr]  # noqa: SLF001


class LateLock:
    """`with lock.get():` takes a re-entrant lock of the kind that `threading` makes now.

    A lock from before gevent's patch takes all greenlets for one owner, and so keeps none of them out.
    """

    def __init__(self) -> None:
        self._locks: dict[type, threading.RLock] = {}

    def get(self) -> "threading.RLock":
        new = new_lock()
        return self._locks.setdefault(type(new), new)
