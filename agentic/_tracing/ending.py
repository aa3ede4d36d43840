"""Ends the scopes that have begun when an exception leaves a block."""

from agentic._tracing.scope import Scope

_TRACER_FRAME = True


class EndingOnError:
    """A `with` block that ends the scopes in a list, latest first, if an exception leaves it."""

    def __init__(self, begun: list[Scope]) -> None:
        self._begun = begun

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> None:
        if error is not None:
            for scope in reversed(self._begun):
                scope.end(None, error)
