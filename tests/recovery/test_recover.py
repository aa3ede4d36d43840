"""What a recovery takes from the record, what it runs, and what it stops at."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import agentic
from agentic import RecoveryError, Reply, Runtime, Usage, agentic_function, recover
from support import lines, saved
from support.scripted import Script, completion

KEY = "k3y-0f-the-b4nk"


@pytest.fixture(autouse=True)
def prices(logs):
    agentic.configure(prices={"m": {"input": 1e6, "output": 0}})


class World:
    """An agent whose body is `steps`, and which then crashes on its first run. `done` lists its tools' real runs."""

    def __init__(self, steps):
        vars(self)["outside"] = threading.Event()  # no plain data, so what is kept on it isn't compared
        self.steps, self.done, self.failing, self.is_first = steps, [], {}, True
        self.runtime = Runtime(self._model, model="m")

    def __getattr__(self, name):
        return getattr(self.outside, name)

    def __setattr__(self, name, value):
        setattr(self.outside, name, value)

    def _model(self, blocks, **options):
        return Reply(self._do("ask", blocks[-1]["text"]), Usage(input_tokens=1))

    def _do(self, name, value):
        self.done.append((name, value))
        if (error := self.failing.pop(value, None) if isinstance(value, str) else None) is not None:
            raise error
        return f"{value}#{len(self.done)}"

    def ask(self, question):
        return self.runtime.exec(question, context="")

    @agentic_function(kind="tool")
    def pay(self, what, **more):
        return self._do("pay", what)

    @agentic_function(kind="tool")
    def give(self, result):
        self.done.append(("give", None))
        return result()

    @agentic_function
    def main(self):
        is_first, self.is_first = self.is_first, False
        result = self.steps(self)
        if is_first:
            raise OSError("crash")
        return result


def test_what_had_finished_is_reused_and_the_rest_runs(record, logs, collector):
    world = World(lambda w: [w.ask("plan"), w.pay("a")])
    path = record(world.main)
    world.steps = lambda w: [w.ask("plan"), w.pay("a"), w.pay("b"), w.ask("tell")]
    agentic.configure(endpoint=collector.url)
    with recover(path):
        assert world.main() == ["plan#1", "a#2", "b#3", "tell#4"]
    old, new = map(agentic.load, saved(logs))
    assert [call.reused for call in new.llm_calls] == [old.llm_calls[0].span_id, ""]
    assert [line.get("reused") for line in lines(saved(logs)[1])] == [None, old.children[0].span_id, None]
    assert (old.usage.cost, new.usage.cost, new.usage.input_tokens) == (1, 1, 1)
    assert agentic.flush()
    spans = {span.raw.span_id.hex(): span for span in collector.spans}
    assert [link.span_id.hex() for link in spans[new.span_id].raw.links] == [old.span_id]
    counts = [spans[call.span_id].attributes.get("gen_ai.usage.input_tokens") for call in new.llm_calls]
    assert counts == [None, 1]


def test_a_changed_request_goes_to_the_model_and_the_same_tool_call_is_still_reused(record):
    world = World(lambda w: [w.ask("plan"), w.pay("a")])
    path = record(world.main)
    world.steps = lambda w: [w.ask("new plan"), w.pay("a")]
    with recover(path):
        assert world.main() == ["new plan#3", "a#2"]


def test_a_tool_is_known_under_another_parent(record):
    world = World(lambda w: w.pay("a"))
    path = record(world.main)
    world.steps = agentic_function(lambda w: w.pay("a"))
    with recover(path):
        assert world.main() == "a#1"


def test_functions_that_are_no_tools_run_again(record):
    world = World(agentic_function(lambda w: w.done.append("plain")))
    with recover(record(world.main)):
        world.main()
    assert world.done == ["plain", "plain"]


def retrying(action):
    def steps(world):
        try:
            return action(world)
        except ValueError as error:
            return [str(error), action(world)]

    return steps


@pytest.mark.parametrize("action", [lambda w: w.pay("a"), lambda w: w.ask("a")], ids=["tool", "model"])
def test_a_failure_that_the_run_survived_is_raised_again(record, action):
    world = World(retrying(action))
    world.failing["a"] = ValueError("busy")
    with recover(record(world.main), rerun=["pay"]):
        assert world.main() == ["busy", "a#2"]
    assert len(world.done) == 2


def test_a_timeout_that_the_run_survived_happens_again(record):
    @agentic_function(kind="tool")
    async def hang():
        world.done.append("hang")
        await asyncio.Event().wait()

    async def steps():
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(hang(), 0.05)
        return world.pay("a")

    world = World(lambda w: asyncio.run(steps()))
    with recover(record(world.main)):
        assert world.main() == "a#2"


def wrapped_after_cleaning_up(world):
    try:
        return world.pay("a")
    except ValueError as error:
        world.ask("sorry")
        raise RuntimeError("gave up") from error


@pytest.mark.parametrize("steps", [lambda w: w.pay("a"), wrapped_after_cleaning_up], ids=["bare", "wrapped"])
def test_a_tool_whose_failure_ended_the_run_runs_again_only_if_named(record, steps):
    world = World(steps)
    world.failing["a"] = ValueError("declined")
    path = record(world.main)
    with (
        pytest.raises(RecoveryError, match=r"main/pay_0 is in doubt: its failure ended.*rerun=\['main/pay_0'\]"),
        recover(path),
    ):
        world.main()
    assert world.done.count(("pay", "a")) == 1
    for _ in range(2):
        with recover(path, rerun=["pay"]):
            world.main()
    assert world.done.count(("pay", "a")) == 2


def test_a_last_failure_that_was_caught_is_raised_again_unless_the_tool_is_named(record):
    def steps(world):
        with suppress(ValueError):
            return world.pay("a")

    for rerun, expected in [([], None), (["pay"], "a#2")]:
        world = World(steps)
        world.failing["a"] = ValueError("declined")
        with recover(record(world.main), rerun=rerun):
            assert world.main() == expected


def test_a_model_call_whose_failure_ended_the_run_is_made_again_with_all_its_attempts(record, client, scripted):
    scripted.scripts = [completion("one"), *[Script([b"{}"], 500)] * 4, completion("two")]

    def ask(question):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}])

    agent = agentic_function(lambda: [ask(question).choices[0].message.content for question in "ab"])
    with recover(record(agent)):
        assert agent() == ["one", "two"]
    assert (scripted.requests, agent.context.usage.input_tokens) == (6, 100)


@pytest.mark.parametrize(
    "result", [lambda: {"password": KEY}, lambda: "x" * 2000, lambda: iter("")], ids=["masked", "cut", "described"]
)
def test_a_result_that_is_not_exact_is_never_handed_over(record, result):
    agentic.configure(max_value_bytes=1000)
    world = World(lambda w: w.give(result))
    path = record(world.main)
    with (
        pytest.raises(RecoveryError, match=r"give_0 is in doubt: its (recorded )?result"),
        recover(path, ignore=["result"]),
    ):
        world.main()
    with recover(path, rerun=["give"]):
        assert type(world.main()) is type(result())
    assert len(world.done) == 2


def test_a_model_call_with_a_masked_reply_is_made_again(record):
    world = World(lambda w: w.ask(f"password={KEY} "))
    with recover(record(world.main)):
        assert world.main() == f"password={KEY} #2"


def test_changed_arguments_are_in_doubt_unless_they_are_ignored(record):
    world = World(lambda w: w.pay("a", request_id=len(w.done)))
    path = record(world.main)
    with pytest.raises(RecoveryError, match=r"other values for \['more'\]"), recover(path):
        world.main()
    with recover(path, ignore=["request_id"]):
        assert world.main() == "a#1"


@pytest.mark.parametrize(
    ("value", "other"), [({"api_key": KEY}, {"api_key": KEY + "2"}), ({"data": b"ab"}, {"data": b"cd"})]
)
def test_arguments_that_are_not_recorded_whole_match_by_a_keyed_digest(record, value, other):
    world = World(lambda w: w.pay("a", **value))
    path = record(world.main)
    world.steps = lambda w: w.pay("a", **other)
    with pytest.raises(RecoveryError, match="other values for"), recover(path):
        world.main()
    world.steps = lambda w: w.pay("a", **value)
    with recover(path):
        assert world.main() == "a#1"


def test_the_digest_of_a_secret_differs_from_run_to_run(record, tmp_path):
    world = World(lambda w: w.pay("a", api_key=KEY))
    first = lines(record(world.main))[1]["digests"]
    agentic.configure(log_dir=tmp_path / "other")
    world.main()
    assert lines(saved(tmp_path / "other")[0])[1]["digests"]["more.api_key"] != first["more.api_key"]


def test_an_argument_with_no_digest_proves_no_match(record):
    world = World(lambda w: w.pay("a", value=iter("ab")))
    with pytest.raises(RecoveryError, match="no digest shows"), recover(record(world.main)):
        world.main()


@pytest.mark.parametrize("caught", [Exception, BaseException])
def test_no_tool_loop_swallows_a_doubt_and_nothing_runs_after_one(record, caught):
    world, swallowed = World(lambda w: w.pay("a")), []
    world.failing["a"] = ValueError("declined")
    path = record(world.main)

    def loop(world):
        for action in (world.pay, world.ask, world.pay):
            try:
                action("a")
            except caught as error:
                swallowed.append(error)

    world.steps = loop
    with pytest.raises(RecoveryError) as stopped, recover(path):
        world.main()
    assert isinstance(stopped.value, Exception)
    assert (len(world.done), len(swallowed)) == (1, 0 if caught is Exception else 3)


def test_the_tools_inside_one_that_runs_again_are_reused(record):
    world = World(lambda w: w.give(lambda: (w.pay("a"), w.pay("b"))))
    world.failing["b"] = ValueError("declined")
    with recover(record(world.main), rerun=["give", "pay"]):
        assert world.main() == ("a#2", "b#5")


def test_a_tool_in_another_run_of_the_block_is_in_doubt(record, logs):
    world = World(agentic_function(lambda w: w.pay("a"), root=True, name="apart"))
    record(world.main)
    path = saved(logs)[0]
    with pytest.raises(RecoveryError, match="apart/pay_0 is in doubt: it is in a run of its own"), recover(path):
        world.main()


def test_a_block_that_never_calls_the_root_says_so(record):
    with pytest.raises(RecoveryError, match="never called main"), recover(record(World(lambda w: None).main)):
        pass


def test_other_threads_runs_are_left_alone(record):
    world, other = World(lambda w: w.pay("a")), World(lambda w: w.pay("a"))
    path, other.is_first, other.done = record(world.main), False, [None]
    is_open = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        others = pool.submit(lambda: is_open.wait() and other.main())
        with recover(path):
            is_open.set()
            assert (others.result(), world.main()) == ("a#2", "a#1")


def test_a_root_that_the_block_gives_to_a_pool_is_recovered(record):
    world = World(lambda w: w.pay("a"))
    with recover(record(world.main)), ThreadPoolExecutor(1) as pool:
        assert pool.submit(world.main).result() == "a#1"
