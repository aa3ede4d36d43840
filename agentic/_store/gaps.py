"""Whether the journal of a killed run may lack calls that the run had made."""

import os
import re
from collections import deque

import msgspec

from agentic._store.legacy import format_of
from agentic._store.liveness import host, own_identity
from agentic._tree.node import Node
from agentic._tree.record import RunHeader

_BOOT = re.compile(r"[0-9a-f]{8}(?=-)")


def gap_in(path: str, root: Node) -> str:
    """Why the file may lack calls, as a sentence about the run. Empty if it has them all."""
    origin = root.record.run or RunHeader()
    if not origin.open or not any(_is_running(node) for node in root.walk()):
        return ""
    if not origin.durable:
        return "was killed without durable=True, so its last second is unknown"
    if _has_missed_a_write(path):
        return "was killed after its journal had missed a write"
    if format_of(root.record).has_boot_id and _has_restarted(origin):
        return "was stopped by a restart of the machine, which may have lost the end of its journal"
    return ""


def _is_running(node: Node) -> bool:
    return node.status == "running" or any(call.status == "running" for call in node.llm_calls)


def _has_missed_a_write(path: str) -> bool:
    """A journal that can't be written takes the line break off its last line, which needs no room on the disk."""
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"}":
            return False
        file.seek(0)
        (last_line,) = deque(file, maxlen=1)
    try:
        msgspec.json.decode(last_line, type=msgspec.Raw)
    except msgspec.DecodeError:  # a kill has torn it, before the program could go on
        return False
    return True


def _has_restarted(origin: RunHeader) -> bool:
    then = _BOOT.match(origin.process)
    now = _BOOT.match(own_identity(os.getpid()))
    return origin.host == host() and then is not None and now is not None and then[0] != now[0]
