"""Carries a replay's error out through a framework, which would otherwise catch it and tell the model."""

from collections.abc import AsyncGenerator, Generator
from typing import NoReturn

from opentelemetry import context

from agentic._runtime.intercept import InterceptorError
from agentic._wrapping.proxies import first_step
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
INSIDE_FRAMEWORK = context.create_key("agentic.inside_framework")
"""Set where a node above turns a `Stop` back into its error."""


class Stop(BaseException):
    """An `InterceptorError` on its way out of a framework. It is no `Exception`, so the framework lets it pass."""

    def __init__(self, error: InterceptorError) -> None:
        super().__init__(str(error))
        self.error = error


def carried_by(error: BaseException) -> BaseException:
    """Return the error that a `Stop` carries, also from inside an exception group. Any other error is returned."""
    pending = [error]
    while pending:
        found = pending.pop()
        if isinstance(found, Stop):
            return found.error
        if any(base.__name__ == "BaseExceptionGroup" for base in type(found).__mro__):
            pending += reversed(getattr(found, "exceptions", ()))
    return error


def pass_on(error: BaseException, is_inside_framework: bool) -> NoReturn:
    """Raise an error that leaves a node. A replay's error is a `Stop` until it has left the outermost framework."""
    carried = carried_by(error)
    if isinstance(carried, InterceptorError) and is_inside_framework:
        raise Stop(carried) from None
    if carried is not error:
        raise carried from None
    raise error


def passing_stops(
    generator: Generator[object, object, object], is_inside_framework: bool
) -> Generator[object, object, object]:
    """Delegate to a generator, and raise its error as `pass_on` does."""
    try:
        return (yield from generator)
    except BaseException as error:
        raise_if_interruption()
        pass_on(error, is_inside_framework)


async def async_passing_stops(
    generator: AsyncGenerator[object, object], is_inside_framework: bool
) -> AsyncGenerator[object, object]:
    """Delegate to an async generator, and raise its error as `pass_on` does."""
    step = first_step(generator.asend, None)
    while True:
        try:
            item = await step
        except StopAsyncIteration:
            return
        except BaseException as error:
            raise_if_interruption()
            pass_on(error, is_inside_framework)
        try:
            step = generator.asend((yield item))
        except GeneratorExit:
            await generator.aclose()
            raise
        except BaseException as error:
            raise_if_interruption()
            step = generator.athrow(error)
