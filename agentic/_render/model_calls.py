"""A model call as text, for the command and the page."""

import json
from collections.abc import Iterable, Iterator
from operator import ne
from typing import Any

from agentic._render.units import dollars, duration
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.messages import Part
from agentic._values import decode


def pretty(value: object) -> str:
    return value if isinstance(value, str) and value else json.dumps(value, indent=2, ensure_ascii=False)


def headline(call: LLMCall) -> str:
    facts = [call.model, call.finish_reason or call.status]
    if call.end_time:
        facts.append(duration(max(call.end_time - call.start_time, 0) * 1000))
    if call.reused:
        facts.append("reused")
    elif call.usage is not None:
        facts.append(f"{call.usage.input_tokens} tokens in, {call.usage.output_tokens} out")
        facts += [] if call.usage.cost is None else [dollars(call.usage.cost, 1)]
    return " · ".join(facts)


def sections(calls: Iterable[LLMCall]) -> Iterator[dict[str, str]]:
    """For each of a node's model calls, its texts by title. What it repeats of the call before it is only counted."""
    standing_before: dict[str, str] = {}
    messages_before: list[Any] = []
    for call in calls:
        standing = standing_sections(call)
        texts = {title: text for title, text in standing.items() if text != standing_before.get(title)}
        if "messages" in call.snapshots:
            messages = call.messages
            same = next((n for n, pair in enumerate(zip(messages_before, messages, strict=False)) if ne(*pair)), None)
            same = min(len(messages_before), len(messages) - 1) if same is None else same
            earlier = [f"({same} message{'s' * (same != 1)} as in the call before)"] if same > 0 else []
            texts["Prompt"], messages_before = "\n".join([*earlier, *map(message_text, messages[same:])]), messages
        else:
            blocks = [each.get("text") if each.get("type") == "text" else each for each in call.content]
            texts["Prompt"], messages_before = "\n\n".join(filter(None, [call.context, *map(pretty, blocks)])), []
        parts = [part for message in call.output for part in parts_of(message)]
        texts["Reasoning"] = "\n".join(str(part.get("content")) for part in parts if part.get("type") == "reasoning")
        texts["Reply"] = reply_text(call)
        standing_before = standing
        yield {title: text for title, text in texts.items() if text}


def standing_sections(call: LLMCall) -> dict[str, str]:
    """What a request has beside its messages."""
    return {
        "System prompt": "\n".join(part_text(part, with_ids=False) for part in parts_of(call.system)),
        "Tools": "\n".join(map(_json, call.tools)),
        "Settings": _json(settings) if (settings := call.settings) else "",
        "Response format": "" if call.response_format is None else pretty(call.response_format),
    }


def reply_text(call: LLMCall, with_ids: bool = True) -> str:
    """The reply and its tool calls, without the reasoning."""
    others = [
        part_text(part, with_ids)
        for number, message in enumerate(call.output)
        for part in parts_of(message)
        if part.get("type") != "reasoning" and (number or part.get("type") != "text")
    ]
    reply = call.reply
    return "\n".join(filter(None, [reply, *others])) or ("" if reply is None else '""')


def message_text(message: Any, with_ids: bool = True) -> str:
    role = message.get("role") if isinstance(message, dict) else "…"
    text = "\n".join(part_text(part, with_ids) for part in parts_of(message))
    return f"{role}: " + text.replace("\n", "\n  ")


def part_text(part: Part, with_ids: bool) -> str:
    kind, id = part.get("type"), f" [{part['id']}]" if with_ids and part.get("id") else ""
    if kind == "text":
        return str(part.get("content", ""))
    if kind == "reasoning":
        return f"(reasoning) {part.get('content', '')}"
    if kind == "tool_call":
        return f"→ {part.get('name')}({_json(part.get('arguments'))}){id}"
    if kind == "tool_call_response":
        response = part.get("response")
        return f"← {response if isinstance(response, str) else _json(response)}{id}"
    return _json({key: value for key, value in part.items() if key != "extra"})


def gist(call: LLMCall) -> str:
    """The start of its reply, or the tools that it asks for."""
    starts = {name: decode(kept.preview()) for name, kept in call.snapshots.items() if name in ("output", "reply")}
    parts = [part for message in starts.get("output", [])[:1] for part in parts_of(message)]
    asked = [f"{part.get('name')}()" for part in parts if part.get("type") == "tool_call"]
    return call.error or ", ".join(asked) or starts.get("reply") or ""


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
