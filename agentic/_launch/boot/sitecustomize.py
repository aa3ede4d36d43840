"""Starts the tracing. `agentic run` puts this folder on `PYTHONPATH`, so each Python imports this file as it starts.

Any interpreter may do that, even an old one without agentic. So this file has no type annotations and no f-strings.
"""

import os
import sys


def _import_other_sitecustomize():
    """Take this folder off `sys.path`, and import the `sitecustomize` that this file has hidden, if there is one."""
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    own = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # noqa: F401
    except ImportError as error:
        if getattr(error, "name", None) not in (None, "sitecustomize"):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


def _start():
    plan = os.environ.get("AGENTIC_RUN")
    if not plan:
        return
    try:
        from agentic._launch.program import start
    except Exception as error:
        _go_untraced(plan, error)
    else:
        start()


def _go_untraced(plan, error):
    """Say that this interpreter lacks agentic. A rerun ends here, as the program would really call its tools."""
    import json

    if "AGENTIC_RUN_PARENT" in os.environ:  # the traced program may be reading this process's output
        return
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
