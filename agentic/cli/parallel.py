"""Spreads the reading of many files over the machine's cores."""

import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TypeVar

from agentic._values import LoadError
from agentic.cli.terminal import Trouble

S = TypeVar("S")
T = TypeVar("T")
_MANY = 500  # fewer files are read in the time that processes take to start
_BATCH = 50
_MAX_PROCESSES = 4  # a container may see far more cores than it is allowed


@contextmanager
def outcomes(read: Callable[[S], T], files: Sequence[S], in_parallel: bool) -> Iterator[Iterator[T | Exception]]:
    """Give an iterator of `read(file)` for each file in order, with the error in place of an unreadable file's result.

    With `in_parallel`, many files are read in several processes, so `read` and its results must be picklable.
    """
    attempt = functools.partial(_attempt, read)
    processes = min(_cores(), _MAX_PROCESSES)
    pool = None
    if in_parallel and len(files) >= _MANY and processes > 1:
        from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

        with suppress(OSError, NotImplementedError):  # some hosts have no semaphores
            pool = ProcessPoolExecutor(processes, initializer=_follow_parent)
    if pool is None:
        yield map(attempt, files)
        return
    try:
        yield pool.map(attempt, files, chunksize=_BATCH)
    except BrokenExecutor:
        raise Trouble("a process that was reading runs has died, perhaps for lack of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(read: Callable[[S], T], file: S) -> T | Exception:
    try:
        return read(file)
    except (LoadError, OSError) as error:
        return error


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _follow_parent() -> None:
    """Set up a worker process to ignore Ctrl-C, and to end when the command's own process ends or is killed."""
    import multiprocessing

    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        if parent is not None:
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
