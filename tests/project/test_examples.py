import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import REPO, command, free_port, get, lines, saved, serving, wait_for

pytestmark = pytest.mark.service
BIN = Path(sys.executable).parent


@pytest.mark.parametrize("launcher", [[], [BIN / "opentelemetry-instrument"]], ids=["own set-up", "auto"])
def test_two_services_make_one_trace_and_each_saves_its_part(launcher, jaeger):
    ports = {name: free_port() for name in ("researcher", "planner")}
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.http,
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_METRICS_EXPORTER": "none",
        "OTEL_LOGS_EXPORTER": "none",
        "OTEL_BSP_SCHEDULE_DELAY": "100",
        "RESEARCHER_URL": f"http://127.0.0.1:{ports['researcher']}",
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
    }
    with ExitStack() as stack:
        for name, port in ports.items():
            uvicorn = [*launcher, "uvicorn", "--app-dir", REPO / "examples", f"{name}:app", "--port", port]
            ready = f"http://127.0.0.1:{port}/openapi.json"
            stack.enter_context(serving(uvicorn, ready, AGENTIC_LOG_DIR=name, OTEL_SERVICE_NAME=name, **env))
        answer = json.loads(get(f"http://127.0.0.1:{ports['planner']}/explain?words=len+nonsense"))
        assert answer == {"len": len.__doc__, "nonsense": "It is not a builtin."}
        records = {name: [line for path in saved(name) for line in lines(path)] for name in ports}
        assert [len(records[name]) for name in ports] == [4, 3]
        ours = {line["span_id"]: name for name in ports for line in records[name]}

        def connected():
            spans = jaeger.spans(records["planner"][0]["trace_id"])
            tops = [span.name for span in spans.values() if span.parent not in spans]
            return set(ours) <= set(spans) and tops == ["GET /explain"] and spans

        spans = wait_for(connected)
    folders = ("--dir", "planner", "--dir", "researcher")
    joined = json.loads(command("show", "--json", *folders).stdout)["calls"]
    [finding] = json.loads(command("explain", "--json", *folders).stdout)["findings"]
    assert (finding["rule"], 'look_up(word="nonsense")' in finding["detail"]) == ("tool_failure", True)
    words = {call["path"]: call["params"].get("word") for call in joined}
    assert [words[f"explain/ask_researcher_{n}/research_0/look_up_0"] for n in (0, 1)] == ["len", "nonsense"]
    assert {span_id: spans[span_id].service for span_id in ours} == ours
