"""A request in each wire format, read into the one form of a conversation."""

import base64
import copy
import hashlib
import json

import pytest

from agentic._formats.hosts import provider_of
from agentic._formats.registry import WIRE_FORMATS

CHAT, RESPONSES, ANTHROPIC, GEMINI = FORMATS = WIRE_FORMATS[:4]  # Gemini's Interactions has a file of its own
GENERATE = "/v1beta/models/m:generateContent"
VERTEX = "/v1/projects/p/locations/global/publishers"
BYTES = b"\x89PNG\xfb\xff\xfe" * 10
ENCODED = base64.b64encode(BYTES).decode()
DATA_URL = f"data:image/png;base64,{ENCODED}"
SOURCE = {"type": "base64", "media_type": "image/png", "data": ENCODED}
SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
FUNCTION = {"name": "find", "description": "Find an order."}
MARK = {"cache_control": {"type": "ephemeral"}, "prompt_cache_breakpoint": {"mode": "explicit"}}

CONVERSATIONS = {
    CHAT: {
        "model": "m",
        "messages": [
            {"role": "developer", "content": "Be brief."},
            {"role": "user", "content": "Order 7?"},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"id":7}'}}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "Sent."},
        ],
        "tools": [{"type": "function", "function": {**FUNCTION, "parameters": SCHEMA}}],
    },
    RESPONSES: {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Order 7?", **MARK}]},
            {"type": "function_call", "call_id": "c1", "name": "find", "arguments": '{"id":7}'},
            {"type": "function_call_output", "call_id": "c1", "output": "Sent."},
        ],
        "tools": [{"type": "function", **FUNCTION, "parameters": SCHEMA}],
    },
    ANTHROPIC: {
        "model": "m",
        "system": [{"type": "text", "text": "Be brief.", **MARK}],
        "messages": [
            {"role": "user", "content": "Order 7?"},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"id": 7}}]},
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "Sent.", **MARK}]}
                ],
            },
        ],
        "tools": [{**FUNCTION, "input_schema": SCHEMA, **MARK}],
    },
    GEMINI: {
        "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Order 7?"}]},
            {"role": "model", "parts": [{"functionCall": {"id": "c1", "name": "find", "args": {"id": 7}}}]},
            {"role": "user", "parts": [{"function_response": {"id": "c1", "response": "Sent."}}]},
        ],
        "tools": [{"functionDeclarations": [{**FUNCTION, "parameters_json_schema": SCHEMA}]}],
    },
}


def name_of(value):
    return getattr(value, "name", None)


def read(api, **body):
    return api.read_request(GENERATE if api is GEMINI else "/", {**CONVERSATIONS[api], **body})


@pytest.mark.parametrize("api", FORMATS, ids=name_of)
def test_one_conversation_reads_the_same_in_every_format_whatever_its_cache_marks(api):
    prompt = read(api)
    assert prompt.model == "m"
    assert prompt.system == [{"type": "text", "content": "Be brief."}]
    assert prompt.messages == [
        {"role": "user", "parts": [{"type": "text", "content": "Order 7?"}]},
        {"role": "assistant", "parts": [{"type": "tool_call", "id": "c1", "name": "find", "arguments": {"id": 7}}]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Sent."}]},
    ]
    assert prompt.tools == [{"type": "function", **FUNCTION, "parameters": SCHEMA}]
    assert prompt.settings == {}


@pytest.mark.parametrize("api", FORMATS, ids=name_of)
def test_reading_a_request_leaves_it_as_it_was(api):
    before = copy.deepcopy(CONVERSATIONS[api])
    read(api)
    assert CONVERSATIONS[api] == before


@pytest.mark.parametrize("api", FORMATS, ids=name_of)
def test_a_body_of_some_other_service_is_no_request(api):
    with pytest.raises(ValueError, match="the request has no"):
        api.read_request(GENERATE, {"to": "+100", "text": "Hi"})


@pytest.mark.parametrize(
    ("path", "api", "model", "is_stream"),
    [
        ("/v1/chat/completions", CHAT, "", False),
        ("/openai/deployments/mine/chat/completions", CHAT, "mine", False),
        ("/openai/v1/responses", RESPONSES, "", False),
        ("/anthropic/v1/messages", ANTHROPIC, "", False),
        (f"{VERTEX}/anthropic/models/claude@1:rawPredict", ANTHROPIC, "claude@1", False),
        (f"{VERTEX}/anthropic/models/claude@1:streamRawPredict", ANTHROPIC, "claude@1", True),
        ("/model/us.anthropic.claude-v1:0/invoke", ANTHROPIC, "us.anthropic.claude-v1:0", False),
        ("/model/arn:aws:profile%2Fmine/invoke-with-response-stream", ANTHROPIC, "arn:aws:profile/mine", True),
        ("/v1beta/models/gemini-3:generateContent", GEMINI, "gemini-3", False),
        (f"{VERTEX}/google/models/gemini-3:streamGenerateContent", GEMINI, "gemini-3", True),
    ],
    ids=name_of,
)
def test_a_path_names_its_format_and_may_name_the_model(path, api, model, is_stream):
    assert [each for each in WIRE_FORMATS if each.serves(path)] == [api]
    prompt = api.read_request(path, {"messages": [], "input": [], "contents": [], "anthropic_version": "1"})
    assert prompt.model == model
    assert prompt.is_stream == is_stream


@pytest.mark.parametrize(
    "path",
    [
        "/v1/chat/completions/chat-1",
        "/v1/threads/thread-1/messages",
        "/v1/messages/batches",
        f"{VERTEX}/anthropic/models/count-tokens:rawPredict",
        f"{VERTEX}/mistralai/models/large:rawPredict",
        "/model/claude/count-tokens",
        "/v1beta/models/gemini-3:batchGenerateContent",
    ],
)
def test_a_path_that_asks_for_no_reply_is_not_served(path):
    assert not [api for api in WIRE_FORMATS if api.serves(path)]


@pytest.mark.parametrize(
    ("api", "host", "provider"),
    [
        (CHAT, "eu.api.openai.com", "openai"),
        (RESPONSES, "mine.openai.azure.com", "azure.ai.openai"),
        (CHAT, "mine.services.ai.azure.com", "azure.ai.inference"),
        (ANTHROPIC, "api.deepseek.com", "deepseek"),
        (CHAT, "api.groq.com", "groq"),
        (CHAT, "api.mistral.ai", "mistral_ai"),
        (CHAT, "api.x.ai", "x_ai"),
        (CHAT, "api.minimax.ai", "api.minimax.ai"),
        (CHAT, "generativelanguage.googleapis.com", "gcp.gemini"),
        (GEMINI, "us-central1-aiplatform.googleapis.com", "gcp.vertex_ai"),
        (ANTHROPIC, "aiplatform.eu.rep.googleapis.com", "gcp.vertex_ai"),
        (ANTHROPIC, "bedrock-runtime.us-east-1.amazonaws.com", "aws.bedrock"),
        (ANTHROPIC, "bedrock-mantle.us-east-1.api.aws", "aws.bedrock"),
        (RESPONSES, "localhost", "localhost"),
        (ANTHROPIC, "localhost", "localhost"),
        (GEMINI, "localhost", "localhost"),
        (ANTHROPIC, "openrouter.ai", "openrouter.ai"),
        (ANTHROPIC, "", "anthropic"),
    ],
    ids=name_of,
)
def test_a_host_names_its_provider(api, host, provider):
    assert provider_of(api, host) == provider


@pytest.mark.parametrize(
    ("api", "body", "settings", "response_format"),
    [
        (
            CHAT,
            {"max_completion_tokens": 9, "stop": "x", "n": 2, "user": "u", "seed": None, "response_format": SCHEMA},
            {"max_tokens": 9, "stop_sequences": ["x"], "choice_count": 2, "user": "u"},
            SCHEMA,
        ),
        (CHAT, {"stream": True, "stream_options": {"include_usage": True}}, {}, None),
        (
            RESPONSES,
            {"max_output_tokens": 9, "previous_response_id": "r0", "text": {"format": SCHEMA, "verbosity": "low"}},
            {"max_tokens": 9, "previous_response_id": "r0", "text": {"verbosity": "low"}},
            SCHEMA,
        ),
        (
            ANTHROPIC,
            {"max_tokens": 9, "stream": True, "output_config": {"format": SCHEMA, "effort": "low"}},
            {"max_tokens": 9, "output_config": {"effort": "low"}},
            SCHEMA,
        ),
        (
            GEMINI,
            {"cachedContent": "c", "generationConfig": {"maxOutputTokens": 9, "topK": 3, "responseSchema": SCHEMA}},
            {"cachedContent": "c", "max_tokens": 9, "top_k": 3},
            {"responseSchema": SCHEMA},
        ),
    ],
    ids=name_of,
)
def test_settings_have_the_conventions_names_and_the_schema_is_apart(api, body, settings, response_format):
    prompt = read(api, **body)
    assert prompt.settings == settings
    assert prompt.response_format == response_format


def test_a_system_message_in_the_middle_stays_in_its_place():
    messages = [{"role": role, "content": role} for role in ("system", "user", "developer")]
    assert [message["role"] for message in read(CHAT, messages=messages).messages] == ["user", "system"]


def test_a_message_with_more_than_results_stays_the_users():
    content = [{"type": "tool_result", "tool_use_id": "c1"}, {"type": "text", "text": "Go on."}]
    assert read(ANTHROPIC, messages=[{"role": "user", "content": content}]).messages[0]["role"] == "user"


def test_a_part_of_an_unknown_type_is_kept_without_its_cache_mark():
    messages = [{"role": "user", "content": [{"type": "hologram", "depth": 3, **MARK}]}]
    (message,) = read(CHAT, messages=messages).messages
    assert message["parts"] == [{"type": "other", "value": {"type": "hologram", "depth": 3}}]


def user(block):
    return [{"role": "user", "content": [block]}]


@pytest.mark.parametrize(
    ("api", "conversation"),
    [
        (CHAT, user({"type": "image_url", "image_url": {"url": DATA_URL}})),
        (CHAT, user({"type": "image_url", "image_url": DATA_URL})),
        (CHAT, user({"type": "input_audio", "input_audio": {"data": ENCODED, "format": "wav"}})),
        (CHAT, user({"type": "file", "file": {"filename": "a.pdf", "file_data": ENCODED}})),
        (CHAT, user({"type": "hologram", "frames": [{"mimeType": "image/png", "data": ENCODED}]})),
        (CHAT, [{"role": "tool", "tool_call_id": "c1", "content": DATA_URL}]),
        (RESPONSES, user({"type": "input_image", "image_url": DATA_URL})),
        (RESPONSES, user({"type": "input_file", "file_data": DATA_URL})),
        (RESPONSES, [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": DATA_URL}]}]),
        (RESPONSES, [{"type": "computer_call_output", "output": {"image_url": DATA_URL}}]),
        (RESPONSES, [{"type": "image_generation_call", "id": "ig_1", "result": ENCODED}]),
        (ANTHROPIC, user({"type": "image", "source": SOURCE})),
        (ANTHROPIC, user({"type": "tool_result", "content": [{"type": "image", "source": SOURCE}]})),
        (ANTHROPIC, user({"type": "web_fetch_tool_result", "content": {"content": {"source": SOURCE}}})),
        (GEMINI, [{"parts": [{"inlineData": {"mime_type": "image/png", "data": ENCODED}}]}]),
        (GEMINI, [{"parts": [{"functionResponse": {"parts": [{"inline_data": {"data": ENCODED}}]}}]}]),
        (GEMINI, [{"parts": [{"functionResponse": {"response": {"mimeType": "image/png", "data": ENCODED}}}]}]),
    ],
    ids=name_of,
)
def test_inline_media_is_kept_as_its_hash_wherever_it_is(api, conversation):
    field = {RESPONSES: "input", GEMINI: "contents"}.get(api, "messages")
    recorded = json.dumps(read(api, **{field: conversation}).messages)
    assert ENCODED not in recorded
    assert hashlib.sha256(BYTES).hexdigest() in recorded
