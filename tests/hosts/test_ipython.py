import pytest

from support import lines, run, saved

pytestmark = pytest.mark.service

BEFORE = '''
import functools
from agentic import agentic_function

def other(fn):
    return functools.wraps(fn)(lambda *args: fn(*args))

@agentic_function
def plain(a):
    """Old."""
    return "old"

@agentic_function
def becomes_async():
    return "old"

@agentic_function
@other
def stacked():
    return "old"

class Base:
    def word(self):
        return "n"

class Agent(Base):
    @agentic_function
    def method(self):
        return super().word() and "old"

    @classmethod
    @agentic_function
    def make(cls):
        return "old"
'''
AFTER = (
    BEFORE.replace('"old"', '"new"')
    .replace("Old.", "New.")
    .replace("@agentic_function\ndef plain(a)", "@agentic_function(redact=['pin'])\ndef plain(a, pin=1234, *, b=2)")
    .replace("def becomes_async", "async def becomes_async")
)
NOTEBOOK = """
    from pathlib import Path
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell.instance()
    Path("tools.py").write_text(sys.argv[1])
    shell.run_cell("%load_ext autoreload\\n%autoreload 2")
    shell.run_cell("import asyncio, tools; from tools import *; agent = Agent(); method = agent.method")
    shell.run_cell("pass")
    Path("tools.py").write_text(sys.argv[2])
    os.utime("tools.py", (time.time() + 5,) * 2)
    shell.run_cell("print(plain(1), asyncio.run(becomes_async()), stacked(), agent.method(), Agent.make())")
    shell.run_cell("print(tools.plain.__doc__, plain.context.prompt, method.__qualname__)")
"""


# IPython patches single functions if only those have changed, and otherwise runs the module again.
@pytest.mark.parametrize("addition", ["", "print(end='')"], ids=["patched", "run again"])
def test_autoreload_runs_and_records_the_edited_function(addition, runs, traces, logs, tmp_path):
    done = run(NOTEBOOK, BEFORE, AFTER + addition, IPYTHONDIR=str(tmp_path / "ipython"))
    assert (done.stdout, done.stderr) == ("new new new new new\nNew. New. Agent.method\n", "")
    names = ["becomes_async", "make", "method", "plain", "stacked"]
    assert runs() == [[(name, "new", "success")] for name in names]
    assert traces(5) == [[name] for name in names]
    (plain,) = [call for path in saved(logs) for call in lines(path) if call["name"] == "plain"]
    assert plain["params"] == {"a": 1, "pin": "[redacted]", "b": 2}
