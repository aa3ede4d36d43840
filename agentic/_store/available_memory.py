"""Estimates how much more memory this process may take, so that a reader can refuse a file that won't fit."""

import math
import os
from pathlib import Path

from agentic_exporters.support.interruptions import suppress


def available_memory() -> float:
    """Return the least of the machine's memory and what `ulimit -v` and the container still allow, in bytes."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        page_size = os.sysconf("SC_PAGE_SIZE")
        limits.append(os.sysconf("SC_PHYS_PAGES") * page_size)
        mapped, resident = (int(pages) * page_size for pages in Path("/proc/self/statm").read_text().split()[:2])
        import resource

        address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
        if address_space != resource.RLIM_INFINITY:
            limits.append(address_space - mapped)
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - resident)
    return min(limits)
