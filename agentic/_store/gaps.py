"""Whether the journal of a killed run may lack calls that the run had made."""

import os
import re
from collections import deque

import msgspec

from agentic._store.legacy import format_of
from agentic._store.liveness import host, own_identity
from agentic._tree.node import Node
from agentic._tree.record import RunHeader

_BOOT_ID = re.compile(r"[0-9a-f]{8}(?=-)")


def gap_in(path: str, root: Node) -> str:
    """Return why a run's file may lack calls, as the end of a sentence about the run. Empty if it has them all."""
    header = root.record.run or RunHeader()
    if not header.open or not any(_is_running(node) for node in root.walk()):
        return ""
    if not header.durable:
        return "was killed without durable=True, so its last second is unknown"
    if _has_missed_a_write(path):
        return "was killed after its journal had missed a write"
    if format_of(root.record).has_boot_id and _has_restarted(header):
        return "was stopped by a restart of the machine, which may have lost the end of its journal"
    return ""


def _is_running(node: Node) -> bool:
    return node.status == "running" or any(call.status == "running" for call in node.llm_calls)


def _has_missed_a_write(path: str) -> bool:
    """Whether a journal ends in a whole line with no line break.

    That is how a journal marks a failed write, since removing a byte needs no free space on the disk.
    """
    with open(path, "rb") as file:
        file.seek(-1, os.SEEK_END)
        if file.read(1) != b"}":
            return False
        file.seek(0)
        (last_line,) = deque(file, maxlen=1)
    try:
        msgspec.json.decode(last_line, type=msgspec.Raw)
    except msgspec.DecodeError:  # a kill tore the line, so the program never went past it
        return False
    return True


def _has_restarted(header: RunHeader) -> bool:
    """Whether a run was on this machine, and the machine has been restarted since."""
    then = _BOOT_ID.match(header.process)
    now = _BOOT_ID.match(own_identity(os.getpid()))
    return header.host == host() and then is not None and now is not None and then[0] != now[0]
