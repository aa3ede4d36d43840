"""The `agentic` command. Nothing else in the package imports it."""

import gc
import glob
import io
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import click

from agentic import LoadError
from agentic._store.log_folder import NotFoundError
from agentic.cli.demo import demo
from agentic.cli.diff import diff
from agentic.cli.eval import evaluate
from agentic.cli.explain import explain
from agentic.cli.export import export
from agentic.cli.grep import grep
from agentic.cli.ls import ls
from agentic.cli.prune import prune
from agentic.cli.report import report
from agentic.cli.run import run
from agentic.cli.score import score
from agentic.cli.send import send
from agentic.cli.show import show
from agentic.cli.stats import stats
from agentic.cli.terminal import Trouble, describe
from agentic.cli.ui import ui


class _Group(click.Group):
    """The group of commands. It reports a file's error in one line, and on Windows expands paths as a shell would."""

    def main(self, args: Sequence[str] | None = None, *rest: Any, **options: Any) -> Any:
        if args is None and os.name == "nt":  # click would expand every argument, `--name "plan*"` too
            args = list(self._expanded(sys.argv[1:]))
        return super().main(args, *rest, **options)

    def _expanded(self, args: list[str]) -> Iterator[str]:
        """Yield the arguments with `~`, variables and wildcards expanded in those that name files."""
        text_options = {
            flag
            for command in self.commands.values()
            for option in command.params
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
    commands=[demo, diff, evaluate, explain, export, grep, ls, prune, report, run, score, send, show, stats, ui],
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
