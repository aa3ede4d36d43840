"""How much memory this process may still take. Past it the system kills it, or a library in C crashes."""

import math
import os
from pathlib import Path

from agentic_exporters.support.interruptions import suppress


def memory_left() -> float:
    """By the machine's size, the container's limit and `ulimit -v`, as far as each can be known."""
    limits = [math.inf]
    with suppress(AttributeError, ValueError, OSError):
        page = os.sysconf("SC_PAGE_SIZE")
        limits.append(os.sysconf("SC_PHYS_PAGES") * page)
        mapped, resident = (int(pages) * page for pages in Path("/proc/self/statm").read_text().split()[:2])
        import resource

        if (most := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            limits.append(most - mapped)
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()) - resident)
    return min(limits)
