"""Formats durations, costs and times for people."""

import time


def duration(milliseconds: float) -> str:
    """Return a duration in milliseconds, seconds or minutes, whichever reads best."""
    if milliseconds < 10:
        return f"{milliseconds:.1f}ms"
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if milliseconds < 120_000:
        return f"{milliseconds / 1000:.1f}s"
    return f"{milliseconds / 60_000:.1f}m"


def dollars(cost: float | None, tokens: int) -> str:
    """Return a cost in dollars. With no cost, return "?" if tokens were used, and otherwise "-"."""
    if cost is not None:
        return f"${cost:.4f}"
    return "?" if tokens else "-"


def clock(seconds: float) -> str:
    """Return a Unix time as a local date and time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
