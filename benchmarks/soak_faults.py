"""100,000 spans to real Jaeger, through seeded outages, throttling, size limits and restarts of the sender."""

import random
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support.jaeger import Jaeger

SENDERS, RUNS, SPANS = 10, 100, 100
SENDER = """
import sys, agentic
agentic.configure(endpoint=sys.argv[1], save="errors", max_queue_bytes=2 << 20)
step = agentic.agentic_function(abs)
root = agentic.agentic_function(lambda: sum(step(number) for number in range(int(sys.argv[3]) - 1)))
for _ in range(int(sys.argv[2])):
    root()
    print(root.context.trace_id)
"""
LAST_SENDER = """
import pathlib, sys, time, agentic
agentic.configure(endpoint=sys.argv[1], save="errors")
while any(pathlib.Path("agentic/logs/outbox").glob("*/*.otlp")):
    time.sleep(0.1)
"""


class Gateway(BaseHTTPRequestHandler):
    """A proxy in front of Jaeger that throttles, and limits the size of a request."""

    target, limit, chance, answers = "", 1 << 20, random.Random(1), Counter()

    def do_POST(self):
        status = self.pass_on(self.rfile.read(int(self.headers["Content-Length"])))
        self.answers[status] += 1
        self.send_response(status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def pass_on(self, body):
        if len(body) > self.limit:
            return 413
        if self.chance.random() < 0.2:
            return 429
        request = urllib.request.Request(self.target, body, {"Content-Type": "application/x-protobuf"})
        try:
            with urllib.request.urlopen(request, timeout=30) as reply:
                return reply.status
        except OSError:
            return 502

    def log_message(self, *args):
        pass


def python(source, folder, *args):
    command = [sys.executable, "-c", source, *map(str, args)]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True)


def send_all(jaeger, url, folder):
    """Jaeger is stopped under every third sender, and started again under the next."""
    chance, traces = random.Random(0), []
    for number in range(SENDERS):
        Gateway.limit = chance.choice([100_000, 300_000, 1 << 20])
        sender = python(SENDER, folder, url, RUNS, SPANS)
        time.sleep(chance.uniform(0.5, 1.5))
        if number % 3 == 1:
            jaeger.stop()
        elif number % 3 == 2:
            jaeger.start()
        traces += sender.communicate(timeout=300)[0].split()
    last = python(LAST_SENDER, folder, url)
    try:
        last.communicate(timeout=300)
    finally:
        last.kill()
    return traces


def main():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Gateway)
    server.handle_error = lambda *args: None
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        jaeger = Jaeger(Path(folder, "jaeger"))
        Gateway.target = f"{jaeger.http}/v1/traces"
        jaeger.start()
        try:
            traces = send_all(jaeger, f"http://127.0.0.1:{server.server_port}", folder)
            jaeger.stop()  # it writes what it holds
            jaeger.start()
            arrived = sum(len(jaeger.spans(trace)) for trace in traces)
        finally:
            jaeger.stop()
    expected = SENDERS * RUNS * SPANS
    print("faults", {"spans made": expected, "spans in Jaeger": arrived, "answers": dict(Gateway.answers)})
    sys.exit(arrived != expected)


if __name__ == "__main__":
    main()
