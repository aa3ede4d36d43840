import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.service

PROGRAM = """
from collections.abc import AsyncIterator, Iterator
from typing import TypeVar

from agentic import agentic_function, bind

T = TypeVar("T")

DECORATE
def plain(a: int, *, b: str = "") -> list[int]: return [a]
DECORATE
def generic(a: T) -> T: return a
DECORATE
def generator() -> Iterator[int]: yield 1
DECORATE
async def stream() -> AsyncIterator[int]: yield 1

class Agent:
    DECORATE
    async def method(self, a: int) -> str: return ""
    @classmethod
    DECORATE
    def make(cls, a: int) -> "Agent": return cls()
    DECORATE
    @staticmethod
    def static(a: int) -> int: return a

reveal_type(plain)
reveal_type(bind(plain))
reveal_type(generic(1.5))
reveal_type(generator)
reveal_type(stream)
reveal_type(Agent().method)
reveal_type(Agent.make)
reveal_type(Agent().static)
plain("wrong")
assert agentic_function is not None
"""


def check(checker, decorator, program=PROGRAM):
    Path("program.py").write_text(program.replace("DECORATE", decorator))
    if checker == "mypy":
        command = ["mypy", "--strict", "program.py"]
        return subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True).stdout.splitlines()
    Path("pyrightconfig.json").write_text('{"typeCheckingMode": "standard"}')
    command = ["basedpyright", "--pythonpath", sys.executable, "--outputjson", "program.py"]
    report = json.loads(subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True).stdout)
    return [f"{item['severity']}: {item['message']}" for item in report["generalDiagnostics"]]


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_a_type_checker_sees_the_same_types_as_when_bare(checker):
    bare = check(checker, "")
    assert sum("error: " in line for line in bare) == 1 and any("list[int]" in line for line in bare), bare
    assert check(checker, "@agentic_function") == bare == check(checker, '@agentic_function(render="detail")')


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
