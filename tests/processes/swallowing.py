"""Finds the places in the source that could swallow an interruption."""

import ast
import builtins
from pathlib import Path

ROOT = Path(__file__).parents[2]
# The command and its server run no application. The transports run on the export thread.
NOT_ON_A_CALLERS_THREAD = ("agentic/cli/", "_viewer/server/", "otlp/over_", "otlp/sender.py")
DEALS_WITH_THEM = ("support/interruptions.py", "support/worker.py")
# These call the application, or pass on what a thread has raised. The application's own timeout is one case's crash.
AROUND_A_CASE = ("_eval/calling.py", "_eval/checks.py", "_eval/evaluator.py", "_eval/trials.py")
# It runs before the program can have set a signal handler, and perhaps where agentic is missing.
BEFORE_THE_PROGRAM = ("boot/sitecustomize.py",)
# Python's own signals to itself, and classes that each name one cause, which no signal is.
NOT_FROM_HANDLERS = {
    "AttributeError",
    "BlockingIOError",
    "FileExistsError",
    "FileNotFoundError",
    "ImportError",
    "NotADirectoryError",
    "PermissionError",
    "ProcessLookupError",
    "RecursionError",
    "StopAsyncIteration",
    "StopIteration",
    "UnicodeDecodeError",
    "UnicodeEncodeError",
}
# `disk` and `weak` have stand-ins for these. The commands' own code, and `disk` itself, may use them.
SWALLOWERS = {"os.makedirs", "os.path.exists", "os.path.isdir", "os.path.isfile", "os.path.realpath", "weakref.WeakSet"}
MAY_USE_SWALLOWERS = ("agentic/_analysis/", "agentic/_viewer/", "support/disk.py")


def sources():
    paths = [*ROOT.glob("agentic/**/*.py"), *ROOT.glob("exporters/agentic_exporters/**/*.py")]
    left_out = NOT_ON_A_CALLERS_THREAD + DEALS_WITH_THEM + AROUND_A_CASE + BEFORE_THE_PROGRAM
    return [path for path in paths if not any(part in path.relative_to(ROOT).as_posix() for part in left_out)]


def unchecked_clauses(module):
    """The `except` clauses for a built-in class that neither raise it again nor ask whether it is an interruption."""
    in_functions = (node for top in module.body if not isinstance(top, ast.Try) for node in ast.walk(top))
    for clause in in_functions:
        if not isinstance(clause, ast.ExceptHandler):
            continue
        names = {node.id for node in ast.walk(clause.type) if isinstance(node, ast.Name)} - NOT_FROM_HANDLERS
        raises_again = ast.unparse(clause.body[-1]) == "raise"
        asks = ast.unparse(clause.body[0]).startswith("raise_if_interruption(")
        if any(hasattr(builtins, name) for name in names) and not (raises_again or asks):
            yield clause


def swallowers_in(path, module):
    if any(part in path.as_posix() for part in MAY_USE_SWALLOWERS):
        return set()
    return SWALLOWERS & {ast.unparse(node) for node in ast.walk(module) if isinstance(node, ast.Attribute)}


def uses_plain_suppress(module):
    for node in ast.walk(module):
        is_import = isinstance(node, ast.ImportFrom) and node.module == "contextlib"
        if is_import and any(alias.name == "suppress" for alias in node.names):
            return True
        if isinstance(node, ast.Attribute) and ast.unparse(node) == "contextlib.suppress":
            return True
    return False
