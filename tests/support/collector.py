"""An OTLP collector on loopback, over both protocols, that can be told to misbehave."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as proto


def _attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}


class Collector:
    def __init__(self, protocol="http", port=0):
        self.spans, self.requests = [], []
        self.answer = lambda body: 200
        self.reply = ("application/x-protobuf", b"")
        self.release = threading.Event()
        self.protocol = protocol
        self.port = self._serve_grpc(port) if protocol == "grpc" else self._serve_http(port)
        self.url = f"http://127.0.0.1:{self.port}"

    def names(self):
        return sorted(span.name for span in self.spans)

    def hang(self):
        self.answer = lambda body: self.release.wait(60) and 503

    def close(self):
        self.release.set()
        self._stop()

    def _receive(self, body, path, headers):
        self.requests.append(SimpleNamespace(size=len(body), path=path, headers=headers))
        if (status := self.answer(body)) != 200:
            return status or 503
        for resource in proto.ExportTraceServiceRequest.FromString(body).resource_spans:
            service = _attributes(resource.resource.attributes).get("service.name")
            self.spans += [
                SimpleNamespace(
                    name=span.name,
                    service=service,
                    trace_id=span.trace_id.hex(),
                    span_id=span.span_id.hex(),
                    parent=span.parent_span_id.hex(),
                    attributes=_attributes(span.attributes),
                    raw=span,
                )
                for scope in resource.scope_spans
                for span in scope.spans
            ]
        return 200

    def _serve_http(self, port):
        receive, outer = self._receive, self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                self.send_response(receive(body, self.path, {k.lower(): v for k, v in self.headers.items()}))
                self.send_header("Content-Type", outer.reply[0])
                self.send_header("Content-Length", str(len(outer.reply[1])))
                self.end_headers()
                self.wfile.write(outer.reply[1])

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        server.handle_error = lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _serve_grpc(self, port):
        import grpc

        def export(body, context):
            status = self._receive(body, "", dict(context.invocation_metadata()))
            if status != 200:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT if status == 400 else grpc.StatusCode.UNAVAILABLE, "no")
            return b""

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server = grpc.server(ThreadPoolExecutor(4), [service])
        port = server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return port
