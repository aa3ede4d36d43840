"""A loopback model server that plays one support conversation, in four wire formats, streamed or not.

The model looks the order up, refunds its two items in parallel calls, and answers. It tells which turn is due from
the tool results in the request, so any number of agents can share one server.
"""

import json
import threading
import uuid
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "loopback7f3a9c1e5b2d48a6"
"""The clients' key. It has no shape that the redactor knows, so only not recording it keeps it out."""
ORDER_KEY = "sk_test_Qm7vX2pL9wRt4ZbN8cHy3KdF"
"""It is in the order's record, and the last reply repeats it."""
KEY_PIECES = (ORDER_KEY[:20], ORDER_KEY[20:])
"""How a stream splits it. Neither piece looks like a key by itself."""

SYSTEM = "You are a shop's support agent. Look an order up before you refund it."
QUESTION = "Everything in order A-1042 arrived broken. Please refund it."
ORDER = {"id": "A-1042", "items": {"kettle": 49, "mug": 12}, "note": f"Paid with {ORDER_KEY} by card."}
THOUGHT = "I need the order first."
SIGNATURE = "c2lnbmVkIHRob3VnaHQ="


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict

    @property
    def pieces(self):
        text = json.dumps(self.arguments)
        return text[:9], text[9:]


@dataclass(frozen=True, kw_only=True)
class Turn:
    """One reply. `input_tokens` includes `cached_tokens`, and `output_tokens` includes `reasoning_tokens`."""

    calls: tuple = ()
    pieces: tuple = ()
    input_tokens: int
    output_tokens: int
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def text(self):
        return "".join(self.pieces)

    @property
    def total_tokens(self):
        return self.input_tokens + self.output_tokens


LOOK_UP = ToolCall("call_order", "look_up_order", {"order_id": "A-1042"})
REFUNDS = tuple(ToolCall(f"call_{item}", "refund", {"order_id": "A-1042", "item": item}) for item in ORDER["items"])
ANSWER_PIECES = ("I refunded both items ", f"to {KEY_PIECES[0]}", f"{KEY_PIECES[1]} just now.")
ANSWER = "".join(ANSWER_PIECES)
TURNS = (
    Turn(calls=(LOOK_UP,), input_tokens=120, output_tokens=19, reasoning_tokens=8),
    Turn(calls=REFUNDS, input_tokens=250, output_tokens=23, cached_tokens=100),
    Turn(pieces=ANSWER_PIECES, input_tokens=430, output_tokens=37, cached_tokens=200),
)


def _turn_after(tool_results):
    return TURNS[min(tool_results, 2)]


def _data(body):
    return f"data: {json.dumps(body)}\n\n"


def _event(body):
    return f"event: {body['type']}\n{_data(body)}"


def _chat(request, reply_id):
    turn = _turn_after(sum(message["role"] == "tool" for message in request["messages"]))
    head = {"id": reply_id, "created": 1, "model": request["model"]}
    reason = "tool_calls" if turn.calls else "stop"
    usage = {
        "prompt_tokens": turn.input_tokens,
        "completion_tokens": turn.output_tokens,
        "total_tokens": turn.total_tokens,
        "prompt_tokens_details": {"cached_tokens": turn.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
    }

    def tool_call(call, arguments):
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}

    def chunk(choices, **more):
        return _data({**head, "object": "chat.completion.chunk", "choices": choices, **more})

    if not request.get("stream"):
        message = {"role": "assistant", "content": turn.text or None}
        if turn.calls:
            message["tool_calls"] = [tool_call(call, "".join(call.pieces)) for call in turn.calls]
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {**head, "object": "chat.completion", "choices": choices, "usage": usage}
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in turn.pieces)]
    for index, call in enumerate(turn.calls):
        deltas.append({"tool_calls": [{"index": index, **tool_call(call, "")}]})
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in call.pieces]
    chunks = [chunk([{"index": 0, "delta": delta, "finish_reason": None}]) for delta in deltas]
    chunks.append(chunk([{"index": 0, "delta": {}, "finish_reason": reason}]))
    if request.get("stream_options", {}).get("include_usage"):
        chunks.append(chunk([], usage=usage))
    return [*chunks, "data: [DONE]\n\n"]


def _responses_items(turn):
    """Each output item as it opens, the events that fill it, and the item when it is done."""
    if turn.reasoning_tokens:
        item = {"type": "reasoning", "id": "rs_1", "summary": []}
        events = [{"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": THOUGHT}]
        yield (
            item,
            events,
            {**item, "summary": [{"type": "summary_text", "text": THOUGHT}], "encrypted_content": SIGNATURE},
        )
    for call in turn.calls:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id, "name": call.name}
        arguments = "".join(call.pieces)
        events = [{"type": "response.function_call_arguments.delta", "delta": piece} for piece in call.pieces]
        events.append({"type": "response.function_call_arguments.done", "name": call.name, "arguments": arguments})
        opened = {**item, "arguments": "", "status": "in_progress"}
        yield opened, events, {**item, "arguments": arguments, "status": "completed"}
    if turn.pieces:
        item = {"type": "message", "id": "msg_1", "role": "assistant"}
        part = {"type": "output_text", "text": turn.text, "annotations": []}
        events = [
            {"type": "response.content_part.added", "part": {**part, "text": ""}},
            *({"type": "response.output_text.delta", "delta": piece, "logprobs": []} for piece in turn.pieces),
            {"type": "response.output_text.done", "text": turn.text, "logprobs": []},
            {"type": "response.content_part.done", "part": part},
        ]
        events = [{**event, "content_index": 0} for event in events]
        opened = {**item, "content": [], "status": "in_progress"}
        yield opened, events, {**item, "content": [part], "status": "completed"}


def _responses(request, reply_id):
    given = [] if isinstance(request["input"], str) else request["input"]
    turn = _turn_after(sum(item.get("type") == "function_call_output" for item in given))
    items = list(_responses_items(turn))
    head = {"id": reply_id, "object": "response", "created_at": 1, "model": request["model"]}
    head |= {"tools": request.get("tools", []), "tool_choice": "auto", "parallel_tool_calls": True}
    usage = {
        "input_tokens": turn.input_tokens,
        "output_tokens": turn.output_tokens,
        "total_tokens": turn.total_tokens,
        "input_tokens_details": {"cached_tokens": turn.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": turn.reasoning_tokens},
    }
    response = {**head, "status": "completed", "output": [done for _, _, done in items], "usage": usage}
    if not request.get("stream"):
        return response
    events = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    for index, (opened, filling, done) in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": opened})
        events += [{**event, "output_index": index, "item_id": done["id"]} for event in filling]
        events.append({"type": "response.output_item.done", "output_index": index, "item": done})
    events.append({"type": "response.completed", "response": response})
    return [_event({**event, "sequence_number": number}) for number, event in enumerate(events)]


def _anthropic_blocks(turn):
    """Each content block as it opens, the deltas that fill it, and the block when it is done."""
    if turn.reasoning_tokens:
        deltas = [{"type": "thinking_delta", "thinking": THOUGHT}, {"type": "signature_delta", "signature": SIGNATURE}]
        block = {"type": "thinking", "thinking": "", "signature": ""}
        yield block, deltas, {**block, "thinking": THOUGHT, "signature": SIGNATURE}
    for call in turn.calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in call.pieces]
        yield block, deltas, {**block, "input": call.arguments}
    if turn.pieces:
        deltas = [{"type": "text_delta", "text": piece} for piece in turn.pieces]
        yield {"type": "text", "text": ""}, deltas, {"type": "text", "text": turn.text}


def _anthropic(request, reply_id):
    given = [block for message in request["messages"] for block in message["content"] if isinstance(block, dict)]
    turn = _turn_after(sum(block["type"] == "tool_result" for block in given))
    blocks = list(_anthropic_blocks(turn))
    head = {"id": reply_id, "type": "message", "role": "assistant", "model": request["model"]}
    ending = {"stop_reason": "tool_use" if turn.calls else "end_turn", "stop_sequence": None}
    usage = {
        "input_tokens": turn.input_tokens - turn.cached_tokens,
        "cache_read_input_tokens": turn.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": turn.output_tokens,
    }
    if not request.get("stream"):
        return {**head, **ending, "content": [done for _, _, done in blocks], "usage": usage}
    events = [{"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}}]
    for index, (opened, deltas, _) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opened})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": ending, "usage": {"output_tokens": turn.output_tokens}})
    return [_event(event) for event in [*events, {"type": "message_stop"}]]


def _gemini(request, reply_id, model, is_stream):
    turn = _turn_after(sum("functionResponse" in part for content in request["contents"] for part in content["parts"]))
    calls = [{"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} for call in turn.calls]
    if calls:
        calls[0]["thoughtSignature"] = SIGNATURE
    usage = {
        "promptTokenCount": turn.input_tokens,
        "cachedContentTokenCount": turn.cached_tokens,
        "candidatesTokenCount": turn.output_tokens - turn.reasoning_tokens,
        "thoughtsTokenCount": turn.reasoning_tokens,
        "totalTokenCount": turn.total_tokens,
    }

    def reply(parts, counts, **ending):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **ending}
        return {"responseId": reply_id, "modelVersion": model, "candidates": [candidate], "usageMetadata": counts}

    if not is_stream:
        return reply(calls or [{"text": turn.text}], usage, finishReason="STOP")
    *earlier, last = [calls] if calls else [[{"text": piece}] for piece in turn.pieces]
    so_far = {"promptTokenCount": turn.input_tokens, "totalTokenCount": turn.input_tokens}
    return [*(_data(reply(parts, so_far)) for parts in earlier), _data(reply(last, usage, finishReason="STOP"))]


def _answer(path, request, reply_id):
    """A JSON body, or a list of server-sent events."""
    last_step = path.partition("?")[0].rpartition("/")[2]
    if ":" in last_step:
        model, _, method = last_step.partition(":")
        return _gemini(request, reply_id, model, is_stream=method == "streamGenerateContent")
    return {"completions": _chat, "responses": _responses, "messages": _anthropic}[last_step](request, reply_id)


class SupportServer:
    """`requests` has each request's body, `headers` its headers, and `reply_ids` the id that its reply had."""

    def __init__(self):
        self.requests, self.headers, self.reply_ids = [], [], []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                outer.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                outer.headers.append(self.headers)
                outer.reply_ids.append(reply_id := f"reply_{uuid.uuid4().hex[:12]}")
                body = _answer(self.path, request, reply_id)
                is_stream = isinstance(body, list)
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for text in [*body, ""] if is_stream else [json.dumps(body), ""]:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._server.handle_error = lambda *args: None
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def environment(self):
        """The variables that point the three SDKs here."""
        return {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "ANTHROPIC_BASE_URL": self.url,
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "OPENAI_API_KEY": API_KEY,
            "ANTHROPIC_API_KEY": API_KEY,
            "GOOGLE_API_KEY": API_KEY,
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()
