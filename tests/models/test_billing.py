"""What is billed besides text tokens, and whose price a model gets behind another server."""

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic._formats.anthropic_messages import AnthropicMessages
from agentic._formats.gemini import Gemini
from agentic._formats.gemini_interactions import GeminiInteractions
from agentic._formats.openai_chat import OpenAIChat
from agentic._formats.openai_responses import OpenAIResponses
from agentic._tracing.prices import priced
from agentic.providers import AnthropicRuntime
from support.models import Verbatim, completion, message, message_events

SONNET = "claude-sonnet-4-5-20250929"
THREE_SEARCHES = {"input_tokens": 2000, "output_tokens": 500, "server_tool_use": {"web_search_requests": 3}}


@pytest.fixture(params=["exec", "stream"])
def claude(request, server):
    """The usage of a call of Sonnet whose reply has these counts."""

    def claude(counts, provider="anthropic"):
        body = message([], model=SONNET, usage=counts)
        events = message_events(body)
        events[-2]["usage"] = counts
        server.turns = [Verbatim(events if request.param == "stream" else body)]
        runtime = AnthropicRuntime(SONNET, base_url=server.url, api_key="k")
        runtime.provider = provider
        ask = agentic_function(lambda: "".join(getattr(runtime, request.param)("Hi")))
        ask()
        return ask.context.usage

    return claude


def usage_of_reply(wire_format, provider, body):
    answer = wire_format.read_response(body)
    return priced(answer.usage, agentic.LLMCall(provider=provider, model=answer.model), {}, answer.billing)


def usage_of_a_million_tokens(provider, model, answered_by=None):
    runtime = Runtime(lambda blocks, **options: Reply("", Usage(input_tokens=100_000), answered_by), model)
    runtime.provider = provider
    ask = agentic_function(lambda: [runtime.exec("Hi") for _ in range(10)])
    ask()
    return ask.context.usage


def with_advisor(model):
    advice = {"type": "advisor_message", "model": model, "input_tokens": 18_000, "output_tokens": 2000}
    own = {"input_tokens": 5000, "output_tokens": 500}
    return {**own, "iterations": [{"type": "message", **own}, advice]}


def test_an_advisors_tokens_count_at_the_advisors_price(claude):
    usage = claude(with_advisor("claude-opus-4-5"))
    assert (usage.input_tokens, usage.output_tokens) == (23_000, 2500)
    assert usage.cost == pytest.approx(0.1625)


def test_an_advisor_with_no_price_is_named(claude):
    usage = claude(with_advisor("oracle"))
    assert (usage.cost, usage.known_cost, usage.missing_prices) == (None, pytest.approx(0.0225), ("oracle",))


def test_anthropics_web_searches_are_billed(claude):
    assert claude(THREE_SEARCHES).cost == pytest.approx(0.0435)


def test_an_own_price_has_no_rate_for_searches_and_so_is_an_estimate(claude):
    agentic.configure(prices={SONNET: {"input": 1, "output": 2}})
    usage = claude(THREE_SEARCHES)
    assert (usage.cost, usage.is_estimate) == (0.003, True)


def test_openrouters_charge_is_read_in_anthropics_format_too(claude):
    usage = claude({"input_tokens": 1, "output_tokens": 1, "cost": 0.25}, provider="openrouter.ai")
    assert (usage.cost, usage.is_estimate) == (0.25, False)


def test_an_image_models_output_has_the_rate_of_images():
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 1290}
    counts["candidatesTokensDetails"] = [{"modality": "IMAGE", "tokenCount": 1290}]
    body = {"modelVersion": "gemini-2.5-flash-image", "usageMetadata": counts}
    assert usage_of_reply(Gemini(), "gcp.gemini", body).cost == pytest.approx(0.038703)

    counts = {"total_input_tokens": 10, "total_output_tokens": 1290}
    counts["output_tokens_by_modality"] = [{"modality": "image", "tokens": 1290}]
    body = {"model": "gemini-2.5-flash-image", "status": "completed", "usage": counts}
    assert usage_of_reply(GeminiInteractions(), "gcp.gemini", body).cost == pytest.approx(0.038703)


def test_audio_has_its_own_rate_beside_cached_text():
    counts = {"promptTokenCount": 3000, "cachedContentTokenCount": 1000, "candidatesTokenCount": 0}
    counts["promptTokensDetails"] = [{"modality": "AUDIO", "tokenCount": 1000}]
    body = {"modelVersion": "gemini-3-flash-preview", "usageMetadata": counts}
    assert usage_of_reply(Gemini(), "gcp.gemini", body).cost == pytest.approx((1 + 0.5 + 0.05) / 1000)


def test_openais_audio_tokens_have_their_own_rates():
    audio = {"audio_tokens": 1000}
    counts = {"prompt_tokens": 1000, "completion_tokens": 1000}
    counts |= {"prompt_tokens_details": audio, "completion_tokens_details": audio}
    body = completion({}, model="gpt-audio", usage=counts)
    assert usage_of_reply(OpenAIChat(), "openai", body).cost == pytest.approx((32 + 64) / 1000)


def response_with(*items):
    return {"model": "gpt-5", "status": "completed", "output": list(items), "usage": {"input_tokens": 1000}}


def test_openai_bills_a_search_but_not_the_opening_of_a_page():
    items = [{"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page", "search")]
    assert usage_of_reply(OpenAIResponses(), "openai", response_with(*items)).cost == pytest.approx(0.02125)


def test_a_fee_that_has_no_price_is_named():
    usage = usage_of_reply(OpenAIResponses(), "openai", response_with({"type": "image_generation_call"}))
    assert (usage.cost, usage.known_cost, usage.missing_prices) == (None, 0.00125, ("image generations",))


@pytest.mark.parametrize(("model", "searches"), [("gemini-2.5-flash", 1), ("gemini-3-flash-preview", 2)])
def test_google_bills_each_query_only_from_gemini_3_on(model, searches):
    candidate = {"groundingMetadata": {"webSearchQueries": ["", "rain", "snow"]}}
    answer = Gemini().read_response({"modelVersion": model, "candidates": [candidate]})
    assert answer.billing == {"web_searches": searches}


def test_counts_that_contradict_each_other_give_no_cost():
    body = message([], model=SONNET, usage={"input_tokens": 1})
    answer = AnthropicMessages().read_response(body)
    call = agentic.LLMCall(provider="gcp.gemini", model="gemini-2.5-flash")
    usage = priced(answer.usage, call, {}, {"input_audio_tokens": 5})
    assert (usage.cost, usage.missing_prices) == (None, ("gemini-2.5-flash",))


ARN = "arn:aws:bedrock:us-east-1:123456789012"


@pytest.mark.parametrize(
    ("provider", "model", "answered_by", "cost"),
    [
        ("aws.bedrock", f"global.anthropic.{SONNET}-v1:0", SONNET, 3),
        ("aws.bedrock", f"us.anthropic.{SONNET}-v1:0", SONNET, 3.3),
        ("aws.bedrock", f"{ARN}:inference-profile/global.anthropic.{SONNET}-v1:0", None, 3),
        ("aws.bedrock", f"{ARN}:foundation-model/anthropic.{SONNET}-v1:0", None, 3.3),
        ("aws.bedrock", f"{ARN}:application-inference-profile/a1b2c3", SONNET, 3.3),
        ("aws.bedrock", "us.amazon.nova-pro-v1:0", None, 0.8),
        ("aws.bedrock", "amazon.titan-embed-text-v2:0", None, 0.02),
        ("openai", "text-embedding-3-small", None, 0.02),
        ("gcp.gemini", "models/gemini-embedding-001", None, 0.15),
        ("gcp.vertex_ai", "google/gemini-2.5-flash", None, 0.3),
        ("openrouter.ai", "anthropic/claude-sonnet-4.5", None, 3),
    ],
)
def test_a_providers_own_names_for_its_models_are_priced(provider, model, answered_by, cost):
    usage = usage_of_a_million_tokens(provider, model, answered_by)
    assert (usage.cost, usage.is_estimate) == (pytest.approx(cost), False)


@pytest.mark.parametrize(
    ("host", "model", "cost"),
    [
        ("llm.example.com", "gpt-4o", 2.5),
        ("llm.example.com", "openai/gpt-4o", 2.5),
        ("llm.example.com", "text-embedding-3-small", 0.02),
        ("llm.example.com", "mistral-7b", 0.25),
        ("gateway", SONNET, 3),
        ("127.0.0.1", "gpt-4o", 2.5),
        ("127.0.0.1", f"us.anthropic.{SONNET}-v1:0", 3.3),
        ("localhost", "us.amazon.nova-pro-v1:0", 0.8),
    ],
)
def test_a_known_model_behind_an_unknown_host_has_its_makers_price_as_an_estimate(host, model, cost):
    usage = usage_of_a_million_tokens(host, model)
    assert (usage.cost, usage.is_estimate) == (pytest.approx(cost), True)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost", "192.168.1.20", "ollama"])
@pytest.mark.parametrize("model", ["gpt-oss-20b", "deepseek-r1", "mistral-7b"])
def test_a_model_that_may_run_locally_does_not_get_its_makers_price(host, model):
    usage = usage_of_a_million_tokens(host, model)
    assert (usage.cost, usage.missing_prices) == (None, (model,))


def test_an_own_price_goes_before_an_estimate_and_may_be_zero():
    agentic.configure(prices={"gpt-4o": {"input": 0, "output": 0}})
    usage = usage_of_a_million_tokens("llm.example.com", "gpt-4o")
    assert (usage.cost, usage.is_estimate) == (0, False)


def test_a_runtime_names_its_provider_by_the_host_whatever_the_format():
    assert AnthropicRuntime("m", base_url="http://127.0.0.1:1").provider == "127.0.0.1"
    assert AnthropicRuntime("m", base_url="https://api.anthropic.com").provider == "anthropic"
