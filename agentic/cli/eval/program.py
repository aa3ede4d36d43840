"""Imports the user's functions into the command's process, and keeps what they print out of the command's output."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import TYPE_CHECKING, Any

from agentic.cli.terminal import Trouble

if TYPE_CHECKING:
    from agentic._replay.fork_options import ForkOptions

_IMPORTING = 'while the module was imported. Put that code under `if __name__ == "__main__":`'


def load(flag: str, spec: str, options: "ForkOptions") -> Callable[..., object]:
    """Return the function that `module:function` or `path/to/file.py:function` names. No tool runs meanwhile."""
    from agentic._eval.checks import describe
    from agentic._eval.guards import Guard, guarded

    module, _, name = spec.rpartition(":")
    if not (module and name):
        raise Trouble(f"{flag} takes a module and a function, such as app:support, not {spec}")
    folder = os.getcwd()
    if module.endswith(".py") or "/" in module or os.sep in module:
        folder, module = os.path.split(os.path.abspath(module.removesuffix(".py")))
    for each in (os.getcwd(), folder):
        if each not in sys.path:
            sys.path.insert(0, each)
    try:
        with guarded(Guard(options, _IMPORTING), None):
            found: Any = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise Trouble(f"{flag}: {module} can't be imported{_place_of(error)}: {describe(error)}") from None
    for part in name.split("."):
        if not hasattr(found, part):
            raise Trouble(f"{flag}: {module} has no {name}")
        found = getattr(found, part)
    if not callable(found):
        raise Trouble(f"{flag}: {name} is of the type {type(found).__name__}. Name a function that calls it")
    return found  # type: ignore[no-any-return]


def _place_of(error: BaseException) -> str:
    """Return the line of a module's top level at which an import failed, as words for a message."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


@contextmanager
def output_on_stderr() -> Iterator[None]:
    """Inside a block, send to standard error what the program or its child processes print."""
    with ExitStack() as stack:
        stdout = sys.stdout
        if sys.stdout is sys.__stdout__:
            stdout.flush()
            kept = os.dup(1)
            stack.callback(os.close, kept)
            stack.callback(os.dup2, kept, 1)
            stack.callback(stdout.flush)
            os.dup2(2, 1)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield
