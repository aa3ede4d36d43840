"""`agentic report`, which writes a run as one HTML page."""

from collections.abc import Sequence

import click

from agentic._analysis.join import find
from agentic._viewer import trace
from agentic.cli.page_file import MAX_MARKDOWN, check_page_name, media_option, write_page
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import busy


@click.command(epilog="Example: agentic report 3a39 -o failure.html")
@click.argument("run", required=False)
@dir_option
@click.option("--output", "-o", default="report.html", show_default=True, metavar="FILE", help="- for standard output.")
@media_option
def report(run: str | None, folders: Sequence[str], output: str, media: bool) -> None:
    """Write a RUN (by default the latest) as one HTML page that needs no network."""
    check_page_name(output)
    parts = read_parts(find(run, folders))
    with busy("Writing", sum(part.header.calls for part in parts) > 20_000):
        shown = trace.of_files(parts, MAX_MARKDOWN)
    write_page(shown, output, parts if media else [])
