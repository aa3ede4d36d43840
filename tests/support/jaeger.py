"""Real Jaeger, with the project's own configuration, on free ports."""

import json
import os
import subprocess
from types import SimpleNamespace

from support import REPO, free_port, get, wait_for

SCRIPT = REPO / "exporters/config/jaeger.sh"


def _attributes(pairs):
    return {pair["key"]: next(iter(pair["value"].values()), "") for pair in pairs or ()}


class Jaeger:
    def __init__(self, data):
        subprocess.run([SCRIPT, "build"], check=True)  # a first build takes longer than `start` waits
        self.ports = {name: free_port() for name in ("OTLP_GRPC", "OTLP_HTTP", "UI", "QUERY_GRPC", "HEALTH")}
        self._env = {f"JAEGER_{name}_PORT": str(port) for name, port in self.ports.items()}
        self._env["JAEGER_DATA"] = str(data)
        self.grpc, self.http, self.ui = (f"http://127.0.0.1:{self.ports[n]}" for n in ("OTLP_GRPC", "OTLP_HTTP", "UI"))

    def start(self):
        self._process = subprocess.Popen([SCRIPT], env={**os.environ, **self._env})
        wait_for(lambda: get(f"http://127.0.0.1:{self.ports['HEALTH']}/status") is not None, 60)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def trace(self, trace_id, count):
        """The trace's spans by id, once there are `count` of them."""
        return wait_for(lambda: len(spans := self.spans(trace_id)) >= count and spans)

    def spans(self, trace_id):
        body = get(f"{self.ui}/api/v3/traces/{trace_id}")
        return {
            span["spanId"]: SimpleNamespace(
                name=span["name"],
                service=_attributes(resource["resource"]["attributes"])["service.name"],
                parent=span.get("parentSpanId") or None,
                kind=span.get("kind"),
                start=int(span["startTimeUnixNano"]),
                end=int(span["endTimeUnixNano"]),
                status=span.get("status", {}),
                attributes=_attributes(span.get("attributes")),
                events=[(e["name"], _attributes(e.get("attributes"))) for e in span.get("events", ())],
            )
            for resource in (json.loads(body)["result"]["resourceSpans"] if body else ())
            for scope in resource["scopeSpans"]
            for span in scope["spans"]
        }
