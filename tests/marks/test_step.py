"""A step is a call like any other."""

import asyncio
import gc
from contextlib import suppress

import pytest
from opentelemetry import trace

import agentic
from agentic import RecoveryError, Runtime, agentic_function, recover, step
from agentic.testing import ReplayError, capture, replay
from support import lines, saved

CANARY = "hunter2-hunter2"


@agentic_function
def leaf():
    return agentic.current().path


def paths(root):
    return [node.path for node in root.walk()]


def test_a_step_is_saved_with_its_params_its_output_and_its_place(logs):
    with step("plan", {"city": "Oslo", 1: 2}) as node:
        leaf()
        node.output = ["fly"]
    root = agentic.load(saved(logs)[0])
    assert (root.params, root.output, root.status) == ({"city": "Oslo", "1": 2}, ["fly"], "success")
    assert paths(root) == ["plan", "plan/leaf_0"]
    assert lines(saved(logs)[0])[0]["code"][1] == __file__
    assert agentic.current() is None


def test_a_step_has_a_span_of_its_kind():
    with capture() as got, step("outer"), step("search", {"q": 1}, kind="tool") as node:
        node.output = 2
    inner, outer = got.spans
    assert (inner.name, inner.parent.span_id) == ("execute_tool search", outer.context.span_id)
    assert inner.attributes["gen_ai.tool.call.result"] == "2"


class Pause(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "status"), [(KeyError("k"), "error"), (StopIteration(), "error"), (Pause(), "cancelled")]
)
def test_an_exception_passes_unchanged_and_sets_the_status(error, status):
    agentic.configure(control_flow=[Pause])
    with pytest.raises(type(error)) as caught, step("risky") as node:
        raise error
    assert (caught.value, node.status, agentic.current()) == (error, status, None)


def test_a_root_step_starts_a_run_of_its_own(logs):
    with step("outer") as outer, step("inner", root=True) as inner:
        pass
    assert (outer.children, inner.parent, len(saved(logs))) == ([], None, 2)
    assert inner.trace_id != outer.trace_id


def test_secrets_stay_out_of_a_steps_values_and_its_name(logs):
    with step(f"log in {CANARY}", {"pin": CANARY}, redact=["pin", "return"]) as node:
        node.output = "another-secret"
        with step(f"again {CANARY}"):
            pass
    written = "".join(path.name + path.read_text() for path in logs.glob("2*"))
    assert "hunter2" not in written
    assert "another-secret" not in written


def test_a_name_made_from_data_is_mended():
    with step("GET /a\n") as first, step("") as second, step("x" * 5000) as third:
        pass
    assert (first.name, second.name, len(third.name) < 250) == ("GET _a ", "step", True)


def test_a_mistake_in_the_code_is_refused_at_once():
    with pytest.raises(TypeError, match="step has no option 'rendr'"):
        step("a", rendr="silent")
    with pytest.raises(TypeError, match="params must be a dict"):
        step("a", [1])
    with pytest.raises(TypeError, match="use agentic_function"):
        step(leaf)
    with (once := step("a")), pytest.raises(RuntimeError, match="open already"), once:
        pass


def test_a_step_gives_a_model_its_context():
    asked = []
    with step("trip"):
        with step("book", {"city": "Oslo"}) as node:
            node.output = "seat 4A"
        with step("tell"):
            Runtime(lambda blocks, **options: asked.append(blocks[0]["text"]) or "ok").exec("Well?")
    assert "seat 4A" in asked[0]


def test_concurrent_steps_keep_their_own_children_and_can_be_cancelled():
    async def work(name, seconds):
        async with step(name):
            await asyncio.sleep(seconds)
            with step("inner"):
                await asyncio.sleep(0)
                return leaf()

    async def main():
        with step("main") as root:
            slow = asyncio.create_task(work("slow", 60))
            found = await asyncio.gather(work("a", 0), work("b", 0))
            slow.cancel()
            await asyncio.wait([slow])
        return found, root.children[0].status

    assert asyncio.run(main()) == (["main/a_0/inner_0/leaf_0", "main/b_0/inner_0/leaf_0"], "cancelled")


def numbers(name="reading"):
    with step(name):
        yield leaf()
        yield leaf()


def test_a_step_in_a_decorated_generator_has_none_of_its_readers_calls():
    with step("main"):
        found = [(inner, leaf()) for inner in agentic_function(numbers)()]
    assert found[1] == ("main/numbers_0/reading_0/leaf_1", "main/leaf_1")


def closed_inside_another_call():
    next(generator := numbers())
    with step("other") as other:
        generator.close()
        assert agentic.current() is other


def read_by_a_decorated_function():
    next(generator := numbers())
    agentic_function(list)(generator)


def interleaved():
    first, second = numbers("a"), numbers("b")
    next(first), next(second), list(first), list(second)


def abandoned():
    next(numbers())
    gc.collect()


@pytest.mark.parametrize("use", [closed_inside_another_call, read_by_a_decorated_function, interleaved, abandoned])
def test_a_step_in_a_plain_generator_leaves_nothing_behind_wherever_it_ends(use):
    use()
    assert (agentic.current(), trace.get_current_span()) == (None, trace.INVALID_SPAN)


def test_an_async_generator_that_the_loop_closes_leaves_its_reader_as_it_was():
    async def pieces():
        with step("streaming") as node:
            yield node

    async def main():
        with step("main"):
            async for node in pieces():  # noqa: B007
                break
            while node.status == "running":
                await asyncio.sleep(0)
            return node.status, leaf()

    assert asyncio.run(main()) == ("cancelled", "main/leaf_0")


BOOKKEEPING = ["done", "is_first", "path"]


class Shop:
    """Pays once in a decorated tool and once in a step, and then fails on its first run."""

    def __init__(self, logs, kind):
        self.done, self.kind, self.is_first = [], kind, True
        agentic.configure(durable=True)
        with suppress(OSError):
            self.order()
        self.path, self.is_first = saved(logs)[0], False

    @agentic_function(kind="tool")
    def pay(self):
        self.done.append("pay")

    @agentic_function
    def order(self):
        self.pay()
        with step("ship", kind=self.kind) as node:
            self.done.append("ship")
            node.output = "sent"
        if self.is_first:
            raise OSError("crash")


def test_a_recovery_stops_before_a_tool_step_that_has_run(logs):
    shop = Shop(logs, "tool")
    with pytest.raises(RecoveryError, match=r"order/ship_0 is in doubt: it is a step.*results="):  # noqa: SIM117
        with recover(shop.path, ignore=BOOKKEEPING):
            shop.order()
    assert (shop.done, agentic.current()) == (["pay", "ship"], None)


@pytest.mark.parametrize(("kind", "rerun"), [("tool", ["ship"]), ("function", [])])
def test_a_step_runs_again_if_it_is_named_or_is_no_tool(logs, kind, rerun):
    shop = Shop(logs, kind)
    with recover(shop.path, ignore=BOOKKEEPING, rerun=rerun):
        shop.order()
    assert shop.done == ["pay", "ship", "ship"]
    assert "ship ✓" in (tree := Shop.order.context.tree())
    assert tree.count("(reused)") == 1


def test_a_durable_tool_step_is_in_the_journal_before_its_block_runs(logs):
    agentic.configure(durable=True)
    with step("order"), step("ship", kind="tool"):
        assert paths(agentic.load(saved(logs)[0])) == ["order", "order/ship_0"]


@pytest.mark.parametrize("tools", ["recorded", ["ship"]])
def test_a_replay_fails_before_a_step_that_it_was_to_answer(logs, tools):
    shop = Shop(logs, "tool")
    with (
        pytest.raises(ReplayError, match="order/ship_0: it is a step"),
        replay(shop.path, ignore=BOOKKEEPING, tools=tools),
    ):
        shop.order()
    assert shop.done.count("ship") == 1


def test_a_replay_with_live_tools_runs_a_step(logs):
    shop = Shop(logs, "tool")
    with replay(shop.path, tools="live"):
        shop.order()
    assert shop.done.count("ship") == 2
