"""A block stays in force across a `yield` of a sync generator that FastAPI runs on its threads."""

import contextlib

import httpx
import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from opentelemetry import context

import agentic
from agentic import BudgetError, Runtime, agentic_function
from support import saved

ASKED = []
runtime = Runtime(lambda blocks, **options: ASKED.append(1) or "ok")


@agentic_function
def ask():
    return runtime.exec("Hi")


@pytest.fixture
def app():
    ASKED.clear()
    return FastAPI()


def streaming(app, block, count):
    def body():
        with block():
            for _ in range(count):
                yield ask()
        yield ask()

    app.get("/")(lambda: StreamingResponse(body()))


def users(logs):
    return [(agentic.load(path).session or {}).get("user") for path in saved(logs)]


def test_a_budget_in_a_streamed_body_stops_it(app):
    streaming(app, lambda: agentic.budget(calls=3), 8)
    with pytest.raises(BudgetError, match="3 model calls"):
        TestClient(app).get("/")
    assert len(ASKED) == 3


def test_a_session_in_a_streamed_body_lasts_to_its_end_and_no_longer(app, logs):
    streaming(app, lambda: agentic.session("s", user="ann"), 3)
    TestClient(app).get("/")
    assert users(logs) == ["ann", "ann", "ann", None]


def test_a_step_in_a_streamed_body_has_all_its_calls(app, logs):
    streaming(app, lambda: agentic.step("answer"), 3)
    TestClient(app).get("/")
    runs = [agentic.load(path) for path in saved(logs)]
    assert [(run.name, len(run.children)) for run in runs] == [("answer", 3), ("ask", 0)]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_blocks_of_a_dependency_cover_the_endpoint(app, logs, is_async):
    def signed_in(user: str):
        with agentic.session(user, user=user), agentic.budget(calls=2):
            yield

    def endpoint(count: int):
        return [ask() for _ in range(count)]

    async def async_endpoint(count: int):
        return endpoint(count)

    app.get("/", dependencies=[Depends(signed_in)])(async_endpoint if is_async else endpoint)
    with TestClient(app) as client:
        client.get("/?user=ann&count=2")
        client.get("/?user=bob&count=1")
    assert users(logs) == ["ann", "ann", "bob"]
    with pytest.raises(BudgetError):
        TestClient(app).get("/?user=cy&count=5")
    assert len(ASKED) == 5


def test_a_block_that_ends_on_its_thread_leaves_the_request_alone(app):
    @contextlib.contextmanager
    def signed_in():
        with agentic.session("s", user="ann"):
            yield

    def endpoint():
        with signed_in():
            ask()

    contexts = []

    async def around(scope, receive, send):
        contexts.append(context.get_current())
        await app(scope, receive, send)
        contexts.append(context.get_current())

    app.get("/")(endpoint)
    assert TestClient(around).get("/").status_code == httpx.codes.OK
    assert contexts[0] is contexts[1]
