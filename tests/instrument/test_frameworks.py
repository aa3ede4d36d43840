"""What all the integrations for frameworks share, tried on a small framework that the tests write to disk."""

import asyncio
import contextvars
import importlib
import json
import uuid
from pathlib import Path

import pytest

import agentic
from agentic import agentic_function
from agentic._integrations.frameworks import base, registry
from agentic._integrations.frameworks.base import Framework
from agentic._integrations.frameworks.hooks import Hook
from agentic._integrations.frameworks.tools import ToolCall
from agentic.testing import ReplayError, capture, replay
from agentic_exporters.support.guard import forget_warnings
from support import saved
from support.models import Verbatim, completion

AGENT = """
import asyncio, json, openai
from .tools import call_tool

class Agent:
    def __init__(self, name, url, *tools):
        self.name, self.url, self.tools = name, url, {tool.__name__: tool for tool in tools}

    async def run(self, prompt):
        messages = [{"role": "user", "content": prompt}]
        async with openai.AsyncOpenAI(base_url=self.url, api_key="key") as client:
            while True:
                reply = (await client.chat.completions.create(model="m", messages=messages)).choices[0].message
                if not reply.tool_calls:
                    return reply.content
                messages += [reply.to_dict(), *await asyncio.gather(*map(self.answer, reply.tool_calls))]

    async def answer(self, call):
        try:
            result = await call_tool(self.tools[call.function.name], json.loads(call.function.arguments), call.id)
        except Exception as error:
            result = f"failed: {error}"
        return {"role": "tool", "tool_call_id": call.id, "content": str(result)}
"""
TOOLS = """
async def call_tool(function, arguments, call_id):
    return await function(**arguments)
"""
PAID = []


async def pay(invoice):
    PAID.append(invoice)
    return f"paid {invoice}"


class Toy:
    """The framework, which is on disk and not imported yet, and its integration."""

    def __init__(self, folder):
        self.module = f"toy_{uuid.uuid4().hex}"
        self.folder = folder / self.module
        self.folder.mkdir()
        self.write("__init__", "from .agent import Agent")
        self.write("agent", AGENT)
        self.write("tools", TOOLS)
        self.is_broken = False
        hooks = [
            Hook(f"{self.module}.agent:Agent.run", self._run, needs=["prompt"]),
            Hook(f"{self.module}.tools:call_tool", self._call_tool, needs=["function", "arguments", "call_id"]),
        ]
        self.framework = Framework(name="toy-agents", module=self.module, tested_versions=("1.0",), hooks=hooks)
        self.nodes = self.framework.nodes

    def write(self, name, source):
        (self.folder / f"{name}.py").write_text(source)

    def load(self):
        return importlib.import_module(self.module)

    def run(self, server, *tools):
        return asyncio.run(self.load().Agent("payer", server.url, *(tools or [pay])).run("Go"))

    async def _run(self, call):
        with self.nodes.begin(call.instance.name, {"input": call["prompt"]}, kind="agent") as node:
            self.nodes.expect_tools(call.instance.tools)
            node.result = await call.proceed()
            return node.result

    async def _call_tool(self, call):
        tool = None
        with self.framework.guard:
            name = call["function"].renamed if self.is_broken else call["function"].__name__
            tool = ToolCall(name, call["arguments"], call["call_id"], call["function"])
        return await self.nodes.run_tool_async(tool, call.proceed)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    made = Toy(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "FRAMEWORKS", (made.framework,))
    monkeypatch.setattr(base, "_misfits", set())
    forget_warnings()
    PAID.clear()
    return made


def ask_to_pay(server, *invoices):
    """Have the model ask for these payments in one reply, and then finish."""
    functions = [{"name": "pay", "arguments": json.dumps({"invoice": invoice})} for invoice in invoices]
    asked = [{"id": f"call_{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    server.turns += [
        Verbatim(completion({"tool_calls": asked}, "tool_calls")),
        Verbatim(completion({"content": "Done"})),
    ]


def record(program, logs, **options):
    with agentic.instrument(**options):
        assert program() == "Done"
    assert agentic.flush(30)
    (path,) = saved(logs)
    return path


def paths(path):
    return [node.path for node in agentic.load(path).walk()]


@pytest.mark.parametrize("is_imported_first", [True, False])
def test_a_framework_is_traced_whenever_it_is_imported_and_is_restored_afterwards(is_imported_first, toy, server, logs):
    if is_imported_first:
        toy.load()
    ask_to_pay(server, 1)
    assert paths(record(lambda: toy.run(server), logs)) == ["payer", "payer/pay_0"]
    agent = toy.load().agent
    assert {type(each).__name__ for each in (agent.call_tool, vars(agent.Agent)["run"])} == {"function"}


@pytest.mark.parametrize(
    ("tools", "why"),
    [
        (TOOLS.replace("call_id", "identifier"), "call_tool has no parameter 'call_id'"),
        (TOOLS.replace("async def", "def").replace("await ", ""), "call_tool is not async"),
        (None, "it has no module"),
    ],
    ids=["a parameter", "not async", "a module"],
)
def test_a_version_that_does_not_fit_gives_one_warning_and_no_node_and_reruns_stop(
    tools, why, toy, server, logs, warnings
):
    if tools is None:
        (toy.folder / "tools.py").rename(toy.folder / "moved.py")
        toy.write("agent", AGENT.replace("from .tools", "from .moved"))
    else:
        toy.write("tools", tools)
    main = agentic_function(lambda: toy.run(server), name="main")
    ask_to_pay(server, 1)
    path = record(main, logs)
    assert paths(path) == ["main"]
    assert type(vars(toy.load().Agent)["run"]).__name__ == "function"
    with pytest.raises(ReplayError, match="it would really run"), replay(path):
        main()
    with pytest.raises(agentic.RecoveryError, match="no decorated function stands for it"), agentic.recover(path):
        main()
    (warning,) = warnings()
    assert "this version of toy-agents can't be traced" in warning and why in warning
    assert PAID == [1]


def test_a_tool_that_ran_unseen_after_a_hook_had_failed_is_not_run_again(toy, server, logs, warnings):
    toy.is_broken = True
    ask_to_pay(server, 1)
    path = record(lambda: toy.run(server), logs)
    assert paths(path) == ["payer"]
    assert len(warnings()) == 1
    toy.is_broken = False
    base._misfits.clear()  # noqa: SLF001 (as in a process with a version that fits)
    with pytest.raises(agentic.RecoveryError, match="no decorated function stands for it"), agentic.recover(path):
        toy.run(server)
    assert PAID == [1]


def test_an_applications_module_with_a_frameworks_name_gives_no_warning(toy, tmp_path, warnings):
    toy.folder.rename(tmp_path / "elsewhere")
    Path(f"{toy.module}.py").write_text("ANSWER = 1")
    with agentic.instrument():
        assert toy.load().ANSWER == 1
    assert warnings() == []


def test_exclude_says_what_it_takes(toy):
    with pytest.raises(ValueError, match=r"exclude names 'toys', which is no framework.*Those are toy-agents"):
        agentic.instrument(exclude=["toys"])
    with pytest.raises(TypeError, match="exclude must be a list of names"):
        agentic.instrument(exclude="toy-agents")
    assert not toy.framework.is_on


def test_no_other_call_of_instrument_brings_an_excluded_framework_back(toy):
    with agentic.instrument():
        with agentic.instrument(exclude=["Toy_Agents"]), agentic.instrument():
            assert not toy.framework.is_on
        assert toy.framework.is_on


@pytest.mark.parametrize("saved_as", ["excluded", "format 2"])
def test_a_run_that_was_saved_without_the_nodes_replays_and_recovers(saved_as, toy, server, logs):
    decorated = agentic_function(pay, kind="tool")
    main = agentic_function(lambda: toy.run(server, decorated), name="main")
    ask_to_pay(server, 1)
    path = record(main, logs, exclude=["toy-agents"])
    if saved_as == "format 2":
        path.write_text(path.read_text().replace('"format":3', '"format":2'))
        assert agentic.load(path).record.format == 2
    with agentic.instrument():
        with capture() as got, replay(path):
            assert main() == "Done"
        with agentic.recover(path):
            assert main() == "Done"
    assert [node.path for node in got.runs[0].walk()] == ["main", "main/pay_0"]
    assert agentic.flush(30)
    (recovery,) = set(saved(logs)) - {path}
    assert agentic.load(recovery).record.run.frameworks == []
    assert (PAID, len(server.requests)) == ([1], 2)


def test_a_rerun_stops_if_the_program_now_excludes_a_framework_that_the_run_has(toy, server, logs):
    main = agentic_function(lambda: toy.run(server), name="main")
    ask_to_pay(server, 1)
    path = record(main, logs)
    with agentic.instrument(exclude=["toy-agents"]):
        with pytest.raises(ReplayError, match="toy-agents, which isn't traced now"), replay(path):
            main()
        with pytest.raises(agentic.RecoveryError, match="toy-agents, which isn't traced now"), agentic.recover(path):
            main()
    assert (PAID, len(server.requests)) == ([1], 2)


def test_a_stop_lets_a_tool_that_is_at_work_finish(toy, server, logs):
    async def pay(invoice):
        await asyncio.sleep(0.05)
        if not PAID:
            raise asyncio.CancelledError
        PAID.append(invoice)

    ask_to_pay(server, 1, 2)
    with agentic.instrument(), pytest.raises(asyncio.CancelledError):
        toy.run(server, pay)
    assert agentic.flush(30)
    PAID.append("the bank is up")
    with pytest.raises(agentic.RecoveryError, match="pay_1"), agentic.recover(*saved(logs), rerun=["payer/pay_0"]):
        toy.run(server, pay)
    assert PAID == ["the bank is up", 1]


def test_a_decorated_tool_that_calls_itself_has_one_node_for_each_call(toy, server, logs):
    @agentic_function
    async def pay(invoice):
        return await pay(invoice - 1) if invoice else "paid"

    ask_to_pay(server, 1)
    assert paths(record(lambda: toy.run(server, pay), logs)) == ["payer", "payer/pay_0", "payer/pay_0/pay_0"]


def test_a_call_that_two_integrations_see_is_one_node_with_the_failure_that_either_saw(toy, logs):
    client = Framework(name="client", module="none", tested_versions=(), hooks=[]).nodes
    inner = ToolCall("pay", {"invoice": 1}, failure=lambda result: result.get("error"))

    def send():
        PAID.append(1)
        return {"error": "declined"}

    def program():
        outer = ToolCall("bank_pay", '{"invoice": 1}', "call_1", runs_through="client")
        return toy.nodes.run_tool(outer, lambda: [client.run_tool(inner, send)])

    with agentic.instrument():
        assert program() == [{"error": "declined"}]
    assert agentic.flush(30)
    root = agentic.load(*saved(logs))
    assert (root.name, root.status, root.error, root.children) == ("bank_pay", "error", "declined", [])
    with replay(*saved(logs)):
        assert program() == [{"error": "declined"}]
    assert PAID == [1]


def test_callbacks_in_other_contexts_make_a_tree_with_safe_names(toy):
    with capture() as got:
        graph = contextvars.Context().run(toy.nodes.begin, "a/b\n", kind="agent")
        step = contextvars.Context().run(
            lambda: toy.nodes.begin("use hunter2-x9", {"password": "hunter2-x9"}, parent=graph)
        )
        with step.current():
            agentic_function(lambda: None, name="inside")()
        contextvars.Context().run(step.end, "result")
        graph.end(error=KeyError("gone"))
    (root,) = got.runs
    assert [(node.name, node.status) for node in root.walk()] == [
        ("a_b ", "error"),
        ("use [redacted]", "success"),
        ("inside", "success"),
    ]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_stream_is_its_node_wherever_it_is_read_and_gives_a_replays_error_back(is_async, toy, logs):
    def events(invoice):
        try:
            yield toy.nodes.run_tool(ToolCall("pay", {"invoice": invoice}), lambda: PAID.append(invoice) or "paid")
        except Exception as error:
            yield f"the model is told {error}"

    async def async_events(invoice):
        for event in events(invoice):
            yield event

    async def read(stream):
        return [event async for event in stream]

    def program(invoice):
        node = toy.nodes.begin("graph", kind="agent")
        stream = node.stream(
            (async_events if is_async else events)(invoice), lambda event: setattr(node, "result", event)
        )
        assert agentic.current() is None
        return asyncio.run(read(stream)) if is_async else list(stream)

    with agentic.instrument():
        assert program(1) == ["paid"]
    assert agentic.flush(30)
    (path,) = saved(logs)
    assert (paths(path), agentic.load(path).output) == (["graph", "graph/pay_0"], "paid")
    with pytest.raises(ReplayError), replay(path):
        with pytest.raises(ReplayError, match="the arguments differ"):
            program(2)
        PAID.append("the program got the error itself")
    assert PAID == [1, "the program got the error itself"]
