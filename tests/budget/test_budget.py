import asyncio
import gc
import json
import pickle
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import anthropic
import httpx
import openai
import pytest
import requests

import agentic
from agentic import BudgetError, Reply, Runtime, Usage, agentic_function
from agentic.providers import OpenAIRuntime
from agentic.testing import replay
from support import saved
from support.models import Turn, Verbatim

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}


@pytest.fixture(autouse=True)
def priced(logs):
    """Each of the server's answers has 107 tokens, and costs $0.70."""
    agentic.configure(prices={"m": {"input": 0, "output": 100_000}})
    yield
    gc.collect()  # a budget that has stopped keeps its hooks for as long as anything holds it


@pytest.fixture
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="key") as made:
        yield made


@pytest.fixture
def ask(client):
    return lambda **options: client.chat.completions.create(**{**QUESTION, **options})


def runaway(ask):
    """Asks again and again, and swallows errors as a tool loop does."""
    for _ in range(20):
        try:
            ask()
        except Exception:
            continue


@pytest.mark.parametrize(
    ("limit", "sent", "message"),
    [
        ({"calls": 3}, 3, "the budget of 3 model calls is used up"),
        ({"calls": 0}, 0, "the budget of 0 model calls is used up"),
        ({"tokens": 200}, 2, "the budget of 200 tokens is used up: 214 were spent"),
        ({"cost": 1}, 2, "the budget of $1.00 is used up: $1.40 was spent"),
        ({"cost": 2.1}, 3, "the budget of $2.10 is used up: $2.10 was spent"),
        ({"cost": 100, "calls": 1}, 1, "the budget of 1 model call is used up"),
    ],
)
def test_the_first_request_after_a_limit_is_used_up_is_not_sent(limit, sent, message, ask, server):
    with pytest.raises(BudgetError) as raised, agentic.budget(**limit):
        runaway(ask)
    assert (len(server.requests), str(raised.value)) == (sent, message)
    assert isinstance(raised.value, Exception)
    assert isinstance(pickle.loads(pickle.dumps(raised.value)), Exception)


def test_a_block_that_asks_no_more_ends_well_and_leaves_nothing_behind(ask, server, logs):
    with agentic.budget(calls=1):
        ask()
    ask()
    assert (len(server.requests), len(saved(logs))) == (2, 1)


@pytest.mark.parametrize("name", ["anthropic", "httpx", "requests", "urllib", "stream", "runtime", "wrapped sdk"])
def test_every_client_is_counted_once_and_stopped(name, server, ask, client):
    url = f"{server.url}/v1/chat/completions"
    plain = urllib.request.Request(url, json.dumps(QUESTION).encode(), {"Content-Type": "application/json"})
    senders = {
        "anthropic": lambda: anthropic.Anthropic(base_url=server.url, api_key="key").messages.create(
            max_tokens=9, **QUESTION
        ),
        "httpx": lambda: httpx.post(url, json=QUESTION),
        "requests": lambda: requests.post(url, json=QUESTION),
        "urllib": lambda: urllib.request.urlopen(plain).read(),
        "stream": lambda: list(ask(stream=True, stream_options={"include_usage": True})),
        "runtime": lambda: list(OpenAIRuntime("m", client=client).stream("Hi")),
        "wrapped sdk": lambda: Runtime(lambda blocks, **_: ask().choices[0].message.content).exec("Hi"),
    }
    with pytest.raises(BudgetError), agentic.budget(calls=2):
        runaway(senders[name])
    assert len(server.requests) == 2


def test_a_runtime_that_hands_its_request_on_is_one_call_for_each_request():
    asked = []
    inner = Runtime(lambda blocks, **_: asked.append(1) or Reply("ok", Usage(input_tokens=1)))
    router = Runtime(lambda blocks, **_: inner.exec("one") + inner.exec("two"))
    with pytest.raises(BudgetError), agentic.budget(calls=3):
        runaway(lambda: router.exec("Hi"))
    assert len(asked) == 3


def test_retries_count_and_a_failed_request_leaves_the_cost_known(ask, server):
    server.turns += [Turn(status=429), Turn(status=500)]
    with pytest.raises(BudgetError, match="4 model calls"), agentic.budget(cost=10, calls=4):
        runaway(ask)
    assert len(server.requests) == 4


def test_an_unknown_price_stops_a_budget_of_cost_only(ask, server):
    with agentic.budget(tokens=1000):
        ask(model="mine")
        ask(model="mine")
    with pytest.raises(BudgetError, match="can't be kept: no price is known for mine"), agentic.budget(cost=5):
        runaway(lambda: ask(model="mine"))
    assert len(server.requests) == 3


@pytest.mark.parametrize("limit", [{"cost": 5}, {"tokens": 1000}])
def test_unknown_tokens_stop_it(limit, ask, server):
    server.turns.append(Turn(usage=False))
    with pytest.raises(BudgetError, match="a call of m reported no token counts"), agentic.budget(**limit):
        runaway(ask)
    plain = urllib.request.Request(f"{server.url}/v1/chat/completions", json.dumps(QUESTION).encode())
    with pytest.raises(BudgetError, match="POST /v1/chat/completions asked a model"), agentic.budget(**limit):
        runaway(lambda: urllib.request.urlopen(plain).read())
    assert len(server.requests) == 2


def test_embeddings_count_outside_any_run(client, server):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    body = {"object": "list", "model": "m", "data": data, "usage": {"prompt_tokens": 40, "total_tokens": 40}}
    server.turns += [Verbatim(body)] * 3
    with pytest.raises(BudgetError, match="80 were spent"), agentic.budget(tokens=50):
        runaway(lambda: client.embeddings.create(model="m", input="Hi"))


def test_concurrent_threads_never_pass_a_limit_on_calls(ask, server):
    with pytest.raises(BudgetError), agentic.budget(calls=5), ThreadPoolExecutor(8) as pool:
        for _ in range(8):
            pool.submit(runaway, ask)  # nobody looks at the futures
    assert len(server.requests) == 5


def test_a_stop_fails_the_job_of_a_multiprocessing_pool_and_leaves_its_worker_alive(ask, server):
    with ThreadPool(1) as pool:
        with pytest.raises(BudgetError), agentic.budget(calls=2):
            job = pool.map_async(runaway, [ask])
            job.wait(30)
        assert job.ready()
        assert pool.apply(len, ["ab"]) == len(server.requests) == 2


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_thread_that_outlives_its_call_stays_in_the_budget(ask, server):
    has_returned = threading.Event()

    @agentic_function
    def start():
        thread = threading.Thread(target=lambda: (has_returned.wait(), runaway(ask)))
        thread.start()
        return thread

    with pytest.raises(BudgetError), agentic.budget(calls=2):
        thread = start()
        has_returned.set()
        thread.join()
    assert len(server.requests) == 2


def test_a_thread_outside_the_block_is_not_counted(ask, server):
    with ThreadPoolExecutor(1) as pool:
        has_opened = threading.Event()
        job = pool.submit(lambda: (has_opened.wait(), ask(), ask()))
        with agentic.budget(calls=1):
            has_opened.set()
            job.result()
            ask()
    assert len(server.requests) == 3


def test_tasks_that_a_stop_leaves_behind_are_refused_and_others_go_on(server):
    async def main():
        client = openai.AsyncOpenAI(base_url=server.url, api_key="key")
        has_ended = asyncio.Event()

        async def later():
            await has_ended.wait()
            await client.chat.completions.create(**QUESTION)

        async with agentic.budget(calls=0):
            free = asyncio.create_task(later())
        with pytest.raises(BudgetError):
            async with agentic.budget(calls=0):
                bound = asyncio.create_task(later())
                await asyncio.gather(client.chat.completions.create(**QUESTION), return_exceptions=True)
        has_ended.set()
        outcomes = await asyncio.gather(free, bound, return_exceptions=True)
        await client.close()
        return [type(outcome) for outcome in outcomes]

    assert asyncio.run(main()) == [type(None), BudgetError]
    assert len(server.requests) == 1


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs TaskGroup")
def test_a_task_group_ends_in_a_plain_budget_error():
    async def main():
        async with agentic.budget(calls=0), asyncio.TaskGroup() as group:
            group.create_task(Runtime(lambda blocks, **_: "ok").async_exec("Hi"))

    with pytest.raises(BudgetError):
        asyncio.run(main())


def test_an_inner_budget_can_be_survived_and_an_outer_one_cannot(ask, server):
    survived = []
    with pytest.raises(BudgetError, match="5 model calls"), agentic.budget(calls=5):
        for _ in range(9):
            try:
                with agentic.budget(calls=2):
                    runaway(ask)
            except Exception as error:
                survived.append(str(error))
    assert (len(server.requests), survived) == (5, ["the budget of 2 model calls is used up"] * 2)


def test_the_tool_loop_does_not_hand_the_stop_to_the_model():
    def consult():
        return runtime.exec("inner")

    runtime = Runtime(lambda blocks, **_: Reply("", tool_calls=[{"name": "consult", "arguments": {}}]))
    with pytest.raises(BudgetError), agentic.budget(calls=1):
        runtime.exec("Hi", tools=[consult])


def test_ctrl_c_after_a_stop_stays_what_it_is(ask):
    with pytest.raises(KeyboardInterrupt), agentic.budget(calls=0):
        try:
            ask()
        except BudgetError:
            raise KeyboardInterrupt from None


@pytest.fixture
def payer(ask):
    """An agent with a budget of two calls, which asks the model before each of five payments."""
    paid = []

    @agentic_function(kind="tool", name="pay")
    def pay(invoice):
        return invoice

    @agentic_function
    def main():
        with agentic.budget(calls=2):
            for invoice in range(5):
                ask(user=str(invoice))
                pay(invoice)
                if not agentic.current().children[-1].record.reused:
                    paid.append(invoice)

    return main, paid


def test_recoveries_take_a_stopped_run_on_and_pay_nothing_twice(payer, server, logs):
    main, paid = payer
    with pytest.raises(BudgetError):
        main()
    [path] = saved(logs)
    assert agentic.load(path).error_type == "agentic.BudgetError"
    with pytest.raises(BudgetError), agentic.recover(path):
        main()
    with agentic.recover(path):
        main()
    assert [request["user"] for request in server.requests] == list("01234")
    assert paid == [0, 1, 2, 3, 4]


def test_a_stop_lets_the_other_branches_end_their_requests_and_tools(logs):
    asked = []
    paid = []

    async def answer(blocks, **_):
        asked.append(blocks[-1]["text"])
        await asyncio.sleep(0.01)
        return "ok"

    @agentic_function(kind="tool")
    async def pay(invoice):
        await asyncio.sleep(0.01)
        paid.append(invoice)

    @agentic_function(summarize={"depth": 0, "siblings": 0})
    async def branch(invoice):
        await Runtime(answer).async_exec(str(invoice))
        await pay(invoice)

    @agentic_function
    async def main():
        await asyncio.gather(*map(branch, range(3)))

    with pytest.raises(BudgetError), agentic.budget(calls=2):
        asyncio.run(main())
    assert sorted(paid) == [0, 1]
    with agentic.recover(saved(logs)[0]), agentic.budget(calls=2):
        asyncio.run(main())
    assert (len(asked), sorted(paid)) == (3, [0, 1, 2])


def test_parallel_requests_of_an_sdk_are_not_paid_for_and_lost(server, logs):
    @agentic_function
    async def main():
        async with openai.AsyncOpenAI(base_url=server.url, api_key="key") as client:
            await asyncio.gather(*(client.chat.completions.create(**QUESTION, user=user) for user in "abc"))

    with pytest.raises(BudgetError), agentic.budget(calls=2):
        asyncio.run(main())
    with agentic.recover(saved(logs)[0]), agentic.budget(calls=1):
        asyncio.run(main())
    assert sorted(request["user"] for request in server.requests) == list("abc")


def test_a_stop_does_not_wait_for_the_tool_or_the_stream_that_it_is_inside(server, monkeypatch):
    @agentic_function(kind="tool")
    async def moderate():
        client = openai.AsyncOpenAI(base_url=server.url, api_key="key")
        async with client, await client.chat.completions.create(**QUESTION, stream=True):
            monkeypatch.setattr(asyncio, "sleep", lambda seconds: pytest.fail("it waits"))
            await client.chat.completions.create(**QUESTION)

    with pytest.raises(BudgetError), agentic.budget(calls=1):
        asyncio.run(moderate())


def test_a_branch_with_a_budget_of_its_own_does_not_wait_for_the_others(monkeypatch):
    @agentic_function(kind="tool")
    async def wait_for(event):
        await event.wait()

    async def limited(has_stopped):
        monkeypatch.setattr(asyncio, "sleep", lambda seconds: pytest.fail("it waits"))
        with pytest.raises(BudgetError), agentic.budget(calls=0):
            await Runtime(lambda blocks, **_: "ok").async_exec("Hi")
        has_stopped.set()

    @agentic_function
    async def main():
        has_stopped = asyncio.Event()
        await asyncio.gather(wait_for(has_stopped), limited(has_stopped))

    with agentic.budget(calls=5):
        asyncio.run(main())


def test_a_stopped_run_replays_to_the_same_stop(payer, server, logs):
    main, _ = payer
    with pytest.raises(BudgetError):
        main()
    with pytest.raises(BudgetError, match="2 model calls") as raised, replay(saved(logs)[0]):
        main()
    assert isinstance(raised.value, Exception)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "limit", [{"cost": -1}, {"cost": "5"}, {"cost": float("nan")}, {"cost": True}, {"tokens": 1.5}, {"calls": -1}]
)
def test_a_bad_limit_is_refused_by_name(limit):
    with pytest.raises(ValueError, match=f"{next(iter(limit))} must be"):
        agentic.budget(**limit)
