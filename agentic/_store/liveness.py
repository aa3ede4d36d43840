"""Whether the process of an open run is still there."""

import functools
import os
import time
from pathlib import Path

from agentic._tree.node import Origin
from agentic_exporters.support.interruptions import suppress

_HEARTBEAT = 30.0  # a live run's journal is touched every 0.4 s
_LONGEST_PAUSE = 3600.0


@functools.cache
def host() -> str:
    return os.uname().nodename if hasattr(os, "uname") else os.environ.get("COMPUTERNAME", "")


def identity(pid: int) -> str:
    """The boot and the tick at which a process started, which no later one with its pid shares. Only Linux tells."""
    with suppress(OSError, IndexError):
        state, *facts = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return "dead" if state == b"Z" else f"{boot}-{int(facts[18])}"
    return ""


@functools.lru_cache(1)
def own_identity(pid: int) -> str:
    """That of this process. It is asked for by the pid, since a fork changes it."""
    return f"{identity(pid)}@{namespace}" if (namespace := _pid_namespace()) else identity(pid)


def _pid_namespace() -> str:
    """The containers of a pod share a host name, but each numbers its processes by itself."""
    with suppress(OSError):
        return str(os.stat("/proc/self/ns/pid").st_ino)
    return ""


def has_process(origin: Origin, file: str) -> bool | None:
    """None if that can't be told from here."""
    if origin.host != host() or not 0 < origin.pid < 1 << 31 or os.name != "posix":
        return None
    process, _, namespace = origin.process.partition("@")
    if namespace not in ("", _pid_namespace()):
        return None
    try:
        os.kill(origin.pid, 0)  # signal 0 only asks
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    if process and (now := identity(origin.pid)):
        return now == process
    return _silence(file) < _LONGEST_PAUSE  # the pid may be another's by now


def has_heartbeat(file: str) -> bool:
    return _silence(file) < _HEARTBEAT


def is_live(origin: Origin, file: str) -> bool:
    """A paused process has no heartbeat, so the process decides where it can be asked."""
    exists = has_process(origin, file) if origin.open else False
    return has_heartbeat(file) if exists is None else exists


def _silence(file: str) -> float:
    return time.time() - os.path.getmtime(file)
