"""Builds the data of the page that sets two runs side by side."""

import msgspec

from agentic._analysis.compare import Change, compare, json_lines
from agentic._analysis.join import TraceFile, join
from agentic._render.entries import shared_length
from agentic._secrets import encodable
from agentic._viewer.trace import Trace, of_joined

_MAX_DIFFERENCES = 1000
_MAX_TEXT = 20_000  # characters of one side of a difference
_CONTEXT_LINES = 2
_MAX_LEAD_IN = 500  # characters before the first that differs


class Difference(msgspec.Struct):
    """One difference, with both sides as text. A side is None if that run has nothing there."""

    path: str  # of a call, or of a model call
    what: str
    a: str | None
    b: str | None


class SideBySide(msgspec.Struct):
    """The data of the page. `scripts/data.js` has its types."""

    a: Trace
    b: Trace
    differences: list[Difference]  # the first divergence first
    notices: list[str]


def of_files(old: list[TraceFile], new: list[TraceFile], max_markdown: int = 0) -> SideBySide:
    """Return the page's data for the two traces that these files hold."""
    old_tops = join(old)
    new_tops = join(new)
    a = of_joined(old_tops, old, max_markdown)
    b = of_joined(new_tops, new, max_markdown)
    comparison = compare(old_tops, new_tops)
    changes = comparison.changes
    notices = []
    if len(changes) > _MAX_DIFFERENCES:
        notices.append(f"These are the first {_MAX_DIFFERENCES:,} of {len(changes):,} differences.")
    if comparison.withheld:
        count = len(comparison.withheld)
        notices.append(f"Values that a run didn't capture weren't compared, in {count:,} of the calls.")
    return SideBySide(a, b, [_difference(change) for change in changes[:_MAX_DIFFERENCES]], notices)


def _difference(change: Change) -> Difference:
    path = encodable(change.path)
    if change.what in ("added", "gone"):
        return Difference(path, change.what, None, None)
    what, _, number = change.what.partition(" ")
    if number:
        path = f"{path}/chat:{int(number) - 1}"
    is_text = isinstance(change.old, str | None) and isinstance(change.new, str | None)
    old = str(change.old).split("\n") if is_text else json_lines(change.old)
    new = str(change.new).split("\n") if is_text else json_lines(change.new)
    first = _shared_lines(old, new)
    last = _shared_lines(old[first:][::-1], new[first:][::-1])
    a = _excerpt(old, first, last)
    b = _excerpt(new, first, last)
    start = max(shared_length(a, b) - _MAX_LEAD_IN, 0)  # a single line may be very long
    return Difference(
        path,
        what,
        None if is_text and change.old is None else _shortened(a, start),
        None if is_text and change.new is None else _shortened(b, start),
    )


def _shared_lines(old: list[str], new: list[str]) -> int:
    """Return how many lines two texts have in common at their start."""
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _excerpt(lines: list[str], first: int, last: int) -> str:
    """Return a text without its `first` and its `last` lines, except for a few beside the rest."""
    start = max(first - _CONTEXT_LINES, 0)
    stop = len(lines) - max(last - _CONTEXT_LINES, 0)
    before = "…\n" if start > 0 else ""
    after = "\n…" if stop < len(lines) else ""
    return before + "\n".join(lines[start:stop]) + after


def _shortened(text: str, start: int) -> str:
    """Return as much of a text from `start` on as is shown."""
    before = "…" if start > 0 else ""
    after = "…" if len(text) > start + _MAX_TEXT else ""
    return encodable(before + text[start : start + _MAX_TEXT] + after)
