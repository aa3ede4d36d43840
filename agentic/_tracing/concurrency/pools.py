"""The hooks on the standard library's pools. A job on a thread keeps its context for its whole length."""

import concurrent.futures.thread  # noqa: F401  # Python imports it at first use, too late to hook the first job
import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

from opentelemetry.context import Context

from agentic._tracing import background, spending
from agentic._tracing.background import Job, following
from agentic._tracing.concurrency import patching
from agentic._tracing.current import attached_as_block, lasting_context

_TRACER_FRAME = True
_FUNCTION_ARGUMENTS = ("func", "fn", "callback", "error_callback")
_TAKING_A_FUNCTION = ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered")


def hook_thread_executor(executor_class: type) -> None:
    patching.wrap(executor_class, "submit", _submit_to_thread)


def hook_futures(future_class: type) -> None:
    patching.wrap(future_class, "add_done_callback", give_to_thread)


def hook_process_executor(executor_class: type) -> None:
    patching.wrap(executor_class, "submit", _submit)


def hook_pool(pool_class: type) -> None:
    for name in _TAKING_A_FUNCTION:
        patching.wrap(pool_class, name, _give_to_pool)


def hook_thread_pool(pool_class: type) -> None:
    for name in _TAKING_A_FUNCTION:
        patching.wrap(pool_class, name, give_to_thread)


def hook_pool_result(result_class: type) -> None:
    patching.wrap(result_class, "__init__", _make_result)


def hook_pool_iterator(iterator_class: type) -> None:
    patching.wrap(iterator_class, "__init__", _make_iterator)


def _give_to_pool(give: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for a `multiprocessing` pool's methods: let a budget's stop fail the job, and not end the worker."""
    if spending.current_budgets():
        if args:
            args = (functools.partial(spending.call_as_job, args[0]), *args[1:])
        elif "func" in kwargs:
            kwargs["func"] = functools.partial(spending.call_as_job, kwargs["func"])
    return give(*args, **kwargs)


def give_to_thread(give: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    """Call a pool's method whose first argument is the job's function, with the context tied to that function."""
    ambient = None
    with following:
        ambient = lasting_context() if background.is_carried(lasting_context()) else None
    takes_options = not isinstance(pool, Executor)  # the keywords of `submit` are the job's own
    if ambient is not None:
        if args:
            args = (functools.partial(_run_job, ambient, args[0]), *args[1:])
        for name in _FUNCTION_ARGUMENTS:
            if takes_options and kwargs.get(name) is not None:
                kwargs[name] = functools.partial(_run_job, ambient, kwargs[name])
    return give(*args, **kwargs)


def _run_job(given: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Run a pool's job in the context in which it was submitted."""
    with attached_as_block(given):
        return function(*args, **kwargs)


def _submit_to_thread(submit: Callable[..., Future[Any]], executor: Executor, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for `ThreadPoolExecutor.submit`: carry the context to the job, and note the job on the running tools."""
    # An `InterpreterPoolExecutor` is a `ThreadPoolExecutor` that pickles its jobs.
    if not any(base.__module__ == "concurrent.futures.interpreter" for base in type(executor).__mro__):
        submit = functools.partial(give_to_thread, submit, executor)
    return _submit(submit, executor, *args, **kwargs)


def _submit(submit: Callable[..., Future[Any]], executor: Executor, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for `Executor.submit`: note the job on the running tools."""
    future = submit(*args, **kwargs)
    with following:
        tools = background.running_tools()
        if tools:
            background.add_job(tools, Job(background.until(future, lambda each: each.done())))
    return future


def _make_result(initialize: Callable[..., None], result: Any, /, *args: Any, **kwargs: Any) -> None:
    """Hook for a `multiprocessing` pool's new result: note its job on the running tools."""
    initialize(*args, **kwargs)
    with following:
        ready = vars(result)["_event"]  # the result itself may be dropped while its job runs
        background.add_job(background.running_tools(), Job(lambda: not ready.is_set()))


def _make_iterator(initialize: Callable[..., None], iterator: Any, /, *args: Any, **kwargs: Any) -> None:
    """Hook for a `multiprocessing` pool's new iterator: note its jobs on the running tools."""
    initialize(*args, **kwargs)
    with following:
        unfinished = vars(iterator)["_cache"]
        number = vars(iterator)["_job"]
        background.add_job(background.running_tools(), Job(lambda: number in unfinished))
