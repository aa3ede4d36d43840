"""A loopback server that speaks OpenAI's and Anthropic's wire formats, or sends any JSON that it is given."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Turn:
    """One answer. Its tokens are 100 in (60 read from the cache, 10 written to it) and 7 out."""

    pieces: tuple = ("Hello", " there")
    ending: str = "stop"  # or "length", "refusal"; a stream's may be "closed" or "reset"
    usage: bool = True
    status: int = 200
    pause: float = 0.0  # seconds between a stream's text and its ending


@dataclass
class Verbatim:
    """One answer as it goes on the wire: a dict is a JSON body, and a list is the events of a stream."""

    body: dict | list
    pause: float = 0.0  # seconds between a stream's first events and the rest
    pause_after: int = 1  # how many events come first
    ending = "stop"
    status = 200

    def encoded(self):
        if isinstance(self.body, dict):
            return self.body
        names = (f"event: {event['type']}\n" if "type" in event else "" for event in self.body)
        events = [f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, self.body, strict=True)]
        return events[: self.pause_after], events[self.pause_after :]


def _openai(turn, request):
    head = {"id": "chat-1", "created": 1, "model": request["model"]}
    details = {"cached_tokens": 60, "cache_write_tokens": 10}
    usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107, "prompt_tokens_details": details}
    field, reason = ("refusal", "stop") if turn.ending == "refusal" else ("content", turn.ending)
    if not request.get("stream"):
        message = {"role": "assistant", "content": None, field: "".join(turn.pieces) or None}
        choices = [{"index": 0, "message": message, "finish_reason": reason}]
        return {**head, "object": "chat.completion", "choices": choices, **({"usage": usage} if turn.usage else {})}

    def chunk(choices, **more):
        return f"data: {json.dumps({**head, 'object': 'chat.completion.chunk', 'choices': choices, **more})}\n\n"

    deltas = [{"role": "assistant", "content": ""}, *({field: piece} for piece in turn.pieces)]
    end = [chunk([{"index": 0, "delta": {}, "finish_reason": reason}])]
    end += [chunk([], usage=usage)] * (turn.usage and request["stream_options"]["include_usage"])
    return [chunk([{"index": 0, "delta": delta}]) for delta in deltas], [*end, "data: [DONE]\n\n"]


def _anthropic(turn, request):
    usage = {"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 1}
    reason = {"stop": "end_turn", "length": "max_tokens"}.get(turn.ending, turn.ending)
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    if not request.get("stream"):
        content = [{"type": "text", "text": piece} for piece in turn.pieces]
        counts = {"usage": {**usage, "output_tokens": 7}} if turn.usage else {}
        return {**message, "content": content, "stop_reason": reason, **counts}

    def event(kind, **body):
        return f"event: {kind}\ndata: {json.dumps({'type': kind, **body})}\n\n"

    start = [
        event("message_start", message={**message, **({"usage": usage} if turn.usage else {})}),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        event("ping"),
        *(event("content_block_delta", index=0, delta={"type": "text_delta", "text": text}) for text in turn.pieces),
    ]
    counts = {"usage": {"output_tokens": 7}} if turn.usage else {}
    end = [event("content_block_stop", index=0), event("message_delta", delta={"stop_reason": reason}, **counts)]
    return start, [*end, event("message_stop")]


class ModelServer:
    """Answers with `turns` in order, then with the default one."""

    def __init__(self):
        self.turns, self.requests, self.headers = [], [], []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                outer.requests.append(request := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                outer.headers.append(self.headers)
                turn = outer.turns.pop(0) if outer.turns else Turn()
                body = outer.answer(self.path, turn, request)
                self.send_response(turn.status)
                self.send_header("retry-after-ms", "1")
                self.send_header("Content-Type", "application/json" if isinstance(body, dict) else "text/event-stream")
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                start, end = ([json.dumps(body)], []) if isinstance(body, dict) else body
                self.send_chunks(start)
                time.sleep(turn.pause)
                self.send_chunks({"closed": [""], "reset": []}.get(turn.ending, [*end, ""]))
                self.close_connection = turn.ending == "reset"

            def send_chunks(self, texts):
                for text in texts:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def answer(self, path, turn, request):
        if isinstance(turn, Verbatim):
            return turn.encoded()
        if turn.status != 200:
            return {"type": "error", "error": {"type": "api_error", "message": "try later"}}
        return (_anthropic if path.endswith("/messages") else _openai)(turn, request)

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def completion(message, finish_reason="stop", **fields):
    """The body of a chat completion with one choice."""
    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish_reason}
    return {"id": "chat-1", "object": "chat.completion", "model": "m", "choices": [choice], **fields}


def completion_chunks(deltas, finish_reason="stop", **fields):
    """The events of a streamed chat completion with one choice. The last one has the fields."""
    head = {"id": "chat-1", "object": "chat.completion.chunk", "model": "m"}
    last = {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], **fields}
    return [*({**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas), last]


def message(content, stop_reason="end_turn", **fields):
    """The body of one of Anthropic's messages, of 20 tokens in and 10 out."""
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    usage = {"input_tokens": 20, "output_tokens": 10}
    return {**head, "content": content, "stop_reason": stop_reason, "usage": usage, **fields}


def message_events(body):
    """The events in which Anthropic streams such a message, with each text in two pieces."""
    opening = {**body, "content": [], "stop_reason": None, "usage": {**body["usage"], "output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    for index, block in enumerate(body["content"]):
        start, deltas = _block_deltas(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    usage = {"input_tokens": None, "output_tokens": body["usage"]["output_tokens"]}
    ending = {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, "usage": usage}
    return [*events, ending, {"type": "message_stop"}]


def _block_deltas(block):
    def halves(kind, field, text):
        return [{"type": kind, field: piece} for piece in (text[: len(text) // 2], text[len(text) // 2 :])]

    if block["type"] == "text":
        citations = [{"type": "citations_delta", "citation": each} for each in block.get("citations", ())]
        return {"type": "text", "text": ""}, halves("text_delta", "text", block["text"]) + citations
    if block["type"] == "thinking":
        deltas = halves("thinking_delta", "thinking", block["thinking"])
        deltas.append({"type": "signature_delta", "signature": block["signature"]})
        return {**block, "thinking": "", "signature": ""}, deltas
    if "input" in block:
        return {**block, "input": {}}, halves("input_json_delta", "partial_json", json.dumps(block["input"]))
    return block, []
