"""Lets the block of a replay or a fork take the place of the process, request or test that a saved run stands for."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from agentic._tracing.current import attached, current_context
from agentic._tracing.outer_root import Description, OuterRoot, is_inside_run, is_outer
from agentic._tree.node import Node

_TRACER_FRAME = True
_is_root_supplied = ContextVar("agentic.is_root_supplied", default=False)


class _RootLikeSaved(OuterRoot):
    """An outer root with the name and the arguments of a saved one."""

    def __init__(self, saved: Node) -> None:
        super().__init__(current_context())
        self._saved = saved

    def describe(self) -> Description:
        return Description.of_saved(self._saved.record)


@contextmanager
def root_supplied() -> Iterator[None]:
    """Tell the rerun that is opened in here that `agentic run` will start its root."""
    token = _is_root_supplied.set(True)
    try:
        yield
    finally:
        _is_root_supplied.reset(token)


def lacks_its_root(saved: Node) -> bool:
    """Whether a saved root stands for no call, and `agentic run` won't start one like it."""
    return is_outer(saved.record) and not _is_root_supplied.get()


@contextmanager
def below_root_like(saved: Node) -> Iterator[None]:
    """Put the calls of a block below a root like the saved one, if the block's code can't call that root itself."""
    if not lacks_its_root(saved) or is_inside_run(current_context()):
        yield
        return
    root = _RootLikeSaved(saved)
    try:
        with attached(root.enclose(current_context())):
            yield
    except BaseException as error:
        root.end(None, error)
        raise
    root.end()
