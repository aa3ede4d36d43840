"""The `agentic` command. Nothing else in the package imports it."""

from __future__ import annotations

import io
import sys

import click

from .demo import demo


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agentic-trace")
def main() -> None:
    """Read the runs that @agentic_function has saved."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may not know ✓, or Chinese


main.add_command(demo)
