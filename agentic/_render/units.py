"""Formats durations, costs, token counts and times for people."""

import time

from agentic._tree.usage import Usage


def duration(milliseconds: float) -> str:
    """Return a duration in milliseconds, seconds or minutes, whichever reads best."""
    if milliseconds < 10:
        return f"{milliseconds:.1f}ms"
    if milliseconds < 1000:
        return f"{milliseconds:.0f}ms"
    if milliseconds < 120_000:
        return f"{milliseconds / 1000:.1f}s"
    return f"{milliseconds / 60_000:.1f}m"


def price(cost: float) -> str:
    """Return dollars to four places, or to six if four would show a cost as none."""
    return f"${cost:.6f}" if 0 < cost < 0.0001 else f"${cost:.4f}"


def dollars(usage: Usage) -> str:
    """Return the cost: with "~" if it is an estimate, with "≥" if a part is unknown, or "?" if all of it is."""
    amount = f"{'~' if usage.is_estimate else ''}{price(usage.known_cost)}"
    if usage.cost is not None:
        return amount
    if usage.known_cost:
        return f"≥{amount}"
    return "?" if usage.total_tokens or usage.missing_tokens else "-"


def token_count(count: int, usage: Usage) -> str:
    """Return one of a usage's counts: with "≥" if a call's tokens are missing from it, or "?" if all are."""
    if not usage.missing_tokens:
        return str(count or "-")
    return f"≥{count}" if count else "?"


def usage_notes(usage: Usage) -> list[str]:
    """Return a sentence for each reason why a total is not exact. The names in it are as they were recorded."""
    notes = []
    if usage.missing_tokens:
        notes.append(f"Token counts are missing for {', '.join(usage.missing_tokens)}.")
    if usage.missing_prices:
        notes.append(f"No price is known for {', '.join(usage.missing_prices)}.")
    if usage.is_estimate:
        notes.append("A cost with ~ is an estimate.")
    return notes


def clock(seconds: float) -> str:
    """Return a Unix time as a local date and time."""
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
