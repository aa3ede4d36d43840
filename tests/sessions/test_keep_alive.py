"""Under uvicorn, one request's blocks never reach a later request on the same connection."""

import asyncio
import contextlib
import socket
import threading

import httpx
import pytest
import uvicorn

import agentic
from agentic import agentic_function


@agentic_function
def whose():
    return (agentic.current().session or {}).get("user", "nobody")


async def app(scope, receive, send):
    is_upload = scope["method"] == "POST"
    with agentic.session("upload", user="ann") if is_upload else contextlib.nullcontext():
        if is_upload:
            await asyncio.sleep(0.2)  # so that the body piles up, and uvicorn pauses its reading
            while (await receive())["more_body"]:
                pass
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": whose().encode()})


@pytest.fixture
def url():
    """Serves the app inside a session of the server's own."""

    def serve():
        with agentic.session("server", user="operator"):
            server.run([listener])

    server = uvicorn.Server(uvicorn.Config(app, loop="asyncio", lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve)
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


def test_a_request_after_a_large_body_has_only_the_servers_session(url):
    with httpx.Client() as client:
        assert client.get(url).text == "operator"
        client.post(url, content=b"x" * 1_000_000)
        assert client.get(url).text == "operator"
