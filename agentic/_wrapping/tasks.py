"""Warns when `@agentic_function` is placed above a task queue's decorator, where a worker would bypass it."""

from agentic_exporters.support.guard import warn_once

_DECORATORS = {"celery": "@app.task", "dramatiq": "@dramatiq.actor", "huey": "@huey.task()"}
"""Each task queue's decorator, by the package that its task class comes from."""


def warn_if_task(fn: object, name: str) -> None:
    """Warn once if the object that is being decorated is a Celery, Dramatiq or Huey task."""
    for kind in type(fn).__mro__:
        package = str(kind.__module__).partition(".")[0]
        decorator = _DECORATORS.get(package)
        if decorator is not None:
            warn_once(
                f"order of {name}",
                f"{name} is not traced when a worker runs it. Put @agentic_function below {decorator}, not above.",
            )
            return
