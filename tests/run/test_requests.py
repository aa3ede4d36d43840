"""`agentic run` on servers: one run a request."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from support import REPO, finish, free_port, get, lines, saved, serving, text_in, wait_for
from support.cli import in_process
from support.launching import AGENTIC_RUN, PYTHON, launch, payments, roots, start, trees, write

TRACE = "0af7651916cd43dd8448eb211c80319c"
APP = """
import asyncio, contextlib
from fastapi import APIRouter, BackgroundTasks, FastAPI, Response, WebSocket
from fastapi.responses import StreamingResponse

@contextlib.asynccontextmanager
async def lifespan(app):
    if os.environ.get("WARM_UP"):
        pay("start")
    yield

app = FastAPI(lifespan=lifespan)
mounted = FastAPI()
router = APIRouter()

@app.middleware("http")
async def middleware(request, call_next):
    return await call_next(request)

@app.get("/health")
def health():
    return "ok"

@app.get("/orders/{number}")
def order(number: int, tasks: BackgroundTasks):
    tasks.add_task(pay, "background")
    return pay(number)

@mounted.get("/inner")
@router.get("/inner")
async def inner():
    return pay("inner")

@app.get("/crash")
def crash():
    pay("crash")
    raise ValueError("no stock")

@app.get("/busy")
def busy():
    return Response(pay("busy"), 503)

@app.get("/endless")
def endless():
    async def body():
        yield pay("endless")
        await asyncio.sleep(60)
    return StreamingResponse(body())

@app.websocket("/socket")
async def socket(connection: WebSocket):
    await connection.accept()
    async for text in connection.iter_text():
        await connection.send_text(pay(text))

app.mount("/v1", mounted)
app.include_router(router, prefix="/shops/{shop}")
"""


@contextmanager
def served(*command, code=-signal.SIGTERM, **env):
    """Serve on a port in place of PORT, and yield a client. After the block, the client has the server's `stderr`."""
    port = free_port()
    process = start(*(str(word).replace("PORT", str(port)) for word in command), **env)
    try:
        wait_for(lambda: process.poll() is not None or get(f"http://127.0.0.1:{port}/health"))
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, headers={"Connection": "close"}) as client:
            yield client
    finally:
        process.terminate()
        done = finish(process, code)
    client.stderr = done.stderr


UVICORN = [PYTHON, "-m", "uvicorn", "--port", "PORT", "--no-access-log"]


def test_the_example_is_one_run_a_request_with_its_pool_and_its_stream(logs, server, collector):
    command = ["--endpoint", collector.url, *UVICORN, "reviews_service:app", "--app-dir", REPO / "examples"]
    with served(*command, OPENAI_BASE_URL=server.url, OPENAI_API_KEY="key") as client, ThreadPoolExecutor() as pool:
        replies = pool.map(lambda text: client.post("/reviews", json={"text": text}).text, ["plan A", "plan B"])
        assert list(replies) == ["Hello there"] * 2
    assert trees(logs) == [["POST /reviews"]] * 2
    assert "## Findings\n\nNone." in in_process("explain").stdout
    for root in roots(logs):
        assert (root["status"], root["output"], len(root["llm_calls"])) == ("success", {"status": 200}, 4)
        assert root["end_time"] >= max(call["end_time"] for call in root["llm_calls"])
    assert sorted(("plan A" in file.read_text(), "plan B" in file.read_text()) for file in saved(logs)) == [
        (False, True),
        (True, False),
    ]
    assert collector.names() == ["POST /reviews"] * 2 + ["chat gpt-5.4-mini"] * 8
    assert client.stderr.splitlines()[-2:] == [
        "agentic: 2 runs are in agentic/logs",
        "agentic: list them with `agentic ls` or `agentic ui`",
    ]


def test_each_kind_of_request_is_named_by_its_route_and_has_its_status(logs):
    from websockets.sync.client import connect

    write(APP)
    with served(*UVICORN, "app:app", WARM_UP="1") as client:
        headers = {"traceparent": f"00-{TRACE}-b7ad6b7169203331-01", "X-Private": "of-the-header"}
        assert client.get("/orders/7?note=of-the-query", headers=headers).json() == "paid 7"
        codes = [
            client.get(path).status_code for path in ("/v1/inner", "/shops/s/inner", "/crash", "/busy", "/missing")
        ]
        assert codes == [200, 200, 500, 503, 404]
        with client.stream("GET", "/endless") as response:
            next(response.iter_raw())
        with connect(f"ws://127.0.0.1:{client.base_url.port}/socket") as connection:
            for text in "ab":
                connection.send(text)
                connection.recv()
    found = {root["name"]: root for root in roots(logs)}
    assert {name: (root["status"], len(root["children"])) for name, root in found.items()} == {
        "uvicorn": ("cancelled", 1),
        "GET /orders/{number}": ("success", 2),
        "GET /v1/inner": ("success", 1),
        "GET /shops/{shop}/inner": ("success", 1),
        "GET /crash": ("error", 1),
        "GET /busy": ("error", 1),
        "GET /endless": ("cancelled", 1),
        "WEBSOCKET /socket": ("success", 2),
    }
    order = found["GET /orders/{number}"]
    assert (order["trace_id"], order["parent_span_id"], order["params"]) == (TRACE, "b7ad6b7169203331", {"number": "7"})
    assert len({root["trace_id"] for root in found.values()}) == len(found)
    assert "no stock" in found["GET /crash"]["error"]
    assert "of-the-" not in text_in(logs)
    assert "agentic: 8 runs (2 failed) are in agentic/logs" in client.stderr
    assert "GET /orders/{number}" in in_process("show", TRACE).stdout


def test_a_plain_starlette_app_with_split_has_runs_for_its_calls_in_the_clients_trace(logs):
    write("""
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route

    health = Route("/health", lambda request: PlainTextResponse("ok"))
    app = Starlette(routes=[health, Route("/pay", lambda request: PlainTextResponse(pay(1) + pay(2)))])
    """)
    with served("--split", *UVICORN, "app:app") as client:
        assert client.get("/pay", headers={"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"}).text == "paid 1paid 2"
    assert [(root["name"], root["trace_id"]) for root in roots(logs)] == [("pay", TRACE)] * 2


def test_a_request_replays_when_it_is_sent_again_and_is_not_recovered(logs):
    write(APP + "from fastapi.testclient import TestClient\nTestClient(app).get(sys.argv[1])")
    launch(PYTHON, "app.py", "/orders/7")
    [file] = saved(logs)
    launch("--replay", file, PYTHON, "app.py", "/orders/7")
    assert "the arguments differ" in launch("--replay", file, PYTHON, "app.py", "/orders/8", code=1).stderr
    assert payments() == ["7", "background"]
    assert "is a request" in in_process("run", "--recover", file, "no-such-command", code=2).stderr


GUNICORN = [PYTHON, "-m", "gunicorn", "-b", "127.0.0.1:PORT", "--no-control-socket", "--workers", "2"]
WSGI = """
def app(environ, start_response):
    start_response("200 OK", [])
    return [b"ok" if environ["PATH_INFO"] == "/health" else pay(1).encode()]
"""


@pytest.mark.service
@pytest.mark.parametrize(
    ("source", "command", "name"),
    [
        (APP, [*UVICORN, "--workers", "2"], "GET /v1/inner"),
        (APP, [*UVICORN, "--reload"], "GET /v1/inner"),
        (APP, [*GUNICORN, "--preload", "-k", "uvicorn.workers.UvicornWorker"], "GET /v1/inner"),
        (WSGI, ["--split", *GUNICORN], "pay"),
        (WSGI, ["--split", *GUNICORN, "-k", "gevent"], "pay"),
    ],
    ids=["uvicorn workers", "uvicorn reload", "gunicorn uvicorn preload", "gunicorn split", "gunicorn gevent split"],
)
def test_the_runs_of_all_workers_are_saved_sent_and_counted(source, command, name, logs, collector):
    write(source)
    with served("--endpoint", collector.url, *command, "app:app", code=0) as client:
        assert [client.get("/v1/inner").status_code for _ in range(4)] == [200] * 4
    assert [(root["name"], root["status"]) for root in roots(logs)] == [(name, "success")] * 4
    assert len({span.trace_id for span in collector.spans}) == 4
    assert [line for line in client.stderr.splitlines() if " are in " in line] == [
        "agentic: 4 runs are in agentic/logs"
    ]
    assert "MonkeyPatchWarning" not in client.stderr


@pytest.mark.service
def test_a_sync_worker_is_one_run(logs):
    write(WSGI)
    with served(*GUNICORN, "--workers", "1", "--preload", "app:app", code=0) as client:
        assert [client.get("/pay").text for _ in range(2)] == ["paid 1"] * 2
    assert trees(logs) == [["gunicorn", "gunicorn/pay_0", "gunicorn/pay_1"]]
    assert roots(logs)[0]["status"] == "success"


OPENTELEMETRY_INSTRUMENT = Path(sys.executable).with_name("opentelemetry-instrument")


@pytest.mark.service
def test_opentelemetry_instrument_finds_us_and_its_provider_gets_our_spans(logs, server):
    source = 'import httpx, sys; httpx.post(sys.argv[1], json={"model": "m", "messages": [{"role": "user"}]})'
    exporters = {"OTEL_TRACES_EXPORTER": "console", "OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    command = [OPENTELEMETRY_INSTRUMENT, PYTHON, "-c", source, f"{server.url}/v1/chat/completions"]
    done = subprocess.run(command, env={**os.environ, **exporters}, capture_output=True, text=True, check=True)
    [root] = roots(logs)
    assert done.stdout.count(f'"span_id": "0x{root["llm_calls"][0]["span_id"]}"') == 1


@pytest.mark.service
def test_beside_opentelemetrys_instrumentation_a_requests_run_is_below_the_servers_span(logs, collector):
    write(APP)
    port = free_port()
    command = [*AGENTIC_RUN, OPENTELEMETRY_INSTRUMENT, *UVICORN[:3], "app:app"]
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
    }
    with serving([*command, "--port", port], f"http://127.0.0.1:{port}/health", **variables):
        httpx.get(f"http://127.0.0.1:{port}/orders/7", headers={"traceparent": f"00-{TRACE}-b7ad6b7169203331-01"})
        wait_for(lambda: collector.names().count("GET /orders/{number}") >= 2)
    [file] = saved(logs)
    calls = lines(file)
    assert [(call["name"], call["trace_id"]) for call in calls] == [
        ("GET /orders/{number}", TRACE),
        ("pay", TRACE),
        ("pay", TRACE),
    ]
    names = {span.span_id: span.name for span in collector.spans}
    assert all(call["span_id"] in names for call in calls)
    assert names[calls[0]["parent_span_id"]] == "GET /orders/{number}"
    assert collector.names().count("execute_tool pay") == 2
