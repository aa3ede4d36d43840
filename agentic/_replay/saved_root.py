"""Lets the block of a replay or a fork take the place of the process, request or test that a saved run stands for."""

from collections.abc import Iterator
from contextlib import contextmanager

from agentic._tracing.current import attached, current_context
from agentic._tracing.outer_root import Description, OuterRoot, is_inside_run, is_outer
from agentic._tracing.tracer import tracer
from agentic._tree.node import Node

_TRACER_FRAME = True


class _RootLikeSaved(OuterRoot):
    """An outer root with the name and the arguments of a saved one."""

    def __init__(self, saved: Node) -> None:
        super().__init__(current_context())
        self._saved = saved

    def describe(self) -> Description:
        return Description.of_saved(self._saved.record)


def lacks_its_root(saved: Node) -> bool:
    """Whether a saved root stands for no call, and neither `agentic run` nor the pytest mark will start one like it."""
    return is_outer(saved.record) and tracer.enclose is None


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
