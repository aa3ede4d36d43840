"""`agentic export`, which copies a run to become a test's recording."""

import os
from collections.abc import Sequence

import click

from agentic._analysis.join import find
from agentic._store.portable import write_portable
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import Trouble, first_few


@click.command(epilog="Example: agentic export 3a39 -o tests/runs/double_refund.jsonl")
@click.argument("run", required=False)
@dir_option
@click.option("--output", "-o", required=True, metavar="FILE", help="The .jsonl to write.")
def export(run: str | None, folders: Sequence[str], output: str) -> None:
    """Copy a RUN (by default the latest) with its scores and media, to become a test.

    The copy has no host name, process id or absolute path of code.
    """
    if not output.lower().endswith(".jsonl") or os.path.isdir(output):
        raise Trouble(f"{output} is no place for a run: name a .jsonl file")
    parts = read_parts(find(run, folders, whole_trace=False))
    part, *others = sorted(parts, key=lambda part: part.root.start_time)
    if os.path.exists(output) and any(os.path.samefile(output, each.file) for each in parts):
        raise Trouble(f"{output} is the run itself: name another file")
    if part.is_live:
        raise Trouble(f"{part.file} is still running: export it once it has ended")
    if part.header.lost:
        raise Trouble(f"{part.file} lacks {part.header.lost} of its calls, so it can't become a test")
    missing = write_portable(part.root, output, project=os.getcwd())
    click.echo(f"Wrote {output}")
    if missing:
        click.echo(f"These media weren't kept with the run, so the copy lacks them: {first_few(missing)}", err=True)
    if others:
        files = first_few([other.file for other in others])
        click.echo(f"That is the first run of its trace. Export the others by their files: {files}", err=True)
