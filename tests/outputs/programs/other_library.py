"""Another library's spans inside a run: a model call in the GenAI conventions, and a plain client span."""

import json

from opentelemetry import trace

import agentic
from agentic import agentic_function

agentic.configure(set_global=True)


def message(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


@agentic_function
def ask(password):
    tracer = trace.get_tracer("other.library")
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "other",
        "gen_ai.request.model": "other-model",
        "gen_ai.response.id": "reply_1",
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.output_tokens": 3,
        "gen_ai.input.messages": message("user", f"Is {password} safe?"),
        "gen_ai.output.messages": message("assistant", "No."),
    }
    with tracer.start_as_current_span("chat other-model", kind=trace.SpanKind.CLIENT, attributes=attributes):
        pass
    with tracer.start_as_current_span("GET", kind=trace.SpanKind.CLIENT):
        return "No."


ask("hunter22")
print(ask.context.tree())
