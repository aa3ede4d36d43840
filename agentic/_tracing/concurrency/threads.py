"""The hook on `Thread.start`."""

import functools
import threading
import types
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from agentic._tracing import background
from agentic._tracing.background import Job, following
from agentic._tracing.concurrency import authors, patching
from agentic._tracing.current import attached, current_context

_TRACER_FRAME = True
_POOL_MODULES = ("concurrent.futures.", "multiprocessing.pool", "anyio._backends.")
_starting: set[int] = set()  # the ids of the threads whose start is passing through a hook


def hook_threads(thread_class: type) -> None:
    """gevent puts subclasses in the module, and another library's wrapper on one would go round a hook on the base."""
    for each in {*thread_class.__mro__, *threading.Timer.__mro__}:
        if "start" in vars(each):
            patching.wrap(each, "start", _start)


def _start(start: Callable[..., Any], thread: threading.Thread, /, *args: Any, **kwargs: Any) -> Any:
    """Hook for `Thread.start`: lend the context to the new thread, and note the thread on the running tools."""
    is_ours = False
    with following:
        ambient = current_context()
        is_ours = background.is_ours(ambient)
    if not is_ours or id(thread) in _starting:
        return start(*args, **kwargs)
    patching.install()  # the thread may belong to a pool whose module the running call has imported
    given = None
    job = None
    with following:
        if _serves_everyone(thread):
            given = Context() if background.is_carried(ambient) else None
        else:
            given = background.context_for_thread(ambient)
            job = Job(background.until(thread, _has_ended), _modules_of(thread) if thread.daemon else None)
    start_it = functools.partial(start, *args, **kwargs)
    _starting.add(id(thread))
    try:
        result = start_it() if given is None else _start_in(given, thread, start_it)
    finally:
        _starting.discard(id(thread))
    if job is not None:
        with following:
            background.add_job(background.running_tools(), job)
    return result


def _start_in(given: Context, thread: threading.Thread, start: Callable[[], Any]) -> Any:
    """Start a thread whose `run` has this context. A subclass has a `run` of its own, so the instance's is replaced."""
    members = vars(thread)
    earlier = members.get("run")

    def restore() -> None:
        if getattr(members.get("run"), "__func__", None) is not own_run():
            return  # another library has wrapped it since
        if earlier is None:
            del members["run"]
        else:
            members["run"] = earlier

    def run(self: threading.Thread) -> Any:
        restore()
        with attached(given):
            return type(self).run(self) if earlier is None else earlier()

    own_run = weakref.ref(run)  # a cycle would keep the thread and its context until the garbage collector comes
    members["run"] = types.MethodType(run, thread)  # a method, since Sentry calls its `__func__`
    if "_otel_context" in members:  # OpenTelemetry's threading instrumentation would attach it for good
        members["_otel_context"] = given
    token = context.attach(given)  # for whatever else copies the context at a start, as Python 3.14 may
    try:
        return start()
    except Exception:
        restore()
        raise
    finally:
        context.detach(token)


def _has_ended(thread: threading.Thread) -> bool:
    return not thread.is_alive()


def _serves_everyone(thread: threading.Thread) -> bool:
    """Whether a thread is a pool's worker or our own, and so belongs to no call."""
    target = getattr(thread, "_target", None)
    module = type(thread).__module__ if target is None else authors.modules_of(target)[0]
    is_our_own = module.startswith(("agentic.", "agentic_exporters.")) and thread.name.startswith("agentic-")
    is_public_method = type(target) is types.MethodType and not target.__name__.startswith("_")  # such as `pool.map`
    return is_our_own or (module.startswith(_POOL_MODULES) and not is_public_method)


def _modules_of(thread: threading.Thread) -> list[str]:
    """Return the modules whose code starts a thread or runs in it."""
    members = vars(thread)
    if isinstance(thread, threading.Timer):
        code = authors.modules_of(thread.function, _listed(thread.args))
    else:
        code = authors.modules_of(members.get("_target"), _listed(members.get("_args")))
    return [authors.starting_module(), type(thread).__module__, *code]


def _listed(arguments: object) -> list[object]:
    """Return a thread's arguments if they are a tuple or a list. Reading any other iterable might use it up."""
    return list(arguments) if isinstance(arguments, tuple | list) else []
