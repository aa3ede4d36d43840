from pathlib import Path

import pytest

from support import run

pytestmark = pytest.mark.service

DEFINITIONS = """
import cloudpickle

@agentic_function(name="fact", redact=["pin"])
def factorial(n, pin="1234"):
    return n * factorial(n - 1) if n > 1 else 1

factorial.label = "mine"

class Base:
    def count(self):
        return 2

class Agent(Base):
    @agentic_function
    async def count(self):
        return factorial(super().count())

@agentic_function
def numbers():
    yield factorial(1)
"""


def send(value, expression, definitions=DEFINITIONS):
    run(f"{definitions}\nwith open('sent', 'wb') as file: cloudpickle.dump({value}, file)")
    Path("helpers.py").unlink(missing_ok=True)
    return run(f"import asyncio, pathlib, pickle\nit = pickle.loads(pathlib.Path('sent').read_bytes())\n{expression}")


def test_a_function_from_main_is_traced_with_its_options(runs, traces, logs):
    assert send("factorial", "print(it(2), it.context.output, it.label)").stdout == "2 2 mine\n"
    assert runs() == [[("fact", 2, "success"), ("fact", 1, "success")]]
    assert traces(2) == [["fact", "fact"]]
    assert '"pin":"[redacted]"' in next(logs.glob("*.jsonl")).read_text()


def test_a_method_and_a_generator_from_main_are_traced(runs, traces):
    assert send("(Agent().count, numbers)", "print(asyncio.run(it[0]()), list(it[1]()))").stdout == "2 [1]\n"
    assert [calls[0] for calls in runs()] == [("count", 2, "success"), ("numbers", [1], "success")]
    assert traces(5) == [["count", "fact", "fact"], ["fact", "numbers"]]


def test_a_module_that_is_registered_to_go_by_value_is_traced(runs, traces):
    Path("helpers.py").write_text("from agentic import agentic_function" + DEFINITIONS)
    registering = "import cloudpickle, helpers; cloudpickle.register_pickle_by_value(helpers)"
    assert send("helpers.factorial", "print(it(1))", registering).stdout == "1\n"
    assert runs() == [[("fact", 1, "success")]]
    assert traces(1) == [["fact"]]


def test_a_function_that_can_be_imported_goes_by_name():
    Path("helpers.py").write_text("from agentic import agentic_function" + DEFINITIONS)
    program = "from helpers import *; print(cloudpickle.loads(cloudpickle.dumps(factorial)) is factorial)"
    assert run(program).stdout == "True\n"
