"""How a finished call lets go of memory: of its real values, and of its snapshots or most of them."""

from typing import Any

from agentic._tree.llm_call import LLMCall, set_snapshots, snapshots
from agentic._tree.node import Node
from agentic._tree.values import SNAPSHOT_OF, STORED_AS
from agentic._values import decode, encode, shorten
from agentic._values.parts import SharedPart, SpillArea, Stored, members, whole

_MIN_SHELVED = 256  # the note of where a text went takes about half of that


def snapshots_of(holder: Node | LLMCall) -> list["Stored | None"]:
    if isinstance(holder, LLMCall):
        return list(snapshots(holder).values())
    return [getattr(holder.recorded, name) for name in STORED_AS.values()]


def drop_values(node: Node) -> None:
    """From now on, `params`, `output` and `raw_reply` read as their snapshots."""
    node.live.weak = node.live.shown = None
    for name in SNAPSHOT_OF:
        vars(node).pop(name, None)


def shelve(stored: "Stored | None", shelf: SpillArea) -> None:
    """Move the text of a snapshot's parts out of memory, in place. It reads as before."""
    if isinstance(stored, SharedPart):
        if isinstance(stored.own, str):
            stored.own = shelf.put(stored.own)
        for inner in stored.inner.values():
            shelve(inner, shelf)
    elif isinstance(stored, dict):
        for key, member in stored.items():
            if isinstance(member, str) and len(member) >= _MIN_SHELVED:
                stored[key] = shelf.put(member)
            shelve(member, shelf)


def keep_only_starts(holder: Node | LLMCall, keep: int) -> None:
    """For values that no file will need: keep the first `keep` characters of each, which is all that a prompt shows."""

    def start(stored: Any) -> Any:
        return stored if stored is None or isinstance(stored, str) else shorten(whole(stored), keep)

    if isinstance(holder, LLMCall):
        set_snapshots(holder, {name: start(stored) for name, stored in snapshots(holder).items()})
        return
    recorded = holder.recorded
    if not isinstance(recorded.args, str):
        recorded.args = encode(
            {name: decode(shorten(json, keep)) for name, json in members(whole(recorded.args)).items()}
        )
    if recorded.fidelity and not (isinstance(recorded.result, str) and isinstance(recorded.state, str | None)):
        recorded.fidelity = "cut"
        recorded.state = None
    recorded.result, recorded.reply = start(recorded.result), start(recorded.reply)
