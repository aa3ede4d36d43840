"""Puts a root around those calls of a test that are no run by themselves.

A loop on a provider's SDK, with no decorated function around it, makes model calls and tool calls that belong together.
They go below one root, named `test`. If `agentic run` saved the recording, the test takes the place of that program,
so its calls go below a root like the saved one.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from opentelemetry.context import Context

from agentic._tracing.current import OUTER_ROOT, current_context
from agentic._tracing.outer_root import Description, OuterRoot, is_inside_run, is_outer, kind_of_root
from agentic._tracing.run import CallInterceptor
from agentic._tracing.spec import CallSpec
from agentic._tracing.tracer import tracer
from agentic._tree.node import Node
from agentic._tree.record import TEST_CODE

_TRACER_FRAME = True
_OF_TEST = Description("test", (TEST_CODE, "", 1), {})


def _is_of_program(root: Node) -> bool:
    return kind_of_root(root.record) != "call"


def _is_model_call(root: Node) -> bool:
    """Whether a saved run is one request of an SDK, which was made outside any run."""
    return any(call.api == root.name for call in root.llm_calls)


def _would_hold(outer: Node, spec: CallSpec | None) -> bool:
    """Whether a call like this one went below a saved outer root. A program's root holds every call."""
    return spec is None or _is_of_program(outer) or any(child.name == spec.name for child in outer.children)


class EnclosingRoot(OuterRoot):
    """The outer root of one recording. It starts with the first call that needs it.

    Args:
        recording: the interceptor. Inside any other, as in a test's own `replay()`, no root is added.
        saved: the roots of the recording's saved runs.
        begun: it returns the names of the roots that the test has begun so far.
    """

    def __init__(self, recording: CallInterceptor, saved: Sequence[Node], begun: Callable[[], list[str]]) -> None:
        super().__init__(current_context())
        self._recording = recording
        self._saved = saved
        self._begun = begun
        self._saved_outer = next((root for root in saved if is_outer(root.record)), None)

    @contextmanager
    def in_force(self) -> Iterator[None]:
        """Enclose the calls that start in a block, on any thread. The root ends with the block."""
        earlier = tracer.enclose
        tracer.enclose = self._context_for
        try:
            yield
        finally:
            self.end()
            tracer.enclose = earlier

    def describe(self) -> Description:
        saved = self._saved_outer
        return _OF_TEST if saved is None else Description.of_saved(saved.record)

    def _context_for(self, ambient: Context, spec: CallSpec | None) -> Context:
        if is_inside_run(ambient):
            return ambient
        if ambient.get(OUTER_ROOT) is False or tracer.interceptors_of(None) != [self._recording]:
            return ambient
        return self.enclose(ambient) if self._takes(spec) else ambient

    def _takes(self, spec: CallSpec | None) -> bool:
        """Whether an outermost call goes below this root. A model call has no `spec`."""
        if spec is None:
            is_saved_as_run = any(map(_is_model_call, self._saved))
        else:
            is_saved_as_run = any(root.name == spec.name and not is_outer(root.record) for root in self._saved)
        if is_saved_as_run:
            return False
        if self._saved_outer is not None and _would_hold(self._saved_outer, spec):
            return True
        if tracer.is_capturing:  # the test counts its runs
            return False
        if spec is None:
            return True
        # A function that follows a bare model call may be that model's tool.
        may_belong_to_loop = spec.options["kind"] == "tool" or self.call is not None
        return may_belong_to_loop and spec.name not in self._begun()
