import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.service

PROGRAM = """
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from agentic import agentic_function, bind

T = TypeVar("T")
S = TypeVar("S")

DECORATE
def plain(a: int, *, b: str = "") -> list[int]: return [a]
DECORATE
def generic(a: T) -> T: return a
DECORATE
def anything(*args: object, **kwargs: object) -> int: return 1
DECORATE
def keywords(a: int, **more: Any) -> int: return 1
DECORATE
def generator() -> Iterator[int]: yield 1
DECORATE
async def stream() -> AsyncIterator[int]: yield 1
@contextmanager
DECORATE
def block(a: int) -> Iterator[str]: yield ""

class Agent(Generic[S]):
    DECORATE
    async def method(self, a: int) -> str: return ""
    DECORATE
    def generic(self, a: T, b: S) -> tuple[T, S]: return a, b
    DECORATE
    def anything(self, *args: Any, **kwargs: Any) -> int: return 1
    @classmethod
    DECORATE
    def make(cls, a: int) -> "Agent[int]": return Agent()
    DECORATE
    @staticmethod
    def static(a: int) -> int: return a
    @property
    DECORATE
    def size(self) -> int: return 1

agent = Agent[bytes]()
callback: Callable[[int], list[int]] = plain
assert agentic_function is not None
"""
CALLS = """
async def main() -> None:
    reveal_type(await agent.method(a=1))
    reveal_type(await Agent.method(agent, 1))
reveal_type(plain(a=1, b=""))
reveal_type(plain.__name__)
reveal_type(bind(plain)(1))
reveal_type(generic(1.5))
reveal_type(anything())
reveal_type(keywords(a=1, b=2))
reveal_type(generator())
reveal_type(stream())
reveal_type(block(1).__enter__())
reveal_type(agent.generic(1.5, bytes()))
reveal_type(agent.anything())
reveal_type(Agent.make(1))
reveal_type(agent.make(1))
reveal_type(agent.static(1))
reveal_type(agent.size)
"""
WRONG_CALLS = ['plain("a")', "plain(1, c=2)", "generic()", "agent.generic(1, 2)", "Agent.make()", 'agent.static("a")']
DECORATORS = ["@agentic_function", '@agentic_function(render="detail")']


def check(checker, decorator, program=PROGRAM):
    Path("program.py").write_text(program.replace("DECORATE", decorator))
    if checker == "mypy":
        command = ["mypy", "--strict", "program.py"]
        return subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True).stdout.splitlines()
    Path("pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    command = ["basedpyright", "--pythonpath", sys.executable, "--outputjson", "program.py"]
    report = json.loads(subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True).stdout)
    return [
        f"{item['range']['start']['line']}: {item['severity']}: {item['message']}"
        for item in report["generalDiagnostics"]
    ]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_judges_calls_as_when_bare(checker):
    def verdicts(decorator):
        report = check(checker, decorator, PROGRAM + CALLS + "\n".join(WRONG_CALLS))
        # An error's wording names the callable, so only its place is compared.
        return [line.partition("error: ")[0] for line in report if "error: " in line or ' is "' in line]

    bare = verdicts("")
    assert len(bare) == CALLS.count("reveal_type") + len(WRONG_CALLS)
    assert [verdicts(decorator) for decorator in DECORATORS] == [bare, bare]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_function_without_annotations_takes_its_arguments_by_name(checker):
    program = "from agentic import agentic_function\nDECORATE\ndef untyped(a, b): pass\nuntyped(a=1, b=2)\n"
    report = check(checker, "@agentic_function", program)
    assert [line for line in report if "error: " in line and "[no-untyped-def]" not in line] == []


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_knows_the_context(checker):
    names = [
        "plain",
        "generic",
        "stream",
        "agent.method",
        "Agent.method",
        "agent.generic",
        "Agent.make",
        "agent.static",
    ]
    program = PROGRAM + "\n".join(f"reveal_type({name}.context)" for name in names)
    for decorator in DECORATORS:
        report = [line for line in check(checker, decorator, program) if not line.startswith("Success")]
        assert [line.endswith('Context | None"') for line in report] == [True] * len(names), report


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_knows_the_settings_and_the_options(checker):
    wrong = """
import agentic
agentic.configure(reset=True, max_nodes=5, save=None, log_dir="logs")
agentic.configure(max_nodes="many")
agentic.configure(max_node=5)
agentic.agentic_function(len, render="loud")
"""
    report = "\n".join(check(checker, "", wrong))
    assert all(word in report for word in ("max_nodes", '"max_node"', "loud" if checker == "pyright" else "overload"))
    assert not any(word in report for word in ('"save"', '"log_dir"', '"reset"'))
