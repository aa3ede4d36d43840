"""In a rerun, each answer to LangGraph's `interrupt()` goes to the question that it was given for."""

import contextlib
import threading
import uuid

import pytest

import agentic
from agentic import RecoveryError, agentic_function
from agentic.testing import ReplayError, capture, fork, replay
from support import saved
from support.effects import EFFECTS, effect

pytestmark = pytest.mark.frameworks
ANSWERS = {"refund?": "yes", "close?": "no", "amount?": 50, "account?": {"number": 9988}}
ASKED = []
CRASH_AT = []


class Crash(Exception):
    pass


@pytest.fixture(autouse=True, params=["decorated", "instrumented"])
def tools(request, monkeypatch):
    """Makes the functions below tools: ours without `instrument()`, or LangChain's with it."""
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    from langchain_core.tools import tool

    def as_tool(function):
        if request.param == "decorated":
            return agentic_function(function, kind="tool")
        made = tool(function, description="A tool.")
        return lambda: made.invoke({})

    for function in (refund, close, transfer, pay, delegate, charge):
        monkeypatch.setitem(globals(), function.__name__, as_tool(function))
    for notes in (EFFECTS, ASKED, CRASH_AT):
        notes.clear()
    with agentic.instrument() if request.param == "instrumented" else contextlib.nullcontext():
        yield


def reach(point):
    if point in CRASH_AT:
        CRASH_AT.clear()
        raise Crash


def ask(question):
    from langgraph.types import interrupt

    return interrupt(question)


def graph_of(*nodes, checkpointer=None):
    from langgraph.graph import START, StateGraph

    steps = [(node.__name__, lambda state, node=node: {"result": node()}) for node in nodes]
    return StateGraph(dict).add_sequence(steps).add_edge(START, steps[0][0]).compile(checkpointer=checkpointer)


def refund():
    if ask("refund?") != "yes":
        return "declined"
    receipt = effect("refund")
    reach("in refund")
    return receipt


def close():
    return effect("close") if ask("close?") == "yes" else "declined"


def transfer():
    return effect("transfer", ask("amount?"), ask("account?"))


def pay():
    return effect("pay")


def delegate():
    def paying():
        return pay()

    def refunding():
        return refund()

    return graph_of(paying, refunding).invoke({})["result"]


def charge():
    from langgraph.func import task

    return task(lambda: effect("charge"), name="charging")().result()


def inner_task():
    from langgraph.func import task

    receipts = [charge(), task(lambda: effect("mail"), name="charging")().result()]
    reach("between")
    return [*receipts, close()]


def two_tools():
    first = refund()
    reach("between")
    return [first, close()]


def two_questions():
    return transfer()


def inner_graph():
    first = delegate()
    reach("between")
    return [first, close()]


def only_inner_graph():
    return delegate()


def converse(node, by_id=False, **other_answers):
    """Run a graph of one node, and answer each question that it asks."""
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    ASKED.clear()
    graph = graph_of(node, checkpointer=InMemorySaver())

    def answer_all():
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        by_their_ids = {}
        state = graph.invoke({}, config)
        while "__interrupt__" in state:
            (question,) = state["__interrupt__"]
            reach(question.value)
            ASKED.append(question.value)
            assert by_their_ids.setdefault(question.id, question.value) == question.value
            assert len(ASKED) < 5
            answer = other_answers.get(question.value.rstrip("?"), ANSWERS[question.value])
            state = graph.invoke(Command(resume={question.id: answer} if by_id else answer), config)
        reach("end")
        return state["result"]

    return agentic_function(answer_all)()


def crashed(logs, point, node, by_id=False):
    CRASH_AT.append(point)
    with pytest.raises(Crash):
        converse(node, by_id)
    return saved(logs)[0]


def outcome(node, by_id=False):
    return converse(node, by_id), ASKED.copy(), EFFECTS.copy()


def unbroken(node, by_id=False):
    """The outcome of a run that isn't saved. LangGraph runs a node anew for each answer, so a tool may run twice."""
    with capture():
        found = outcome(node, by_id)
    assert "close" not in EFFECTS
    EFFECTS.clear()
    return found


both_ways = pytest.mark.parametrize("by_id", [False, True], ids=["in order", "by id"])


@both_ways
@pytest.mark.parametrize(
    ("node", "point"),
    [
        *((two_tools, point) for point in ("refund?", "between", "close?", "end")),
        *((two_questions, point) for point in ("amount?", "account?", "end")),
        (inner_graph, "end"),
    ],
)
def test_a_recovery_asks_and_does_what_an_unbroken_run_does(node, point, by_id, logs):
    expected = unbroken(node, by_id)
    with agentic.recover(crashed(logs, point, node, by_id)):
        assert outcome(node, by_id) == expected


@both_ways
@pytest.mark.parametrize("node", [two_tools, two_questions, inner_graph])
@pytest.mark.parametrize("rerun", [replay, fork])
def test_a_rerun_asks_the_same_questions_and_runs_no_tool(rerun, node, by_id, logs):
    expected = outcome(node, by_id)
    with rerun(saved(logs)[0]):
        assert outcome(node, by_id) == expected


def test_a_forks_own_run_replays_with_the_same_questions(logs):
    expected = outcome(two_questions, by_id=True)
    (first,) = saved(logs)
    with fork(first):
        converse(two_questions, by_id=True)
    with replay(*(set(saved(logs)) - {first})):
        assert outcome(two_questions, by_id=True) == expected


@pytest.mark.parametrize("node", [two_tools, only_inner_graph])
@pytest.mark.parametrize(
    ("rerun", "error"), [(replay, ReplayError), (fork, ReplayError), (agentic.recover, RecoveryError)]
)
def test_another_answer_stops_a_rerun(rerun, error, node, logs):
    path = crashed(logs, "end", node)
    effects = EFFECTS.copy()
    with pytest.raises(error, match=r"<answer|would start anew"), rerun(path):
        converse(node, refund="no")
    assert effects == EFFECTS


def test_a_tool_whose_result_is_given_takes_its_answer(logs):
    expected = unbroken(two_tools)
    path = crashed(logs, "in refund", two_tools)
    (failed,) = [node for node in agentic.load(path).walk() if node.name == "refund" and node.status == "error"]
    with agentic.recover(path, results={failed.path: "receipt 1"}):
        assert outcome(two_tools) == expected


@both_ways
def test_a_graph_that_was_left_paused_inside_a_tool_goes_on_once_the_tool_is_named(by_id, logs):
    expected = unbroken(inner_graph, by_id)
    path = crashed(logs, "refund?", inner_graph, by_id)
    with pytest.raises(RecoveryError, match="it ran a graph or a task and was paused"), agentic.recover(path):
        converse(inner_graph, by_id)
    assert EFFECTS == ["pay"]
    with agentic.recover(path, rerun=["delegate"]):
        assert outcome(inner_graph, by_id) == expected


@both_ways
@pytest.mark.parametrize("point", ["between", "close?"])
def test_a_graph_that_had_ended_inside_a_tool_is_not_started_anew_after_a_later_pause(point, by_id, logs):
    expected = unbroken(inner_graph, by_id)
    path = crashed(logs, point, inner_graph, by_id)
    with pytest.raises(RecoveryError, match="would start anew") as stop, agentic.recover(path):
        converse(inner_graph, by_id)
    with agentic.recover(path, results={str(stop.value).split()[0]: "receipt 2"}):
        assert outcome(inner_graph, by_id) == expected


def test_a_task_that_had_ended_inside_a_tool_is_not_run_again_after_a_later_pause(logs):
    path = crashed(logs, "close?", inner_task)
    with pytest.raises(RecoveryError, match="would start anew") as stop, agentic.recover(path):
        converse(inner_task)
    EFFECTS.clear()
    with agentic.recover(path, results={str(stop.value).split()[0]: "charged"}):
        assert converse(inner_task) == ["charged", "receipt 1", "declined"]
    assert EFFECTS == ["mail"]  # it is no tool, so a recovery runs it, once


def test_no_file_lets_anyone_test_guesses_at_a_password_that_is_an_answer(logs):
    converse(two_questions, amount="hunter22")
    *_, last = (node for node in agentic.load(*saved(logs)).walk() if node.name == "transfer")
    assert last.record.digests["<answer 1>"].startswith("sealed:")


def test_saving_a_tasks_result_is_no_work_that_its_tool_has_left_running(logs):
    from langgraph.checkpoint.memory import InMemorySaver

    has_ended = threading.Event()

    class SlowSaver(InMemorySaver):
        def put_writes(self, *args, **kwargs):
            assert has_ended.wait(60)
            return super().put_writes(*args, **kwargs)

    def charging_once():
        charge()
        has_ended.set()

    graph = graph_of(charging_once, checkpointer=SlowSaver())
    agentic_function(lambda: graph.invoke({}, {"configurable": {"thread_id": "1"}}))()
    (tool,) = (node for node in agentic.load(*saved(logs)).walk() if node.kind == "tool")
    assert not tool.record.left_running
