"""An OTLP collector on loopback, over both protocols, that can be told to misbehave."""

import gzip
import ssl
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as proto

_DECOMPRESS = {None: bytes, "gzip": gzip.decompress, "deflate": zlib.decompress}
_GRPC_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
}


def _attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value") or "string_value") for pair in pairs}


def _retry_trailers(seconds):
    from google.rpc.error_details_pb2 import RetryInfo
    from google.rpc.status_pb2 import Status

    status = Status()
    status.details.add().Pack(RetryInfo(retry_delay={"seconds": int(seconds)}))
    return [("grpc-status-details-bin", status.SerializeToString())]


class Collector:
    """`answer` gives an HTTP status, which gRPC translates, as it does `Retry-After` in `reply_headers`.

    `tls` has the paths `server` (a key with its certificate) and `authority`, which must have signed a client's
    certificate if `asks_client`.
    """

    def __init__(self, protocol="http", port=0, tls=None, asks_client=False):
        self.spans, self.requests = [], []
        self.answer = lambda body: 200
        self.reply = ("application/x-protobuf", b"")
        self.reply_headers = {}
        self.release = threading.Event()
        self.protocol, self._tls, self._asks_client = protocol, tls, asks_client
        self.port = self._serve_grpc(port) if protocol == "grpc" else self._serve_http(port)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.where = {"endpoint": self.url, "protocol": protocol}

    def names(self):
        return sorted(span.name for span in self.spans)

    def outputs(self):
        """Of the spans that have one, as JSON."""
        return sorted(span.attributes["output.value"] for span in self.spans if "output.value" in span.attributes)

    def always(self, status):
        self.answer = lambda body: status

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
            described = _attributes(resource.resource.attributes)
            self.spans += [
                SimpleNamespace(
                    name=span.name,
                    service=described.get("service.name"),
                    resource=described,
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
                body = _DECOMPRESS[self.headers["Content-Encoding"]](body)
                self.send_response(receive(body, self.path, {k.lower(): v for k, v in self.headers.items()}))
                kind, reply = outer.reply
                for name, value in {"Content-Type": kind, "Content-Length": len(reply), **outer.reply_headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._tls.server)
            context.load_verify_locations(self._tls.authority)
            context.verify_mode = ssl.CERT_REQUIRED if self._asks_client else ssl.CERT_NONE
            server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.handle_error = lambda *args: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._stop = lambda: (server.shutdown(), server.server_close())
        return server.server_port

    def _serve_grpc(self, port):
        import grpc

        def export(body, context):
            status = self._receive(body, "", dict(context.invocation_metadata()))
            if status != 200:
                if "Retry-After" in self.reply_headers:
                    context.set_trailing_metadata(_retry_trailers(self.reply_headers["Retry-After"]))
                details = "received message larger than max" if status == 413 else "no"
                context.abort(grpc.StatusCode[_GRPC_CODES.get(status, "UNAVAILABLE")], details)
            return self.reply[1]

        methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        server = grpc.server(ThreadPoolExecutor(4), [service])
        if self._tls:
            own, authority = self._tls.server.read_bytes(), self._tls.authority.read_bytes()
            credentials = grpc.ssl_server_credentials([(own, own)], authority, self._asks_client)
            port = server.add_secure_port(f"127.0.0.1:{port}", credentials)
        else:
            port = server.add_insecure_port(f"127.0.0.1:{port}")
        server.start()
        self._stop = lambda: server.stop(0).wait()
        return port
