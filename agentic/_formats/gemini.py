"""The wire format of Google's `generateContent`, on the Gemini API and on Vertex AI."""

import functools
import re
from typing import Any
from urllib.parse import SplitResult, parse_qs, unquote

from agentic._formats.base import Json, ReplyBytes, StreamReader
from agentic._formats.billing import google_searches, modality_tokens
from agentic._formats.fields import Pieces, add_text, as_count, as_object, as_objects, as_text, joined, without_nulls
from agentic._formats.reading import (
    function_tool,
    modality_of,
    other_part,
    reasoning_part,
    role_of,
    set_ending,
    set_finish_reason,
    settings_of,
    with_extra,
    without_media,
)
from agentic._formats.writing import (
    TextCutter,
    extra_of,
    first_message,
    json_list,
    pop_fields,
    provider_finish_reason,
    server_sent_events,
    writable_parts,
)
from agentic._tree.messages import Answer, Message, Part, Prompt, media_part, text_part, url_part
from agentic._tree.usage import Usage

_PATH = re.compile(r"/(?P<model>[^/]+):(?P<method>generateContent|streamGenerateContent)$")
_JSON_PATH_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\[['\"](.*?)['\"]\]")
_FORMAT_FIELDS = ("responseMimeType", "responseSchema", "responseJsonSchema", "responseFormat")
_NOT_SETTINGS = frozenset({"model", "contents", "systemInstruction", "tools", "generationConfig", *_FORMAT_FIELDS})
_SETTING_NAMES = {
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
_FINISH_REASONS = {
    "FINISH_REASON_UNSPECIFIED": "",
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERED + _FILTERED_IMAGE, "content_filter"),
    **dict.fromkeys(_FAILED, "error"),
}
_SERVICE_TIERS = {"ON_DEMAND_PRIORITY": "priority", "ON_DEMAND_FLEX": "flex"}


class Gemini:
    """The wire format of `:generateContent` and `:streamGenerateContent`. `WireFormat` describes the methods."""

    name = "gemini"
    provider = "gcp.gemini"
    end_of_stream = re.compile(rb'finishReason" ?: ?"')

    def serves(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def read_request(self, path: str, body: Json) -> Prompt:
        body = _camel_fields(body)
        match = _PATH.search(path)
        if match is None or not ("contents" in body or "continuationToken" in body):
            raise ValueError("the request has no contents")
        config = _camel_fields(body.get("generationConfig"))
        return Prompt(
            model=unquote(match["model"]),
            system=[_read_part(part) for part in _wire_parts(body.get("systemInstruction"))],
            messages=_read_messages(as_objects(body.get("contents"))),
            tools=[tool for group in as_objects(body.get("tools")) for tool in _read_tools(group)],
            settings=settings_of({**body, **config}, _NOT_SETTINGS, _SETTING_NAMES),
            response_format={name: config[name] for name in _FORMAT_FIELDS if name in config} or None,
            is_stream=match["method"] == "streamGenerateContent",
        )

    def read_response(self, body: Json) -> Answer:
        if not any(name in as_object(body) for name in ("candidates", "promptFeedback", "usageMetadata", "error")):
            raise ValueError("the server's answer has no candidates")
        return _read_answer(body)

    def stream_reader(self) -> StreamReader:
        return _StreamReader()

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        body = {**_write_head(answer), "usageMetadata": _write_usage(answer.usage) if answer.usage else {}}
        extra = extra_of(first_message(answer))
        if "promptFeedback" in extra:  # the prompt was blocked
            body["promptFeedback"] = extra["promptFeedback"]
        elif answer.output:
            body["candidates"] = [_write_candidate(index, message) for index, message in enumerate(answer.output)]
        return {**_write_error(error), **body} if error else body

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        chunks = _write_chunks(self.write_response(answer, None), _write_head(answer), sizes)
        if error:
            chunks.append(_write_error(error))
        if parse_qs(url.query).get("alt") == ["sse"]:
            return server_sent_events(chunks)
        return json_list(chunks)


# Reading


def _camel_fields(value: object) -> Json:
    """Return an object's non-null fields in camel case. The API takes snake case too, and the SDK sends both."""
    return {_camel_case(name): item for name, item in as_object(value).items() if item is not None}


@functools.lru_cache(maxsize=1024)
def _camel_case(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def _read_tools(group: Json) -> list[Json]:
    """Return the functions in one entry of `tools`, and then Google's own tools in it, if any."""
    fields = _camel_fields(group)
    tools = []
    for declaration in map(_camel_fields, as_objects(fields.pop("functionDeclarations", None))):
        schema_field = "parametersJsonSchema" if "parametersJsonSchema" in declaration else "parameters"
        tools.append(function_tool(declaration, schema_field))
    if fields:
        tools.append(fields)
    return tools


def _wire_parts(content: object) -> list[Json]:
    """Return a content's parts in Gemini's own form."""
    return [_camel_fields(part) for part in as_objects(as_object(content).get("parts"))]


def _read_messages(contents: list[Json]) -> list[Message]:
    """Return a message for each content, except that the model's neighbouring contents make one message.

    The SDK's chats send a streamed reply back as one content for each chunk.
    """
    messages: list[Message] = []
    for content in contents:
        role = "assistant" if content.get("role") == "model" else "user"
        if role == "assistant" and messages and messages[-1]["role"] == role:
            messages[-1]["parts"] += _wire_parts(content)
        else:
            messages.append({"role": role, "parts": _wire_parts(content)})
    for message in messages:
        wire_parts = _assembled(message["parts"]) if message["role"] == "assistant" else message["parts"]
        message["parts"] = [_read_part(part) for part in wire_parts]
        message["role"] = role_of(message["role"], message["parts"])
    return messages


def _assembled(parts: list[Json]) -> list[Json]:
    """Return the model's parts, with the texts and function calls that a stream has split put together again."""
    whole: list[Json] = []
    for part in parts:
        last = whole[-1] if whole else {}
        call = _camel_fields(part.get("functionCall"))
        last_call = as_object(last.get("functionCall"))
        if "functionCall" in part and last_call.get("willContinue"):
            last.update({**part, "functionCall": last_call})
            _add_arguments(last_call, call)
        elif call.get("willContinue") or call.get("partialArgs"):
            new_call = {**call, "args": joined(as_object(call.get("args"))), "partialArgs": None}
            _add_arguments(new_call, call)
            whole.append({**part, "functionCall": new_call})
        elif _continues_text(last, part):
            add_text(last, "text", as_text(part["text"]))
            last.update({**part, "text": last["text"]})
        elif part and part not in ({"text": ""}, {"text": "", "thought": False}):
            whole.append(dict(part))
    return [joined(part) for part in whole]


def _continues_text(last: Json, part: Json) -> bool:
    """Whether `part` is more of the text or thought in `last`. Any other field, such as a signature, ends a text."""
    is_open = "text" in last and last.keys() <= {"text", "thought"}
    return is_open and "text" in part and bool(last.get("thought")) == bool(part.get("thought"))


def _add_arguments(call: Json, delta: Json) -> None:
    """Add a delta to a function call. Vertex AI can stream a call's arguments as values at JSON paths."""
    call["willContinue"] = delta.get("willContinue") or None
    for piece in map(_camel_fields, as_objects(delta.get("partialArgs"))):
        holder, key = _argument_slot(call, as_text(piece.get("jsonPath")))
        if "stringValue" in piece:
            if not isinstance(holder[key], Pieces):
                holder[key] = Pieces()
            holder[key].append(as_text(piece["stringValue"]))
        else:
            holder[key] = piece.get("numberValue", piece.get("boolValue"))


def _argument_slot(call: Json, json_path: str) -> tuple[Any, str | int]:
    """Return the object or list, and the key in it, that a JSON path names in a call's arguments.

    Whatever is missing along the path is created.
    """
    holder: Any = call
    key: str | int = "args"
    for name, index, quoted_name in _JSON_PATH_STEP.findall(json_path):
        kind = list if index else dict
        if type(holder[key]) is not kind:
            holder[key] = kind()
        holder = holder[key]
        if index:
            key = min(int(index), len(holder))
            if key == len(holder):
                holder.append(None)
        else:
            key = name or quoted_name
            holder.setdefault(key, None)
    return holder, key


def _read_part(wire: Json) -> Part:
    signature = as_text(wire.get("thoughtSignature"))
    if signature:
        # The server writes it in one alphabet of base64, and the SDK sends it back in the other.
        wire = {**wire, "thoughtSignature": signature.replace("-", "+").replace("_", "/")}
    if "text" in wire:
        part = reasoning_part(wire["text"]) if wire.get("thought") else text_part(as_text(wire["text"]))
        return with_extra(part, wire, ("text", "thought"))
    call = _camel_fields(wire.get("functionCall"))
    if call:
        part = {"type": "tool_call", "id": call.get("id"), "name": call.get("name"), "arguments": call.get("args", {})}
        return with_extra(part, {**wire, **call}, ("functionCall", "id", "name", "args"))
    result = _camel_fields(wire.get("functionResponse"))
    if result:
        part = {"type": "tool_call_response", "id": result.get("id"), "response": without_media(result.get("response"))}
        media = [_read_part(inner) for inner in _wire_parts(result)]
        return with_extra(part, {**wire, **result, "parts": media}, ("functionResponse", "id", "response"))
    blob = _camel_fields(wire.get("inlineData"))
    if blob:
        mime_type = as_text(blob.get("mimeType")) or None
        part = media_part(modality_of(mime_type), mime_type, as_text(blob.get("data")))
        return with_extra(part, {**wire, **blob}, ("inlineData", "mimeType", "data"))
    file = _camel_fields(wire.get("fileData"))
    if file:
        part = url_part(modality_of(as_text(file.get("mimeType"))), as_text(file.get("fileUri")))
        return with_extra(part, {**wire, **file}, ("fileData", "fileUri"))
    return other_part(wire)


def _read_answer(body: Json) -> Answer:
    candidates = as_objects(body.get("candidates"))
    counts = as_object(body.get("usageMetadata"))
    answer = Answer(
        output=[_read_candidate(candidate) for candidate in candidates],
        usage=_read_usage(counts),
        model=as_text(body.get("modelVersion")) or None,
        id=as_text(body.get("responseId")) or None,
        billing=_read_billing(body),
    )
    first = candidates[0] if candidates else {}
    reason = as_text(first.get("finishReason"))
    explanation = as_text(first.get("finishMessage"))
    feedback = as_object(body.get("promptFeedback"))
    if feedback.get("blockReason") and not candidates:
        blocked = {"role": "assistant", "parts": [], "finish_reason": "content_filter"}
        answer.output = [with_extra(blocked, {"promptFeedback": feedback})]
        answer.refusal = as_text(feedback.get("blockReasonMessage") or feedback["blockReason"])
    elif _FINISH_REASONS.get(reason) == "content_filter":
        answer.refusal = explanation or reason
    if reason in _FAILED:
        return set_ending(answer, {"code": reason, "message": explanation})
    return set_ending(answer, body.get("error"))


def _read_candidate(candidate: Json) -> Message:
    parts = [_read_part(part) for part in _assembled(_wire_parts(candidate.get("content")))]
    message = with_extra({"role": "assistant", "parts": parts}, candidate, ("index", "content", "finishReason"))
    set_finish_reason(message, "finishReason", candidate.get("finishReason"), _FINISH_REASONS)
    if message["finish_reason"] == "stop" and any(part["type"] == "tool_call" for part in parts):
        message["finish_reason"] = "tool_call"
    return message


def _read_usage(counts: Json) -> Usage | None:
    if counts.get("promptTokenCount") is None and counts.get("candidatesTokenCount") is None:
        return None
    thoughts = as_count(counts.get("thoughtsTokenCount"))
    return Usage(
        input_tokens=as_count(counts.get("promptTokenCount")) + as_count(counts.get("toolUsePromptTokenCount")),
        output_tokens=as_count(counts.get("candidatesTokenCount")) + thoughts,
        cache_read_tokens=as_count(counts.get("cachedContentTokenCount")),
        reasoning_tokens=thoughts,
    )


def _read_billing(body: Json) -> Json:
    counts = as_object(body.get("usageMetadata"))
    billing: Json = modality_tokens(
        _by_modality(counts.get("promptTokensDetails")),
        _by_modality(counts.get("candidatesTokensDetails")),
        _by_modality(counts.get("cacheTokensDetails")),
    )
    tier = as_text(counts.get("serviceTier")) or _SERVICE_TIERS.get(as_text(counts.get("trafficType")))
    if tier:
        billing["service_tier"] = tier
    queries: set[str] = set()
    for candidate in as_objects(body.get("candidates")):
        searched = as_object(candidate.get("groundingMetadata")).get("webSearchQueries")
        if isinstance(searched, list):
            queries.update(filter(None, map(as_text, searched)))
    return billing | google_searches(as_text(body.get("modelVersion")), len(queries))


def _by_modality(details: object) -> Json:
    return {as_text(detail.get("modality")).lower(): detail.get("tokenCount") for detail in as_objects(details)}


# Reading a stream


class _StreamReader:
    """Assembles a stream's chunks into one response. Each has the candidates' next parts, and the counts so far."""

    def __init__(self) -> None:
        self._body: Json = {}
        self._counts: Json = {}
        self._candidates: dict[int, Json] = {}

    def feed(self, event: Json) -> str:
        self._body.update(without_nulls(event))
        self._counts.update(without_nulls(as_object(event.get("usageMetadata"))))
        text = ""
        for chunk in as_objects(event.get("candidates")):
            index = as_count(chunk.get("index"))
            parts = _wire_parts(chunk.get("content"))
            candidate = self._candidates.setdefault(index, {"content": {"parts": []}})
            candidate.update(without_nulls({**chunk, "content": None}))
            candidate["content"]["parts"] += parts
            if index == 0:
                text += "".join(as_text(part.get("text")) for part in parts if not part.get("thought"))
        return text

    def answer(self) -> Answer:
        candidates = [self._candidates[index] for index in sorted(self._candidates)]
        return _read_answer({**self._body, "candidates": candidates, "usageMetadata": self._counts})


# Writing


def _write_head(answer: Answer) -> Json:
    """Return the fields that a response, and each chunk of a stream, has."""
    return without_nulls({"modelVersion": answer.model, "responseId": answer.id})


def _write_error(error: Json) -> Json:
    code = error["code"]
    if code and code.isdecimal():
        code = int(code)
    return {"error": {**error, "code": code}}


def _write_usage(usage: Usage) -> Json:
    optional = {"cachedContentTokenCount": usage.cache_read_tokens, "thoughtsTokenCount": usage.reasoning_tokens}
    return {
        "promptTokenCount": usage.input_tokens,
        "candidatesTokenCount": usage.output_tokens - usage.reasoning_tokens,
        "totalTokenCount": usage.total_tokens,
        **{name: count for name, count in optional.items() if count},
    }


def _write_candidate(index: int, message: Message) -> Json:
    reason = provider_finish_reason(message, "finishReason", _FINISH_REASONS)
    if reason == "tool_call":
        reason = "STOP"
    content = _write_content([_write_part(part) for part in writable_parts(message)])
    return without_nulls({"index": index, "content": content, "finishReason": reason, **extra_of(message)})


def _write_content(parts: list[Json]) -> Json:
    return without_nulls({"role": "model", "parts": parts or None})


def _write_part(part: Part) -> Json:
    kind = part["type"]
    extra = extra_of(part)
    if kind == "text":
        return {"text": part["content"], **extra}
    if kind == "reasoning":
        return {"text": part["content"], "thought": True, **extra}
    if kind == "tool_call":
        inner = pop_fields(extra, "willContinue")
        call = {"id": part["id"], "name": part["name"], "args": part["arguments"], **inner}
        return {"functionCall": without_nulls(call), **extra}
    if kind == "tool_call_response":
        inner = pop_fields(extra, "name", "willContinue", "scheduling")
        result = {"id": part["id"], "response": part["response"], **inner}
        return {"functionResponse": without_nulls(result), **extra}
    if kind == "uri":
        inner = pop_fields(extra, "mimeType", "displayName")
        return {"fileData": {"fileUri": part["uri"], **inner}, **extra}
    return dict(part["value"])


def _write_chunks(body: Json, head: Json, sizes: list[int]) -> list[Json]:
    """Return the chunks in which a stream sends a written response.

    A candidate's finish reason comes with its last parts: the SDK's chats forget a reply that has a chunk with none.
    """
    chunks = []
    for candidate in body.pop("candidates", []):
        index = candidate["index"]
        cutter = TextCutter(sizes if index == 0 else [])
        groups = _parts_by_chunk(candidate["content"].get("parts", []), cutter) or [[]]
        pieces = [{"index": index, "content": _write_content(parts)} for parts in groups]
        pieces[-1] = {**candidate, **pieces[-1]}
        chunks += [{"candidates": [piece], **head} for piece in pieces]
    if chunks:
        chunks[-1].update(body)
    elif any(body.values()):
        chunks.append(body)
    return chunks


def _parts_by_chunk(parts: list[Json], cutter: TextCutter) -> list[list[Json]]:
    """Return the parts of each chunk. A text's signature is on its last piece, and parallel calls come together."""
    groups: list[list[Json]] = []
    for part in parts:
        if "text" in part and not part.get("thought"):
            *pieces, last_piece = cutter.cut(part["text"])
            groups += [[{"text": piece}] for piece in pieces]
            groups.append([{**part, "text": last_piece}])
        elif "functionCall" in part and groups and "functionCall" in groups[-1][-1]:
            groups[-1].append(part)
        else:
            groups.append([part])
    return groups
