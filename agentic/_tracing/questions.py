"""Follows the questions that a tool asks a person with LangGraph's `interrupt()`, with or without `instrument()`.

LangGraph runs a paused task again from its start, and hands out the answers by position: the first `interrupt()` gets
the first answer. So the answers that a tool took are among its inputs, and a tool that a rerun skips must still take
them. Otherwise the next question would get an answer that was meant for another.

The types are `Any` because they are those of a library that we don't import.
"""

import sys
from typing import Any

from agentic._tracing.current import current
from agentic._tracing.run import run_of
from agentic._tree.node import Node
from agentic._values.content import ContentReader
from agentic._values.digests import hashes
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_TO_INNER_GRAPH = "<answer>"
"""The name of an answer that a graph inside the tool took."""
_noting = Guard("note a tool's question")
_lock = new_lock()


class _Watch:
    """Stands in for the counter of one task's questions, and notes each question on the tools that ask it."""

    def __init__(self, scratchpad: Any) -> None:
        self._count = scratchpad.interrupt_counter
        self._earlier: list[Any] = scratchpad.resume
        self._newest = scratchpad.get_null_resume
        self._count_graph = scratchpad.subgraph_counter

    def answers(self) -> list[Any]:
        """Return the answers that the task has been given, in the order of its questions."""
        newest = self._newest(False)
        return [*self._earlier] if newest is None else [*self._earlier, newest]

    def take_newest(self) -> object:
        """Take the answer with which the task was resumed, as the question of an inner graph would."""
        return self._newest(True)

    def __call__(self) -> Any:
        """Stands in for `interrupt_counter`. A question looks first among the task's earlier answers."""
        position = self._count()
        with _noting:
            if position < len(self._earlier):
                self._note_own_question(position, self._earlier[position])
        return position

    def newest_answer(self, consume: bool = False) -> Any:
        """Stands in for `get_null_resume`, where a question looks next. That of an inner graph does too."""
        answer = self._newest(consume)
        with _noting:
            if consume and _current_watch() is self:
                self._note_own_question(len(self._earlier), answer)
            elif consume and answer is not None:
                for tool in self._running_tools():
                    _note_answer(tool, _TO_INNER_GRAPH, answer)
        return answer

    def count_graph(self) -> Any:
        """Stands in for `subgraph_counter`, which each graph calls that starts inside the task."""
        with _noting:
            for tool in self._running_tools():
                tool.record.has_inner_graph = True
        return self._count_graph()

    def _note_own_question(self, position: int, answer: object) -> None:
        for tool in self._running_tools():
            if answer is None:
                tool.record.has_open_question = True
            else:
                tool.record.answers += 1
                _note_answer(tool, _name_of(position), answer)

    def _running_tools(self) -> list[Node]:
        node = current()
        return [] if node is None else [each for each in (node, *node.ancestors()) if each.live.task is self]


def watch(tool: Node) -> None:
    """Have the questions of a tool noted, if it runs in a task of a graph."""
    scratchpad = _configurable().get("__pregel_scratchpad")
    if scratchpad is None:
        return
    with _lock:
        if not isinstance(scratchpad.interrupt_counter, _Watch):
            new = _Watch(scratchpad)
            object.__setattr__(scratchpad, "interrupt_counter", new)
            object.__setattr__(scratchpad, "get_null_resume", new.newest_answer)
            object.__setattr__(scratchpad, "subgraph_counter", new.count_graph)
    tool.live.task = scratchpad.interrupt_counter


def offered_answers(tool: Node) -> dict[str, str]:
    """Return the digests of the answers that a live tool would get if it asked."""
    task = tool.live.task
    if not isinstance(task, _Watch) or tool.live.snapshotter is None:
        return {}
    offered = {_name_of(position): answer for position, answer in enumerate(task.answers())}
    offered[_TO_INNER_GRAPH] = task.newest_answer()
    return hashes(offered, ContentReader(tool.live.snapshotter.limits.reader, ""))


def ask_again(saved: Node, error: BaseException | None = None) -> None:
    """Have the current tool, which is skipped, take the answers that a saved one took. It will raise `error`."""
    tool = current()
    task = None if tool is None else tool.live.task
    if tool is None or not isinstance(task, _Watch):
        return
    tool.record.has_inner_graph = saved.record.has_inner_graph
    types = sys.modules["langgraph.types"]
    pause: type[BaseException] = sys.modules["langgraph.errors"].GraphInterrupt
    for _ in range(saved.record.answers):
        with suppress(pause):  # `ignore` has excused a missing answer
            types.interrupt(None)
    if _TO_INNER_GRAPH in (saved.record.digests or {}):
        _note_answer(tool, _TO_INNER_GRAPH, task.take_newest())
    if saved.record.has_open_question and isinstance(error, pause):
        tool.record.has_open_question = True
        for question in error.args[0]:  # the program may answer by this id, which is that of the live task
            question.id = types.Interrupt.from_ns(None, task_of(tool)).id


def is_answer(name: str) -> bool:
    """Whether a digest's name is that of an answer."""
    return name.startswith("<answer")


def task_of(tool: Node) -> str:
    """Return the name of the task in which a live tool runs, which all attempts at it share. Empty outside a graph."""
    return "" if tool.live.task is None else str(_configurable().get("checkpoint_ns"))


def _configurable() -> dict[str, Any]:
    """Return what LangGraph keeps for the task that is running. Empty outside a graph."""
    module = sys.modules.get("langchain_core.runnables.config")
    variable = getattr(module, "var_child_runnable_config", None)
    config = None if variable is None else variable.get()
    return (config or {}).get("configurable") or {}


def _current_watch() -> object:
    return getattr(_configurable().get("__pregel_scratchpad"), "interrupt_counter", None)


def _name_of(position: int) -> str:
    return f"<answer {position + 1}>"


def _note_answer(tool: Node, name: str, answer: object) -> None:
    """Add an answer to a tool's digests. A durable run saves that at once, as the tool may now take effect."""
    run = run_of(tool)
    if run is None:
        return
    snapshotter = tool.live.snapshotter or run.snapshotter
    digests = run.digester.digests({name: answer}, ContentReader(snapshotter.limits.reader, ""), snapshotter)
    tool.live.digests = {**(tool.live.digests or {}), **digests}
    run.tree.touch(tool)
    if run.journal.is_durable and tool.record.has_run:
        run.journal.commit()
