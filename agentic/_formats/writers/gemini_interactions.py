"""Writes Google's Interactions API."""

from collections.abc import Iterator

from agentic._formats.base import Json
from agentic._formats.fields import present
from agentic._formats.gemini_interactions import REASONS
from agentic._formats.writers.common import (
    Cutter,
    arguments_text,
    extra_of,
    finish_word,
    first_message,
    parts_of,
    result_of,
    take,
)
from agentic._tree.messages import Answer, Part
from agentic._tree.usage import Usage

_LISTS = {"model_output": "content", "thought": "summary"}


def response(answer: Answer, error: Json | None) -> Json:
    message = first_message(answer)
    body = {
        "id": answer.id or "",
        "object": "interaction",
        "model": answer.model,
        "status": finish_word(message, "status", REASONS) or ("failed" if error else "in_progress"),
        "steps": _steps(parts_of(message), joins_texts=True),
        "usage": answer.usage and _usage(answer.usage),
        "error": error,
    }
    return present({**body, **extra_of(message)})


def events(answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]:
    body, steps = response(answer, None), _steps(parts_of(first_message(answer)), joins_texts=False)
    del body["steps"]
    opened = {**body, "status": "in_progress"}
    if answer.finish_reason:
        take(opened, "usage", "errors")
    sent: list[Json] = [{"event_type": "interaction.created", "interaction": opened}]
    for index, step in enumerate(steps):
        deltas = list(_take_deltas(step, cutter))
        sent.append({"event_type": "step.start", "index": index, "step": step})
        sent += [{"event_type": "step.delta", "index": index, "delta": delta} for delta in deltas]
        if answer.finish_reason or index < len(steps) - 1:
            sent.append({"event_type": "step.stop", "index": index})
    if error:
        sent.append({"event_type": "error", "error": present(error)})
    elif answer.finish_reason:
        sent.append({"event_type": "interaction.completed", "interaction": body})
    return sent


def _usage(usage: Usage) -> Json:
    return {
        "total_input_tokens": usage.input_tokens,
        "total_output_tokens": usage.output_tokens - usage.reasoning_tokens,
        "total_cached_tokens": usage.cache_read_tokens,
        "total_thought_tokens": usage.reasoning_tokens,
        "total_tokens": usage.total_tokens,
    }


def _steps(parts: list[Part], joins_texts: bool) -> list[Json]:
    """A part with none of a step's own fields joins the step before it. In a stream, two texts there would be one."""
    steps: list[Json] = []
    for part in parts:
        step, last = _step(part), steps[-1] if steps else {}
        name = _LISTS.get(step.get("type", ""), "")
        can_join = step.keys() == {"type", name} and last.get(name) and last.get("type") == step["type"]
        if can_join and (joins_texts or {last[name][-1]["type"], step[name][0]["type"]} != {"text"}):
            last[name] += step[name]
        else:
            steps.append(step)
    return steps


def _step(part: Part) -> Json:
    """A step that holds only this part."""
    kind, extra = part["type"], extra_of(part)
    if kind == "tool_call":
        return {
            "type": "function_call",
            "id": part["id"],
            "name": part["name"],
            "arguments": part["arguments"],
            **extra,
        }
    if kind == "tool_call_response":
        return {"type": "function_result", "call_id": part["id"], "result": result_of(part, _content), **extra}
    if kind == "other":
        return dict(part["value"])
    fields = take(extra, "signature", "error")
    block = _content({**part, "extra": extra})
    if kind == "reasoning":
        return {"type": "thought", **fields, **({"summary": [block]} if part["content"] or extra else {})}
    return {"type": "model_output", **fields, "content": [block]}


def _content(part: Part) -> Json:
    if part["type"] == "other":
        return dict(part["value"])
    if part["type"] == "uri":
        return {"type": part["modality"], "uri": part["uri"], **extra_of(part)}
    return {"type": "text", "text": part["content"], **extra_of(part)}


def _take_deltas(step: Json, cutter: Cutter) -> Iterator[Json]:
    """Empty a step of all that a stream sends as deltas."""
    kind = step.get("type")
    if kind == "function_call" and step["arguments"]:
        yield {"type": "arguments_delta", "arguments": arguments_text(step["arguments"])}
        step["arguments"] = {}
    elif kind == "thought":
        yield from ({"type": "thought_summary", "content": block} for block in step.pop("summary", []))
        if signature := take(step, "signature"):
            yield {"type": "thought_signature", **signature}
    elif kind == "model_output":
        for block in step.pop("content", []):
            if block["type"] != "text":
                yield block
                continue
            annotations = take(block, "annotations")
            first, *rest = cutter.cut(block["text"])
            yield {**block, "text": first}
            yield from ({"type": "text", "text": piece} for piece in rest)
            if annotations:
                yield {"type": "text_annotation_delta", **annotations}
