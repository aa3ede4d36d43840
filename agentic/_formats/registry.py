"""The table of wire formats, and the writing of a recorded reply in the format that the record names."""

import re
from dataclasses import replace
from urllib.parse import urlsplit

from agentic._formats import (
    anthropic_messages,
    bedrock_converse,
    checks,
    embeddings,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
    openai_responses_endpoints,
)
from agentic._formats.base import Json, ReplyBytes, WireFormat
from agentic._formats.writing import ascii_json
from agentic._tree.messages import Answer

WIRE_FORMATS: tuple[WireFormat, ...] = (
    openai_chat.OpenAIChat(),
    openai_responses.OpenAIResponses(),
    anthropic_messages.AnthropicMessages(),
    gemini.Gemini(),
    gemini_interactions.GeminiInteractions(),
    bedrock_converse.BedrockConverse(),
    openai_responses_endpoints.OpenAICompaction(),
    embeddings.OpenAIEmbeddings(),
    embeddings.GeminiEmbeddings(),
    embeddings.TitanEmbeddings(),
    checks.OpenAIModeration(),
    checks.TokenCount(openai_responses.OpenAIResponses(), "/responses/input_tokens", "/responses"),
    checks.TokenCount(anthropic_messages.AnthropicMessages(), "/messages/count_tokens", "/messages"),
    checks.TokenCount(gemini.Gemini(), ":countTokens", ":generateContent"),
)
"""The formats of requests that are POSTs."""
FETCH_FORMATS: tuple[WireFormat, ...] = (openai_responses_endpoints.OpenAIResponseFetch(),)
"""The formats of GETs that fetch the answer to an earlier request."""
FORMATS_BY_METHOD = {"POST": WIRE_FORMATS, "GET": FETCH_FORMATS}

_CODE_AND_MESSAGE = re.compile(r"([\w.-]+): (.+)", re.DOTALL)


def formats_at(method: str, path: str) -> list[WireFormat]:
    """Return the wire formats that a request with this method and URL path may be in."""
    return [api for api in FORMATS_BY_METHOD.get(method, ()) if api.serves(path)]


def write_reply(api_name: str, url: str, answer: Answer, sizes: list[int] | None) -> ReplyBytes:
    """Return the bytes that a server would have sent for an answer. Inline media, saved as a hash, is left out.

    `sizes` are the lengths of a stream's pieces of text, or None for a reply that is not streamed.
    """
    api = next(api for api in WIRE_FORMATS + FETCH_FORMATS if api.name == api_name)
    error = _reported_error(api, answer)
    answer = _with_finish_reason(answer, None if error else answer.finish_reason)
    if sizes is None:
        return ReplyBytes("application/json", [ascii_json(api.write_response(answer, error))])
    return api.write_stream(answer, error, sizes, urlsplit(url))


def _reported_error(api: WireFormat, answer: Answer) -> Json | None:
    """Return the `code` and `message` of the error that the server sent beside its output, if it sent one.

    An error that shows only in the finish reason, such as a malformed tool call, doesn't count: no SDK raises at it.
    """
    if answer.finish_reason != "error" or not answer.error:
        return None
    if answer.output and api.read_response(api.write_response(answer, None)).error == answer.error:
        return None
    match = _CODE_AND_MESSAGE.fullmatch(answer.error)
    if match is None:
        return {"code": None, "message": answer.error}
    return {"code": match[1], "message": match[2]}


def _with_finish_reason(answer: Answer, reason: str | None) -> Answer:
    """Return a copy in which the answer and its first choice have this finish reason."""
    first = [{**message, "finish_reason": reason} for message in answer.output[:1]]
    return replace(answer, output=first + answer.output[1:], finish_reason=reason)
