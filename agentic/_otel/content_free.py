"""The parts of another library's span that are known to carry no content. When content is withheld, only they leave."""

import re
from collections.abc import Mapping

from agentic._otel import semconv

EVENTS = frozenset({"exception", "gen_ai.client.inference.operation.details", "First Token Stream Event"})
"""The name of any other event may itself be a message."""

_NAMES = frozenset(
    """
    gen_ai.operation.name gen_ai.provider.name gen_ai.system gen_ai.conversation.id gen_ai.output.type
    gen_ai.request.model gen_ai.request.encoding_formats gen_ai.request.reasoning_effort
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
_PATHS = (*_URLS, "url.path", "http.target")
_STATEMENTS = ("db.statement", "db.query.text")
_ORIGIN = re.compile(r"(?P<scheme>\w+://)(?:[^/?#]*@)?(?P<host>[^/?#]*)")


def attributes(given: Mapping[str, object]) -> dict[str, object]:
    """The attributes that carry no content. Of a URL, that is the scheme, the host and the port."""
    kept: dict[str, object] = {}
    for name, value in given.items():
        if name in _URLS and (origin := _ORIGIN.match(str(value))):
            kept[name] = origin["scheme"] + origin["host"]
        elif name in _NAMES or name.startswith(semconv.METADATA) or _is_measure(name, value):
            kept[name] = value
    return kept


def span_name(name: str, given: Mapping[str, object]) -> str:
    """A name that quotes the span's URL or database statement keeps only its verb, as in `GET` or `SELECT`."""
    verb, _, rest = name.strip().partition(" ")
    if not verb.isalpha():
        verb, rest = "span", name.strip()
    path = rest.partition(" ")[0]  # ASGI's spans add "http send"
    quotes_url = "/" in path and path != given.get("http.route") and _is_in(path, _PATHS, given)
    quotes_statement = " " in rest and _is_in(rest, _STATEMENTS, given)
    return verb if quotes_url or quotes_statement else name


def _is_in(text: str, names: tuple[str, ...], given: Mapping[str, object]) -> bool:
    return any(text in str(given.get(name, "")) for name in names)


def _is_measure(name: str, value: object) -> bool:
    return isinstance(value, int | float) and name.startswith(_MEASURES)
