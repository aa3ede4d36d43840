"""A function that returns a Starlette streaming response lasts until the body ends."""

import asyncio
import socket
import sys
from pathlib import Path

import pytest
from starlette.background import BackgroundTask
from starlette.responses import JSONResponse, StreamingResponse

import agentic
from agentic import agentic_function
from support import free_port, get, saved, serving, wait_for


@agentic_function
def word(number):
    return f"w{number}"


def sync_body():
    for number in range(3):
        yield word(number)


async def async_body():
    for number in range(3):
        yield word(number)


class Words:
    def __init__(self):
        self.numbers = [0, 1, 2]

    def __aiter__(self):
        return self

    async def __anext__(self):
        await asyncio.sleep(0)
        if not self.numbers:
            raise StopAsyncIteration
        return word(self.numbers.pop(0))


class Subclass(StreamingResponse):
    pass


def serve(app, leaves_after=None):
    """The chunks that a client gets, if it stays for so many."""
    chunks = []

    async def send(message):
        if len(chunks) == leaves_after:
            raise OSError("gone")
        if message.get("body"):
            chunks.append(message["body"].decode())

    async def receive():
        await asyncio.Event().wait()

    scope = {"type": "http", "method": "GET", "path": "/", "headers": [], "query_string": b""}
    asyncio.run(app({**scope, "asgi": {"spec_version": "2.4"}}, receive, send))
    return chunks


def runs(logs):
    return [[(node.name, node.status) for node in agentic.load(path).walk()] for path in saved(logs)]


WHOLE = [("route", "success"), *[("word", "success")] * 3]


@pytest.mark.parametrize("kind", [StreamingResponse, Subclass])
@pytest.mark.parametrize("body", [sync_body, async_body, Words])
@pytest.mark.parametrize("is_async", [False, True])
def test_the_calls_of_a_routes_body_are_its_children(is_async, body, kind, logs):
    async def async_route():
        return kind(body())

    from fastapi import FastAPI  # the environment of the frameworks has only Starlette

    app = FastAPI()
    app.get("/")(agentic_function(async_route if is_async else lambda: kind(body()), name="route"))
    assert serve(app) == ["w0", "w1", "w2"]
    assert runs(logs) == [WHOLE]
    assert agentic.load(*saved(logs)).output == "w0w1w2"


@pytest.mark.frameworks
@pytest.mark.parametrize("body", [sync_body, async_body, Words])
def test_an_event_source_is_followed_too(body, logs):
    from sse_starlette import EventSourceResponse

    response = agentic_function(lambda: EventSourceResponse(body()), name="route")()
    assert [chunk.strip() for chunk in serve(response)] == ["data: w0", "data: w1", "data: w2"]
    assert runs(logs) == [WHOLE]


def test_the_program_gets_the_same_response_through_two_functions(logs):
    response = StreamingResponse(agentic_function(async_body)())
    saved_before = saved(logs)
    inner = agentic_function(lambda: response, name="inner")
    assert agentic_function(lambda: inner(), name="outer")() is response
    assert type(response) is StreamingResponse and saved_before == []
    assert serve(response) == ["w0", "w1", "w2"]
    assert runs(logs)[1] == [("outer", "success"), ("inner", "success")]


@pytest.mark.parametrize("body", [sync_body, async_body, Words])
def test_a_client_that_leaves_cancels_the_call_at_once(body, logs):
    response = agentic_function(lambda: StreamingResponse(body()), name="route")()
    with pytest.raises(Exception, match=r"^$"):  # Starlette's `ClientDisconnect`
        serve(response, leaves_after=1)
    assert runs(logs) == [[("route", "cancelled"), ("word", "success"), ("word", "success")]]


def test_an_error_in_the_body_fails_the_call(logs):
    error = ValueError("broken")

    def body():
        yield word(0)
        raise error

    with pytest.raises(ValueError, match="broken") as caught:
        serve(agentic_function(lambda: StreamingResponse(body()), name="route")())
    assert caught.value is error
    assert runs(logs) == [[("route", "error"), ("word", "success")]]


@pytest.mark.parametrize("body", [sync_body, async_body, Words])
def test_a_response_that_is_never_sent_ends_its_call_when_it_is_dropped(body, logs):
    agentic_function(lambda: StreamingResponse(body()), name="route")()
    assert runs(logs) == [[("route", "success")]]


def test_a_background_task_runs_after_the_call_as_it_does_for_any_response(logs):
    task = BackgroundTask(word, 9)
    serve(agentic_function(lambda: StreamingResponse(sync_body(), background=task), name="route")())
    assert runs(logs) == [WHOLE, [("word", "success")]]


def test_another_response_ends_the_call_at_once(logs):
    response = agentic_function(lambda: JSONResponse({}), name="route")()
    assert runs(logs) == [[("route", "success")]]
    assert serve(response) == ["{}"]


APP = """
import time
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from agentic import agentic_function

app = FastAPI()
word = agentic_function(lambda number: time.sleep(0.01) or f"w{number}", name="word")

@app.get("/words")
@agentic_function
async def route(count: int):
    return StreamingResponse(word(number) for number in range(count))
"""


def test_under_uvicorn_a_stream_is_one_run_whether_or_not_the_client_stays(logs):
    Path("app.py").write_text(APP)
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--host=127.0.0.1", f"--port={port}"]
    with serving(command, f"http://127.0.0.1:{port}/openapi.json"):
        assert get(f"http://127.0.0.1:{port}/words?count=3") == b"w0w1w2"
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET /words?count=100000 HTTP/1.1\r\nHost: localhost\r\n\r\n")
            while b"w1" not in client.recv(1000):
                pass
        wait_for(lambda: len(list(logs.glob("*.md"))) == 2)
    whole, left = runs(logs)
    assert whole == WHOLE
    assert left[0] == ("route", "cancelled") and set(left[1:]) == {("word", "success")}
