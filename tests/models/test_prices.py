"""What a call costs, by the table and by what the reply says of its billing."""

from importlib.metadata import version

import genai_prices
import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic._formats.gemini import Gemini
from agentic._tracing.prices import _flat_cost
from agentic.providers import AnthropicRuntime, OpenAIRuntime
from support.models import Verbatim, completion, completion_chunks, message, message_events

pytestmark = pytest.mark.usefixtures("agentic_capture")
COUNTS = {"prompt_tokens": 1000, "completion_tokens": 100}


@pytest.fixture(params=["exec", "stream"])
def cost(request, server):
    """The cost of a call that gets this body, or these events."""

    def cost(runtime, body, events):
        server.turns = [Verbatim(events if request.param == "stream" else body)]
        ask = agentic_function(lambda: "".join(getattr(runtime, request.param)("Hi")))
        ask()
        return ask.context.usage.cost

    return cost


@pytest.fixture
def chat_cost(cost, server):
    def chat_cost(provider, model, **fields):
        runtime, fields = OpenAIRuntime(model, base_url=server.url, provider=provider), {"usage": COUNTS, **fields}
        return cost(runtime, completion({"content": "Hi"}, **fields), completion_chunks([{"content": "Hi"}], **fields))

    return chat_cost


@pytest.fixture
def claude_cost(cost, server):
    def claude_cost(**usage):
        body = message([], usage={"input_tokens": 0, "output_tokens": 0, **usage})
        return cost(AnthropicRuntime("claude-opus-4-8", base_url=server.url, api_key="k"), body, message_events(body))

    return claude_cost


@pytest.mark.parametrize(("tier", "factor"), [("flex", 0.5), ("priority", 2), ("fast", 2)])
def test_a_service_tier_has_its_own_price(chat_cost, tier, factor):
    standard = chat_cost("openai", "gpt-5", service_tier="default")
    assert chat_cost("openai", "gpt-5", service_tier=tier) == pytest.approx(factor * standard)


@pytest.mark.skipif(version("genai-prices").startswith("0.1."), reason="the table for Python 3.10 has no fast mode")
def test_anthropics_fast_mode_has_its_own_price(claude_cost):
    assert claude_cost(output_tokens=100, speed="fast") == pytest.approx(2 * claude_cost(output_tokens=100))


def test_a_one_hour_cache_write_costs_more_than_a_short_one(claude_cost):
    writes = {"ephemeral_1h_input_tokens": 600, "ephemeral_5m_input_tokens": 400}
    expected = (600 * 10 + 400 * 6.25) / 1e6
    assert claude_cost(cache_creation_input_tokens=1000, cache_creation=writes) == pytest.approx(expected)


def test_what_openrouter_charged_is_the_cost(chat_cost):
    assert chat_cost("openrouter.ai", "a/b", usage={**COUNTS, "cost": 0.25}) == 0.25


def test_with_the_users_own_key_openrouters_cost_includes_the_providers(chat_cost):
    usage = {**COUNTS, "cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}
    assert chat_cost("openrouter.ai", "a/b", usage=usage) == 5.25


def test_a_charge_in_an_unknown_servers_unit_is_no_cost(chat_cost):
    assert chat_cost("llm.example.com", "a/b", usage={**COUNTS, "cost": 0.25}) is None


def test_the_applications_own_price_goes_before_a_charge_and_a_tier(chat_cost):
    agentic.configure(prices={"a/b": {"input": 1, "output": 10}})
    assert chat_cost("openrouter.ai", "a/b", usage={**COUNTS, "cost": 0.25}, service_tier="flex") == 0.002


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("x_ai", "grok-4"),
        ("gcp.gen_ai", "gemini-2.5-flash"),
        ("azure.ai.inference", "gpt-4o"),
        ("mistral_ai", "mistral-large-latest"),
        ("deepseek", "deepseek-chat"),
    ],
)
def test_the_table_knows_a_provider_by_the_conventions_name(provider, model):
    runtime = Runtime(lambda blocks, **options: Reply("", Usage(input_tokens=1000)), model)
    runtime.provider = provider
    ask = agentic_function(lambda: runtime.exec("Hi"))
    ask()
    assert ask.context.usage.cost > 0


def test_geminis_thoughts_count_as_output_and_its_tools_prompts_as_input():
    counts = {"promptTokenCount": 20, "toolUsePromptTokenCount": 5, "cachedContentTokenCount": 8}
    counts |= {"candidatesTokenCount": 10, "thoughtsTokenCount": 400, "trafficType": "ON_DEMAND_FLEX"}
    answer = Gemini().read_response({"usageMetadata": counts})
    assert answer.usage == Usage(input_tokens=25, output_tokens=410, cache_read_tokens=8, reasoning_tokens=400)
    assert answer.billing == {"service_tier": "flex"}


def test_every_model_in_the_table_costs_what_the_table_itself_works_out():
    counts = {"input_tokens": 300_017, "output_tokens": 1_003, "cache_read_tokens": 20_011, "cache_write_tokens": 507}
    checked = 0
    for provider in genai_prices.data_snapshot.get_snapshot().providers:
        for model in provider.models:
            ours = _flat_cost(Usage(**counts), model, {})
            if ours is not None:
                assert ours == float(model.calc_price(genai_prices.Usage(**counts), provider).total_price), model.id
                checked += 1
    assert checked > 100
