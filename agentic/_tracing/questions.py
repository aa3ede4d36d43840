"""Follows the questions that a tool asks a person with LangGraph's `interrupt()`, with or without `instrument()`.

LangGraph runs a paused task again from its start, and hands out the answers by position: the first `interrupt()` gets
the first answer. So the answers that a tool took are among its inputs, and a tool that a rerun skips must still take
them. Otherwise the next question would get an answer that was meant for another. The saved progress of a graph or a
`@task` inside the task is found by position too.

The types are `Any` because they are those of a library that we don't import.
"""

import sys
from typing import Any

from agentic._secrets.heuristics import is_credential
from agentic._tracing.current import current
from agentic._tracing.run import run_of
from agentic._tree.node import Node
from agentic._values.content import ContentReader
from agentic._values.digests import Digest, hashes
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_TO_INNER_GRAPH = "<answer>"
"""The name of an answer that a graph or a `@task` inside the tool took."""
GIVEN_ANSWER = "<answer given>"
"""The name of a person's answer that another framework hands to a tool, such as a confirmation."""
_noting = Guard("note a tool's question")
_lock = new_lock()


class _Watch:
    """Stands in for the counter of one task's questions, and notes each question on the tools that ask it."""

    def __init__(self, scratchpad: Any) -> None:
        self._count = scratchpad.interrupt_counter
        self._earlier: list[Any] = scratchpad.resume
        self._newest = scratchpad.get_null_resume
        self._count_graph = scratchpad.subgraph_counter
        self._count_task = scratchpad.call_counter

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
                tool.record.inner_graphs += 1
        return self._count_graph()

    def count_task(self) -> Any:
        """Stands in for `call_counter`, which numbers the calls of `@task` functions inside the task."""
        with _noting:
            for tool in self._running_tools():
                tool.record.inner_tasks += 1
        return self._count_task()

    def id_of_next_question(self, namespace: str) -> object:
        """Return the id that `interrupt()` would give to a question that gets no answer."""
        types = sys.modules["langgraph.types"]
        if hasattr(types, "_interrupt_id"):
            return types._interrupt_id(namespace, len(self._earlier))  # noqa: SLF001
        return types.Interrupt.from_ns(None, namespace).id  # earlier versions give a task's questions one id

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
            object.__setattr__(scratchpad, "call_counter", new.count_task)
    tool.live.task = scratchpad.interrupt_counter


def offered_answers(tool: Node) -> dict[str, str]:
    """Return the digests of the answers that a live tool would get if it asked."""
    task = tool.live.task
    if not isinstance(task, _Watch) or tool.live.snapshotter is None:
        return {}
    offered = {_name_of(position): answer for position, answer in enumerate(task.answers())}
    offered[_TO_INNER_GRAPH] = task.newest_answer()
    return hashes(offered, ContentReader(tool.live.snapshotter.limits.reader, ""))


def ask_again(saved: Node, error: BaseException | None = None, is_repeat: bool = False) -> None:
    """Have the current tool, which is skipped, take the answers that a saved one took. It will raise `error`.

    `is_repeat` says that the saved call stands for an earlier attempt, whose inner graph has had its answer.
    """
    tool = current()
    task = None if tool is None else tool.live.task
    if tool is None or not isinstance(task, _Watch):
        return
    for _ in range(saved.record.inner_graphs):
        task.count_graph()
    for _ in range(saved.record.inner_tasks):
        task.count_task()
    pause: type[BaseException] = sys.modules["langgraph.errors"].GraphInterrupt
    for _ in range(saved.record.answers):
        with suppress(pause):  # `ignore` has excused a missing answer
            sys.modules["langgraph.types"].interrupt(None)
    if _TO_INNER_GRAPH in (saved.record.digests or {}) and not is_repeat:
        _note_answer(tool, _TO_INNER_GRAPH, task.take_newest())
    if saved.record.has_open_question and isinstance(error, pause):
        tool.record.has_open_question = True
        for question in error.args[0]:  # the program may answer by this id, which is that of the live task
            question.id = task.id_of_next_question(task_of(tool))


def has_inner_work(tool: Node) -> bool:
    """Whether a tool ran a graph or a `@task`, whose progress LangGraph keeps for the next attempt at the tool."""
    return bool(tool.record.inner_graphs or tool.record.inner_tasks)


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
    if isinstance(answer, str) and (answer.isdecimal() or is_credential(answer)):  # such as a PIN or a password
        digests[name] = Digest(digests[name].hash, is_secret=True)
    tool.live.digests = {**(tool.live.digests or {}), **digests}
    run.tree.touch(tool)
    if run.journal.is_durable and tool.record.has_run:
        run.journal.commit()
