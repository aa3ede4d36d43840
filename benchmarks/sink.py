"""An OTLP/HTTP collector on loopback that only counts. `python sink.py [hang | marks]` prints its port.

With `marks`, it also collects each mark in the spans: a word and a number in brackets, as in `[[answer 7]]`.
"""

import gzip
import json
import re
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

marks = set()


def marks_in(data):
    return {mark.decode() for mark in re.findall(rb"\[\[(\w+ \d+)\]\]", data)}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    spans = size = 0

    def do_POST(self):
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "hang" in sys.argv:
            time.sleep(600)
        if self.path.endswith("/v1/traces"):
            body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
            request = ExportTraceServiceRequest.FromString(body)
            Handler.spans += sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
            Handler.size += len(body)
            if "marks" in sys.argv:
                marks.update(marks_in(body))
        self.reply(b"")

    def do_GET(self):
        if self.path == "/marks":
            taken = list(marks)
            marks.clear()
            self.reply(json.dumps(taken).encode())
            return
        counts, Handler.spans, Handler.size = f"{Handler.spans} {Handler.size}", 0, 0
        self.reply(counts.encode())

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def running(*args):
    """The sink's URL, while it runs in a process of its own."""
    process = subprocess.Popen([sys.executable, __file__, *args], stdout=subprocess.PIPE, text=True)
    try:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
    finally:
        process.kill()
        process.wait()


def take_counts(url):
    """Spans and bytes since this was last asked."""
    with urllib.request.urlopen(url) as reply:
        return tuple(map(int, reply.read().split()))


def take_marks(url):
    """The marks that have arrived since this was last asked."""
    with urllib.request.urlopen(f"{url}/marks") as reply:
        return set(json.load(reply))


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *args: None
    print(server.server_port, flush=True)
    server.serve_forever()
