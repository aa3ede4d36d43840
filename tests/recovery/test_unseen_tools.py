"""A model's tools that have no decorator, another kind, or one dispatcher."""

import gc
import json

import pytest

import agentic
from agentic import RecoveryError, agentic_function, recover
from agentic.testing import ReplayError, replay
from support import saved
from support.effects import EFFECTS, effect, kill
from support.scripted import completion


@pytest.fixture(autouse=True)
def no_other_tests_functions():
    gc.collect()


def asking(*orders, name="pay_back"):
    calls = [
        {"id": f"call_{order}", "type": "function", "function": {"name": name, "arguments": f'{{"order": "{order}"}}'}}
        for order in orders
    ]
    return completion(None, tool_calls=calls)


def bare(order):
    return effect("refund", order)


def loop(client, run_tool, before=lambda call: None, after=lambda call: None, **request):
    """An agent whose tool calls go to `run_tool`."""
    request.setdefault("tools", [{"type": "function", "function": {"name": "pay_back", "parameters": {}}}])

    def main():
        messages = [{"role": "user", "content": "Refund."}]
        while (reply := ask(messages)).tool_calls:
            messages.append(reply.to_dict())
            for call in reply.tool_calls:
                before(call)
                result = run_tool(call)
                after(call)
                messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
        return reply.content

    def ask(messages):
        return client.chat.completions.create(model="m", messages=messages, **request).choices[0].message

    return agentic_function(main)


def arguments(call):
    return json.loads(call.function.arguments)


def calling(function):
    return lambda call: function(**arguments(call))


def kill_at(order):
    return lambda call: kill() if call.id == f"call_{order}" else None


def test_a_replay_stops_before_a_tool_that_has_no_decorator(record, client, scripted):
    scripted.scripts = [asking("A"), completion("Done")]
    agent = loop(client, calling(bare))
    path = record(agent)
    with pytest.raises(ReplayError, match=r"""main, model call 1: its reply asks for pay_back {"order":"A"}"""):  # noqa: SIM117
        with replay(path):
            agent()
    assert EFFECTS == ["refund A"]
    for options in ({"rerun": ["pay_back"]}, {"tools": "live"}):
        EFFECTS.clear()
        with replay(path, **options):
            assert (agent(), EFFECTS) == ("Done", ["refund A"])


def test_a_recovery_stops_before_it_and_goes_on_once_it_is_decorated_and_has_its_result(killed, client, scripted):
    scripted.scripts = [asking("A", "B"), completion("Done")]
    path = killed(loop(client, calling(bare), after=kill_at("A")))
    choices = {"results": {"main/pay_back_0": "receipt 1"}, "rerun": ["main/pay_back_1"]}
    for options in ({}, choices):
        with pytest.raises(RecoveryError, match=r"main/pay_back_0 is in doubt.*no decorated"), recover(path, **options):
            loop(client, calling(bare))()
    agent = loop(client, calling(agentic_function(bare, name="pay_back")))
    with pytest.raises(RecoveryError, match="main/pay_back_0 is in doubt"), recover(path):
        agent()
    for options in (choices, {}):
        with recover(path, **options):
            assert agent() == "Done"
    assert EFFECTS == ["refund A", "refund B"]


def test_a_changed_request_does_not_let_the_model_ask_for_it_again(killed, client, scripted):
    scripted.scripts = [asking("A"), asking("A")]
    path = killed(loop(client, calling(bare), after=kill_at("A")))
    with pytest.raises(RecoveryError, match="no decorated function"), recover(path):
        loop(client, calling(bare), temperature=1)()
    assert (EFFECTS, scripted.requests) == (["refund A"], 1)


def test_a_run_that_was_made_without_instrument_cannot_show_that_no_tool_ran(logs, client, scripted):
    scripted.scripts = [asking("A"), asking("A")]
    agent = loop(client, calling(bare), after=lambda call: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        agent()
    with pytest.raises(RecoveryError, match=r"offers a model the tools \['pay_back'\]"), recover(saved(logs)[0]):
        agent()
    with pytest.raises(RecoveryError, match="without instrument"), agentic.instrument(), recover(saved(logs)[0]):
        agent()
    assert (EFFECTS, scripted.requests) == (["refund A"], 1)


def by_name(**options):
    return calling(agentic_function(bare, name="pay_back", **options))


def dispatcher_of_name_and_arguments():
    dispatch = agentic_function(lambda name, given: bare(**given), name="dispatch")
    return lambda call: dispatch(call.function.name, arguments(call))


def dispatcher_of_json():
    dispatch = agentic_function(lambda name, text: bare(**json.loads(text)), name="dispatch", kind="tool")
    return lambda call: dispatch(call.function.name, call.function.arguments)


def dispatcher_of_calls():
    return agentic_function(lambda call: bare(**arguments(call)), name="dispatch")


def dispatcher_around_a_tool():
    inner = agentic_function(bare, name="pay_back", kind="tool")
    return agentic_function(lambda call: inner(**arguments(call)), name="dispatch")


WAYS = [
    by_name,
    lambda: by_name(kind="agent"),
    dispatcher_of_name_and_arguments,
    dispatcher_of_json,
    dispatcher_of_calls,
    dispatcher_around_a_tool,
]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("last", "ABC")
def test_a_decorated_function_that_answers_a_tool_call_is_a_tool(killed, logs, client, scripted, way, last):
    scripted.scripts = [asking("A", "B"), asking("C"), completion("Done")]
    guard = agentic_function(lambda call: True, name="allowed")
    agent = loop(client, way(), before=guard, after=kill_at(last))
    with recover(killed(agent)):
        assert agent() == "Done"
    with replay(saved(logs)[-1]):
        assert agent() == "Done"
    assert (EFFECTS, scripted.requests) == (["refund A", "refund B", "refund C"], 3)


def test_a_dispatcher_does_not_stand_for_a_tool_that_it_was_never_handed(killed, client, scripted):
    scripted.scripts = [asking("A", name="look"), asking("B")]
    dispatch = dispatcher_of_name_and_arguments()

    def run_tool(call):
        return dispatch(call) if call.function.name == "look" else bare(**arguments(call))

    agent = loop(client, run_tool, after=kill_at("B"))
    with pytest.raises(RecoveryError, match="main/pay_back_0 is in doubt"), recover(killed(agent)):
        agent()


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "wire"}}], ids=str)
def test_a_forced_tool_whose_result_is_reported_in_words_has_run(record, client, scripted, choice):
    scripted.scripts = [asking("A", name="wire")]

    def report(order):
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": f"wire gave {bare(order)}"}])

    agent = one_request(client, report, "wire", tool_choice=choice)
    with pytest.raises(ReplayError, match="no decorated function"), replay(record(agent)):
        agent()


def test_a_decorated_tool_that_had_not_started_just_runs(killed, client, scripted):
    scripted.scripts = [asking("A"), completion("Done")]
    agent = loop(client, by_name(), before=kill_at("A"))
    with recover(killed(agent)):
        assert (agent(), EFFECTS) == ("Done", ["refund A"])


def test_a_tool_that_a_framework_was_given_without_its_decorator_may_have_run(killed, client, scripted):
    scripted.scripts, registered = [asking("A")], {}

    def register(function):
        registered[function.__name__] = function
        return function

    @agentic_function(kind="tool")
    @register
    def pay_back(order):
        return bare(order)

    agent = loop(client, calling(lambda order: registered["pay_back"](order)), after=kill_at("A"))
    with pytest.raises(RecoveryError, match="main/pay_back_0 is in doubt"), recover(killed(agent)):
        agent()


@pytest.mark.parametrize(
    "helper",
    [lambda call: True, lambda call: None, arguments, lambda call: f"{call.function.name}({call.function.arguments})"],
    ids=["guard", "logger", "parser", "formatter"],
)
def test_a_function_that_only_looks_at_a_tool_call_does_not_stand_for_it(killed, client, scripted, helper):
    scripted.scripts = [asking("A"), asking("B")]
    agent = loop(client, calling(bare), before=agentic_function(helper), after=kill_at("B"))
    with pytest.raises(RecoveryError, match=r"main/pay_back_0: .*main/pay_back_1: "), recover(killed(agent)):
        agent()
    assert EFFECTS == ["refund A", "refund B"]


def test_a_tool_that_the_model_knows_by_another_name_is_answered(record, client, scripted):
    scripted.scripts = [asking("A"), completion("Done")]
    agent = loop(client, calling(agentic_function(bare, kind="tool")))
    with replay(record(agent)):
        assert (agent(), EFFECTS) == ("Done", ["refund A"])


def test_a_decorated_call_inside_a_bare_tool_does_not_stand_for_it(record, client, scripted):
    scripted.scripts = [asking("A"), completion("Done")]
    look_up = agentic_function(lambda order: "a kettle", kind="tool")
    agent = loop(client, calling(lambda order: look_up(order) and bare(order)))
    with pytest.raises(ReplayError, match="no decorated function"), replay(record(agent)):
        agent()


def test_a_tool_that_has_lost_its_decorator_does_not_run(record, client, scripted, monkeypatch):
    scripted.scripts = [asking("A"), completion("Done")]
    path = record(loop(client, by_name()))
    monkeypatch.setattr("agentic._tracing.registry._by_name", {})  # as in a new process
    for again, error in [(replay, ReplayError), (recover, RecoveryError)]:
        with pytest.raises(error, match="no decorated function is called pay_back"), again(path):
            loop(client, calling(bare))()
    assert EFFECTS == ["refund A"]


def test_tools_inside_a_recorded_tool_are_skipped_with_it(killed, client, scripted):
    scripted.scripts = [asking("A"), completion("Done")]
    delegate = agentic_function(lambda: loop(client, calling(bare))(), kind="tool")
    agent = agentic_function(lambda: (delegate(), kill(), effect("more"))[0])
    with recover(killed(agent)):
        assert (agent(), EFFECTS) == ("Done", ["refund A", "more"])


def one_request(client, then, name, **request):
    def main():
        tools = [{"type": "function", "function": {"name": name, "parameters": {}}}]
        reply = client.chat.completions.create(model="m", messages=[], tools=tools, **request).choices[0].message
        return then(**arguments(reply.tool_calls[0]))

    return agentic_function(main)


@pytest.mark.parametrize(
    ("name", "choice"),
    [
        ("extract", {"type": "function", "function": {"name": "extract"}}),
        ("Order", "required"),
        ("final_result", "auto"),
    ],
)
def test_structured_output_is_no_effect(killed, client, scripted, name, choice):
    scripted.scripts = [asking("A", name=name)]
    pay = agentic_function(bare, kind="tool")
    agent = one_request(client, lambda order: (pay(order), kill())[0], name, tool_choice=choice)
    path = killed(agent)
    for again in (replay, recover):
        with again(path):
            assert (agent(), EFFECTS) == ("receipt 1", ["refund A"])


def test_a_tool_whose_result_the_model_was_never_told_may_have_run(record, client, scripted):
    scripted.scripts = [asking("A")]
    namesake = agentic_function(bare, name="pay_back")  # noqa: F841
    agent = one_request(client, bare, "pay_back")
    with pytest.raises(ReplayError, match="no decorated function"), replay(record(agent)):
        agent()


def test_a_forced_tool_with_a_kill_right_after_it_may_have_run(killed, client, scripted):
    scripted.scripts = [asking("A", name="wire")]
    agent = one_request(client, lambda order: (bare(order), kill()), "wire", tool_choice={"name": "wire"})
    with pytest.raises(RecoveryError, match="main/wire_0 is in doubt"), recover(killed(agent)):
        agent()
