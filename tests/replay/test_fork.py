"""`fork()`: what is reused, what is asked, and that no tool runs unasked."""

import asyncio
import json
import os
import queue
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import aiohttp
import anthropic
import openai
import pytest
import requests

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic._replay.blocks import forking
from agentic._replay.fork_options import ForkOptions
from agentic.providers import OpenAIRuntime
from agentic.testing import ReplayError, fork, replay
from support import REPO, command, sample_agents, saved
from support.tool_models import WAYS, WIRE_FORMATS, ToolModel, calls

ran = []
asked = []


@pytest.fixture(autouse=True)
def fresh():
    ran.clear()
    asked.clear()


def model(blocks, **options):
    asked.append(blocks[-1]["text"])
    return Reply(f"re: {blocks[-1]['text']}", usage=Usage(input_tokens=10, output_tokens=5, cost=0.25))


runtime = Runtime(model)


@agentic_function(kind="tool")
def refund(order):
    ran.append(order)
    return {"receipt": f"R-{order}"}


@agentic_function
def answer(question):
    return runtime.exec(question, context="")


def agent(body):
    """A root called `support`, whose body can differ between the saved run and the fork."""
    return agentic_function(name="support")(lambda: body())


@pytest.fixture
def save(record):
    def call(body):
        path = record(agent(body))
        ran.clear()
        asked.clear()
        return path

    return call


def reasons(forked):
    return [str(divergence) for divergence in forked.divergences]


def week(prompt="Be brief."):
    return lambda: [answer("Plan."), refund("A"), answer(prompt)]


def test_an_unchanged_program_asks_nothing_runs_nothing_and_costs_nothing(save):
    with fork(save(week())) as forked:
        result = agent(week())()
    assert result == ["re: Plan.", {"receipt": "R-A"}, "re: Be brief."]
    assert (asked, ran, forked.divergences) == ([], [], [])
    assert (forked.runs[0].usage.cost, forked.full_usage.cost) == (0, 0.5)


def test_a_changed_prompt_pays_only_for_itself_and_the_new_run_shows_it(save):
    path = save(week())
    with fork(path) as forked:
        agent(week("Be kind."))()
    assert (asked, ran, reasons(forked)) == (["Be kind."], [], ["support/answer_1, model call 1: new request"])
    assert "-Be brief.\n+Be kind." in forked.divergences[0].detail
    [file] = forked.files
    loaded = agentic.load(file)
    assert (loaded.usage.cost, loaded.usage.total_tokens, forked.full_usage.total_tokens) == (0.25, 15, 30)
    with open(file.removesuffix(".jsonl") + ".md") as markdown:
        texts = [forked.runs[0].tree(), loaded.tree(), markdown.read(), command("show", file).stdout]
    for text in texts:
        assert f"fork of {forked.saved.trace_id}" in text
        assert (text.count("(reused)"), text.count("(diverged: new request)")) == (2, 1)


def test_a_fork_can_be_replayed_and_forked_but_not_recovered(save, logs):
    changed = agent(lambda: [week("Be kind.")(), refund("A"), refund("B")])
    path = save(week())
    with fork(path) as repeated:
        agent(lambda: [refund("A"), refund("A")])()
    with replay(repeated.files[0]):
        agent(lambda: [refund("A"), refund("A")])()
    with fork(path, stubs={"refund": lambda order: "fake"}) as first:
        result = changed()
    asked.clear()
    with replay(first.files[0]):
        assert changed() == result
    with fork(first.files[0]) as second:
        assert changed() == result
    with pytest.raises(agentic.RecoveryError, match="is a fork"), agentic.recover(first.files[0]):
        changed()
    assert (asked, ran, second.divergences, second.full_usage.cost) == ([], [], [], 0.5)


def test_a_recovery_after_a_fork_knows_nothing_of_it_and_can_be_forked(save, logs):
    path = save(lambda: [refund("A"), 1 / 0])
    fixed = agent(lambda: [refund("A"), refund("B")])
    with fork(path, stubs={"refund": lambda order: "fake"}):
        fixed()
    with agentic.recover(path):
        result = fixed()
    with fork(saved(logs)[-1]) as forked:
        assert fixed() == result == [{"receipt": "R-A"}, {"receipt": "R-B"}]
    assert (ran, forked.divergences) == (["B"], [])


def test_from_at_on_the_model_is_asked_and_tools_are_still_answered(save):
    path = save(lambda: [answer("1"), answer("2"), refund("A"), answer("3")])
    with fork(path, at="support/answer_1") as forked:
        agent(lambda: [answer("1"), answer("2"), refund("A"), answer("3")])()
    assert (asked, ran) == (["2", "3"], [])
    assert [each.reason for each in forked.divergences] == ["asked again"] * 2
    with pytest.raises(ValueError, match=r"no call with the path 'support/answer'\. Try support/answer_"):  # noqa: SIM117
        with fork(path, at="support/answer"):
            pass


def test_a_tool_with_model_calls_is_skipped_whole_unless_at_is_inside_it(save):
    research = agentic_function(kind="tool", name="research")(lambda: [answer("Dig."), refund("A")])
    path = save(research)
    with pytest.warns(UserWarning, match=r"inside research weren't tried.*live=\['research'\]"), fork(path) as forked:
        agent(research)()
    assert forked.untried == ["research"]
    with pytest.warns(UserWarning, match="inside research"), fork(forked.files[0]) as again:
        agent(research)()
    assert (asked, forked.full_usage.cost, again.full_usage.cost) == ([], 0.25, 0.25)
    with pytest.raises(ValueError, match=r"live=\['research'\]"), fork(path, at="support/research_0"):
        pass
    with fork(path, at="support/research_0", live=["research"]):
        agent(research)()
    assert (asked, ran) == (["Dig."], [])


def test_a_named_tool_with_model_calls_is_entered_and_the_calls_inside_it_are_answered(save, monkeypatch):
    research = agentic_function(kind="tool", name="research")(lambda: [answer(os.environ["PROMPT"]), refund("A")])
    monkeypatch.setenv("PROMPT", "Dig.")
    path = save(research)
    with fork(path, live=["research", "refund"]) as same:
        agent(research)()
    with replay(path, rerun=["research", "refund"]):
        agent(research)()
    assert (reasons(same), same.untried, same.full_usage.cost, asked) == ([], [], 0.25, [])

    monkeypatch.setenv("PROMPT", "Dig deeper.")
    with pytest.raises(ReplayError, match="the request differs"), replay(path, rerun=["research"]):
        agent(research)()
    with fork(path, live=["research"]) as changed:
        agent(research)()
    assert reasons(changed) == ["support/research_0/answer_0, model call 1: new request"]
    assert (asked, ran) == (["Dig deeper."], [])


@pytest.mark.filterwarnings("ignore:agentic")
@pytest.mark.parametrize("rerun", [fork, agentic.recover])
def test_a_named_tool_is_entered_though_the_saved_run_had_reused_it(save, logs, rerun):
    research = agentic_function(kind="tool", name="research")(lambda: answer("Dig."))
    with rerun(save(research)):
        agent(research)()
    assert agentic.flush()
    path = saved(logs)[-1]
    with pytest.raises(ReplayError, match="nothing of what happens inside it"), replay(path, rerun=["research"]):
        agent(research)()
    with fork(path, live=["research"]):
        agent(research)()
    assert asked == ["Dig."]


def test_tools_are_answered_in_any_order_and_place_and_as_often_as_asked(save):
    helper = agentic_function(name="helper")(lambda: refund("A"))
    with fork(save(lambda: [refund("A"), refund("B"), refund("C")])) as forked:
        result = agent(lambda: [refund("B"), helper(), refund("B")])()
    assert [each["receipt"] for each in result] == ["R-B", "R-A", "R-B"]
    assert ran == []
    assert [each.reason for each in forked.divergences] == ["moved", "repeated", "not made"]


def test_a_refusal_that_the_agent_swallows_stops_all_spending_and_is_raised_at_the_end(save):
    def stubborn():
        for attempt in (lambda: refund("B"), lambda: answer("Sorry."), lambda: notify()):
            with pytest.raises(ReplayError):
                attempt()

    notify = agentic_function(kind="tool", name="notify")(lambda: ran.append("notify"))
    with pytest.raises(ReplayError) as caught, fork(save(week()), live=["refnud", "notify"]) as forked:
        agent(stubborn)()
    assert (asked, ran, reasons(forked)[0]) == ([], [], "support/refund_0: refused")
    assert 'It has refund {"order":"A"}' in str(caught.value)
    assert "Is 'refnud' misspelt?" in str(caught.value)


def test_live_runs_only_what_the_record_lacks_and_an_unknown_name_warns(save):
    path = save(week())
    with pytest.warns(UserWarning, match="'emial', but there is no such tool"), fork(path, live=["refund", "emial"]):
        agent(lambda: [refund("A"), refund("B")])()
    assert ran == ["B"]


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"live": "refund"}, TypeError),
        ({"stubs": {"refund": "ok"}}, TypeError),
        ({"at": 3}, TypeError),
        ({"live": ["refund"], "stubs": {"refund": print}}, ValueError),
    ],
)
def test_bad_options_are_refused(save, options, error):
    with pytest.raises(error), fork(save(week()), **options):
        pass


def test_a_recorded_error_comes_again_and_a_result_that_is_lost_needs_a_stub(save):
    @agentic_function(kind="tool")
    def connect():
        ran.append("connect")
        return threading.Lock()

    @agentic_function(kind="tool")
    def find():
        ran.append("find")
        raise KeyError("A")

    path = save(lambda: [connect(), find()])
    with pytest.raises(ReplayError, match="only described"), fork(path):
        agent(connect)()
    with pytest.raises(KeyError), fork(path, stubs={"connect": lambda: None}):
        agent(lambda: [connect(), find()])()
    assert ran == []


def test_a_masked_result_comes_back_masked_with_a_warning(save):
    login = agentic_function(kind="tool", name="login")(lambda: {"password": "c0rrect-h0rse"})
    path = save(login)
    with pytest.warns(UserWarning, match="secret masked"), fork(path):
        assert agent(login)() == {"password": "[redacted]"}


@pytest.mark.parametrize("has_model_call", [False, True])
def test_a_tool_never_really_runs_on_a_mask_from_the_record(save, has_model_call):
    writer = Runtime(lambda blocks, **options: "echo DB_PASSWORD=q8Zt3vLw0XbN > .env")

    @agentic_function(kind="tool")
    def shell(commands):
        ran.append(commands)
        return answer("Check.") if has_model_call else threading.Lock()

    def work():
        shell([writer.exec("Write it.", context="")])

    path = save(work)
    for block in (replay(path, rerun=["shell"]), fork(path, live=["shell"])):
        with pytest.raises(ReplayError, match=r"would really run with \[redacted\] in commands"), block:
            agent(work)()
    assert ran == []
    with fork(path, at="support", live=["shell"]):
        agent(work)()
    assert ran == [["echo DB_PASSWORD=q8Zt3vLw0XbN > .env"]]


def test_a_stub_fits_a_tool_of_any_kind(save):
    class Shop:
        @agentic_function(kind="tool")
        async def pay(self, order):
            ran.append(order)

        @agentic_function(kind="tool")
        async def feed(self):
            yield ran.append("feed")

    async def async_stub(order):
        return f"async {order}"

    async def use():
        return [await Shop().pay("A"), [item async for item in Shop().feed()]]

    path = save(week())
    for stub, expected in [(async_stub, "async A"), (str.lower, "a"), (lambda self, order: type(self), Shop)]:
        with fork(path, stubs={"pay": (lambda order: order.lower()) if stub is str.lower else stub, "feed": list}):
            assert agent(lambda: asyncio.run(use()))() == [expected, []]
    for stub, problem in [(async_stub, "is async"), (lambda: None, "doesn't take")]:
        with pytest.raises(ReplayError, match=problem), fork(path, stubs={"refund": stub}):
            agent(lambda: refund("B"))()
    assert ran == []


def test_a_changed_model_or_a_dropped_step_in_the_context_is_a_new_request(save):
    note = agentic_function(name="note")(lambda: "noted")
    ask = agentic_function(name="ask")(lambda: runtime.exec("Go on.", model=name))
    name = "small"
    path = save(lambda: [note(), ask()])
    with fork(path):
        agent(lambda: [note(), ask()])()
    assert asked == []
    with fork(path):
        agent(ask)()
    name = "large"
    with fork(path):
        agent(lambda: [note(), ask()])()
    assert asked == ["Go on."] * 2


@pytest.mark.parametrize("client", ["runtime", "sdk"])
def test_a_request_that_another_function_now_makes_is_still_free(server, save, client):
    def ask():
        if client == "runtime":
            return runtime.exec("Plan.", context="")
        with openai.OpenAI(base_url=server.url, api_key="key") as sdk:
            reply = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "Plan."}])
            return reply.choices[0].message.content

    ToolModel(server, "chat").says("re: Plan.")
    with agentic.instrument():
        path = save(agentic_function(name="old")(ask))
    server.requests.clear()
    with fork(path) as forked:
        assert agent(agentic_function(name="new")(ask))() == "re: Plan."
    assert (asked, server.requests, reasons(forked)) == ([], [], ["support/new_0, model call 1: moved"])


@pytest.mark.parametrize("work", [lambda: refund("A"), lambda: runtime.exec("Plan.", context="")])
@pytest.mark.parametrize("has_arguments", [False, True])
def test_a_call_that_a_later_step_now_makes_has_moved_as_it_fails_a_replay(save, work, has_arguments):
    def steps(working):
        def step(argument):
            return work() if next(turns) == working else None

        turns = iter(range(2))
        return [agentic_function(step)(has_arguments and number) for number in range(2)]

    path = save(lambda: steps(0))
    with pytest.raises(ReplayError), replay(path):
        agent(lambda: steps(1))()
    with fork(path) as forked:
        agent(lambda: steps(1))()
    assert ([each.reason for each in forked.divergences], ran, asked) == (["moved"], [], [])


# Other runs, threads and processes


def test_a_tool_is_refused_in_a_run_of_its_own_on_a_stray_thread_and_in_another_process(save):
    jobs = queue.Queue()
    worker = threading.Thread(target=lambda: jobs.get()())
    worker.start()

    @agentic_function
    def job():
        with pytest.raises(ReplayError):
            refund("B")

    def on_stray_thread():
        jobs.put(job)
        worker.join()

    def in_another_process():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(week)

    path = save(week())
    apart = agentic_function(name="apart", root=True)(lambda: refund("B"))
    for body in (on_stray_thread, apart, in_another_process):
        with pytest.raises(ReplayError), fork(path):
            agent(body)()
    assert ran == []


def test_a_thread_that_outlasts_the_block_still_runs_no_tool(save):
    has_ended = threading.Event()
    refusals = []

    def later():
        has_ended.wait()
        with pytest.raises(ReplayError) as caught:
            refund("B")
        refusals.append(caught.value)

    thread = threading.Thread(target=later)
    with fork(save(week())):
        agent(thread.start)()
    has_ended.set()
    thread.join()
    refund("outside")
    assert (ran, len(refusals)) == (["outside"], 1)


def test_forks_at_once_keep_to_their_own_runs_and_folder(save, logs, tmp_path, collector):
    paths = [save(lambda order=order: refund(order)) for order in "ABC"]
    agentic.configure(endpoint=collector.url)
    all_are_open = threading.Barrier(3)

    def one(path, order):
        with forking(agentic.load(path), ForkOptions(), str(tmp_path / "apart")) as forked:
            all_are_open.wait()
            agent(lambda: [refund(order), answer(order)])()
            all_are_open.wait()
        return forked

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(one, paths, "ABC"))
    agentic.flush()
    assert [[run.output[0]["receipt"] for run in each.runs] for each in results] == [["R-A"], ["R-B"], ["R-C"]]
    assert sorted(file for each in results for file in each.files) == list(map(str, saved(tmp_path / "apart")))
    assert (ran, saved(logs), collector.requests) == ([], paths, [])


def test_concurrent_calls_end_as_recorded_so_that_later_requests_still_match(save):
    @agentic_function(kind="tool")
    async def fetch(seconds):
        await asyncio.sleep(seconds)
        return seconds

    @agentic_function
    async def conclude(results):
        return await runtime.async_exec("Conclude.")

    async def gather():
        tasks = [asyncio.create_task(fetch(seconds)) for seconds in (0.05, 0)]
        return await conclude([await task for task in asyncio.as_completed(tasks)])

    with fork(save(lambda: asyncio.run(gather()))) as forked:
        agent(lambda: asyncio.run(gather()))()
    assert (asked, forked.divergences) == ([], [])


def test_forks_on_tasks_keep_to_their_own_runs(save):
    paths = [save(lambda order=order: refund(order)) for order in "AB"]

    async def one(path, order):
        with fork(path) as forked:
            await asyncio.sleep(0)
            agent(lambda: refund(order))()
            await asyncio.sleep(0)
        return [run.output for run in forked.runs]

    async def both():
        return await asyncio.gather(*map(one, paths, "AB"))

    assert (asyncio.run(both()), ran) == ([[{"receipt": "R-A"}], [{"receipt": "R-B"}]], [])


# A model's tools


@pytest.mark.parametrize(("api", "way"), list(zip((*WIRE_FORMATS, "chat"), WAYS, strict=True)))
def test_a_runtimes_tool_loop_reuses_a_tool_under_a_new_id_and_never_hides_a_refusal(server, save, api, way):
    def lookup(order: str):
        ran.append(order)
        return "shipped"

    models = ToolModel(server, api)

    def asking(prompt):
        return lambda: models.ask(way, prompt, tools=[lookup])

    models.says(calls(("lookup", {"order": "A"})), "Old.")
    path = save(asking("Old?"))
    with fork(path) as same:
        assert agent(asking("Old?"))() == "Old."
    models.says(calls(("lookup", {"order": "A"}), ("invented", {})), "New.")
    with fork(path):
        assert agent(asking("New?"))() == "New."
    assert "shipped" in models.results().values()
    models.says(calls(("lookup", {"order": "B"})))
    with pytest.raises(ReplayError, match="lookup"), fork(path):
        agent(asking("New?"))()
    assert (ran, same.divergences, len(server.requests)) == ([], [], 5)


def sdk_loop(url, prompt, run_tool, is_stream=False, **settings):
    """A hand-written tool loop, which hands each error to the model."""
    tools = [{"type": "function", "function": {"name": name}} for name in ("refund", "wipe")]

    def body():
        messages = [{"role": "user", "content": prompt}]
        request = {"model": "m", "messages": messages, "tools": tools, **settings}
        with openai.OpenAI(base_url=url, api_key="key") as client:
            while True:
                if is_stream:
                    for chunk in client.chat.completions.create(**request, stream=True):
                        for call in (chunk.choices and chunk.choices[0].delta.tool_calls) or []:
                            run_tool(call.id, call.function.name, {})
                    return None
                reply = client.chat.completions.create(**request).choices[0].message
                if not reply.tool_calls:
                    return reply.content
                messages.append(reply.to_dict())
                for call in reply.tool_calls:
                    result = run_tool(call.id, call.function.name, json.loads(call.function.arguments))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})

    return body


def by_name(call_id, name, arguments):
    return refund(**arguments) if name == "refund" else ran.append(name)


@pytest.mark.parametrize("is_stream", [False, True])
def test_a_live_reply_that_asks_for_an_undecorated_tool_never_reaches_the_program(server, save, is_stream):
    models = ToolModel(server, "chat")
    models.says(calls(("refund", {"order": "A"})), "Old.")
    path = save(sdk_loop(server.url, "Old?", by_name))
    models.says(calls(("refund", {"order": "A"})), "New.")
    with fork(path):  # it is offered, but not asked for
        assert agent(sdk_loop(server.url, "Old?", by_name, temperature=0.5))() == "New."
    models.says(calls(("wipe", {})))
    with pytest.raises(ReplayError, match="the model asks for the tool wipe"), fork(path):
        agent(sdk_loop(server.url, "New?", by_name, is_stream))()
    assert (ran, len(server.requests)) == ([], 5)


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("client", ["requests", "aiohttp", "anthropic"])
def test_such_a_reply_is_held_back_from_every_client(server, save, client, is_stream):
    request = {"model": "m", "max_tokens": 9, "stream": is_stream, "messages": [{"role": "user", "content": "Hi"}]}
    url = f"{server.url}/v1/messages"

    async def with_aiohttp():
        async with aiohttp.ClientSession() as session, session.post(url, json=request) as response:
            return await response.read()

    async def with_anthropic():
        async with anthropic.AsyncAnthropic(base_url=server.url, api_key="key") as sdk:
            reply = await sdk.messages.create(**request)
            return [event async for event in reply] if is_stream else reply

    ways = {
        "requests": lambda: requests.post(url, json=request, stream=is_stream).content,
        "aiohttp": lambda: asyncio.run(with_aiohttp()),
        "anthropic": lambda: asyncio.run(with_anthropic()),
    }
    ToolModel(server, "anthropic").says(calls(("wipe", {})))
    with pytest.raises(ReplayError, match="the model asks for the tool wipe"), fork(save(week())):
        agent(lambda: ran.append(ways[client]()))()
    assert (ran, len(server.requests)) == ([], 1)


def test_a_recorded_reply_that_asks_for_an_undecorated_tool_needs_live(server, save):
    ToolModel(server, "chat").says(calls(("wipe", {})), "Done.")
    body = sdk_loop(server.url, "Wipe.", by_name)
    path = save(body)
    for options in ({}, {"stubs": {"wipe": print}}):
        with pytest.raises(ReplayError, match="recorded reply asks for the tool wipe"), fork(path, **options):
            agent(body)()
    assert ran == []
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        with fork(path, live=["wipe"]):
            assert agent(body)() == "Done."
    assert (ran, len(server.requests)) == (["wipe"], 2)


def test_an_undecorated_tool_with_a_decorated_namesake_is_refused_in_a_live_reply_too(server, save):
    def run_tool(call_id, name, arguments):
        ran.append("undecorated")

    models = ToolModel(server, "chat")
    models.says(calls(("refund", {"order": "A"})), "Done.")
    path = save(sdk_loop(server.url, "Old?", run_tool))
    models.says(calls(("refund", {"order": "A"})), "Done.")
    with pytest.raises(ReplayError, match="the model asks for the tool refund"), fork(path):
        agent(sdk_loop(server.url, "New?", run_tool))()
    assert ran == []


def test_an_undecorated_tool_never_really_runs_on_a_mask(server, save):
    ToolModel(server, "chat").says(calls(("wipe", {"password": "q8Zt3vLw0XbN"})), "Done.")
    body = sdk_loop(server.url, "Wipe.", by_name)
    path = save(body)
    for block in (replay(path, rerun=["wipe"]), fork(path, live=["wipe"])):
        with pytest.raises(ReplayError, match=r"wipe would really run with \[redacted\]"), block:
            agent(body)()
    assert ran == []


def test_a_dispatcher_is_matched_whatever_id_it_is_handed(server, save):
    @agentic_function
    def dispatch(call_id, name, arguments):
        ran.append(name)
        return "all gone"

    models = ToolModel(server, "chat")
    models.says(calls(("wipe", {"disk": 1})), "Old.", calls(("wipe", {"disk": 1})), "New.")
    path = save(sdk_loop(server.url, "Old?", dispatch))
    with fork(path):
        assert agent(sdk_loop(server.url, "New?", dispatch))() == "New."
    models.says(calls(("wipe", {"disk": 2})))
    with pytest.raises(ReplayError, match="dispatch"), fork(path):
        agent(sdk_loop(server.url, "New?", dispatch))()
    assert ran == []


def test_an_sdk_request_that_may_have_an_effect_is_not_sent(server, save):
    path = save(week())
    mcp = [{"type": "mcp", "server_label": "bank", "server_url": server.url}]
    with openai.OpenAI(base_url=server.url, api_key="key") as client:
        for body in (lambda: client.files.delete("f"), lambda: client.responses.create(model="m", input="", tools=mcp)):
            with pytest.raises(ReplayError), fork(path):
                agent(body)()
    assert server.requests == []


def test_a_run_of_format_2_is_forked(server):
    path = REPO / "tests/samples/format-2-reruns/sdk-agent.jsonl"
    with fork(path) as same:
        sample_agents.support(server.url, sample_agents.refund)
    assert (same.divergences, server.requests) == ([], [])
    ToolModel(server, "chat").says(calls(("refund", {"order": "A-1"})), "New.")
    with fork(path) as changed:
        assert sample_agents.support(server.url, sample_agents.refund, system="Be kind.") == "New."
    assert "(reused)" in changed.runs[0].tree()


def test_a_run_of_format_1_is_forked(server):
    agentic.configure(max_value_bytes=8000)
    notes = [f"note {number} " + "word " * 40 for number in range(100)]
    provider = OpenAIRuntime("m", base_url=server.url, api_key="key")
    for question, count in [("Sum them up.", 0), ("Count them.", 1)]:
        with fork(REPO / "tests/samples/format-1-provider.jsonl"):
            agentic_function(digest_with(provider, question), name="digest")(notes)
        assert len(server.requests) == count


def digest_with(provider, question):
    return lambda notes: provider.exec(question)


def test_a_models_failure_comes_again_only_if_the_run_survived_it(save):
    def flaky(blocks, **options):
        if outages:
            raise outages.pop()
        return model(blocks)

    def ask():
        return Runtime(flaky).exec("Hi", context="")

    def retrying():
        try:
            return ask()
        except TimeoutError:
            return f"again {ask()}"

    outages = [TimeoutError(), TimeoutError()]
    fatal = save(ask)
    survived = save(retrying)
    with fork(survived):
        assert (agent(retrying)(), asked) == ("again re: Hi", [])
    with fork(fatal) as forked:
        assert agent(ask)() == "re: Hi"
    assert reasons(forked) == ["support, model call 1: asked again"]
