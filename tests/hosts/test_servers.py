import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import free_port, get, run, serving

pytestmark = pytest.mark.service

# A request waits inside its root call until all of them have begun, so that their runs overlap.
WSGI = """
import os, time
from agentic import agentic_function

begun = []

@agentic_function
def shout(word):
    return word.upper()

@agentic_function
def answer(word):
    begun.append(word)
    while len(begun) < int(os.environ["AT_ONCE"]):
        time.sleep(0.01)
    return shout(word)

def app(environ, start_response):
    start_response("200 OK", [])
    word = environ["PATH_INFO"][1:]
    return [answer(word).encode() if word else b"ready"]
"""
ASGI = """
import asyncio
from agentic import agentic_function

begun = []

@agentic_function
async def shout(word):
    return word.upper()

@agentic_function
async def answer(word):
    begun.append(word)
    while len(begun) < 3:
        await asyncio.sleep(0.01)
    return await shout(word)

async def app(scope, receive, send):
    word = scope["path"][1:]
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": (await answer(word)).encode() if word else b"ready"})
"""
RUNS = [[("answer", word, "success"), ("shout", word, "success")] for word in "ABC"]
TRACES = [["answer", "shout"]] * 3


def ask(port):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(get, [f"http://127.0.0.1:{port}/{word}" for word in "abc"]))


def gunicorn(worker, port, *options):
    command = [sys.executable, "-m", "gunicorn", "app:app", "-b", f"127.0.0.1:{port}", "-k", worker, *options]
    command += ["--no-control-socket", "--graceful-timeout=5", *["--threads=3"] * (worker == "gthread")]
    return serving(command, f"http://127.0.0.1:{port}/", AT_ONCE="1" if worker == "sync" else "3")


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["plain", "preload"])
@pytest.mark.parametrize("worker", ["sync", "gthread", "gevent"])
def test_under_gunicorn_each_request_is_a_run_and_a_trace(worker, options, runs, traces):
    Path("app.py").write_text(WSGI)
    with gunicorn(worker, port := free_port(), *options):
        assert ask(port) == [b"A", b"B", b"C"]
    assert runs() == RUNS
    assert traces(6) == TRACES


@pytest.mark.parametrize("patch", ["", "from gevent import monkey; monkey.patch_all()"], ids=["late", "early"])
def test_a_call_while_gunicorn_preloads_is_sent_once_whenever_gevent_patches(patch, runs, traces):
    Path("app.py").write_text(patch + WSGI + "shout('z')")
    with gunicorn("gevent", port := free_port(), "--preload"):
        assert ask(port) == [b"A", b"B", b"C"]
    assert runs() == [*RUNS, [("shout", "Z", "success")]]
    assert traces(7) == [*TRACES, ["shout"]]


def test_under_uvicorn_each_request_is_a_run_and_a_trace(runs, traces):
    Path("app.py").write_text(ASGI)
    port = free_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--host=127.0.0.1", f"--port={port}", "--lifespan=off"]
    with serving(command, f"http://127.0.0.1:{port}/"):
        assert ask(port) == [b"A", b"B", b"C"]
        assert traces(6) == TRACES
    assert runs() == RUNS


def test_greenlets_get_their_own_runs_when_gevent_patches_after_the_import(runs, traces):
    Path("app.py").write_text(WSGI)
    program = """
        from gevent import monkey, spawn
        monkey.patch_all()
        from app import answer
        print([greenlet.get() for greenlet in [spawn(answer, word) for word in "abc"]])
    """
    assert run(program, AT_ONCE="3").stdout == "['A', 'B', 'C']\n"
    assert runs() == RUNS
    assert traces(6) == TRACES


def test_once_set_up_a_call_lets_no_other_greenlet_run():
    program = """
        from gevent import monkey, spawn
        monkey.patch_all()
        traced = agentic_function(int)
        agentic.configure()
        other = spawn(int)
        traced(), traced()
        print(other.ready())
    """
    assert run(program).stdout == "False\n"
