"""LangChain's and LangGraph's agents, graphs, tools and chains are in the tree, and are rerun, with no decorator."""

import functools
import itertools
from contextlib import closing

import pytest
from frameworks import worker
from frameworks.langchain_programs import running

import agentic
from agentic._analysis.findings import find_all
from agentic.testing import ReplayError
from support import saved

pytestmark = pytest.mark.frameworks

ONE_AGENT = ["invoked", "awaited", "streamed", "streamed_async", "streamed_as_events", "with_callbacks"]
TREES = {
    **dict.fromkeys(ONE_AGENT, "main(clerk:agent(model* tools(pay:tool) tools(pay:tool) model*))"),
    "in_a_batch": "main(clerk:agent(model* tools(pay:tool) model*) clerk:agent(model* tools(pay:tool) model*))",
    "abandoned": "main*(clerk:agent(model* tools(pay:tool)))",
    "abandoned_async": "main*(clerk:agent(model* tools(pay:tool)))",
    "prebuilt": "main(react:agent(agent* tools(pay:tool) tools(pay:tool) agent*))",
    "with_middleware": (
        "main(clerk:agent(audit.before_model model* tools(pay!error) tools(pay:tool) audit.before_model model*))"
    ),
    "with_structured_output": "main(clerk:agent(model* tools(pay:tool) model*(Summary) model*(Summary)))",
    "with_tools_called_by_hand": "main(LangGraph:agent(think* tools(pay:tool pay:tool) think*))",
    "with_a_model_as_its_state": "main(LangGraph:agent(think* tools(pay:tool) think*))",
    "with_parallel_branches": "main(writers:agent(write* write* write* count))",
    "with_parallel_branches_async": "main(writers:agent(write* write* write* count))",
    "with_a_handoff": (
        "main(desk:agent(triage:agent(model* tools(transfer:tool)) payer:agent(model* tools(pay:tool) model*)))"
    ),
    "with_a_handoff_by_send": (
        "main(desk:agent(triage:agent(model* tools(transfer:tool)) payer:agent(model* tools(pay:tool) model*)))"
    ),
    "with_tools_that_write_their_messages": (
        "main(clerk:agent(model* tools(decline:tool!error) model* tools(reject:tool!error) model* tools(accept:tool) "
        "model*))"
    ),
    "with_retries": (
        "main(LangGraph:agent(fetch!error(flaky:tool!error) fetch(flaky:tool)) clerk:agent(model* tools(flaky:tool"
        " flaky:tool!error) model*))"
    ),
    "with_a_failing_node": "main(LangGraph:agent!error(divide!error))",
    "functional": "main(month_end:agent month_end:agent(settle*(pay:tool) settle*(pay:tool)))",
    "functional_async": "main(month_end:agent(settle(pay:tool ask*) settle(pay:tool ask*)))",
    "paused_in_a_tool": (
        "main(LangGraph:agent(think* tools!cancelled(approve:tool!cancelled)) LangGraph:agent(tools(approve:tool) "
        "think*))"
    ),
    "refused_by_a_person": (
        "main(clerk:agent(HumanInTheLoopMiddleware.after_model(pay!error) model* "
        "HumanInTheLoopMiddleware.after_model) clerk:agent(model* HumanInTheLoopMiddleware.after_model!cancelled))"
    ),
    "with_odd_tools": (
        "main(LangGraph:agent(think* tools(scan:tool) think* tools(lend:tool!error) think* tools(stamp:tool) "
        "think* tools(shout:tool) think* tools(pay!error) think* tools(invented!error) think*))"
    ),
    "with_odd_tools_async": (
        "main(LangGraph:agent(think* tools(scan:tool) think* tools(lend:tool!error) think* tools(stamp:tool) "
        "think* tools(shout:tool) think* tools(pay!error) think* tools(invented!error) think*))"
    ),
    "with_injected_arguments": (
        "main(by_argument:tool LangGraph:agent(think* tools(by_state:tool) think* tools(by_config:tool) think* "
        "tools(by_context:tool) think*))"
    ),
    "with_a_tool_that_changes_its_context": "main(clerk:agent(model* tools(add:tool) model* tools(add:tool) model*))",
    "with_decorated_functions": "main(LangGraph:agent(think* tools(pay:tool)))",
    "with_an_agent_inside_a_tool": (
        "main(clerk:agent(model* tools(delegate:tool(payer:agent(model* tools(pay:tool) model*))) model*))"
    ),
    "with_a_graph_as_a_tool": "main(clerk:agent(model* tools(billing:agent(settle(pay:tool))) model*))",
    "with_a_retriever_tool": "main(clerk:agent(model* tools(search:tool(Shelf:retriever)) model*))",
    "unnamed_chain": "main*(Shelf:retriever)",
    "named_chain": (
        "main(answer*(Shelf:retriever) answer*(Shelf:retriever) answer**(Shelf:retriever Shelf:retriever))"
    ),
    "named_chain_async": (
        "main(answer*(Shelf:retriever) answer*(Shelf:retriever) answer**(Shelf:retriever Shelf:retriever))"
    ),
    "calling_itself": "main(count_down:agent(count_down:agent(count_down:agent)))",
    "with_a_timeout_and_a_generator": "main(LangGraph:agent!error(spell* hang!cancelled))",
}
"""The `shape` of each program's run."""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program, and returns what it did and the files of its runs."""

    def run_program(name, how="traced", **options):
        folder = tmp_path_factory.mktemp("logs")
        return process.call(functools.partial(running.run, name, how, log_dir=folder, **options)), saved(folder)

    with closing(worker.Worker(())) as process:
        yield run_program


@pytest.fixture(scope="module")
def recorded(run):
    """Gives what a program did in a run that then crashed, and that run's file."""

    @functools.cache
    def record(name):
        ran, (path,) = run(name, "crashed")
        return ran, path

    return record


def shape(node):
    """A tree on one line. `*` is a model call, `:` comes before a kind, `!` before a status. Namesakes are sorted."""
    text = node.name + ("" if node.kind == "function" else f":{node.kind}") + "*" * len(node.llm_calls)
    if node.status != "success" and node.parent is not None:
        text += f"!{node.status}"
    children = []
    for _, namesakes in itertools.groupby(node.children, key=lambda child: child.name):
        children += sorted(map(shape, namesakes))  # they may have run in parallel
    return f"{text}({' '.join(children)})" if children else text


def named(path, name):
    return [node for node in agentic.load(path).walk() if node.name == name]


@pytest.mark.parametrize("name", TREES)
def test_the_tree_is_the_users_diagram(recorded, name):
    _, path = recorded(name)
    assert shape(agentic.load(path)) == TREES[name]


FINDINGS = {
    "with_middleware": ["tool_failure"],
    "with_retries": ["retry", "retry"],
    "with_odd_tools": ["tool_failure"] * 3,
    "with_odd_tools_async": ["tool_failure"] * 3,
    "with_tools_that_write_their_messages": ["tool_failure"] * 2,
}
"""Model-labelled: the rules that find trouble in a program's run. The other programs are sound."""


@pytest.mark.parametrize("name", TREES)
def test_only_a_program_with_trouble_has_findings(recorded, name):
    _, path = recorded(name)
    assert sorted(finding.rule for finding in find_all(agentic.load(path))) == FINDINGS.get(name, [])


@pytest.mark.parametrize("name", TREES)
def test_a_program_behaves_as_it_does_untraced(run, recorded, name):
    assert run(name, "bare")[0] == recorded(name)[0]


@pytest.mark.parametrize("how", ["replayed", "forked", "recovered"])
@pytest.mark.parametrize("name", TREES)
def test_a_rerun_gives_the_same_result_with_no_request_and_no_effect(run, recorded, name, how):
    first, path = recorded(name)
    assert run(name, how, path=path)[0] == running.Ran(first.result, effects=[], requests=0)


@pytest.mark.parametrize("name", ONE_AGENT)
def test_an_agent_starts_a_run_whose_result_is_its_last_state(run, name):
    _, (path,) = run(name, is_root=True)
    root = agentic.load(path)
    assert (root.name, root.kind, root.status) == ("clerk", "agent", "success")
    assert root.output["messages"][-1] == {"role": "ai", "content": "paid 1 | paid 2", "name": "clerk"}
    assert [node.output for node in root.walk() if node.name == "tools" and node.children[0].output == "paid 1"] == [
        {"messages": [{"role": "tool", "content": "paid 1", "name": "pay"}]}
    ]


@pytest.mark.parametrize("name", ["with_a_handoff", "with_tools_that_write_their_messages"])
def test_a_saved_result_answers_the_call_of_a_model_that_is_asked_again(run, recorded, name):
    first, path = recorded(name)
    ran, _ = run(name, "forked", path=path, args=["Be brief."])
    assert (ran.result, ran.effects) == (first.result, [])
    assert ran.requests > 0


def test_generated_message_ids_are_no_difference_in_an_agents_input_or_state(run):
    first, (path,) = run("with_message_ids_in_its_state", is_root=True)
    ran, _ = run("with_message_ids_in_its_state", "replayed", path=path, is_root=True)
    assert ran == running.Ran(first.result, effects=[], requests=0)


def test_the_ids_of_interrupts_are_not_among_a_resumed_graphs_arguments(run):
    _, (path,) = run("resumed_by_the_interrupts_id")
    assert named(path, "LangGraph")[1].params == {"resume": ["yes"]}


def test_a_tools_own_message_is_recorded_whole(recorded):
    _, path = recorded("with_tools_that_write_their_messages")
    assert (named(path, "decline")[0].error, named(path, "reject")[0].error) == ("declined", "rejected")
    accepted = named(path, "accept")[0].output
    assert (accepted["content"], accepted["additional_kwargs"], accepted["response_metadata"]) == ("accepted", {}, {})


def test_no_middleware_gets_round_a_budget(run):
    assert run("over_budget")[0] == running.Ran("the budget of 1 model call is used up", effects=[1], requests=1)


def test_secrets_in_a_config_or_a_context_are_masked_where_a_node_or_a_chain_repeats_them(run):
    ran, (path,) = run("with_secrets_for_nodes_and_chains")
    assert ran.result == ("Used plum-tree-4471 and pear-tree-9902", "Used lime-tree-1288")
    assert named(path, "connect")[0].output == {"messages": ["Used [redacted] and [redacted]"]}
    assert "-tree-" not in path.read_text() + path.with_suffix(".md").read_text()


def test_a_chain_starts_a_run(run):
    _, (path,) = run("unnamed_chain", is_root=True)
    root = agentic.load(path)
    assert shape(root) == "chain*(Shelf:retriever)"
    assert (root.params, root.output) == ({"input": "tea"}, "Heard tea About tea")


def test_a_streamed_chain_has_its_text_as_its_result(recorded):
    assert named(recorded("named_chain")[1], "answer")[1].output == "Heard milk About milk"


@pytest.mark.parametrize("name", ["with_odd_tools", "with_odd_tools_async"])
def test_a_tool_has_the_models_arguments_and_its_own_outcome(recorded, name):
    _, path = recorded(name)
    scan, lend, stamp, *others = [tools.children[0] for tools in named(path, "tools")]
    assert (scan.params, scan.output[0], scan.output[1]["page_content"]) == ({"page": 7}, "scanned", "Terms")
    assert (lend.params, lend.error) == ({"book": "Emma"}, "Emma is out")
    assert stamp.output == {"stamped": "L", "has_manager": True}
    assert all(node.record.tool_call_id for node in (scan, lend, stamp, *others))


def test_injected_arguments_are_not_the_models(recorded):
    root = agentic.load(recorded("with_injected_arguments")[1])
    assert [node.params for node in root.walk() if node.kind == "tool"] == [{"amount": 5}, {}, {}, {}]


@pytest.mark.parametrize("how", ["replayed", "recovered"])
@pytest.mark.parametrize("way", ["state", "context", "config", "argument"])
def test_a_rerun_stops_at_a_tool_whose_injected_argument_differs(run, way, how):
    _, (path,) = run("with_injected_arguments", "crashed")  # a run of its own, as a recovery adds to its chain
    ran, _ = run("with_injected_arguments", how, path=path, customer={way: "bob"})
    assert isinstance(ran.result, Exception)
    assert f"by_{way}" in str(ran.result)
    assert (ran.effects, ran.requests) == ([], 0)


def test_injected_secrets_are_masked_where_a_tool_repeats_them(run):
    ran, (path,) = run("with_injected_secrets")
    assert "pear-tree-9902 and plum-tree-4471" in ran.result[-1][1]
    assert named(path, "log_in")[0].error == "[redacted] and [redacted] are wrong"
    assert "-tree-" not in path.read_text() + path.with_suffix(".md").read_text()


@pytest.mark.parametrize("name", ["functional", "functional_async"])
def test_a_replays_error_comes_out_of_parallel_tasks(run, recorded, name):
    ran, _ = run(name, "replayed", path=recorded(name)[1], invoices=[1, 3])
    assert isinstance(ran.result, ReplayError)
    assert "the arguments differ" in str(ran.result)
    assert (ran.effects, ran.requests) == ([], 0)


def test_a_paused_graph_has_its_question_as_its_result(recorded):
    paused, resumed = named(recorded("paused_in_a_tool")[1], "LangGraph")
    assert paused.output["__interrupt__"] == [{"approve": 1}]
    assert resumed.params == {"resume": "yes"}


def test_a_task_has_its_arguments_by_name(recorded):
    tasks = named(recorded("functional")[1], "settle")
    assert sorted((node.params["invoice"], node.output) for node in tasks) == [(1, "Heard paid 1"), (2, "Heard paid 2")]


def test_the_file_of_a_growing_state_grows_in_step_with_it(run):
    sizes = [run("for_many_steps", args=[count])[1][0].stat().st_size for count in (40, 160)]
    assert sizes[1] < 4.5 * sizes[0]


def test_graphs_and_tools_are_left_out_apart(run):
    _, (path,) = run("invoked", exclude=["langgraph"])
    assert shape(agentic.load(path)) == "main**(pay:tool pay:tool)"
    _, (path,) = run("invoked", exclude=["langchain"])
    assert shape(agentic.load(path)) == "main(clerk:agent(model* tools tools model*))"
    ran, _ = run("invoked", "replayed", path=path, exclude=["langchain"])
    assert "would really run" in str(ran.result)
    assert ran.effects == []
