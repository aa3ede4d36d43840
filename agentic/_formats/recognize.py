"""Tells a request to a model from other traffic, even in a wire format that has no reader here.

Some paths are only ever a model's. Others, such as `/messages`, are ordinary services' too, and the body decides.
"""

import functools
import gzip
import io
import re
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

import msgspec

from agentic._formats.base import Json
from agentic._formats.fields import as_object, as_objects, as_text
from agentic._formats.hosts import known_provider
from agentic._values import decode
from agentic_exporters.support.interruptions import raise_if_interruption

_MODEL_PATH = re.compile(
    r"""(
        /(chat|fim|agents)/completions
        | /responses/compact
        | /audio/(speech|transcriptions|translations)
        | /v\d\w*/images/(generations|edits|variations)
        # Azure
        | /openai/deployments/[^/]+/(completions|embeddings|images/\w+)
        # Google
        | :(generateContent|streamGenerateContent|embedContent|batchEmbedContents|rawPredict|streamRawPredict)
        | /(models|endpoints)/[^/]+:(predict|predictLongRunning|serverStreamingPredict|generate[A-Z]\w+)
        # Bedrock and SageMaker
        | /model/.+/(converse|converse-stream|invoke|invoke-with-\w+-stream)
        | /agentAliases/[^/]+/sessions/[^/]+/text
        | /retrieveAndGenerate(Stream)?
        | /endpoints/[^/]+/invocations(-response-stream)?
        # gRPC
        | /google\.ai\.generativelanguage\.\w+\.\w+/\w*(Generate|Embed|Predict)\w*
        | /google\.cloud\.aiplatform\.\w+\.PredictionService/\w+
        | /xai_api\.(Chat|Sample|Embedder|Image)/\w+
        | /inference\.GRPCInferenceService/Model(Stream)?Infer
    )$""",
    re.VERBOSE,
)
_SHARED_PATH = re.compile(
    r"/(chat|messages|responses|interactions|conversations|completions?|complete|generate|generate_stream|generation"
    r"|embed|embeddings?|rerank|reranking|classify|moderations|ocr|predict|predictions|infer|inference|invocations)$"
)
_USUAL_PATH = re.compile(r"/v1/(messages|responses|completions|embeddings)$")
_WEBSOCKET_PATH = re.compile(r"(/(v1|openai)/(realtime|responses)|BidiGenerate\w+)$")
_TOKEN_COUNT_PATH = re.compile(r"(count[-_]?tokens(:rawPredict)?|input_tokens|tokenize)$", re.IGNORECASE)
_MODEL_CLIENT = re.compile(r"cohere|mistral|ollama|litellm|huggingface|hf_hub", re.IGNORECASE)

_INPUT_FIELDS = ("input", "inputs", "prompt", "contents", "texts", "documents", "document", "previous_response_id")
_SETTING_FIELDS = (
    *("max_tokens", "max_new_tokens", "max_output_tokens", "max_completion_tokens", "n_predict"),
    *("temperature", "top_p", "top_k", "top_n", "input_type", "encoding_format"),
)
_ROLES = ("system", "developer", "user", "assistant", "model", "tool", "function")
_TOOL_FIELDS = (
    *("tools", "functions", "function", "custom", "toolConfig", "toolSpec"),
    *("functionDeclarations", "function_declarations"),
)
_PROVIDERS_OWN_TOOLS = ("web_search", "web_fetch", "code_execution", "tool_search", "advisor", "mcp")


@dataclass
class Outgoing:
    """An HTTP request that is about to be sent, in a form that is the same for every client."""

    method: str
    url: str
    """The whole URL, or only its path."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The headers, with their names in lower case."""
    body: object = None
    """Bytes, a text, or a JSON object that is yet to be encoded. A stream is never read, as that would use it up."""

    @property
    def path(self) -> str:
        return self._parts.path

    @property
    def host(self) -> str:
        return self._parts.hostname or ""

    @functools.cached_property
    def _parts(self) -> SplitResult:
        try:
            return urlsplit(self.url)
        except ValueError:  # the client will refuse it, with an error of its own
            raise_if_interruption()
            return urlsplit("")

    @functools.cached_property
    def json(self) -> Json | None:
        """The fields of the body, or None if the body is not readable JSON."""
        body = self.body.getvalue() if isinstance(self.body, io.BytesIO | io.StringIO) else self.body
        try:
            if isinstance(body, bytes) and self.headers.get("content-encoding") == "gzip":
                body = gzip.decompress(body)
            if isinstance(body, str | bytes | bytearray | memoryview):
                return as_object(decode(body if isinstance(body, str | bytes) else bytes(body)))
        except (ValueError, OSError, EOFError, RecursionError, zlib.error, msgspec.DecodeError):
            raise_if_interruption()
            return None
        return body if isinstance(body, dict) else None


def lowercase_headers(headers: object) -> dict[str, str]:
    """Return a client's headers, a mapping or a list of pairs, as strings with the names in lower case."""
    if hasattr(headers, "items"):
        headers = list(headers.items())
    if not isinstance(headers, list | tuple):
        return {}
    return {_header_text(name).lower(): _header_text(value) for name, value in headers}


def _header_text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def asks_model(request: Outgoing) -> bool:
    """Whether a model would work on this request."""
    path = unquote(request.path).rstrip("/")
    if request.method.upper() != "POST":
        return request.headers.get("upgrade", "").lower() == "websocket" and bool(_WEBSOCKET_PATH.search(path))
    if _TOKEN_COUNT_PATH.search(path):
        return False
    if _MODEL_PATH.search(path):
        return True
    is_shared_path = bool(_SHARED_PATH.search(path))
    if _is_for_a_provider(request) and (is_shared_path or _has_input(request.json or {})):
        return True
    body = request.json
    if body is None:
        return bool(_USUAL_PATH.search(path)) and "json" in request.headers.get("content-type", "")
    names_model = bool(as_text(body.get("model")))
    if is_shared_path:
        return _has_input(body) and (names_model or _has_setting(body))
    # A gateway may have any path. A transcript that is only being stored ends with the model's reply.
    roles = _roles(body)
    return names_model and bool(roles) and roles[-1] in ("user", "tool")


def is_from_sdk(request: Outgoing) -> bool:
    """Whether a request has the headers that the model providers' SDKs add. Some other SDKs add the same."""
    headers = request.headers
    return "x-stainless-lang" in headers or "google-genai-sdk" in headers.get("x-goog-api-client", "")


def _is_for_a_provider(request: Outgoing) -> bool:
    """Whether a request goes to a model provider's host, or comes from a client that only speaks to models."""
    if known_provider(request.host) or "anthropic-version" in request.headers:
        return True
    return any(_MODEL_CLIENT.match(request.headers.get(name, "")) for name in ("user-agent", "x-fern-sdk-name"))


def _has_input(body: Json) -> bool:
    """Whether a body has a conversation, or a field in which models take their input."""
    return bool(_roles(body)) or any(name in body for name in _INPUT_FIELDS)


def _has_setting(body: Json) -> bool:
    """Whether a body has a model setting, such as `temperature`. Hugging Face nests them under `parameters`."""
    holders = [body, *as_objects([body.get("parameters")])]
    return any(name in holder for holder in holders for name in _SETTING_FIELDS)


def _roles(body: Json) -> list[str]:
    """Return the roles of a body's messages, leaving out any role that no model API has."""
    roles = (as_text(message.get("role")).lower() for message in as_objects(body.get("messages")))
    return [role for role in roles if role in _ROLES]


def offered_tools(request: Outgoing) -> tuple[str, ...]:
    """Return the names of the functions that a request offers to the model, without tools that the provider runs."""
    names = _tool_names(_nested_tools(request.json or {}))
    return tuple(dict.fromkeys(names))


def _nested_tools(holder: Json) -> list[Json]:
    """Return the objects in the fields in which any format nests its tools."""
    tools: list[Json] = []
    for name in _TOOL_FIELDS:
        value = holder.get(name)
        tools += as_objects(list(value) if isinstance(value, list | tuple) else [value])
    return tools


def _tool_names(tools: list[Json]) -> Iterator[str]:
    for tool in tools:
        inner = _nested_tools(tool)
        name = as_text(tool.get("name"))
        if inner:
            yield from _tool_names(inner)
        elif name and not as_text(tool.get("type")).startswith(_PROVIDERS_OWN_TOOLS):
            yield name
