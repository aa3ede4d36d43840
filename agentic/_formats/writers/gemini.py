"""Writes Google's `generateContent`."""

from agentic._formats.base import Json
from agentic._formats.fields import present
from agentic._formats.gemini import REASONS
from agentic._formats.writers.common import Cutter, extra_of, finish_word, first_message, parts_of, take
from agentic._tree.messages import Answer, Message, Part
from agentic._tree.usage import Usage


def response(answer: Answer, error: Json | None) -> Json:
    body = {**_head(answer), "usageMetadata": _usage(answer.usage) if answer.usage else {}}
    if blocked := take(extra_of(first_message(answer)), "promptFeedback"):
        body.update(blocked)
    elif answer.output:
        body["candidates"] = [_candidate(index, message) for index, message in enumerate(answer.output)]
    return {**_error(error), **body} if error else body


def events(answer: Answer, error: Json | None, cutter: Cutter) -> list[Json]:
    """What ends a candidate comes with its last parts: the SDK's chats forget a reply that has a chunk with none."""
    body, head = response(answer, None), _head(answer)
    chunks = []
    for candidate in body.pop("candidates", []):
        index = candidate["index"]
        groups = _groups(candidate["content"].get("parts", []), Cutter([]) if index else cutter)
        pieces = [{"index": index, "content": _content(parts)} for parts in groups or [[]]]
        pieces[-1] = {**candidate, **pieces[-1]}
        chunks += [{"candidates": [piece], **head} for piece in pieces]
    if chunks:
        chunks[-1].update(body)
    elif any(body.values()):
        chunks.append(body)
    return [*chunks, _error(error)] if error else chunks


def _head(answer: Answer) -> Json:
    return present({"modelVersion": answer.model, "responseId": answer.id})


def _error(error: Json) -> Json:
    code = error["code"]
    return {"error": {**error, "code": int(code) if code and code.isdecimal() else code}}


def _usage(usage: Usage) -> Json:
    counts = {"cachedContentTokenCount": usage.cache_read_tokens, "thoughtsTokenCount": usage.reasoning_tokens}
    return {
        "promptTokenCount": usage.input_tokens,
        "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
        "totalTokenCount": usage.total_tokens,
        **{name: count for name, count in counts.items() if count},
    }


def _candidate(index: int, message: Message) -> Json:
    word = finish_word(message, "finishReason", REASONS)
    word = "STOP" if word == "tool_call" else word
    content = _content([_part(part) for part in parts_of(message)])
    return present({"index": index, "content": content, "finishReason": word, **extra_of(message)})


def _content(parts: list[Json]) -> Json:
    return present({"role": "model", "parts": parts or None})


def _part(part: Part) -> Json:
    kind, extra = part["type"], extra_of(part)
    if kind == "text":
        return {"text": part["content"], **extra}
    if kind == "reasoning":
        return {"text": part["content"], "thought": True, **extra}
    if kind == "tool_call":
        call = {"id": part["id"], "name": part["name"], "args": part["arguments"], **take(extra, "willContinue")}
        return {"functionCall": present(call), **extra}
    if kind == "tool_call_response":
        result = {"id": part["id"], "response": part["response"], **take(extra, "name", "willContinue", "scheduling")}
        return {"functionResponse": present(result), **extra}
    if kind == "uri":
        return {"fileData": {"fileUri": part["uri"], **take(extra, "mimeType", "displayName")}, **extra}
    return dict(part["value"])


def _groups(parts: list[Json], cutter: Cutter) -> list[list[Json]]:
    """The parts of each chunk. A text's signature is on its last piece, and parallel calls come together."""
    groups: list[list[Json]] = []
    for part in parts:
        if "text" in part and not part.get("thought"):
            *pieces, last = cutter.cut(part["text"])
            groups += [*([{"text": piece}] for piece in pieces), [{**part, "text": last}]]
        elif "functionCall" in part and groups and "functionCall" in groups[-1][-1]:
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups
