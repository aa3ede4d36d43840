"""What `instrument()` keeps out of the record: secrets, headers and media."""

import base64
import hashlib
import json

import agentic
from support import saved
from support.instrumented import everything, recorded
from support.scripted import Script, completion

QUESTION = {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
KEY = "Zq7mArKeR9xPlAnTeD4u"


def test_inline_media_is_its_type_size_and_hash(ask, collector, logs):
    agentic.configure(endpoint=collector.url)
    encoded = base64.b64encode(picture := bytes(range(256)) * 4).decode()
    (call,) = recorded(
        logs, lambda: ask([{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{encoded}"}}])
    )
    facts = {"mime_type": "image/png", "size": 1024, "sha256": hashlib.sha256(picture).hexdigest()}
    assert call.messages[0]["parts"] == [{"type": "media", "modality": "image", **facts}]
    assert encoded[:40] not in everything(logs, collector)


def test_a_secret_that_a_reply_names_is_masked_in_the_request_before_it(ask, scripted, collector, logs):
    function = {"name": "log_in", "arguments": json.dumps({"password": KEY})}
    scripted.scripts.append(completion(None, tool_calls=[{"id": "1", "type": "function", "function": function}]))
    agentic.configure(endpoint=collector.url)
    (call,) = recorded(logs, lambda: ask(f"{'Some background. ' * 100}\nUse {KEY}."))
    assert call.output[0]["parts"][0]["arguments"] == {"password": "[redacted]"}
    assert KEY not in everything(logs, collector)


def test_a_call_that_is_not_captured_keeps_its_conversation_out(ask, collector, logs):
    agentic.configure(endpoint=collector.url)
    (call,) = recorded(logs, lambda: ask("private words", user="private too"), capture=False)
    assert (call.messages, call.settings, call.usage.total_tokens) == ([], {}, 107)
    assert "private" not in everything(logs, collector)


def test_no_header_is_recorded_from_a_tool_or_an_error_and_no_key_from_log_probabilities(ask, scripted, logs):
    gateway_key, pieces = "0f3a9c1e5b2d48a6", {"content": [{"token": KEY[n : n + 5], "logprob": 0} for n in (0, 5)]}
    reply = json.loads(completion().pieces[0])
    reply["choices"][0]["logprobs"] = pieces
    scripted.scripts += [Script([f"bad {gateway_key}".encode()], status=429), Script([json.dumps(reply).encode()])]
    options = {"extra_headers": {"Ocp-Apim-Subscription-Key": gateway_key}}
    recorded(logs, lambda: ask(tools=[{"type": "mcp", "headers": {"X-Tenant": KEY}}], **options))
    assert gateway_key not in (text := saved(logs)[0].read_text())
    assert KEY[:5] not in text


def test_a_tools_plain_header_is_masked_there_and_nowhere_else(ask, scripted, logs):
    scripted.scripts.append(completion())
    tool = {"type": "mcp", "headers": {"Accept": "application/json"}}
    (call,) = recorded(logs, lambda: ask(tools=[tool], user="application/json"))
    assert call.tools[0]["headers"] == "[redacted]"
    assert call.settings["user"] == "application/json"


def test_a_data_sources_key_and_a_signed_url_are_not_recorded(ask, scripted, logs):
    scripted.scripts.append(completion())
    source = {"authentication": {"type": "api_key", "key": KEY}, "endpoint": f"https://a.example/?sig={KEY[::-1]}"}
    (call,) = recorded(logs, lambda: ask(extra_body={"data_sources": [source]}))
    masked = {
        "authentication": {"type": "api_key", "key": "[redacted]"},
        "endpoint": "https://a.example/?sig=[redacted]",
    }
    assert call.settings["data_sources"] == [masked]
