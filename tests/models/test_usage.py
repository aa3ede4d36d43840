import json

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from support import lines, run, saved
from support.agents import ask, counted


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
    assert lines(*saved(logs))[0]["llm_calls"][0]["usage"] == vars(Usage(input_tokens=1))
