"""Delivery from real servers."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from support import free_port, get, lines, run, saved, serving
from support.collector import Collector

pytestmark = pytest.mark.service

ASGI = """
import asyncio, contextlib, os
import agentic, fastapi

@contextlib.asynccontextmanager
async def lifespan(app):
    yield
    await asyncio.to_thread(agentic.flush)

app = fastapi.FastAPI(lifespan=lifespan if os.environ["FLUSHES"] == "True" else None)
step = agentic.agentic_function(int)

@app.get("/{steps}")
@agentic.agentic_function
async def answer(steps: int):
    return len([step(number) for number in range(steps)])
"""
WSGI = """
import agentic

agentic.agentic_function(int)(1)
agentic.flush()

def app(environ, start_response):
    start_response("200 OK", [])
    if environ["PATH_INFO"] == "/":
        return [b"ready"]
    agentic.agentic_function(int)(2)
    return [str(agentic.flush()).encode()]
"""


def uvicorn(collector, port, flushes):
    Path("app.py").write_text(ASGI)
    command = [sys.executable, "-m", "uvicorn", "app:app", "--host=127.0.0.1", f"--port={port}"]
    where = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_PROTOCOL": collector.protocol}
    return serving(command, f"http://127.0.0.1:{port}/openapi.json", FLUSHES=str(flushes), **where)


@pytest.mark.parametrize("flushes", [False, True])
def test_sigterm_to_uvicorn_loses_no_span(flushes, any_collector):
    with uvicorn(any_collector, port := free_port(), flushes):
        for _ in range(100):
            get(f"http://127.0.0.1:{port}/3")
    assert len(any_collector.spans) == 400


@pytest.mark.parametrize("flushes", [False, True])
def test_sigterm_to_uvicorn_leaves_a_large_run_whole(flushes, collector, logs):
    with uvicorn(collector, port := free_port(), flushes):
        get(f"http://127.0.0.1:{port}/3000")
    assert lines(*saved(logs))[0]["status"] == "success"
    assert len(collector.spans) == 3001


def test_https_works_in_a_gevent_worker_that_patches_after_the_preload(tls):
    Path("app.py").write_text(WSGI)
    command = [sys.executable, "-m", "gunicorn", "app:app", "-b", f"127.0.0.1:{(port := free_port())}", "-k", "gevent"]
    command += ["--preload", "--no-control-socket", "--graceful-timeout=5"]
    with closing(Collector(tls=tls)) as collector:
        where = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_CERTIFICATE": str(tls.authority)}
        with serving(command, f"http://127.0.0.1:{port}/", **where):
            assert get(f"http://127.0.0.1:{port}/work") == b"True"
    assert collector.outputs() == ["1", "2"]


def test_under_gevent_a_server_of_an_unknown_authority_gets_nothing(tls):
    program = """
        from gevent import monkey
        monkey.patch_all()
        agentic.configure(endpoint=sys.argv[1])
        agentic_function(int)()
    """
    with closing(Collector(tls=tls)) as collector:
        assert "certificate verify failed" in run(program, collector.url).stderr
    assert collector.requests == []
