"""A loopback server that answers each request with exactly the bytes that a test gives it."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Script:
    """One response. A piece that is an `Event` holds the rest back until it is set, and `None` cuts the connection."""

    pieces: list
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


def completion(text="Hello", tokens=7, id="chat-1", **message):
    choice = {"index": 0, "message": {"role": "assistant", "content": text, **message}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 100, "completion_tokens": tokens, "total_tokens": 100 + tokens}
    return Script([json.dumps({"id": id, "model": "m", "choices": [choice], "usage": usage}).encode()])


def stream(*pieces):
    """A chat completion's stream, with a chunk for each piece that is a text."""
    events = [event({"delta": {"content": piece}}) if isinstance(piece, str) else piece for piece in pieces]
    return Script(events, headers={"Content-Type": "text/event-stream"})


def event(choice):
    return f"data: {json.dumps({'id': 'chat-1', 'model': 'm', 'choices': [{'index': 0, **choice}]})}\n\n".encode()


END = event({"delta": {}, "finish_reason": "stop"}) + b"data: [DONE]\n\n"


class ScriptedServer:
    """Plays `scripts` in order, then a plain completion. `requests` counts them."""

    def __init__(self):
        self.scripts, self.requests = [], 0
        outer = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                outer.requests += 1
                script = outer.scripts.pop(0) if outer.scripts else completion()
                self.send_response(script.status)
                for header in {"retry-after-ms": "1", "Transfer-Encoding": "chunked", **script.headers}.items():
                    self.send_header(*header)
                self.end_headers()
                for piece in [*script.pieces, b""]:
                    if piece is None:
                        self.close_connection = True
                        return
                    if isinstance(piece, threading.Event):
                        piece.wait(60)
                    else:
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

            do_GET = do_POST

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *args: None
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
