"""Finds the call in which a tree's failure began. The tree's page opens at that call."""

from collections.abc import Container

from agentic._tree.figures import model_call_that_failed
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.record import RunHeader

# An exit code and a response's status say that something failed, and not what.
_BARE_STATUSES = ("SystemExit", "HTTPError")


def cause(top: Node) -> Node | LLMCall:
    """Return the call in which a failure began, following `raise … from`, exception groups and other processes."""
    node = top
    blamed: set[str] = set()  # the span ids that the runs' headers name as the failure's origin
    while True:
        blamed.update((node.record.run or RunHeader()).failed_at)
        child = _failed_child(node, blamed)
        if child is None:
            return failed_model_call(node) or node
        node = child


def failed_model_call(node: Node) -> LLMCall | None:
    """Return the node's last model call, if the node failed with that call's error."""
    return model_call_that_failed(node.record, node.llm_calls)


def _failed_child(node: Node, blamed: Container[str]) -> Node | None:
    """Return the child whose failure made a node fail, or None if the failure began in the node itself."""
    failed = [child for child in node.children if child.status in ("error", "cancelled")]
    if not failed:
        return None
    with_same_error = [child for child in failed if (child.error_type, child.error) == (node.error_type, node.error)]
    if with_same_error:
        return with_same_error[-1]
    with_blame = [child for child in failed if any(below.span_id in blamed for below in child.walk())]
    if with_blame:
        return min(with_blame, key=lambda child: child.end_time)
    # A tree that wasn't loaded from a file, or is from an old one, has only the stack trace to go by.
    quoted = [child for child in failed if f"{child.error_type}: {child.error}\n" in node.record.stacktrace]
    if quoted:
        return quoted[-1]
    last = node.children[-1]
    is_remote = last.record.run is not None
    if last in failed and (is_remote or node.status == "cancelled" or _only_reports(node, last)):
        return last
    return None


def _only_reports(node: Node, last: Node) -> bool:
    """Whether a node did nothing after its last child but end with an exit code or a response's status."""
    return node.error_type in _BARE_STATUSES and all(call.start_time < last.end_time for call in node.llm_calls)
