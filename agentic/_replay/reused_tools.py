"""Accounts for the model calls inside a *reused* tool: one that gets its saved outcome, and so doesn't make them."""

from agentic._tracing.run import Run
from agentic._tree.node import Node
from agentic._tree.usage import Usage, total


def full_usage(top: Node) -> Usage:
    """Return the tokens and the cost of a live or saved call, with those of what it reused from another run."""
    usage = total(Usage(cost=0.0), top.record.usage)
    for node in top.walk():
        usage = total(usage, node.record.skipped_usage)
        for call in node.llm_calls:
            if call.reused:
                usage = total(usage, call.spent())
    return usage or Usage(cost=0.0)


def mark_as_reused(run: Run, tool: Node, saved: Node) -> None:
    """Note that a live tool takes a saved one's outcome, and what the model calls inside that one had taken."""
    usage = full_usage(saved)
    if usage.total_tokens or usage.cost != 0:
        tool.record.skipped_usage = usage
    run.tree.reuse(tool, saved)


def has_chat_inside(tool: Node) -> bool:
    """Whether a saved tool asked a model for a reply, as one does whose function runs an agent."""
    for node in tool.walk():
        skipped = node.record.skipped_usage  # all that a rerun keeps of the calls inside a tool that it has reused
        if skipped is not None and skipped.output_tokens:
            return True
        if any(call.operation == "chat" and call.source != "span" for call in node.llm_calls):
            return True
    return False
