"""Asks a replay or a recovery before the program hands work to another process, where no record can answer tools."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

from agentic._integrations.patching import Patch
from agentic._tracing.current import current
from agentic._tracing.run import run_of
from agentic._tracing.tracer import tracer
from agentic._values.libraries import is_library
from agentic._wrapping.target import unpartial

_TRACER_FRAME = True
_POOL_METHODS = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def _check_allowed(function: object) -> None:
    """Raise, unless the open replay or recovery lets this function go to another process. A library's has no tools."""
    node = current()
    interceptors = tracer.interceptors_of(run_of(node))
    if not interceptors or not callable(function):
        return
    inner = unpartial(function)
    application = node.record.code[0].partition(".")[0] if node and node.record.code else ""
    if not is_library(getattr(inner, "__module__", None) or "builtins", application):
        interceptors[-1].allow_other_process(node, getattr(inner, "__name__", type(inner).__name__))


def _give_to_pool(module: ModuleType, pool: object, give: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(pool, module.ThreadPool):
        _check_allowed(args[0] if args else kwargs.get("func"))
    return give(*args, **kwargs)


def _give_to_executor(
    module: ModuleType, executor: object, give: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    function = args[0] if args else None
    if isinstance(function, functools.partial) and function.func.__module__ == module.__name__:  # as `map` submits
        function = function.args[0]
    _check_allowed(function)
    return give(*args, **kwargs)


def _start_process(module: ModuleType, process: object, start: Callable[[], Any], /) -> Any:
    _check_allowed(vars(process).get("_target") or type(process))
    return start()


_PATCHES = [
    Patch("concurrent.futures.process", "ProcessPoolExecutor", "submit", _give_to_executor),
    Patch("multiprocessing.process", "BaseProcess", "start", _start_process),
    *(Patch("multiprocessing.pool", "Pool", name, _give_to_pool) for name in _POOL_METHODS),
]


@contextmanager
def watch_processes() -> Iterator[None]:
    """Patch the standard library's process pools and `Process.start` for the length of a block."""
    with ExitStack() as stack:
        for patch in _PATCHES:
            patch.hold()
            stack.callback(patch.release)
        yield
