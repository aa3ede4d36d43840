"""A loopback server that plays one tool loop in each wire format, streamed or not. It asks for `refund`, then answers.

Its bytes are written here by hand, from the providers' references, and owe nothing to our own writers.
"""

import base64
import binascii
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGUMENTS = {"order": 7}
PIECES = ["Refunded ", "order 7."]
ANSWER = "".join(PIECES)
RESULT = "paid-back"
JSON = "application/json"
FRAMES = "application/vnd.amazon.eventstream"


def frame(kind, payload, message_type="event"):
    """Return one message of AWS's event stream."""
    fields = {f":{message_type}-type": kind, ":content-type": JSON, ":message-type": message_type}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + b"\x07" + struct.pack(">H", len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps({**payload, "p": "abcdefgh"}).encode()
    data = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    data += struct.pack(">I", binascii.crc32(data)) + headers + body
    return data + struct.pack(">I", binascii.crc32(data))


def converse(is_last, is_stream):
    call = {"toolUseId": "tooluse_1", "name": "refund"}
    ending = {"stopReason": "end_turn" if is_last else "tool_use"}
    metadata = {"usage": {"inputTokens": 20, "outputTokens": 5, "totalTokens": 25}, "metrics": {"latencyMs": 310}}
    if not is_stream:
        block = {"text": ANSWER} if is_last else {"toolUse": {**call, "input": ARGUMENTS}}
        body = {"output": {"message": {"role": "assistant", "content": [block]}}, **ending, **metadata}
        return JSON, [json.dumps(body).encode()]
    frames = [frame("messageStart", {"role": "assistant"})]
    deltas = [{"text": piece} for piece in PIECES]
    if not is_last:
        frames.append(frame("contentBlockStart", {"contentBlockIndex": 0, "start": {"toolUse": call}}))
        deltas = [{"toolUse": {"input": '{"order":7}'}}]
    frames += [frame("contentBlockDelta", {"contentBlockIndex": 0, "delta": delta}) for delta in deltas]
    frames += [frame("contentBlockStop", {"contentBlockIndex": 0}), frame("messageStop", ending)]
    return FRAMES, [*frames, frame("metadata", metadata)]


def anthropic(is_last, is_stream, is_bedrock):
    call = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": ARGUMENTS}
    ending = {"stop_reason": "end_turn" if is_last else "tool_use", "stop_sequence": None}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    usage = {"input_tokens": 20, "output_tokens": 5}
    if not is_stream:
        block = {"type": "text", "text": ANSWER} if is_last else call
        return JSON, [json.dumps({**head, "content": [block], **ending, "usage": usage}).encode()]
    start = {"type": "text", "text": ""}
    deltas = [{"type": "text_delta", "text": piece} for piece in PIECES]
    if not is_last:
        start = {**call, "input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}]
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**usage, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]
    if is_bedrock:
        encoded = [base64.b64encode(json.dumps(event).encode()).decode() for event in events]
        return FRAMES, [frame("chunk", {"bytes": text}) for text in encoded]
    return "text/event-stream", [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


def gemini(is_last, is_stream):
    part = {"text": ANSWER} if is_last else {"functionCall": {"name": "refund", "args": ARGUMENTS}}
    body = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP", "index": 0}],
        "usageMetadata": {"promptTokenCount": 20, "candidatesTokenCount": 5, "totalTokenCount": 25},
        "modelVersion": "gemini-2.5-flash",
        "responseId": "r1",
    }
    if is_stream:
        return "text/event-stream", [f"data: {json.dumps(body)}\r\n\r\n".encode()]
    return JSON, [json.dumps(body).encode()]


def chat(is_last):
    function = {"name": "refund", "arguments": json.dumps(ARGUMENTS)}
    message = {"content": ANSWER}
    if not is_last:
        message = {"content": "", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    choice = {"index": 0, "message": {"role": "assistant", **message}}
    choice["finish_reason"] = "stop" if is_last else "tool_calls"
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    body = {"id": "c1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return JSON, [json.dumps(body).encode()]


def reply_to(path, body):
    """Return the content type and the chunks of the reply to a request."""
    is_last = RESULT.encode() in body
    is_stream = "stream" in path or bool(json.loads(body).get("stream"))
    if "/converse" in path:
        return converse(is_last, is_stream)
    if "/invoke" in path or "/messages" in path:
        return anthropic(is_last, is_stream, "/invoke" in path)
    return chat(is_last) if "/chat/" in path else gemini(is_last, is_stream)


class LoopModel:
    """The server. `requests` counts what it gets."""

    def __init__(self):
        self.requests = 0
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                outer.requests += 1
                content_type, chunks = reply_to(self.path, self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Type", content_type)
                self.send_header("Transfer-Encoding", "chunked")
                self.end_headers()
                for chunk in [*chunks, b""]:
                    self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
