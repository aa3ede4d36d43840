"""Finds the call from which a run can be forked, to come to its trouble again with no tool running."""

from typing import NamedTuple

from agentic._tree.node import Node
from agentic._values import LoadError


class ForkPoint(NamedTuple):
    """What a fork of a run must be given."""

    at: Node
    unfinished_tools: list[str]
    """The names of the tools that had not ended. The record can't answer them, so each needs a stub."""


def fork_point(root: Node, trouble: Node) -> ForkPoint | None:
    """Return the nearest place to a call that a fork of `root` takes, or None if there is none."""
    from agentic._replay.tool_use import ToolUse  # a sound run needs none of the reruns' code

    callers = [trouble, *trouble.ancestors()]
    if root not in callers or not root.record.captured:
        return None
    try:
        tool_use = ToolUse([root])
    except LoadError:  # a value's references expand to too much
        return None
    if tool_use.unseen:  # a fork stops before a tool that isn't decorated
        return None
    tools = tool_use.tools
    at: Node | None = trouble
    for node in callers:
        if node is not root and node.record.run is not None:  # a fork runs one process
            at = node.parent
        elif node in tools:  # it is answered whole, so no model can be asked inside it
            at = node.parent if any(below.llm_calls for below in node.walk()) else node
    if at is None:
        return None
    unfinished = {tool.name for tool in tools if tool.status == "running" and tools.isdisjoint(tool.ancestors())}
    return ForkPoint(at, sorted(unfinished))
