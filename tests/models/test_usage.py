import json
from contextlib import closing

import openai
import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic.providers import AnthropicRuntime
from support import lines, run, saved
from support.agents import ask, counted
from support.models import Verbatim, completion_chunks, message, message_events


def test_usage_adds_up_over_a_subtree_and_an_unknown_price_is_none(logs):
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    known = agentic_function(lambda: [ask(), ask()])
    main = agentic_function(lambda: [known(), ask("nobody knows")])
    main()
    for root in (main.context, agentic.load(*saved(logs))):
        assert root.children[0].usage == Usage(input_tokens=2000, output_tokens=200, cost=0.004)
        assert root.usage == Usage(input_tokens=3000, output_tokens=300, cost=None)


def test_the_bundled_table_prices_a_known_model():
    ask("gpt-4o-2024-08-06")
    assert ask.context.usage.cost == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)


def test_a_runtime_that_hands_on_to_another_counts_once():
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    router = Runtime(lambda blocks, **options: counted.exec(blocks, context=""))
    main = agentic_function(lambda: router.exec("Hi"))
    main()
    assert main.context.usage == Usage(input_tokens=1000, output_tokens=100, cost=0.002)


def router_to(inner, usage):
    """A `Runtime` that hands each request on, and reports this usage itself."""
    return Runtime(lambda blocks, **options: Reply(inner.exec(blocks, context=""), usage), model="mine")


def test_routers_that_repeat_the_inner_usage_count_it_once():
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    repeated = Usage(input_tokens=1000, output_tokens=100)
    main = agentic_function(lambda: router_to(router_to(counted, repeated), repeated).exec("Hi"))
    main()
    assert main.context.usage == Usage(input_tokens=1000, output_tokens=100, cost=0.002)


def test_a_router_that_spends_tokens_itself_adds_them():
    main = agentic_function(lambda: router_to(counted, Usage(input_tokens=7)).exec("Hi"))
    main()
    assert main.context.usage.input_tokens == 1007


def test_a_total_names_the_model_that_has_no_price_and_keeps_what_is_known(logs):
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    main = agentic_function(lambda: [ask(), ask("unheard-of"), ask("unheard-of")])
    main()
    for usage in (main.context.usage, agentic.load(*saved(logs)).usage):
        assert (usage.cost, usage.known_cost) == (None, 0.002)
        assert (usage.missing_prices, usage.missing_tokens) == (("unheard-of",), ())


def test_a_total_names_the_model_whose_chat_stream_had_no_usage(server, logs):
    agentic.configure(prices={"mine": {"input": 1, "output": 10}})
    server.turns = [Verbatim(completion_chunks([{"content": "Hi"}]))]

    @agentic_function
    def main():
        ask()
        list(client.chat.completions.create(model="gpt-4o", messages=[], stream=True))

    with openai.OpenAI(base_url=server.url, api_key="k") as client, agentic.instrument():
        main()
    for usage in (main.context.usage, agentic.load(*saved(logs)).usage):
        assert (usage.total_tokens, usage.cost, usage.known_cost) == (1100, None, 0.002)
        assert (usage.missing_prices, usage.missing_tokens) == ((), ("gpt-4o",))


def test_the_early_counts_of_an_abandoned_stream_are_no_whole_cost(server):
    body = message([{"type": "text", "text": "Hello there"}], model="claude-sonnet-4-5")
    server.turns = [Verbatim(message_events(body))]
    runtime = AnthropicRuntime("claude-sonnet-4-5", base_url=server.url, api_key="k")

    @agentic_function
    def main():
        with closing(runtime.stream("Hi")) as pieces:
            next(pieces)

    main()
    usage = main.context.usage
    assert (usage.cost, usage.missing_tokens) == (None, ("claude-sonnet-4-5",))
    assert usage.known_cost == pytest.approx((20 * 3 + 1 * 15) / 1e6)


def test_a_program_that_calls_no_model_does_not_load_the_price_table():
    done = run("""
        import sys
        agentic_function(lambda: 1)()
        print("genai_prices" in sys.modules)
    """)
    assert done.stdout == "False\n"


def test_durations_and_tokens_go_to_the_applications_meter_provider():
    done = run("""
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider, export
        runtime = agentic.Runtime(lambda b, **o: agentic.Reply("", agentic.Usage(input_tokens=9, output_tokens=2)))
        ask = agentic_function(lambda: runtime.exec("Hi"))
        ask()
        metrics.set_meter_provider(MeterProvider([reader := export.InMemoryMetricReader()]))
        ask(), ask()
        print(reader.get_metrics_data().to_json())
    """)
    (resource,) = json.loads(done.stdout)["resource_metrics"]
    points = {m["name"]: m["data"]["data_points"] for scope in resource["scope_metrics"] for m in scope["metrics"]}
    tokens = {point["attributes"]["gen_ai.token.type"]: point["sum"] for point in points["gen_ai.client.token.usage"]}
    assert tokens == {"input": 18, "output": 4}
    assert [points[name][0]["count"] for name in ("gen_ai.client.operation.duration", "agentic.call.duration")] == [
        2,
        2,
    ]


def test_a_custom_calls_usage_is_saved_with_every_field(logs):
    runtime = Runtime(lambda blocks, **options: Reply("Hi", Usage(input_tokens=1)))
    agentic_function(lambda: runtime.exec("Hello"))()
    counts = {"input_tokens": 1, "output_tokens": 0, "cache_read_tokens": 0, "cache_write_tokens": 0}
    cost = {"cost": None, "known_cost": 0, "is_estimate": False, "missing_prices": ["default"], "missing_tokens": []}
    assert lines(*saved(logs))[0]["llm_calls"][0]["usage"] == {**counts, "reasoning_tokens": 0, **cost}
