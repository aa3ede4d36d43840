"""The parts of another library's span that are known to carry no content. When content is withheld, only they leave."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping

from opentelemetry.sdk.trace import ReadableSpan

from agentic._otel import semconv

EVENTS = frozenset({"exception", "gen_ai.client.inference.operation.details", "First Token Stream Event"})
"""The names of the events that may leave. The name of any other event may itself be a message."""

_NAMES = frozenset(
    """
    gen_ai.operation.name gen_ai.provider.name gen_ai.system gen_ai.conversation.id gen_ai.output.type
    gen_ai.request.model gen_ai.request.encoding_formats gen_ai.request.reasoning_effort
    gen_ai.request.reasoning.level gen_ai.request.previous_response.id
    gen_ai.response.model gen_ai.response.id gen_ai.response.finish_reasons gen_ai.response.finish_reason
    gen_ai.response.stop_reason gen_ai.agent.id gen_ai.agent.name gen_ai.agent.version gen_ai.workflow.name
    gen_ai.tool.name gen_ai.tool.type gen_ai.tool.call.id gen_ai.data_source.id gen_ai.token.type gen_ai.prompt.name
    gen_ai.openai.response.system_fingerprint gen_ai.openai.request.service_tier gen_ai.openai.response.service_tier
    openai.api.type openai.request.service_tier openai.response.service_tier openai.response.system_fingerprint

    openinference.span.kind llm.model_name llm.provider llm.system llm.finish_reason llm.request.type
    llm.response.finish_reason llm.response.stop_reason embedding.model_name reranker.model_name
    tool.name tool.id tool_call.id agent.name graph.node.id graph.node.name graph.node.parent_id
    input.mime_type output.mime_type
    traceloop.span.kind traceloop.workflow.name traceloop.entity.name traceloop.entity.path
    logfire.span_type agent_name model_name langfuse.observation.type langfuse.observation.model.name
    ai.operationId ai.model.id ai.model.provider ai.response.id ai.response.model ai.response.finishReason
    ai.toolCall.id ai.toolCall.name
    gcp.vertex.agent.invocation_id gcp.vertex.agent.session_id gcp.vertex.agent.event_id
    anthropic.request_id aws.request_id aws.region mcp.method.name mcp.session.id mcp.protocol.version

    http.request.method http.method http.route http.scheme http.host http.server_name http.flavor http.user_agent
    http.response.status_code http.status_code url.scheme url.template user_agent.original
    server.address server.port client.address client.port peer.service
    network.protocol.name network.protocol.version network.transport network.type network.peer.address
    net.peer.name net.peer.ip net.host.name net.transport asgi.event.type
    rpc.system rpc.system.name rpc.service rpc.method rpc.grpc.status_code rpc.response.status_code
    db.system db.system.name db.name db.namespace db.operation db.operation.name db.collection.name db.sql.table
    db.response.status_code
    messaging.system messaging.operation messaging.operation.name messaging.operation.type messaging.destination
    messaging.destination.name messaging.message.id messaging.message.conversation_id messaging.consumer.group.name
    celery.task_name celery.action celery.state faas.name faas.trigger faas.invocation_id cloud.region

    error.type exception.type exception.escaped session.id user.id enduser.id thread.name
    code.function code.function.name code.namespace code.filepath code.file.path
    """.split()
)
# Counts, sizes, times and settings, by how their names start. Only numbers and booleans are kept under these.
_MEASURES = tuple(
    """
    gen_ai.usage. gen_ai.aggregated_usage. gen_ai.request. gen_ai.response. gen_ai.embeddings.dimension.count
    llm.token_count. llm.usage. llm.cost. llm.is_streaming ai.usage. ai.settings. anthropic.usage. operation.cost
    http.request.body.size http.response.body.size http.request.size http.response.size http.request.resend_count
    http.request_content_length http.response_content_length network.peer.port net.peer.port net.host.port
    db.response.returned_rows db.operation.batch.size messaging.batch.message_count messaging.message.body.size
    code.lineno code.line.number thread.id
    """.split()
)
_URLS = ("url.full", "http.url")
_COMMAND_LINE = ("process.command_args", "process.command_line")
_ORIGIN = re.compile(r"(?P<scheme>\w+://)(?:[^/?#]*@)?(?P<host>[^/?#]*)")
_IDENTIFIER = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_PUNCTUATION = "\"'`.,:;!?()[]{}<>…"
_MAX_NAME_WORDS = 32


def attributes(given: Mapping[str, object]) -> dict[str, object]:
    """Return the attributes that carry no content. Of a URL, that is the scheme, the host and the port."""
    kept: dict[str, object] = {}
    for name, value in given.items():
        if name in _URLS:
            origin = _ORIGIN.match(str(value))
            if origin:
                kept[name] = origin["scheme"] + origin["host"]
        elif name in _NAMES or name.startswith(semconv.METADATA) or is_measure(name, value):
            kept[name] = value
    return kept


def resource(given: Mapping[str, object]) -> dict[str, object]:
    """Return a resource's attributes without the command line, which holds the program's input."""
    return {name: value for name, value in given.items() if name not in _COMMAND_LINE}


def is_measure(name: str, value: object) -> bool:
    """Whether an attribute is a known count, size, time or setting."""
    return isinstance(value, int | float) and name.startswith(_MEASURES)


def span_name(span: ReadableSpan) -> str:
    """Return the span's name; or only its verb, as in `GET` or `search`, if it quotes anything that is withheld."""
    name = span.name.strip()
    withheld = list(_withheld_texts(span))
    kept = list(_texts_in(attributes(span.attributes or {})))
    is_too_long = len(name.split()) > _MAX_NAME_WORDS
    if not is_too_long and all(_is_explained(quote, kept) for quote in _quotes(name, withheld)):
        return span.name
    verb = re.split(r"[\s:(]", name, maxsplit=1)[0]
    if not _IDENTIFIER.fullmatch(verb):
        return "span"
    is_command = verb.isupper() and any(key.startswith("db.") for key in span.attributes or {})
    is_quoted = any(_has_whole(text, verb) for text in withheld)
    return verb if is_command or verb in kept or not is_quoted else "span"


def _withheld_texts(span: ReadableSpan) -> Iterator[str]:
    """Yield each text and number of a span that doesn't leave."""
    attribute_sets = [span.attributes]
    attribute_sets += [event.attributes for event in span.events]
    attribute_sets += [link.attributes for link in span.links]
    for given in filter(None, attribute_sets):
        kept = attributes(given)
        for name, value in given.items():
            # A stack trace quotes the line of code that named the span. Its message is an attribute too.
            if kept.get(name) != value and name != "exception.stacktrace":
                yield from _texts_in(value)
    yield from (event.name for event in span.events if event.name not in EVENTS)
    yield span.status.description or ""


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, tuple | list):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _quotes(name: str, texts: list[str]) -> Iterator[str]:
    """Yield the stretches of a name that quote these texts.

    A quote is a whole text, a whole string of JSON, two words in a row, or one word that is no identifier, such as a
    path. An identifier that only occurs somewhere in a text is no quote: `SELECT orders` may name its table.
    """
    for text in map(str.strip, texts):
        has_letter_or_digit = any(map(str.isalnum, text))
        if has_letter_or_digit and _has_whole(name, text):
            yield text
    all_texts = "\0".join(texts)

    def occurs(stretch: str) -> bool:
        return stretch in all_texts or json.dumps(stretch)[1:-1] in all_texts

    words = name.split()
    for first, second in itertools.pairwise(words):
        pair = f"{first} {second}".strip(_PUNCTUATION)
        if " " in pair.strip() and occurs(pair):
            yield pair
    for position, word in enumerate(words):
        bare = word.strip(_PUNCTUATION)
        if _IDENTIFIER.fullmatch(bare):
            if position > 0 and f'"{bare}"' in all_texts:
                yield bare
        elif any(map(str.isalnum, bare)) and occurs(bare):
            yield bare


def _is_explained(quote: str, kept: list[str]) -> bool:
    """Whether the attributes that leave say as much as this quote does, as a route or a tool's name may."""
    return all(any(_has_whole(text, word) for text in kept) for word in quote.split())


def _has_whole(text: str, part: str) -> bool:
    """Whether `part` occurs in the text, with no letter or digit directly before or after it."""
    return part in text and re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", text) is not None
