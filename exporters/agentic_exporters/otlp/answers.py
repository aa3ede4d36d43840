"""Reads the body of a collector's answer, over either protocol."""

import json
from contextlib import suppress

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agentic_exporters.otlp.item import Outcome, Verdict

MAX_BODY = 64 << 10
# OTLP has a reader ignore fields that it doesn't know. These are the ones in which APIs report a failure.
_ERROR_FIELDS = ("error", "errors", "err", "errormessage", "error_message", "exception")
_RESULT_FIELDS = ("success", "ok", "status", "statuscode", "status_code", "code", "message", "msg", "detail")
_GOOD_RESULTS = ("", "none", "true", "0", "200", "201", "202", "204", "ok", "success", "accepted")


def outcome_of_success(body: bytes) -> Outcome:
    """What an answer with a good status means. It is a delivery only if its body agrees."""
    answer = _otlp_answer(body)
    if answer is None:
        kind = "it answers like a web page" if body.lstrip().startswith(b"<") else "its answer confirms no delivery"
        return Outcome(Verdict.FAILED, f"{kind}: {text_of(body)}")
    partial = answer.partial_success
    return Outcome(Verdict.ACCEPTED, partial.error_message, rejected=partial.rejected_spans)


def text_of(body: bytes) -> str:
    """The message of OTLP's `Status`, if the body is one; otherwise the body itself."""
    with suppress(DecodeError):
        message: str = Status.FromString(body).message
        if message and body.startswith((b"\x08", b"\x12")):  # the tags of its code and its message
            return message
    return body[:MAX_BODY].decode(errors="replace")


def _otlp_answer(body: bytes) -> ExportTraceServiceResponse | None:
    if body.strip().lower() in (b"", b"ok"):  # web frameworks fill an empty answer with its status's name
        return ExportTraceServiceResponse()
    with suppress(DecodeError):
        answer = ExportTraceServiceResponse.FromString(body)
        if answer.HasField("partial_success"):
            return answer
    with suppress(ValueError, RecursionError, json_format.ParseError):
        fields = json.loads(body)
        if isinstance(fields, dict) and not any(_reports_failure(name, value) for name, value in fields.items()):
            return json_format.ParseDict(fields, ExportTraceServiceResponse(), ignore_unknown_fields=True)
    return None


def _reports_failure(name: str, value: object) -> bool:
    if name.lower() in _ERROR_FIELDS:
        return bool(value)
    return name.lower() in _RESULT_FIELDS and str(value).lower() not in _GOOD_RESULTS
