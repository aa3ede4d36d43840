"""From an answer to the bytes that a server would have sent: the readers' reverse, a file a format.

Only replay imports this. Inline media is recorded as a hash, so it is left out.
"""

import re
from dataclasses import replace
from typing import Protocol
from urllib.parse import parse_qs, urlsplit

from agentic._formats import APIS, Api, provider_of
from agentic._formats.base import Json
from agentic._formats.writers import (
    anthropic_messages,
    frames,
    gemini,
    gemini_interactions,
    openai_chat,
    openai_responses,
)
from agentic._formats.writers.common import Cutter
from agentic._tree.messages import Answer

__all__ = ["write_reply"]


class _Writer(Protocol):
    """A module of this package. `error` is the `code` and `message` that the server reports beside the output."""

    def response(self, answer: Answer, error: Json | None) -> Json: ...

    def events(self, answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]: ...


_WRITERS: dict[str, _Writer] = {
    "openai.chat": openai_chat,
    "openai.responses": openai_responses,
    "anthropic.messages": anthropic_messages,
    "gemini": gemini,
    "gemini.interactions": gemini_interactions,
}
_ALWAYS_WITH_CHOICES = ("deepseek", "groq", "mistral_ai", "perplexity", "openrouter.ai")
_CODED = re.compile(r"([\w.-]+): (.+)", re.DOTALL)


def write_reply(api_name: str, url: str, answer: Answer, sizes: list[int] | None) -> tuple[str, list[bytes]]:
    """The content type and the chunks of a reply: one chunk if `sizes` is None, else one for each event of a stream.

    `sizes` are the lengths of the pieces of the first choice's text. A stream with no finish reason breaks off.
    """
    api, writer = next(api for api in APIS if api.name == api_name), _WRITERS[api_name]
    error = _reported_error(api, answer)
    answer = _ended_by(answer, None if error else answer.finish_reason)
    if sizes is None:
        return "application/json", [frames.encoded(writer.response(answer, error))]
    events, address = writer.events(answer, error, Cutter(sizes)), urlsplit(url)
    if address.path.endswith("/invoke-with-response-stream"):
        return "application/vnd.amazon.eventstream", [frames.bedrock_frame(event) for event in events]
    if writer is gemini and parse_qs(address.query).get("alt") != ["sse"]:
        return "application/json", frames.json_list(events)
    if writer is openai_chat and provider_of(api, address.hostname or "") in _ALWAYS_WITH_CHOICES:
        events = openai_chat.with_choices(events)
    chunks = [frames.server_sent(event) for event in events]
    if answer.finish_reason and writer in (openai_chat, gemini_interactions):
        chunks.append(frames.DONE if writer is openai_chat else b"event: done\n" + frames.DONE)
    return "text/event-stream", chunks


def _reported_error(api: Api, answer: Answer) -> Json | None:
    """None also for an error that the finish word alone tells, such as a malformed call: no SDK raises at that."""
    if answer.finish_reason != "error" or not answer.error:
        return None
    if answer.output and api.read_response(_WRITERS[api.name].response(answer, None)).error == answer.error:
        return None
    coded = _CODED.fullmatch(answer.error)
    return {"code": coded[1], "message": coded[2]} if coded else {"code": None, "message": answer.error}


def _ended_by(answer: Answer, reason: str | None) -> Answer:
    """A copy in which the answer and its first choice have this finish reason."""
    first = [{**message, "finish_reason": reason} for message in answer.output[:1]]
    return replace(answer, output=first + answer.output[1:], finish_reason=reason)
