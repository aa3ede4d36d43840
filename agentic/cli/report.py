"""`agentic report`, which writes a run as one HTML page."""

import os
from collections.abc import Sequence

import click

from agentic._analysis.join import find
from agentic._viewer import page, pictures, trace
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import Trouble, busy
from agentic_exporters.support import disk


@click.command(epilog="Example: agentic report 3a39 -o failure.html")
@click.argument("run", required=False)
@dir_option
@click.option("--output", "-o", default="report.html", show_default=True, metavar="FILE", help="- for standard output.")
@click.option("--media", is_flag=True, help="Include the pictures, in which nothing is redacted.")
def report(run: str | None, folders: Sequence[str], output: str, media: bool) -> None:
    """Write a RUN (by default the latest) as one HTML page that needs no network."""
    if output.lower().endswith((".jsonl", ".md")) or os.path.isdir(output):
        raise Trouble(f"{output} is no place for a page: name an .html file")
    parts = read_parts(find(run, folders))
    with busy("Writing", sum(part.origin.calls for part in parts) > 20_000):
        shown = trace.of_files(parts)
        if media:
            shown.pictures = pictures.of_files(part.file for part in parts)
        html = page.of_trace(shown, "file").html.encode()
    if output == "-":
        click.echo(html)
        return
    os.makedirs(os.path.dirname(os.path.abspath(output)), exist_ok=True)
    disk.replace(output, [html])
    click.echo(f"Wrote {output}")
