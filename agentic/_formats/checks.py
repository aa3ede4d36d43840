"""The wire formats of free requests that only examine an input: OpenAI's moderations, and counts of tokens.

An agent acts on their replies, so a rerun must give those too. A reply is recorded whole, as one part.
"""

import re
from urllib.parse import SplitResult

from agentic._formats.base import Json, ReplyBytes, StreamReader, WireFormat
from agentic._formats.fields import as_object, as_text
from agentic._formats.reading import other_part, settings_of
from agentic._formats.writing import ascii_json, first_message
from agentic._tree.messages import Answer, Prompt, text_part

_FREE_MODERATORS = ("omni-moderation", "text-moderation")


class _Check:
    """What these formats share. `WireFormat` describes the methods."""

    end_of_stream = re.compile(rb"(?!)")  # never matches

    def read_response(self, body: Json) -> Answer:
        if not as_object(body):
            raise ValueError("the reply is no JSON object")
        return Answer(
            output=[{"role": "assistant", "parts": [{"type": "other", "value": body}], "finish_reason": "stop"}],
            model=as_text(body.get("model")) or None,
            finish_reason="stop",
        )

    def stream_reader(self) -> StreamReader:
        raise ValueError("such a reply is never streamed")

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        parts = first_message(answer)["parts"]
        return as_object(parts[0].get("value")) if parts else {}

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        return ReplyBytes("application/json", [ascii_json(self.write_response(answer, error))])


class OpenAIModeration(_Check):
    """The wire format of `/moderations`. Other providers charge for theirs, so only OpenAI's models are read."""

    name = "openai.moderation"
    provider = "openai"

    def serves(self, path: str) -> bool:
        return path.endswith("/moderations")

    def read_request(self, path: str, body: Json) -> Prompt:
        model = as_text(body.get("model"))
        if "input" not in body or (model and not model.startswith(_FREE_MODERATORS)):
            raise ValueError("the request is not for OpenAI's moderation")
        inputs = body["input"] if isinstance(body["input"], list) else [body["input"]]
        parts = [text_part(item) if isinstance(item, str) else other_part(item) for item in inputs]
        settings = settings_of(body, ("model", "input"), {})
        return Prompt(model=model, messages=[{"role": "user", "parts": parts}], settings=settings)


class TokenCount(_Check):
    """The wire format in which a provider counts the tokens of a request in the format `counted`.

    Its path is that of such a request, with `ending` in the place of `counted_ending`.
    """

    def __init__(self, counted: WireFormat, ending: str, counted_ending: str) -> None:
        self.name = f"{counted.name}.count_tokens"
        self.provider = counted.provider
        self._counted = counted
        self._ending = ending
        self._counted_ending = counted_ending

    def serves(self, path: str) -> bool:
        return path.endswith(self._ending)

    def read_request(self, path: str, body: Json) -> Prompt:
        request = as_object(body.get("generateContentRequest")) or body  # Gemini may nest it
        return self._counted.read_request(path.removesuffix(self._ending) + self._counted_ending, request)
