"""The `agentic` command. Nothing else in the package imports it."""

import gc
import glob
import io
import os
import pkgutil
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from agentic import LoadError
from agentic._store.log_folder import NotFoundError
from agentic.cli.terminal import Trouble, describe

_COMMANDS = {
    "demo": "agentic.cli.demo:demo",
    "diff": "agentic.cli.diff:diff",
    "eval": "agentic.cli.eval:evaluate",
    "explain": "agentic.cli.explain:explain",
    "export": "agentic.cli.export:export",
    "grep": "agentic.cli.grep:grep",
    "ls": "agentic.cli.ls:ls",
    "prune": "agentic.cli.prune:prune",
    "report": "agentic.cli.report:report",
    "run": "agentic.cli.run:run",
    "score": "agentic.cli.score:score",
    "send": "agentic.cli.send:send",
    "show": "agentic.cli.show:show",
    "stats": "agentic.cli.stats:stats",
    "ui": "agentic.cli.ui:ui",
}
"""Where each command is. Only the one that is used gets imported."""


def _command(name: str) -> click.Command:
    command: click.Command = pkgutil.resolve_name(_COMMANDS[name])
    return command


class _Group(click.Group):
    """The group of commands. It reports a file's error in one line, and on Windows expands paths as a shell would."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _command(name) if name in _COMMANDS else None

    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> Any:
        if args is None and os.name == "nt":  # click would expand every argument, `--name "plan*"` too
            args = list(self._expanded(sys.argv[1:]))
        return super().main(args, *rest, **options)

    def _expanded(self, args: list[str]) -> Iterator[str]:
        """Yield the arguments with `~`, variables and wildcards expanded in those that name files."""
        text_options = {
            flag
            for name in _COMMANDS
            for option in _command(name).params
            if isinstance(option, click.Option) and not option.is_flag and option.metavar not in ("FILE", "FOLDER")
            for flag in option.opts
        }
        for previous, arg in zip(["", *args], args, strict=False):
            is_searched_for = args[0] == "grep" and previous not in ("--dir", "-d")
            if previous in text_options or arg.startswith("-") or is_searched_for:
                yield arg
            else:
                path = os.path.expandvars(os.path.expanduser(arg))
                yield from sorted(glob.glob(path, recursive=True)) or [path]

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one
        except (LoadError, NotFoundError, OSError) as error:
            raise Trouble(describe(error)) from None
        except MemoryError:
            raise Trouble("there isn't enough memory for this command on so large a run") from None


@click.group(
    cls=_Group,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Example: agentic ls --status error",
)
@click.version_option(package_name="agentic-trace")
def main() -> None:
    """Trace a program, and read the runs that have been saved.

    A RUN is a .jsonl file, or the start of a trace id.
    """
    gc.set_threshold(200_000)  # loading makes many objects and little garbage
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a terminal may not know ✓, or Chinese
