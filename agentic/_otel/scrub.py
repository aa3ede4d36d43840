"""Another library's span as it may leave through our exporter: masked, and without content if that is withheld."""

from collections.abc import Mapping
from typing import Any

import msgspec
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, Status

from agentic._snapshot import CUT, MARK, Snapshotter, decode
from agentic_exporters.support.interruptions import suppress

# The attributes in which instrumentations put prompts, replies and tools' values, by how their names start.
_CONTENT = tuple(
    """
    gen_ai.input. gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt gen_ai.completion gen_ai.event.content
    gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.tool.definitions gen_ai.retrieval.
    input.value output.value llm.input_messages llm.output_messages llm.prompts llm.choices llm.prompt_template
    llm.function_call llm.invocation_parameters llm.tools llm.request.functions tool.parameters
    retrieval.documents reranker.input_documents reranker.output_documents reranker.query embedding.embeddings
    traceloop.entity.input traceloop.entity.output
    pydantic_ai.all_messages all_messages_events model_request_parameters final_result tool_arguments tool_response
    ai.prompt ai.response.text ai.response.toolCalls ai.toolCall.args ai.toolCall.result request_data response_data
    langfuse.observation.input langfuse.observation.output langfuse.trace.input langfuse.trace.output events
    exception.message exception.stacktrace
    """.split()
)


def scrubbed(span: ReadableSpan, snapshotter: Snapshotter, with_content: bool) -> ReadableSpan:
    """The span itself if nothing has to change. `snapshotter` learns the secrets in it."""

    def text(value: str) -> str:
        return snapshotter.redactor.scrub(value, snapshotter.names)

    def attributes(given: Mapping[str, Any] | None) -> dict[str, Any]:
        kept = {key: value for key, value in (given or {}).items() if with_content or not key.startswith(_CONTENT)}
        masked = {key: _value(key, value, snapshotter) for key, value in kept.items()}
        # Once more, as a later attribute may name a secret that an earlier one holds.
        return {key: _known_masked(value, snapshotter) for key, value in masked.items()}

    own = attributes(span.attributes)
    events = [
        Event(text(event.name), attributes(event.attributes), event.timestamp)
        for event in span.events
        if with_content or not event.name.startswith("gen_ai.")
    ]
    links = [Link(link.context, attributes(link.attributes)) for link in span.links]
    name, cause = text(span.name), span.status.description
    description = text(cause) if cause and with_content else None
    before = (span.name, cause or None, dict(span.attributes or {}), _contents(span.events, span.links))
    if before == (name, description, own, _contents(events, links)):
        return span
    return ReadableSpan(
        name=name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=own,
        events=events,
        links=links,
        kind=span.kind,
        status=Status(span.status.status_code, description),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def _contents(events: Any, links: Any) -> list[Any]:
    return [(getattr(each, "name", ""), dict(each.attributes or {})) for each in (*events, *links)]


def _value(key: str, value: Any, snapshotter: Snapshotter) -> Any:
    if isinstance(value, tuple | list):
        return type(value)(_value(key, item, snapshotter) for item in value)
    if not isinstance(value, str):
        return value
    if snapshotter.names[key] and snapshotter.walk().named(key, value) == MARK:
        return MARK
    if value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError, msgspec.DecodeError):
            plain = decode(value)
            is_schema = key.startswith(("llm.tools", "gen_ai.tool.definitions"))
            json = snapshotter.schema(plain) if is_schema else snapshotter.value(plain)
            if json.count(CUT) <= value.count(CUT):  # else it is past our limits, which aren't for it
                return value if decode(json) == plain else json
    return snapshotter.redactor.scrub(value, snapshotter.names)


def _known_masked(value: Any, snapshotter: Snapshotter) -> Any:
    return snapshotter.redactor.mask_known(value) if isinstance(value, str) else value
