"""Connections to a collector that keeps them open."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentic_exporters.otlp.destination import Destination
from agentic_exporters.otlp.item import Verdict
from agentic_exporters.otlp.over_http import HttpTransport


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.server.seen.append((self.connection, self.path))
        self.send_response(200)
        self.send_header("Content-Length", "50" if self.server.breaks_off else "2")
        self.end_headers()
        self.wfile.write(b"ok")
        self.close_connection = self.server.breaks_off

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        server.breaks_off = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def transport(server):
    transport = HttpTransport(Destination.parse(f"http://127.0.0.1:{server.server_port}?team=a", "http", None))
    yield transport
    transport.disconnect(close=True)


def test_requests_share_one_connection(transport, server):
    assert [transport.send([]).verdict for _ in range(3)] == [Verdict.ACCEPTED] * 3
    assert set(server.seen) == {(server.seen[0][0], "/v1/traces?team=a")}


def test_a_connection_that_the_collector_has_closed_costs_no_failure(transport, server):
    transport.send([])
    server.seen[0][0].shutdown(socket.SHUT_RDWR)
    assert transport.send([]).verdict is Verdict.ACCEPTED
    assert len(set(server.seen)) == 2


def test_a_forked_child_does_not_use_its_parents_connection(transport, server):
    transport.send([])
    inherited = server.seen[0][0]
    transport.disconnect(close=False)
    transport.send([])
    assert server.seen[1][0] is not inherited


def test_an_answer_that_breaks_off_is_no_delivery(transport, server):
    server.breaks_off = True
    assert transport.send([]).verdict is Verdict.FAILED
