"""`agentic diff`"""

from collections.abc import Iterator, Sequence

import click

from agentic._analysis.compare import Change, changes, json_lines
from agentic._analysis.join import find, join
from agentic._render.entries import shared_length
from agentic._render.outline import plain
from agentic._render.request_diff import unified
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import block, emit, emit_json, json_option, style

_MAX_LINE = 240


@click.command(epilog="Example: agentic diff worked.jsonl 3a39")
@click.argument("a")
@click.argument("b")
@dir_option
@json_option
def diff(a: str, b: str, folders: Sequence[str], as_json: bool) -> None:
    """Compare two runs call by call, the first divergence first. Times don't count.

    Exits with 0 if they are the same, 1 if they differ, and 2 on trouble.
    """
    old, new = (join(read_parts(find(run, folders, whole_trace=False))) for run in (a, b))
    found = sorted(changes(old, new), key=lambda change: change.when)
    if as_json:
        emit_json([{"path": each.path, "change": each.what, "a": each.old, "b": each.new} for each in found])
    else:
        emit(line for change in found for line in _lines(change))
    raise SystemExit(1 if found else 0)


def _lines(change: Change) -> Iterator[str]:
    path = plain(change.path, 2000)
    if change.what in ("added", "gone"):
        size = change.old or change.new
        below = f", with {size['calls'] - 1} below it" if size["calls"] > 1 else ""
        yield style(f"{path}: {change.what} ({size['status']}{below})", bold=True)
        return
    yield style(f"{path}: {change.what}", bold=True)
    are_texts = all(isinstance(value, str | None) for value in (change.old, change.new)) and change.old != ""
    old, new = (
        ([] if value is None else value.split("\n")) if are_texts else json_lines(value)
        for value in (change.old, change.new)
    )
    lines = [line for line in unified(old, new, ("a", "b"))[2:] if not line.startswith("@@")]
    removed, added = ([line for line in lines if line[0] == sign] for sign in "-+")
    starts = {line: _first_difference(*pair) for pair in zip(removed, added, strict=False) for line in pair}
    for line in lines:
        skip = starts.get(line, 0) if len(line) > _MAX_LINE else 0
        text = line[0] + ("…" if skip else "") + line[1 + skip :]
        text = block(text[:_MAX_LINE] + "…" * (len(text) > _MAX_LINE))
        yield style(text, fg={"+": "green", "-": "red"}.get(line[0]))


def _first_difference(removed: str, added: str) -> int:
    """Where to start showing two long lines, so that what differs is in view."""
    return max(shared_length(removed[1:], added[1:]) - 40, 0)
