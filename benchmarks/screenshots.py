"""An agent takes 200 screenshots of 1 MB and sends each in five requests. Prints its disk, memory and time.

It runs without the tracer, with it, and as a replay, each in a process of its own. The model is a loopback server.
"""

import base64
import contextlib
import hashlib
import json
import random
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STEPS = 200
SCREENSHOT_BYTES = 1_000_000
SENT_AT_ONCE = 5


class Model(BaseHTTPRequestHandler):
    """Answers each request with one word."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": "click"}, "finish_reason": "stop"}
        body = json.dumps({"id": "1", "model": "m", "choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def measure(mode, url, folder):
    """Run the agent in this process, and print what it took."""
    import openai

    import agentic
    from agentic.testing import replay

    client = openai.OpenAI(base_url=url, api_key="none")

    def screenshot(step):
        return b"\x89PNG\r\n\x1a\n" + random.Random(step).randbytes(SCREENSHOT_BYTES - 8)

    def agent():
        seen = hashlib.sha256()
        latest = deque(maxlen=SENT_AT_ONCE)
        for step in range(STEPS):
            image = screenshot(step)
            seen.update(image)
            image_url = {"url": f"data:image/png;base64,{base64.b64encode(image).decode()}"}
            latest.append({"role": "user", "content": [{"type": "image_url", "image_url": image_url}]})
            client.chat.completions.create(model="m", messages=list(latest))
        return seen.hexdigest()[:8]

    block = contextlib.nullcontext()
    if mode != "bare":
        agentic.configure(log_dir=folder)
        screenshot = agentic.agentic_function(kind="tool")(screenshot)
        agent = agentic.agentic_function(agent)
        block = replay(next(Path(folder).glob("*.jsonl"))) if mode == "replay" else agentic.instrument()
    start = time.process_time()
    with block:
        digest = agent()
    agentic.flush(60)
    seconds = time.process_time() - start
    disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"{mode:7} disk {disk / 1e6:4.0f} MB, peak memory {memory / 1e6:4.0f} MB, CPU {seconds:4.1f} s, saw {digest}")


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        for mode in ("bare", "traced", "replay"):
            subprocess.run(
                [sys.executable, __file__, mode, f"http://127.0.0.1:{server.server_port}", folder], check=True
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        main()
