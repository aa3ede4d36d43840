"""Notices a decorator that is above a task queue's, where a worker never reaches it."""

from typing import Any

from agentic_exporters.support.guard import warn_once

_DECORATORS = {"celery": "@app.task", "dramatiq": "@dramatiq.actor", "huey": "@huey.task()"}
"""By the package that a task's class comes from."""


def warn_if_task(fn: Any, name: str) -> None:
    for kind in type(fn).__mro__:
        if decorator := _DECORATORS.get(str(kind.__module__).partition(".")[0]):
            warn_once(
                f"order of {name}",
                f"{name} is not traced when a worker runs it. Put @agentic_function below {decorator}, not above.",
            )
            return
