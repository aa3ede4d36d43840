"""Starts the tracing. `agentic run` puts this folder on `PYTHONPATH`, so each Python imports this file as it starts.

Any interpreter may do that, even an old one without agentic. So this file keeps to the oldest syntax of Python 3.
"""

import os
import sys


def _import_other_sitecustomize() -> None:
    """Take this folder off `sys.path`, and import the `sitecustomize` that this file has hidden, if there is one."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


def _start() -> None:
    plan = os.environ.get("AGENTIC_RUN")
    if not plan:
        return
    is_child = "AGENTIC_RUN_PARENT" in os.environ
    try:
        from agentic._launch.program import start

        start()
    except Exception as error:
        if not is_child:  # the traced program may be reading a child's output
            _go_untraced(plan, error)


def _go_untraced(plan: str, error: Exception) -> None:
    """Say that this interpreter lacks agentic. A rerun ends here, as the program would really call its tools."""
    import json

    problem = "agentic: " + sys.executable + " can't import agentic (" + str(error) + ")"
    advice = "Install agentic-trace in that environment"
    if json.loads(plan).get("rerun") is None:
        sys.stderr.write(problem + ", so it runs untraced. " + advice + ".\n")
        return
    sys.stderr.write(problem + ", so it can't rerun anything. " + advice + ", and start `agentic run` from there.\n")
    sys.stderr.flush()
    os._exit(2)


try:
    _import_other_sitecustomize()
finally:
    _start()
