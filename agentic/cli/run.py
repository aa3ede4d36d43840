"""`agentic run`, which starts a program with tracing on. `agentic._launch` does the rest, inside the program."""

import errno
import itertools
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import NoReturn

import click

from agentic._analysis import join
from agentic._launch.plan import BOOT_FOLDER, PARENT, PLAN, Mode, Plan, Rerun, as_variable
from agentic._settings import Settings
from agentic._store.read import first_record
from agentic._tracing.outer_root import kind_of_root
from agentic._tree.record import CallRecord
from agentic.cli.terminal import Trouble, warn

_MODES: tuple[Mode, ...] = ("replay", "recover", "fork")
_MODES_OF_FLAG = {
    "tools": ("replay",),
    "partial": ("replay",),
    "ignore": ("replay", "recover", "fork"),
    "rerun": ("replay", "recover"),
    "result": ("recover",),
    "at": ("fork",),
    "live": ("fork",),
    "stub": ("fork",),
}
_PYTHON = re.compile(r"(python|pypy)[\d.]*t?(\.exe)?")
_ISOLATING_OPTION = re.compile(r"-[bBdiOPqsuvx]*[EIS]")


class _NoSuchCommand(Trouble):
    """The program isn't found. The exit code is the one that a shell gives."""

    exit_code = 127


@click.command(
    context_settings={"allow_interspersed_args": False}, epilog="Example: agentic run -- python app.py --verbose"
)
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--endpoint", metavar="URL", help="Also send the spans to this collector.")
@click.option(
    "--dir", "-d", "folder", metavar="FOLDER", help="Where runs are.  [default: $AGENTIC_LOG_DIR or agentic/logs]"
)
@click.option("--split", is_flag=True, help="Make each outermost agent a run of its own.")
@click.option(
    "--max-cost", type=click.FloatRange(min=0), metavar="USD", help="Stop once the program has spent this much."
)
@click.option("--replay", metavar="RUN", help="Answer model calls and tools from a saved run. Fail on a difference.")
@click.option("--recover", metavar="RUN", help="Go on with a run that was killed or has failed.")
@click.option("--fork", metavar="RUN", help="Try a change on a saved run. The model is asked, and no tool runs.")
@click.option(
    "--tools", multiple=True, metavar="NAME", help="What a replay answers: recorded, live, or these functions."
)
@click.option("--partial", is_flag=True, help="A replay may make fewer calls than the run has.")
@click.option("--ignore", multiple=True, metavar="NAME", help="An argument or a pattern that changes by itself.")
@click.option("--rerun", multiple=True, metavar="NAME", help="A tool or a call's path that may really run again.")
@click.option("--result", multiple=True, metavar="PATH=JSON", help="The result of a call in doubt that took effect.")
@click.option("--at", metavar="PATH", help="The call from which a fork always asks the model.")
@click.option("--live", multiple=True, metavar="NAME", help="A tool that may really run in a fork.")
@click.option("--stub", multiple=True, metavar="NAME=JSON", help="A tool's result in a fork, where the run has none.")
def run(
    command: Sequence[str],
    endpoint: str | None,
    folder: str | None,
    split: bool,
    max_cost: float | None,
    replay: str | None,
    recover: str | None,
    fork: str | None,
    tools: Sequence[str],
    partial: bool,
    ignore: Sequence[str],
    rerun: Sequence[str],
    result: Sequence[str],
    at: str | None,
    live: Sequence[str],
    stub: Sequence[str],
) -> None:
    """Run a Python program and trace it, with no change to its code.

    The process is one run, and each request to a Starlette or FastAPI app is its own.
    Options that take a NAME or a PATH may be repeated.
    """
    flags = click.get_current_context().params
    mode = _checked_mode(flags)
    plan = Plan(pid=os.getpid(), folder=os.getcwd(), split=split, endpoint=_checked_endpoint(endpoint))
    if max_cost is not None and not math.isfinite(max_cost):
        raise Trouble("--max-cost must be a number of US dollars")
    plan.max_cost = max_cost
    if mode is not None:
        file = _find_run(flags[mode], folder)
        root = first_record(file)
        plan.rerun = Rerun(
            mode=mode,
            file=file,
            root_name=root.name,
            root_kind=kind_of_root(root),
            tools=list(tools),
            ignore=list(ignore),
            partial=partial,
            rerun=list(rerun),
            results=parse_pairs("--result", result),
            at=at,
            live=list(live),
            stubs=parse_pairs("--stub", stub),
        )
        _check_rerun(plan.rerun, split)
    _check_interpreter(command, is_rerun=mode is not None)
    program = _find_program(command[0])
    if max_cost is not None:
        plan.spending_file = _new_spending_file()
    _become(program, command, _environment(plan, folder))


def _checked_mode(flags: dict[str, object]) -> Mode | None:
    """Return the kind of rerun, if any. Raise if there are two, or if an option belongs to another kind."""
    modes = [mode for mode in _MODES if flags[mode] is not None]
    if len(modes) > 1:
        raise Trouble(f"--{modes[0]} and --{modes[1]} can't be used together")
    for flag, fitting in _MODES_OF_FLAG.items():
        if flags[flag] and not set(modes) & set(fitting):
            raise Trouble(f"--{flag} needs " + " or ".join(f"--{mode}" for mode in fitting))
    return modes[0] if modes else None


def _checked_endpoint(endpoint: str | None) -> str | None:
    if endpoint is not None:
        try:
            Settings(endpoint=endpoint)
        except (TypeError, ValueError) as error:
            raise Trouble(f"--endpoint is invalid: {error}") from None
    return endpoint


def parse_pairs(flag: str, texts: Sequence[str]) -> dict[str, object]:
    """Return the values of a repeated option such as `--result PATH=JSON`, by what is before the sign."""
    pairs = {}
    for text in texts:
        name, _, value = text.partition("=")
        try:
            pairs[name] = json.loads(value)
        except ValueError:
            raise Trouble(f"""{flag} takes a name and JSON. A text needs quotes, as in '{name}="paid"'""") from None
    return pairs


def _find_run(named: str, folder: str | None) -> str:
    """Return the file of a RUN. Of a trace with several, it is the one run that no other of them has started."""
    files = join.find(named, [folder] if folder else [], whole_trace=False)
    roots: dict[str, CallRecord] = {file: first_record(file) for file in files}
    outermost = [file for file, root in roots.items() if not root.parent_span_id] or files
    if len(outermost) > 1:
        raise Trouble(f"the trace {named} has {len(outermost)} runs. Name the file of one, such as {outermost[0]}")
    return os.path.abspath(outermost[0])


def _check_rerun(rerun: Rerun, split: bool) -> None:
    """Raise if the saved run can't be repeated in this way."""
    if rerun.root_kind == "request" and rerun.mode == "recover":
        raise Trouble(
            f"{rerun.root_name} is a request, whose body isn't saved, so a recovery couldn't tell it from another "
            "client's. Serve with --split to get runs that can be recovered"
        )
    if split and rerun.root_kind != "call":
        raise Trouble(f"{rerun.root_name} was saved without --split, so rerun it without")


def _check_interpreter(command: Sequence[str], is_rerun: bool) -> None:
    """Warn of an option by which Python would skip our `sitecustomize`. A rerun would really run, so it is refused."""
    if not _PYTHON.fullmatch(os.path.basename(command[0])):
        return
    for previous, argument in itertools.pairwise(command):
        if _ISOLATING_OPTION.match(argument):
            message = f"Python can't be traced with {argument}, which makes it ignore PYTHONPATH or sitecustomize"
            if is_rerun:
                raise Trouble(message)
            warn(message)
        is_option = argument.startswith("-") and not argument.startswith(("-c", "-m"))
        if not is_option and previous not in ("-X", "-W"):
            return


def _environment(plan: Plan, folder: str | None) -> dict[str, str]:
    """Return the program's environment variables."""
    variables = dict(os.environ)
    variables.pop(PARENT, None)
    variables[PLAN] = as_variable(plan)
    variables["PYTHONPATH"] = os.pathsep.join(filter(None, [BOOT_FOLDER, variables.get("PYTHONPATH")]))
    if folder:
        variables["AGENTIC_LOG_DIR"] = os.path.abspath(folder)
    return variables


def _new_spending_file() -> str:
    """Return an empty temporary file. Without one, each process would have the whole budget to itself."""
    try:
        descriptor, path = tempfile.mkstemp(prefix="agentic-spending-")
    except OSError as error:
        raise Trouble(f"--max-cost needs a temporary folder that can be written. Set TMPDIR ({error})") from None
    os.close(descriptor)
    return path


def _find_program(name: str) -> str:
    program = shutil.which(name)
    if program is None:
        advice = f". For a script, write: agentic run -- python {name}" if name.endswith(".py") else ""
        raise _NoSuchCommand(f"{name} is no command{advice}")
    return program


def _become(program: str, command: Sequence[str], variables: dict[str, str]) -> NoReturn:
    """Replace this process by the program, so that its id, its terminal, its signals and its exit code are the same."""
    if sys.platform == "win32":  # which has no `exec`
        child = subprocess.Popen([program, *command[1:]], env=variables)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the console sends Ctrl-C to the child too
        raise SystemExit(child.wait())
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the program would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execve(program, list(command), variables)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    os.execve("/bin/sh", ["sh", program, *command[1:]], variables)  # as a shell does for a script with no `#!` line
