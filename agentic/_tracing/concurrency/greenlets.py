"""The hooks on gevent. A greenlet is treated as a thread, and one that a pool spawns as a pool's job."""

import contextvars
import importlib
from collections.abc import Callable
from typing import Any

from opentelemetry import context

from agentic._tracing import background
from agentic._tracing.background import Job, following
from agentic._tracing.concurrency import authors, patching, pools
from agentic._tracing.current import current_context, lasting_context

_TRACER_FRAME = True


def hook_greenlets(greenlet_class: Any) -> None:
    greenlet_class.add_spawn_callback(_spawned)
    importlib.import_module("gevent.threadpool")  # gevent imports it at first use, too late to hook the first job


def hook_thread_pool(pool_class: type) -> None:
    patching.wrap(pool_class, "spawn", _spawn_on_thread)


def _spawned(greenlet: Any) -> None:
    """Lend the context to a new greenlet, and note it on the running tools. It runs in the starting greenlet."""
    ambient = current_context()
    if not background.is_ours(ambient):
        return
    with following:
        starter = authors.starting_module()
        if starter in ("gevent.thread", "threading"):  # it is a patched thread, which has its own hook
            return
        if starter == "gevent.pool":
            given = lasting_context() if background.is_carried(ambient) else None
            modules = None
        else:
            given = background.context_for_thread(ambient)
            modules = [starter, *authors.modules_of(getattr(greenlet, "_run", None), greenlet.args)]
        if given is not None and greenlet.gr_context is None:  # or the application has chosen its context
            variables = contextvars.Context()
            variables.run(context.attach, given)
            greenlet.gr_context = variables
        is_running = background.until(greenlet, lambda each: each.ready())
        background.add_job(background.running_tools(), Job(is_running, modules))


def _spawn_on_thread(spawn: Callable[..., Any], pool: object, /, *args: Any, **kwargs: Any) -> Any:
    result = pools.give_to_thread(spawn, pool, *args, **kwargs)
    with following:
        background.add_job(background.running_tools(), Job(lambda: not result.ready()))
    return result
