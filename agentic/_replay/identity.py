"""The id by which a call is known in every run of a chain: the first run, and its recoveries."""

import hashlib

from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node


def identity(saved: Node | LLMCall) -> str:
    """Return the span id of the call that really ran, which all its repeats in later recoveries share."""
    reused = saved.reused if isinstance(saved, LLMCall) else saved.record.reused
    return reused or saved.span_id


def assign_unique_ids(runs: list[Node]) -> None:
    """Give each call of these loaded runs, oldest first, an `identity` of its own.

    With a seeded `random`, an application's provider repeats its span ids. A call that has a used one is marked as
    a repeat of a call whose id is made from that one and its start.
    """
    nodes = [node for root in runs for node in sorted(root.walk(), key=lambda node: node.number)]
    calls: list[Node | LLMCall] = [*nodes, *(call for node in nodes for call in node.llm_calls)]
    referred_to = {*map(identity, calls), *(node.record.replaces for node in nodes)}
    used = set()
    for call in calls:
        record = call if isinstance(call, LLMCall) else call.record
        if not record.reused and (isinstance(call, LLMCall) or call.record.has_run):
            new_id = hashlib.blake2s(f"{call.span_id} {call.start_time}".encode(), digest_size=8).hexdigest()
            if call.span_id in used or new_id in referred_to:  # the run that had the id first may be gone by now
                record.reused = new_id
        used.add(identity(call))
