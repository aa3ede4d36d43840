"""The hooks on event loops. asyncio carries the context itself, so they only note what a tool starts."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from agentic._tracing import background
from agentic._tracing.background import Job, following
from agentic._tracing.concurrency import authors, patching
from agentic._tree.node import Node
from agentic._values.libraries import is_library, top_package

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_TRACER_FRAME = True


def hook_asyncio(loop_class: type) -> None:
    patching.wrap(loop_class, "create_task", _create_task)
    patching.wrap(loop_class, "call_at", _set_timer)  # which `call_later` calls
    patching.wrap(loop_class, "call_soon_threadsafe", _call_from_thread)


def hook_uvloop(loop_class: type) -> None:
    patching.wrap(loop_class, "create_task", _create_task)
    patching.wrap(loop_class, "call_later", _set_timer)  # which `call_at` calls
    patching.wrap(loop_class, "call_soon_threadsafe", _call_from_thread)


def _running_tools() -> list[Node]:
    with following:
        return background.running_tools()
    return []


def _create_task(create: Callable[..., Any], loop: AbstractEventLoop, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for `loop.create_task`: note the task on the running tools."""
    tools = _running_tools()
    if not tools:
        return create(*args, **kwargs)
    modules = None
    with following:
        modules = [authors.starting_module(), *authors.modules_of(args[0] if args else kwargs.get("coro"))]
    task = create(*args, **kwargs)
    with following:
        background.add_job(tools, Job(background.until(task, lambda each: each.done()), modules))
    return task


def _call_from_thread(schedule: Callable[..., Any], loop: AbstractEventLoop, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for `loop.call_soon_threadsafe`: note the future of a `run_coroutine_threadsafe` on the running tools.

    Its task is made later, perhaps after the tool has ended.
    """
    tools = _running_tools()
    if tools and args and authors.modules_of(args[0])[0] == "asyncio.tasks":
        with following:
            shared = inspect.getclosurevars(args[0]).nonlocals
            if "future" in shared and "coro" in shared:
                modules = [authors.starting_module(), *authors.modules_of(shared["coro"])]
                background.add_job(tools, Job(background.until(shared["future"], lambda each: each.done()), modules))
    return schedule(*args, **kwargs)


class _Callback:
    """A timer's callback that knows whether it has run. A timer's handle doesn't tell."""

    def __init__(self, callback: Callable[..., object]) -> None:
        self.__wrapped__ = callback
        self.has_run = False

    def __call__(self, *args: object) -> object:
        try:
            return self.__wrapped__(*args)
        finally:
            self.has_run = True

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


def _set_timer(schedule: Callable[..., Any], loop: AbstractEventLoop, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for the loop's timers: note a timer that runs the application's code on the running tools."""
    tools = _running_tools()
    is_work = False
    if tools and len(args) >= 2:
        with following:
            is_work = _has_application_code(tools, authors.modules_of(args[1], args[2:]))
    if not is_work:  # as with each sleep and timeout
        return schedule(*args, **kwargs)
    callback = _Callback(args[1])
    handle = schedule(args[0], callback, *args[2:], **kwargs)
    with following:
        background.add_job(tools, Job(lambda: not (callback.has_run or handle.cancelled() or loop.is_closed())))
    return handle


def _has_application_code(tools: list[Node], modules: list[str]) -> bool:
    applications = {top_package(tool.record.code[0]) if tool.record.code else "" for tool in tools}
    return any(not is_library(module, application) for module in modules for application in applications)
