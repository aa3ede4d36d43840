"""A run that fails with an exception group."""

from builtins import ExceptionGroup
from contextlib import suppress

from agentic import agentic_function


@agentic_function
def notify(channel):
    raise ConnectionError(f"{channel} is down")


@agentic_function
def notify_all():
    try:
        notify("mail")
    except ConnectionError as error:
        raise ExceptionGroup("nobody was told", [error, ValueError("no phone number")]) from None


with suppress(ExceptionGroup):
    notify_all()
print(notify_all.context.tree(), notify_all.context.traceback(), sep="\n\n")
