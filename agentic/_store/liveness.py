"""Tells whether the process of an unfinished run is still alive."""

import functools
import os
import time
from pathlib import Path

from agentic._tree.record import RunHeader
from agentic_exporters.support.interruptions import suppress

_HEARTBEAT_TIMEOUT = 30.0  # seconds. A live run's journal is touched every 0.4 s
_LONGEST_PAUSE = 3600.0  # seconds for which a silent process is taken to be paused


@functools.cache
def host() -> str:
    """Return this machine's name."""
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")


def identity(pid: int) -> str:
    """Return a process's boot id and start tick, which tell it from a later one with its pid. Empty outside Linux."""
    with suppress(OSError, IndexError):
        state, *fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return "dead" if state == b"Z" else f"{boot}-{int(fields[18])}"
    return ""


@functools.lru_cache(1)
def own_identity(pid: int) -> str:
    """Return this process's identity with its pid namespace. The cache is by `pid`, since a fork changes that."""
    namespace = _pid_namespace()
    return f"{identity(pid)}@{namespace}" if namespace else identity(pid)


def _pid_namespace() -> str:
    """Return the id of this process's pid namespace. A pod's containers share a host name, but not their pids."""
    with suppress(OSError):
        return str(os.stat("/proc/self/ns/pid").st_ino)
    return ""


def has_process(header: RunHeader, file: str) -> bool | None:
    """Whether a run's process exists. None if that can't be told from here, as for another host's."""
    if header.host != host() or not 0 < header.pid < 1 << 31 or os.name != "posix":
        return None
    process, _, namespace = header.process.partition("@")
    if namespace not in ("", _pid_namespace()):
        return None
    try:
        os.kill(header.pid, 0)  # signal 0 only asks
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    current = identity(header.pid) if process else ""
    if current:
        return current == process
    return _seconds_untouched(file) < _LONGEST_PAUSE  # the pid may be another's by now


def has_heartbeat(file: str) -> bool:
    """Whether a journal was touched recently."""
    return _seconds_untouched(file) < _HEARTBEAT_TIMEOUT


def is_live(header: RunHeader, file: str) -> bool:
    """Whether a run is still running. The heartbeat is only the second choice, as a paused process has none."""
    is_portable_copy = not (header.host or header.pid)
    if not header.open or is_portable_copy:
        return False
    exists = has_process(header, file)
    return has_heartbeat(file) if exists is None else exists


def _seconds_untouched(file: str) -> float:
    return time.time() - os.path.getmtime(file)
