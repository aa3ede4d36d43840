"""The OpenAI Agents SDK's computer, shell, patch and custom tools under `instrument()`."""

import asyncio
import json
import signal
import subprocess
import sys

import pytest
from frameworks.in_process import in_turn, record, replayed, shape
from frameworks.stacks_model import calls, says
from frameworks.test_openai_agents import each_way, run, start
from frameworks.worker import clean_environment

import agentic
from agentic import agentic_function
from agentic._integrations.frameworks import base
from agentic._runtime.intercept import InterceptorError
from agentic.testing import ReplayError, fork, replay
from support import REPO, saved, text_in
from support.pictures import encoded, media_in, png

pytestmark = pytest.mark.frameworks

CLICK = {"type": "click", "x": 1, "y": 2, "button": "left"}
EXEC = {"type": "exec", "command": ["pwd"], "env": {}}
CREATE = {"type": "create_file", "path": "a.txt", "diff": "+a"}
DELETE = {"type": "delete_file", "path": "b.txt"}
ITEMS = {
    "computer": {"type": "computer_call", "actions": [CLICK], "pending_safety_checks": []},
    "shell": {"type": "shell_call", "action": {"commands": ["ls"]}},
    "local_shell": {"type": "local_shell_call", "action": EXEC},
    "patch": {"type": "apply_patch_call", "operation": CREATE},
    "custom": {"type": "custom_tool_call", "name": "sql", "input": "select 3"},
}
NAMES = {"computer": "computer", "shell": "terminal", "local_shell": "local_shell", "patch": "edit", "custom": "sql"}
each_kind = pytest.mark.parametrize("kind", ITEMS)


@pytest.fixture
def sdk(model):
    import agents

    agents.set_tracing_disabled(True)
    return agents


@pytest.fixture
def local(sdk):
    from frameworks import local_tools

    return local_tools


def asks(kind, call_id=None, **changes):
    """The parts of a reply that calls one local tool."""
    call_id = call_id or f"call_{kind}"
    item = {**ITEMS[kind], "id": f"item_{call_id}", "call_id": call_id, "status": "completed", **changes}
    return [{"type": "other", "value": item}]


def once(parts):
    """A model that gives this reply to a conversation's first request, and a text to any other."""
    return lambda request: parts if len(request["input"]) == 1 else says("Done")


def outcome(program):
    """A program's answer, or the message of the error that a tool ends it with."""
    try:
        return program()
    except PermissionError as error:
        return str(error)


@each_way
def test_each_local_tool_is_a_node_of_its_agent_and_is_answered_in_a_replay(way, sdk, local, model, logs):
    def program():
        return run(way, local.agent().clone(name="triage", tools=[], handoffs=[local.agent()]))

    model.reply = in_turn(calls("transfer_to_operator", {}), *map(asks, ITEMS), "Done")
    _, path = record(program, logs)
    assert shape(path) == [
        ("triage", "agent", "success", 1),
        ("triage/transfer_to_operator_0", "function", "success", 0),
        ("triage/operator_0", "agent", "success", 6),
        *((f"triage/operator_0/{name}_0", "tool", "success", 0) for name in NAMES.values()),
    ]
    nodes = agentic.load(path).children[1].children
    assert [(node.record.tool_call_id, node.params) for node in nodes] == [
        ("call_computer", {"actions": [CLICK]}),
        ("call_shell", {"commands": ["ls"]}),
        ("call_local_shell", EXEC),
        ("call_patch", CREATE),
        ("call_custom", {"input": "select 3"}),
    ]
    screenshot, listing, *others = (node.output for node in nodes)
    assert screenshot.startswith("<image/png as base64: ")
    assert listing["output"][0]["stdout"] == "a.txt"
    assert others == ["/home", {"status": "completed", "output": "made a.txt"}, 3]
    assert media_in(path.parent) == {png(1)}
    assert encoded(png(1)) not in path.read_text()
    assert replayed(program, path, model) == "Done"
    assert local.effects() == list(ITEMS)


@each_kind
@pytest.mark.parametrize("way", ["sync", "streamed"])
def test_a_failing_tool_has_its_own_exception_and_the_program_goes_on_as_without_us(
    kind, way, local, model, logs, monkeypatch
):
    def program():
        return outcome(lambda: run(way, local.agent()))

    monkeypatch.setattr(local, "FAILS", True)
    model.reply = once(asks(kind))
    untraced = program()
    untraced_requests = model.requests[:]
    model.requests.clear()
    answer, path = record(program, logs)
    assert (answer, model.requests) == (untraced, untraced_requests)
    (node,) = agentic.load(path).children
    assert (node.status, node.error_type, node.error) == ("error", "PermissionError", f"no {kind} today")
    assert replayed(program, path, model) == answer
    assert local.effects() == [kind, kind]


@each_way
def test_the_model_and_the_users_callbacks_get_the_same_as_without_us(way, sdk, local, model, logs):
    seen = []

    class Watching:
        async def on_tool_start(self, context, agent, tool):
            seen.append((id(tool), getattr(tool, "executor", None), getattr(tool, "editor", None)))

        async def on_tool_end(self, context, agent, tool, result):
            seen.append((id(tool), getattr(tool, "on_invoke_tool", None), result))

    class RunHooks(Watching, sdk.RunHooks):
        pass

    class AgentHooks(Watching, sdk.AgentHooks):
        pass

    tools = local.tools()
    for kind in ("computer", "patch", "custom"):
        tools[kind].custom_data_extractor = lambda data: seen.append(id(data.tool))

    def program():
        seen.clear()
        tools["computer"].computer.clicks = 0
        model.reply = in_turn(*map(asks, ITEMS), "Done")
        run(way, local.agent(*tools.values(), hooks=AgentHooks()), hooks=RunHooks())
        return seen[:], model.requests[-1]

    untraced = program()
    assert len(seen) == 23
    assert record(program, logs)[0] == untraced


def test_each_operation_of_a_patch_is_a_node_and_one_that_reports_failure_has_failed(local, model, logs):
    def program():
        return run("async", local.agent())

    model.reply = once(asks("custom", name="apply_patch", input=json.dumps({"operations": [CREATE, DELETE]})))
    _, path = record(program, logs)
    nodes = agentic.load(path).children
    assert [(node.name, node.record.tool_call_id, node.params, node.error) for node in nodes] == [
        ("edit", "call_custom", CREATE, ""),
        ("edit", "call_custom", DELETE, "b.txt is in use"),
    ]
    assert model.requests[-1]["input"][-1]["status"] == "failed"
    assert replayed(program, path, model) == "Done"
    assert local.effects() == ["patch", "delete"]


def test_the_same_click_twice_is_answered_with_each_screenshot_in_turn(local, model, logs):
    def program():
        return run("async", local.agent())

    model.reply = in_turn(asks("computer", "one"), asks("computer", "two", actions=None, action=CLICK), "Done")
    _, path = record(program, logs)
    assert [node.params for node in agentic.load(path).children] == [{"actions": [CLICK]}] * 2
    assert media_in(path.parent) == {png(1), png(2)}
    assert replayed(program, path, model) == "Done"
    assert local.effects() == ["computer"] * 2


def test_the_tools_of_one_reply_are_siblings_and_are_answered(local, model, logs):
    def program():
        return run("async", local.agent())

    model.reply = once([part for kind in ITEMS for part in asks(kind)])
    _, path = record(program, logs)
    assert sorted(node.name for node in agentic.load(path).children) == sorted(NAMES.values())
    assert replayed(program, path, model) == "Done"
    assert sorted(local.effects()) == sorted(ITEMS)


@pytest.mark.parametrize("kind", ["shell", "patch", "custom"])
@pytest.mark.parametrize("is_approved", [True, False], ids=["approved", "rejected"])
def test_a_tool_that_needs_approval_has_a_node_only_if_it_runs(kind, is_approved, local, model, logs):
    @agentic_function
    async def desk():
        tool = local.tools()[kind]
        tool.needs_approval = True
        operator = local.agent(tool)
        paused = await start("async", operator)
        state = paused.to_state()
        (state.approve if is_approved else state.reject)(paused.interruptions[0])
        return (await start("streamed", operator, state)).final_output

    model.reply = once(asks(kind))
    _, path = record(lambda: asyncio.run(desk()), logs)
    paused, resumed = agentic.load(path).children
    assert (paused.children, [node.name for node in resumed.children]) == ([], [NAMES[kind]] * is_approved)
    assert replayed(lambda: asyncio.run(desk()), path, model) == "Done"
    assert local.effects() == [kind] * is_approved


@pytest.mark.parametrize("is_acknowledged", [True, False], ids=["acknowledged", "refused"])
def test_a_safety_check_decides_whether_a_click_runs(is_acknowledged, sdk, local, model, logs):
    checks = [{"id": "check", "code": "malicious_instructions", "message": "Look first"}]

    def program():
        tool = sdk.ComputerTool(lambda run_context: local.Screen(), on_safety_check=lambda data: is_acknowledged)
        try:
            return run("async", local.agent(tool))
        except sdk.UserError as error:
            return str(error)

    model.reply = once(asks("computer", pending_safety_checks=checks))
    answer, path = record(program, logs)
    assert model.requests[-1]["input"][-1].get("acknowledged_safety_checks") == (checks if is_acknowledged else None)
    assert [node.name for node in agentic.load(path).children] == ["computer"] * is_acknowledged
    assert replayed(program, path, model) == answer
    assert local.effects() == ["computer"] * is_acknowledged


@pytest.mark.parametrize("kind", ["shell", "custom"])
def test_a_decorated_function_is_one_node_and_what_it_redacts_is_not_saved(kind, sdk, local, model, logs):
    @agentic_function(redact=["request"])
    def execute(request):
        return "ran"

    @agentic_function(redact=["text"])
    def query(context, text):
        return "ran"

    tools = [sdk.ShellTool(execute, name="terminal"), sdk.CustomTool("sql", "", query)]
    changes = {"shell": {"action": {"commands": ["the-hidden-text"]}}, "custom": {"input": "the-hidden-text"}}
    model.reply = once(asks(kind, **changes[kind]))
    _, path = record(lambda: run("async", local.agent(*tools)), logs)
    assert shape(path)[1:] == [(f"operator/{NAMES[kind]}_0", "tool", "success", 0)]
    assert "the-hidden" not in text_in(logs)


def test_a_replay_stops_at_a_call_that_redact_has_masked_whole(sdk, local, model, logs):
    executor = agentic_function(lambda request: "ok", name="executor", kind="tool", redact=["request"])

    def program():
        return run("async", local.agent(sdk.ShellTool(executor)))

    model.reply = once(asks("shell"))
    _, path = record(program, logs)
    with pytest.raises(ReplayError, match="masked whole"):
        replayed(program, path, model)


def test_a_replay_makes_an_executors_change_to_the_context_again(sdk, local, model, logs):
    def execute(request):
        local.take_effect("shell")
        request.ctx_wrapper.context["history"] += request.data.action.commands
        return "ran"

    def program():
        context = {"history": []}
        run("async", local.agent(sdk.ShellTool(execute)), context=context)
        return context

    model.reply = once(asks("shell"))
    answer, path = record(program, logs)
    assert replayed(program, path, model) == answer == {"history": ["ls"]}
    assert local.effects() == ["shell"]


def test_a_real_command_is_answered_unless_its_executor_has_another_folder(sdk, local, model, logs):
    class Executor:
        def __init__(self, folder):
            self.folder = folder

        async def __call__(self, request):
            process = await asyncio.create_subprocess_shell(*request.data.action.commands, cwd=self.folder)
            return f"exit {await process.wait()}"

    def program(folder="."):
        return run("async", local.agent(sdk.ShellTool(Executor(folder))))

    model.reply = once(asks("shell", action={"commands": ["echo shell >> effects"]}))
    _, path = record(program, logs)
    assert replayed(program, path, model) == "Done"
    with pytest.raises(ReplayError, match=r"self\.folder"):
        replayed(lambda: program("./"), path, model)
    assert local.effects() == ["shell"]


def killed_at(point, model, logs):
    """Run the agent in a process that is killed at this point, and return the run's file."""
    environment = {**clean_environment(), **model.environment}
    environment["PYTHONPATH"] = f"{REPO}:{REPO / 'exporters'}:{REPO / 'tests'}"
    command = [sys.executable, "-m", "frameworks.local_tools", point, logs]
    done = subprocess.run(command, env=environment, capture_output=True, timeout=280)
    assert done.returncode == -signal.SIGKILL, done.stderr.decode()
    (path,) = saved(logs)
    return path


@each_kind
@pytest.mark.parametrize("point", ["before the tool", "after the tool"])
def test_a_run_that_is_killed_outside_its_tool_recovers_with_one_effect(kind, point, local, model, logs):
    model.reply = once(asks(kind))
    path = killed_at(point, model, logs)
    with agentic.recover(path):
        assert run("sync", local.agent()) == "Done"
    assert local.effects() == [kind]


@each_kind
def test_a_run_that_is_killed_in_its_tool_stops_a_recovery_until_it_is_given_the_result(kind, local, model, logs):
    model.reply = once(asks(kind))
    path = killed_at(f"in {kind}", model, logs)
    label = f"operator/{NAMES[kind]}_0"
    with pytest.raises(agentic.RecoveryError, match=f"{label} is in doubt"), agentic.recover(path):
        run("sync", local.agent())
    assert len(model.requests) == 1
    with agentic.recover(path, results={label: "given"}):
        assert run("sync", local.agent()) == "Done"
    assert "given" in json.dumps(model.requests[-1]["input"][-1])
    assert local.effects() == [kind]


@each_kind
@pytest.mark.parametrize("way", ["sync", "streamed"])
def test_a_fork_answers_refuses_stubs_or_runs_a_tool(kind, way, local, model, logs):
    def program(instructions):
        return run(way, local.agent(instructions=instructions))

    model.reply = once(asks(kind))
    _, path = record(lambda: program("Work."), logs)
    told = model.requests[-1]["input"][-1]
    with fork(path):
        assert program("Work well.") == "Done"
    assert (len(model.requests), model.requests[-1]["input"][-1]) == (4, told)

    other_arguments = {
        "computer": {"actions": [{**CLICK, "x": 9}]},
        "shell": {"action": {"commands": ["date"]}},
        "local_shell": {"action": {**EXEC, "command": ["date"]}},
        "patch": {"operation": {**CREATE, "path": "c.txt"}},
        "custom": {"input": "select 4"},
    }
    model.reply = once(asks(kind, **other_arguments[kind]))
    name = NAMES[kind]
    with pytest.raises(ReplayError, match=f"{name}_0: the saved run has no such call"), fork(path):
        program("Work more.")
    assert len(model.requests) == 5
    with fork(path, stubs={name: lambda **arguments: "stubbed"}):
        program("Work more.")
    assert "stubbed" in json.dumps(model.requests[-1]["input"][-1])
    assert local.effects() == [kind]
    with fork(path, live=[name]):
        program("Work more.")
    assert local.effects() == [kind, kind]


@each_kind
def test_a_fork_can_stub_a_tool_that_the_saved_run_never_called(kind, local, model, logs):
    model.reply = in_turn("Nothing to do")
    _, path = record(lambda: run("async", local.agent()), logs)
    model.reply = once(asks(kind))
    with fork(path, stubs={NAMES[kind]: lambda **arguments: "stubbed"}):
        assert run("async", local.agent(instructions="Work.")) == "Done"
    assert local.effects() == []


@each_kind
def test_a_run_that_was_saved_without_the_sdks_nodes_stops_each_rerun_until_the_tool_is_named(kind, local, model, logs):
    program = agentic_function(lambda: run("async", local.agent()), name="desk")
    model.reply = once(asks(kind))
    with agentic.instrument(exclude=["openai-agents"]):
        _, path = record(program, logs)
    assert shape(path) == [("desk", "function", "success", 2)]
    name = ITEMS[kind].get("name", ITEMS[kind]["type"])
    for block in (replay, fork, agentic.recover):
        with pytest.raises((ReplayError, agentic.RecoveryError), match="no decorated function stands"), block(path):
            program()
    assert local.effects() == [kind]
    for block in (replay(path, rerun=[name]), fork(path, live=[name]), agentic.recover(path, rerun=[name])):
        with block:
            assert program() == "Done"
    assert local.effects() == [kind] * 4
    assert agentic.flush(30)
    assert not any(agentic.load(each).children for each in saved(logs))


def test_an_sdk_that_runs_a_tool_in_another_way_gives_one_warning_and_is_left_alone(
    sdk, local, model, logs, monkeypatch, caplog
):
    from agents.run_internal.tool_actions import ApplyPatchAction

    async def execute(**arguments):
        raise NotImplementedError

    monkeypatch.setattr(ApplyPatchAction, "execute", execute)
    monkeypatch.setattr(base, "_misfits", set())
    model.reply = once(asks("shell"))
    _, path = record(agentic_function(lambda: run("async", local.agent()), name="desk"), logs)
    assert shape(path) == [("desk", "function", "success", 2)]
    assert len([message for message in caplog.messages if "doesn't read 'editor'" in message]) == 1
    assert local.effects() == ["shell"]
    assert sdk.ShellTool.__getattribute__ is object.__getattribute__


def test_a_replay_runs_no_command_once_the_sdks_request_cannot_be_read(local, model, logs, monkeypatch):
    from agents.run_internal import tool_actions

    def program():
        return run("async", local.agent())

    model.reply = once(asks("shell", "one") + asks("shell", "two"))
    _, path = record(program, logs)
    monkeypatch.setattr(tool_actions, "ShellCommandRequest", dict)
    monkeypatch.setattr(base, "_misfits", set())
    with pytest.raises(InterceptorError, match="openai-agents can't be traced"):
        replayed(program, path, model)
    assert local.effects() == ["shell"] * 2


def test_a_patch_is_answered_though_an_agent_with_no_editor_was_asked_for_one(sdk, local, model, logs):
    @agentic_function
    def desk():
        with pytest.raises(sdk.ModelBehaviorError):
            run("async", local.agent(local.tools()["shell"]))
        return run("async", local.agent())

    model.reply = in_turn(asks("patch"), calls("apply_patch", CREATE), "Done")
    _, path = record(desk, logs)
    with replay(path, rerun=["apply_patch_call"]):
        assert desk() == "Done"
    assert local.effects() == ["patch"]
