"""Times and money, for people."""

import time


def duration(milliseconds: float) -> str:
    if milliseconds < 1000:
        return f"{milliseconds:.{1 if milliseconds < 10 else 0}f}ms"
    return f"{milliseconds / 1000:.1f}s" if milliseconds < 120_000 else f"{milliseconds / 60_000:.1f}m"


def dollars(cost: float | None, tokens: int) -> str:
    return f"${cost:.4f}" if cost is not None else "?" if tokens else "-"


def clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
