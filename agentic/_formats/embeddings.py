"""The wire formats of embeddings: OpenAI's, Gemini's, Vertex AI's, and Titan's on Bedrock.

A request is recorded with a message for each input. Their replies differ only in how they nest the vectors, so all
are recorded alike: the vectors as one media part, and the rest of the JSON in the message's `extra`.
"""

import hashlib
import re
from urllib.parse import SplitResult

from agentic._formats import vectors
from agentic._formats.base import Json, ReplyBytes, StreamReader
from agentic._formats.fields import as_count, as_object, as_objects, as_text
from agentic._formats.reading import other_part, settings_of
from agentic._formats.writing import ascii_json, extra_of, first_message
from agentic._tree.messages import Answer, Message, Part, Prompt, text_part
from agentic._tree.usage import Usage


class _Embeddings:
    """What the formats of embeddings share. `WireFormat` describes the methods."""

    end_of_stream = re.compile(rb"(?!)")  # never matches
    _path: re.Pattern[str]
    """Matches the format's URL paths. Its group `model` has the model, if the path names one."""

    def serves(self, path: str) -> bool:
        return self._path.search(path) is not None

    def read_request(self, path: str, body: Json) -> Prompt:
        match = self._path.search(path)
        inputs, settings = self._split(body)
        if match is None or not inputs:
            raise ValueError("the request has nothing to embed")
        return Prompt(
            model=match["model"] or as_text(body.get("model")),
            messages=[_read_input(item) for item in inputs],
            settings=settings_of(settings, ("model",), {}),
        )

    def read_response(self, body: Json) -> Answer:
        part, rest = vectors.take_out(as_object(body))
        tokens = self._input_tokens(body)
        return Answer(
            output=[{"role": "assistant", "parts": [part], "finish_reason": "stop", "extra": {"body": rest}}],
            usage=Usage(input_tokens=tokens) if tokens else None,
            model=as_text(body.get("model")) or None,
            finish_reason="stop",
        )

    def stream_reader(self) -> StreamReader:
        raise ValueError("embeddings are never streamed")

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        message = first_message(answer)
        if not message["parts"]:
            return {}
        return vectors.put_back(message["parts"][0], extra_of(message)["body"])

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        return ReplyBytes("application/json", [ascii_json(self.write_response(answer, error))])

    def _split(self, body: Json) -> tuple[list[object], Json]:
        """Return a request's inputs, and the rest of the request."""
        raise NotImplementedError

    def _input_tokens(self, body: Json) -> int:
        """Return the tokens that a reply reports, or zero."""
        raise NotImplementedError


class OpenAIEmbeddings(_Embeddings):
    """The wire format of `/embeddings`, which most other providers have adopted."""

    name = "openai.embeddings"
    provider = "openai"
    _path = re.compile(r"(?:/deployments/(?P<model>[^/]+))?/embeddings$")

    def _split(self, body: Json) -> tuple[list[object], Json]:
        settings = dict(body)
        given = settings.pop("input", None)
        if not given:
            return [], settings
        is_batch = isinstance(given, list) and not _is_tokens(given)
        return (given if is_batch else [given]), settings

    def _input_tokens(self, body: Json) -> int:
        counts = as_object(body.get("usage"))
        return as_count(counts.get("prompt_tokens"), counts.get("total_tokens"))


class GeminiEmbeddings(_Embeddings):
    """The wire format of `:embedContent` and `:batchEmbedContents`, and of `:predict` for Vertex AI's embeddings."""

    name = "gemini.embeddings"
    provider = "gcp.gemini"
    _path = re.compile(r"/models/(?=[^/]*embed|[^/]*Embed)(?P<model>[^/]+):(embedContent|batchEmbedContents|predict)$")

    def _split(self, body: Json) -> tuple[list[object], Json]:
        for name in ("requests", "instances"):
            if name in body:
                return list(as_objects(body[name])), {key: value for key, value in body.items() if key != name}
        return ([body] if "content" in body else []), {}

    def _input_tokens(self, body: Json) -> int:
        embeddings = [as_object(item.get("embeddings")) for item in as_objects(body.get("predictions"))]
        predicted = sum(as_count(as_object(item.get("statistics")).get("token_count")) for item in embeddings)
        return as_count(as_object(body.get("usageMetadata")).get("promptTokenCount"), predicted)


class TitanEmbeddings(_Embeddings):
    """The wire format of Amazon's Titan embeddings, through Bedrock's `InvokeModel`."""

    name = "bedrock.embeddings"
    provider = "aws.bedrock"
    _path = re.compile(r"/model/(?P<model>.*titan-embed-(text|g1).*)/invoke$")

    def _split(self, body: Json) -> tuple[list[object], Json]:
        settings = dict(body)
        text = settings.pop("inputText", None)
        return ([text] if text else []), settings

    def _input_tokens(self, body: Json) -> int:
        return as_count(body.get("inputTextTokenCount"))


def _read_input(item: object) -> Message:
    """Return the message for one input: a text, a list of tokens, or one of Google's objects with a `content`."""
    fields = as_object(item)
    if "content" not in fields:
        return {"role": "user", "parts": [_read_part(item)]}
    content = fields["content"]
    parts = as_objects(as_object(content).get("parts")) or [content]
    message: Message = {"role": "user", "parts": [_read_part(part) for part in parts]}
    extra = settings_of(fields, ("content", "model"), {})
    if extra:
        message["extra"] = extra
    return message


def _read_part(item: object) -> Part:
    if isinstance(item, str):
        return text_part(item)
    if isinstance(item, dict) and list(item) == ["text"]:
        return text_part(as_text(item["text"]))
    if isinstance(item, list) and _is_tokens(item):  # redaction can't find a secret among token ids
        return other_part({"length": len(item), "sha256": hashlib.sha256(repr(item).encode()).hexdigest()})
    return other_part(item)


def _is_tokens(items: list[object]) -> bool:
    return bool(items) and isinstance(items[0], int)
