"""The loopback model of the plain agent scripts. Its reply depends only on the request. `scripts/shop.py` tells how."""

import json
import re
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agentic._formats.registry import write_reply
from agentic._tree.messages import Answer
from agentic._tree.usage import Usage

INPUT_TOKENS = 100
OUTPUT_TOKENS = 10
_APIS = {"/chat/completions": "openai.chat", "/responses": "openai.responses", "/messages": "anthropic.messages"}


def says(text):
    """The parts of a reply that is a text."""
    return [{"type": "text", "content": text}]


def calls(name, *each_arguments):
    """The parts of a reply that calls one tool, once for each of the arguments."""
    return [
        {"type": "tool_call", "id": f"call_{uuid.uuid4().hex[:12]}", "name": name, "arguments": arguments}
        for arguments in each_arguments
    ]


def conversation_in(request):
    """The request's messages as one text."""
    return json.dumps(request.get("messages") or request.get("input") or request.get("contents"))


def shop_reply(request):
    offered = re.findall(r'"name": "([\w-]+)"', json.dumps(request.get("tools") or []))
    conversation = conversation_in(request)
    if "pay" not in offered:
        for name in offered:
            if name.startswith("transfer_to"):
                return calls(name, {"agent_name": "payer"} if name == "transfer_to_agent" else {})
        return says("payer")
    paid = sorted({int(invoice) for invoice in re.findall(r"receipt-(\d+)-", conversation)})
    if "kettle" not in conversation:
        return calls("check_stock", {"item": "kettle"})
    if not paid:
        return calls("pay", {"invoice": 1}, {"invoice": 2})
    if 3 not in paid:
        return calls("pay", {"invoice": 3})
    return says(f"Paid {paid}")


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # the client has been killed
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = self.server.model
        model.requests.append(request)
        parts = model.reply(request)
        reason = "tool_call" if parts[-1]["type"] == "tool_call" else "stop"
        answer = Answer(
            output=[{"role": "assistant", "parts": parts, "finish_reason": reason}],
            usage=Usage(input_tokens=INPUT_TOKENS, output_tokens=OUTPUT_TOKENS),
            model=request.get("model", "m"),
            id=f"reply_{uuid.uuid4().hex[:12]}",
            finish_reason=reason,
        )
        path = self.path.partition("?")[0]
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), "gemini")
        is_stream = request.get("stream") or "streamGenerateContent" in path
        reply = write_reply(api, model.url + self.path, answer, [4] if is_stream else None)
        self.send_response(200)
        self.send_header("Content-Type", reply.content_type)
        self.end_headers()
        self.wfile.write(b"".join(reply.chunks))

    def log_message(self, *args):
        pass


class Model:
    """A server on a thread. `reply` is a function from a request to the parts of its reply."""

    def __init__(self, reply=shop_reply):
        self.reply = reply
        self.requests = []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def environment(self):
        """The variables that lead each SDK here."""
        return {
            "SHOP_MODEL_URL": self.url,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "key",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "key",
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": "key",
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()
