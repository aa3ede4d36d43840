"""Records a computer-use agent for `viewer.py`: 200 clicks, each with a screenshot of 1 MB, on a loopback model."""

import base64
import json
import random
import struct
import threading
import uuid
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai

import agentic

STEPS = 200
WIDTH = 1280
HEIGHT = 800
NOISY_ROWS = 260  # which don't compress, and so make up the megabyte


class Model(BaseHTTPRequestHandler):
    """Answers each request with a click."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        id = uuid.uuid4().hex
        click = {"type": "computer_call", "call_id": f"call_{id}", "action": {"type": "click", "x": 640, "y": 400}}
        response = {"id": f"resp_{id}", "object": "response", "status": "completed", "model": "m", "output": [click]}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(response).encode())

    def log_message(self, *args):
        pass


@agentic.agentic_function(kind="tool")
def screenshot(step):
    noise = random.Random(step)
    rows = [noise.randbytes(3 * WIDTH) if row < NOISY_ROWS else bytes(3 * WIDTH) for row in range(HEIGHT)]
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n"
    for kind, data in [(b"IHDR", header), (b"IDAT", pixels), (b"IEND", b"")]:
        png += struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return png


@agentic.agentic_function(kind="agent")
def browse(url):
    client = openai.OpenAI(base_url=url, api_key="none")
    response = client.responses.create(model="m", input="Book the flight.")
    for step in range(STEPS):
        image_url = f"data:image/png;base64,{base64.b64encode(screenshot(step)).decode()}"
        screen = {"type": "computer_screenshot", "image_url": image_url}
        result = {"type": "computer_call_output", "call_id": response.output[0].call_id, "output": screen}
        response = client.responses.create(model="m", previous_response_id=response.id, input=[result])


def record(folder):
    agentic.configure(log_dir=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server, agentic.instrument():
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browse(f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
    agentic.flush(120)
