"""Google's `generateContent`, on the Gemini API and on Vertex AI."""

import functools
import re
from typing import Any
from urllib.parse import unquote

from agentic._formats.base import Json, StreamReader
from agentic._formats.common import (
    concluded,
    end_message,
    function_tool,
    modality_of,
    other_part,
    reasoning_part,
    role_of,
    settings_of,
    with_extra,
    without_media,
)
from agentic._formats.fields import Pieces, add_text, as_count, as_object, as_objects, as_text, joined, present
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, url_part
from agentic._tree.usage import Usage

_PATH = re.compile(r"/([^/]+):(generateContent|streamGenerateContent)$")
_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\[['\"](.*?)['\"]\]")
_FORMAT_FIELDS = ("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat")
_NOT_SETTINGS = frozenset({"model", "contents", "systemInstruction", "tools", "generationConfig", *_FORMAT_FIELDS})
_SETTINGS = {
    "maxOutputTokens": "max_tokens",
    "topP": "top_p",
    "topK": "top_k",
    "stopSequences": "stop_sequences",
    "frequencyPenalty": "frequency_penalty",
    "presencePenalty": "presence_penalty",
    "candidateCount": "choice_count",
}
_FILTERED = "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR".split()
_FILTERED_IMAGE = "IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION".split()
_FAILED = (
    "MALFORMED_RESPONSE MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE"
).split()
REASONS = {
    "FINISH_REASON_UNSPECIFIED": "",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERED + _FILTERED_IMAGE, "content_filter"),
    **dict.fromkeys(_FAILED, "error"),
}
_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


class Gemini:
    """The `Api` of `:generateContent` and `:streamGenerateContent`."""

    name = "gemini"
    provider = "gcp.gemini"

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def read_request(self, path: str, body: Json) -> Prompt:
        body, found = _fields(body), _PATH.search(path)
        if found is None or not ("contents" in body or "continuationToken" in body):
            raise ValueError("the request has no contents")
        config = _fields(body.get("generationConfig"))
        return Prompt(
            model=unquote(found[1]),
            system=[_part(part) for part in _raw_parts(body.get("systemInstruction"))],
            messages=_messages(as_objects(body.get("contents"))),
            tools=[each for tool in as_objects(body.get("tools")) for each in _tools(_fields(tool))],
            settings=settings_of({**body, **config}, _NOT_SETTINGS, _SETTINGS),
            response_format={name: config[name] for name in _FORMAT_FIELDS if name in config} or None,
            is_stream=found[2] == "streamGenerateContent",
        )

    def read_response(self, body: Json) -> Answer:
        if not any(name in as_object(body) for name in ("candidates", "promptFeedback", "usageMetadata", "error")):
            raise ValueError("the server's answer has no candidates")
        return _answer(body)

    def stream_reader(self) -> StreamReader:
        return _Stream()


def _fields(value: Any) -> Json:
    """The fields of an object, in camel case. The API takes snake case too, and the SDK sends some of each."""
    return {_camel_case(name): each for name, each in as_object(value).items() if each is not None}


@functools.lru_cache(maxsize=1024)
def _camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)


def _tools(tool: Json) -> list[Json]:
    tools = [
        function_tool(declaration, "parametersJsonSchema" if "parametersJsonSchema" in declaration else "parameters")
        for declaration in map(_fields, as_objects(tool.pop("functionDeclarations", None)))
    ]
    return [*tools, tool] if tool else tools


def _raw_parts(content: Any) -> list[Json]:
    return [_fields(part) for part in as_objects(as_object(content).get("parts"))]


def _messages(contents: list[Json]) -> list[Message]:
    """The SDK's chats send a streamed reply back as one content for each chunk. Here it is one message again."""
    turns: list[tuple[bool, list[Json]]] = []
    for content in contents:
        is_model = content.get("role") == "model"
        if is_model and turns and turns[-1][0]:
            turns[-1][1].extend(_raw_parts(content))
        else:
            turns.append((is_model, _raw_parts(content)))
    messages = []
    for is_model, raw in turns:
        parts = [_part(part) for part in (_assembled(raw) if is_model else raw)]
        messages.append({"role": role_of("assistant" if is_model else "user", parts), "parts": parts})
    return messages


def _assembled(parts: list[Json]) -> list[Json]:
    """The model's parts, with those that a stream has split put together. A signature ends a text."""
    whole: list[Json] = []
    for part in parts:
        last = whole[-1] if whole else {}
        call, open_call = _fields(part.get("functionCall")), as_object(last.get("functionCall"))
        if "functionCall" in part and open_call.get("willContinue"):
            last.update({**part, "functionCall": open_call})
            _add_arguments(open_call, call)
        elif call.get("willContinue") or call.get("partialArgs"):
            opened = {**call, "args": joined(as_object(call.get("args"))), "partialArgs": None}
            _add_arguments(opened, call)
            whole.append({**part, "functionCall": opened})
        elif _continues(last, part):
            add_text(last, "text", as_text(part["text"]))
            last.update({**part, "text": last["text"]})
        elif part and part not in ({"text": ""}, {"text": "", "thought": False}):
            whole.append(dict(part))
    return [joined(part) for part in whole]


def _continues(last: Json, part: Json) -> bool:
    is_open = "text" in last and last.keys() <= {"text", "thought"}
    return is_open and "text" in part and bool(last.get("thought")) == bool(part.get("thought"))


def _add_arguments(call: Json, delta: Json) -> None:
    """Vertex AI can stream a call's arguments, as values at JSON paths."""
    call["willContinue"] = delta.get("willContinue") or None
    for piece in map(_fields, as_objects(delta.get("partialArgs"))):
        holder, key = _place(call, as_text(piece.get("jsonPath")))
        if "stringValue" in piece:
            if not isinstance(holder[key], Pieces):
                holder[key] = Pieces()
            holder[key].append(as_text(piece["stringValue"]))
        else:
            holder[key] = piece.get("numberValue", piece.get("boolValue"))


def _place(call: Json, path: str) -> tuple[Any, str | int]:
    """The object or list among a call's arguments that a path leads into, made if need be, and the key in it."""
    holder: Any = call
    key: str | int = "args"
    for name, index, quoted in _PATH_STEP.findall(path):
        kind = list if index else dict
        if type(holder[key]) is not kind:
            holder[key] = kind()
        holder = holder[key]
        key = min(int(index), len(holder)) if index else name or quoted
        if not index:
            holder.setdefault(key, None)
        elif key == len(holder):
            holder.append(None)
    return holder, key


def _part(raw: Json) -> Part:
    if signature := as_text(raw.get("thoughtSignature")):
        # The server writes it in one alphabet of base64, and the SDK sends it back in the other.
        raw = {**raw, "thoughtSignature": signature.replace("-", "+").replace("_", "/")}
    if "text" in raw:
        part = reasoning_part(raw["text"]) if raw.get("thought") else text_part(as_text(raw["text"]))
        return with_extra(part, raw, ("text", "thought"))
    if call := _fields(raw.get("functionCall")):
        part = {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("args", {})}
        return with_extra(part, {**raw, **call}, ("functionCall", "id", "name", "args"))
    if result := _fields(raw.get("functionResponse")):
        part = {"type": "tool_call_response", "id": result.get("id"), "response": without_media(result.get("response"))}
        media = [_part(each) for each in _raw_parts(result)]
        return with_extra(part, {**raw, **result, "parts": media}, ("functionResponse", "id", "response"))
    if blob := _fields(raw.get("inlineData")):
        mime_type = as_text(blob.get("mimeType")) or None
        part = media_part(modality_of(mime_type), mime_type, as_text(blob.get("data")))
        return with_extra(part, {**raw, **blob}, ("inlineData", "mimeType", "data"))
    if file := _fields(raw.get("fileData")):
        part = url_part(modality_of(as_text(file.get("mimeType"))), as_text(file.get("fileUri")))
        return with_extra(part, {**raw, **file}, ("fileData", "fileUri"))
    return other_part(raw)


def _answer(body: Json) -> Answer:
    candidates, counts = as_objects(body.get("candidates")), as_object(body.get("usageMetadata"))
    tier = as_text(counts.get("serviceTier")) or _TIERS.get(as_text(counts.get("trafficType")))
    answer = Answer(
        output=[_candidate(candidate) for candidate in candidates],
        usage=_usage(counts),
        model=as_text(body.get("modelVersion")) or None,
        id=as_text(body.get("responseId")) or None,
        billing={"service_tier": tier} if tier else {},
    )
    first, feedback = candidates[0] if candidates else {}, as_object(body.get("promptFeedback"))
    word, explanation = as_text(first.get("finishReason")), as_text(first.get("finishMessage"))
    if feedback.get("blockReason") and not candidates:
        blocked = {"role": "assistant", "parts": [], "finish_reason": "content_filter"}
        answer.output = [with_extra(blocked, {"promptFeedback": feedback})]
        answer.refusal = as_text(feedback.get("blockReasonMessage") or feedback["blockReason"])
    elif REASONS.get(word) == "content_filter":
        answer.refusal = explanation or word
    return concluded(answer, {"code": word, "message": explanation} if word in _FAILED else body.get("error"))


def _candidate(candidate: Json) -> Message:
    parts = [_part(part) for part in _assembled(_raw_parts(candidate.get("content")))]
    message = with_extra({"role": "assistant", "parts": parts}, candidate, ("index", "content", "finishReason"))
    end_message(message, "finishReason", candidate.get("finishReason"), REASONS)
    if message["finish_reason"] == "stop" and any(part["type"] == "tool_call" for part in parts):
        message["finish_reason"] = "tool_call"
    return message


def _usage(counts: Json) -> Usage | None:
    if counts.get("promptTokenCount") is None and counts.get("candidatesTokenCount") is None:
        return None
    thoughts = as_count(counts.get("thoughtsTokenCount"))
    return Usage(
        input_tokens=as_count(counts.get("promptTokenCount")) + as_count(counts.get("toolUsePromptTokenCount")),
        output_tokens=as_count(counts.get("candidatesTokenCount")) + thoughts,
        cache_read_tokens=as_count(counts.get("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )


class _Stream:
    """Each chunk is a response of its own, with the next parts of each candidate and the counts so far."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._counts: Json = {}
        self._candidates: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        self._body.update(present(event))
        self._counts.update(present(as_object(event.get("usageMetadata"))))
        text = ""
        for chunk in as_objects(event.get("candidates")):
            index, parts = as_count(chunk.get("index")), _raw_parts(chunk.get("content"))
            candidate = self._candidates.setdefault(index, {"content": {"parts": []}})
            candidate.update(present({**chunk, "content": None}))
            candidate["content"]["parts"] += parts
            if index == 0:
                text += "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
        return text

    def answer(self) -> Answer:
        candidates = [self._candidates[index] for index in sorted(self._candidates)]
        return _answer({**self._body, "candidates": candidates, "usageMetadata": self._counts})
