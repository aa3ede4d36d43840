"""A model call as text, for the command and the page."""

import json

from agentic._render.units import dollars, duration
from agentic._tree.usage import LLMCall


def pretty(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, indent=2, ensure_ascii=False)


def headline(call: LLMCall) -> str:
    facts = [call.model, call.finish_reason or call.status]
    if call.end_time:
        facts.append(duration(max(call.end_time - call.start_time, 0) * 1000))
    if call.usage is not None:
        facts.append(f"{call.usage.input_tokens} tokens in, {call.usage.output_tokens} out")
        facts += [] if call.usage.cost is None else [dollars(call.usage.cost, 1)]
    return " · ".join(facts)


def prompt_text(call: LLMCall) -> str:
    blocks = [each.get("text") if each.get("type") == "text" else each for each in call.content]
    return "\n\n".join(filter(None, [call.context, *map(pretty, blocks)]))
