"""Where a tree's failure began, which is where its page opens."""

from collections.abc import Container

from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.record import RunHeader


def cause(top: Node) -> Node | LLMCall:
    """Follows the failure down, through `raise … from`, exception groups and other processes."""
    node, blamed = top, set[str]()
    while True:
        blamed.update((node.record.run or RunHeader()).failed_at)
        child = _failed_child(node, blamed)
        if child is None:
            return failed_model_call(node) or node
        node = child


def failed_model_call(node: Node) -> LLMCall | None:
    """The node's last model call, if the node failed with that call's error."""
    if node.status == "success" or not node.llm_calls or (call := node.llm_calls[-1]).status == "success":
        return None
    # An SDK makes an exception of its own from the response that was recorded.
    is_quoted = call.http_status is not None and str(call.http_status) in node.error
    return call if is_quoted or call.error_type == node.error_type else None


def _failed_child(node: Node, blamed: Container[str]) -> Node | None:
    failed = [child for child in node.children if child.status in ("error", "cancelled")]
    if same := [child for child in failed if (child.error_type, child.error) == (node.error_type, node.error)]:
        return same[-1]
    if sources := [child for child in failed if any(each.span_id in blamed for each in child.walk())]:
        return min(sources, key=lambda child: child.end_time)
    # A tree that wasn't loaded from a file, or is from an old one, has only the stack trace to go by.
    if quoted := [child for child in failed if f"{child.error_type}: {child.error}\n" in node.record.stacktrace]:
        return quoted[-1]
    last = node.children[-1] if node.children else None
    is_remote = last is not None and last.record.run is not None
    return last if last in failed and (is_remote or node.status == "cancelled") else None
