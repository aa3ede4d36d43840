"""A lock that works under gevent, even in an object that was made before gevent's patch."""

import threading


class LateLock:
    """`with lock.get():` takes a re-entrant lock of the kind that `threading` makes now.

    A lock from before gevent's patch takes all greenlets for one owner, and so keeps none of them out.
    """

    def __init__(self) -> None:
        self._locks: dict[type, threading.RLock] = {}

    def get(self) -> "threading.RLock":
        new = threading.RLock()
        return self._locks.setdefault(type(new), new)
