"""The work that a call has handed to threads, pools and tasks."""

from agentic._tree.node import Node


def call_ended(node: Node) -> None:
    """The call is over, so the threads that it started stop being part of its run."""


def has_work_running(node: Node, application: str) -> bool:
    """Whether a call that is ending, or one below it, has started work that isn't over."""
    return any(each.status == "running" for each in node.walk() if each is not node)
