"""How a large request is written: within its deadline, and in few pieces."""

import socket
import threading
from contextlib import suppress

import pytest
import requests

from agentic_exporters.otlp.deadline import deadline_in, enable_deadlines


@pytest.fixture
def session():
    with requests.Session() as session:
        session.trust_env = False
        enable_deadlines(session)
        yield session


def test_a_request_that_is_read_too_slowly_times_out(session):
    def read_slowly():
        with suppress(OSError), listener.accept()[0] as connection:
            while not is_over.wait(0.02):
                connection.recv(64 << 10)

    is_over = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=read_slowly, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(requests.ConnectionError, match="timed out"), deadline_in(0.5):
            session.post(url, bytes(64 << 20), timeout=60)
        is_over.set()


def test_a_plain_request_is_written_at_once(session, server, monkeypatch):
    """Each write waits for the GIL, so with many the spans of a busy program pile up."""
    sizes = []
    write = socket.socket.sendall
    monkeypatch.setattr(socket.socket, "sendall", lambda sock, data: sizes.append(len(data)) or write(sock, data))
    body = b'{"model": "m", "messages": [], "padding": "%s"}' % (b"x" * (1 << 20))
    with deadline_in(60):
        session.post(f"{server.url}/v1/chat/completions", body, timeout=60)
    assert max(sizes) == len(body)
