"""Why a tool that has ended can't be skipped, though its result is in the record."""

from agentic._replay.matching import shown
from agentic._tree.node import Node


def why_unskippable(saved: Node, changed: list[str]) -> str:
    """What the tool did to the program beside returning, which giving its result wouldn't do. Empty if nothing.

    `changed` are the names of the values that it changed.
    """
    if changed:
        return (
            f"it changed {', '.join(shown(changed))}, and its result alone wouldn't "
            f"(if the program doesn't depend on that change, pass ignore={shown(changed)}; if it does, "
            "make the change yourself before you give the result)"
        )
    outliving = [node.path for node in saved.walk() if _outlives(node, saved)]
    if outliving:
        return f"it left {', '.join(outliving[:5])} running, which wouldn't be started again"
    if saved.record.left_running:
        return "it left a thread or a task running, which wouldn't be started again"
    return ""


def _outlives(node: Node, tool: Node) -> bool:
    if node is tool or not tool.record.end_order:
        return False
    return node.status == "running" or node.record.end_order > tool.record.end_order
