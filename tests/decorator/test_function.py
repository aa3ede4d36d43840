import asyncio
import dataclasses
import time

import pytest

import agentic
from agentic import Context, agentic_function


@agentic_function
def click(element, times=1):
    """Click an element."""
    if element == "broken":
        raise RuntimeError("element not interactable")
    return f"clicked {element}"


@agentic_function()
def navigate(*elements):
    return [click(element) for element in elements]


def test_calls_form_a_tree_with_numbered_paths():
    @agentic_function
    def login_flow():
        navigate("a", "b")
        click("c")
        navigate("d")

    login_flow()
    assert [node.path for node in login_flow.context.walk()] == [
        "login_flow",
        "login_flow/navigate_0",
        "login_flow/navigate_0/click_0",
        "login_flow/navigate_0/click_1",
        "login_flow/click_0",
        "login_flow/navigate_1",
        "login_flow/navigate_1/click_0",
    ]


def test_a_node_records_the_call():
    before = time.time()
    element = ["real object"]
    click(element)
    node = click.context
    assert (node.name, node.prompt, node.status, node.error) == ("click", "Click an element.", "success", "")
    assert node.params == {"element": element, "times": 1}
    assert node.params["element"] is element
    assert (node.output, node.raw_reply, node.parent) == ("clicked ['real object']", None, None)
    assert before - 0.001 <= node.start_time <= node.end_time <= time.time() + 0.001


def test_context_is_the_last_finished_root_call_even_a_failed_one():
    @agentic_function
    def step(fail):
        if fail:
            raise KeyError()

    assert step.context is None
    with pytest.raises(KeyError):
        step(True)
    failed = step.context
    assert (failed.status, failed.error) == ("error", "KeyError")
    agentic_function(lambda: step(False))()
    assert step.context is failed


def test_async_calls_nest_through_tasks_and_threads():
    @agentic_function
    async def fetch(n):
        return await asyncio.to_thread(click, n)

    @agentic_function
    async def main():
        return await asyncio.gather(fetch(0), fetch(1))

    assert asyncio.run(main()) == ["clicked 0", "clicked 1"]
    assert [child.children[0].params["element"] for child in main.context.children] == [0, 1]


def test_current_is_the_running_node():
    @agentic_function
    def look():
        node = agentic.current()
        return node, node.status, node.duration_ms

    assert look() == (look.context, "running", 0.0)
    assert agentic.current() is None


def test_a_clock_set_back_makes_no_negative_duration(monkeypatch):
    @agentic_function
    def wait():
        time.sleep(0.002)
        monkeypatch.setattr(time, "time", lambda: 1000.0)

    wait()
    assert wait.context.duration_ms > 0


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"render": "loud"}, "'summary', 'detail', 'result', 'silent'"),
        ({"summarize": {"sibling": 1}}, "'siblings'"),
        ({"summarize": {"level": "all"}}, "'detail'"),
        ({"summarize": {"depth": -2}}, "-1"),
        ({"summarize": {"include": "a/*"}}, "list of strings"),
        ({"summarize": 3}, "max_tokens"),
        ({"kind": "llm"}, "'tool'"),
        ({"redact": "password"}, "list of names"),
        ({"compress": "yes"}, "True or False"),
        ({"colour": 1}, "render, summarize"),
        ({"fn": "detail"}, "callable"),
    ],
)
def test_a_bad_option_fails_at_decoration_and_names_the_valid_ones(options, named):
    with pytest.raises((TypeError, ValueError), match=named):
        agentic_function(**options)


def test_a_context_can_be_built_by_hand():
    assert dataclasses.is_dataclass(Context)
    empty = Context()
    assert (empty.name, empty.params, empty.children, empty.status, empty.duration_ms) == ("", {}, [], "running", 0.0)
    root = Context(name="root")
    first = Context(name="x", parent=root, status="success", output=1, params={"password": "hunter22"})
    root.children.append(first)
    second = Context(name="x", parent=root)
    assert (first.path, second.path) == ("root/x_0", "root/x_1")
    assert '- root.x(password="[redacted]")\n        return 1' in second.summarize()
    root.save("hand.jsonl")
    assert agentic.load("hand.jsonl").tree() == root.tree() == "root …\n  x ✓ 0ms → 1"
