"""Renders a model call as text, for the command line and the viewer."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from agentic._render.outline import plain
from agentic._render.units import dollars, duration
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.messages import Part
from agentic._values import decode


def pretty(value: object) -> str:
    """Return a non-empty text unchanged, and any other value as indented JSON."""
    return value if isinstance(value, str) and value else json.dumps(value, indent=2, ensure_ascii=False)


def headline(call: LLMCall) -> str:
    """Return one line with a model call's model, finish reason, duration, tokens and cost."""
    facts = [call.model, call.finish_reason or call.status]
    if call.end_time:
        facts.append(duration(max(call.end_time - call.start_time, 0) * 1000))
    if call.diverged:
        facts.append(f"diverged: {plain(call.diverged)}")
    if call.reused:
        facts.append("reused")
    elif call.usage is not None:
        facts.append(f"{call.usage.input_tokens} tokens in, {call.usage.output_tokens} out")
        if call.usage.cost is not None or call.usage.known_cost:
            facts.append(dollars(call.usage))
    return " · ".join(facts)


def sections(calls: Iterable[LLMCall]) -> Iterator[dict[str, str]]:
    """Yield the texts of each of a node's model calls, by title, without what a call repeats of the call before."""
    standing_before: dict[str, str] = {}
    messages_before: list[Any] = []
    for call in calls:
        standing = standing_sections(call)
        texts = {title: text for title, text in standing.items() if text != standing_before.get(title)}
        if "messages" in call.snapshots:
            messages = call.messages
            texts["Prompt"] = _conversation_text(messages, messages_before)
            messages_before = messages
        else:
            blocks = [block.get("text") if block.get("type") == "text" else block for block in call.content]
            texts["Prompt"] = "\n\n".join(filter(None, [call.context, *map(pretty, blocks)]))
            messages_before = []
        parts = [part for message in call.output for part in parts_of(message)]
        texts["Reasoning"] = "\n".join(str(part.get("content")) for part in parts if part.get("type") == "reasoning")
        texts["Reply"] = reply_text(call)
        standing_before = standing
        yield {title: text for title, text in texts.items() if text}


def _conversation_text(messages: list[Any], messages_before: list[Any]) -> str:
    """Return the messages as text, with a count in place of those that the call before began with too."""
    repeated = min(len(messages_before), len(messages) - 1)  # the last message is always shown
    for index, (before, message) in enumerate(zip(messages_before, messages, strict=False)):
        if before != message:
            repeated = index
            break
    lines = []
    if repeated > 0:
        noun = "message" if repeated == 1 else "messages"
        lines.append(f"({repeated} {noun} as in the call before)")
    lines += map(message_text, messages[repeated:])
    return "\n".join(lines)


def standing_sections(call: LLMCall) -> dict[str, str]:
    """Return the texts of a request other than its messages, by title: system prompt, tools, settings and format."""
    settings = call.settings
    return {
        "System prompt": "\n".join(part_text(part, with_ids=False) for part in parts_of(call.system)),
        "Tools": "\n".join(map(_json, call.tools)),
        "Settings": _json(settings) if settings else "",
        "Response format": "" if call.response_format is None else pretty(call.response_format),
    }


def reply_text(call: LLMCall, with_ids: bool = True) -> str:
    """Return a model's reply and its tool calls as text, without the reasoning."""
    reply = call.reply
    texts = [reply]
    for index, message in enumerate(call.output):
        for part in parts_of(message):
            is_in_reply = index == 0 and part.get("type") == "text"
            if not is_in_reply and part.get("type") != "reasoning":
                texts.append(part_text(part, with_ids))
    text = "\n".join(filter(None, texts))
    if not text and reply is not None:
        return '""'  # an empty reply, as opposed to none
    return text


def message_text(message: Any, with_ids: bool = True) -> str:
    """Return a message as `role: text`."""
    role = message.get("role") if isinstance(message, dict) else "…"
    text = "\n".join(part_text(part, with_ids) for part in parts_of(message))
    return f"{role}: " + text.replace("\n", "\n  ")


def part_text(part: Part, with_ids: bool) -> str:
    """Return one part of a message as text. `with_ids` adds the id to a tool call or a tool's result."""
    kind = part.get("type")
    id = f" [{part['id']}]" if with_ids and part.get("id") else ""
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


def short_outcome(call: LLMCall) -> str:
    """Return a model call's outcome in short: its error, the tools that it asks for, or the start of its reply."""
    starts = {name: decode(kept.preview()) for name, kept in call.snapshots.items() if name in ("output", "reply")}
    parts = [part for message in starts.get("output", [])[:1] for part in parts_of(message)]
    asked = [f"{part.get('name')}()" for part in parts if part.get("type") == "tool_call"]
    return call.error or ", ".join(asked) or starts.get("reply") or ""


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
