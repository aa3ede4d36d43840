"""Writes a page to a file, for `agentic report` and `agentic diff`."""

import os

import click

from agentic._analysis.join import TraceFile
from agentic._viewer import page, pictures
from agentic._viewer.comparison import SideBySide
from agentic._viewer.trace import Trace
from agentic.cli.terminal import Trouble
from agentic_exporters.support import disk

MAX_MARKDOWN = 2_000_000
"""The characters of a run's Markdown that a file shows rendered. More would make it slow to write and to open."""

media_option = click.option(
    "--media", is_flag=True, help="Include the pictures and sounds, in which nothing is redacted."
)


def check_page_name(output: str) -> None:
    """Refuse a name that is a folder's, or that may be a saved run's."""
    if output.lower().endswith((".jsonl", ".md")) or os.path.isdir(output):
        raise Trouble(f"{output} is no place for a page: name an .html file")


def write_page(shown: Trace | SideBySide, output: str, with_media_of: list[TraceFile]) -> None:
    """Write a page to the file `output`, or to standard output for "-"."""
    media = pictures.of_files(part.file for part in with_media_of)
    html = page.of_data(shown, "file", media).html.encode()
    if output == "-":
        click.echo(html)
        return
    os.makedirs(os.path.dirname(os.path.abspath(output)), exist_ok=True)
    disk.replace(output, [html])
    click.echo(f"Wrote {output}")
