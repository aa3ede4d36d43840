"""Reads the body of a collector's answer, over either protocol."""

import json
import re

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from agentic_exporters.otlp.item import Outcome, Verdict
from agentic_exporters.support.interruptions import suppress

MAX_BODY = 64 << 10
# Web frameworks fill an empty answer with its status's name.
_PLAIN_SUCCESS = re.compile(rb"\s*(20\d)?\s*(ok|accepted|created|success|no content)?[.!\s]*", re.IGNORECASE)
# Backends answer with JSON of their own, and OTLP has a reader ignore it. These are the ways it reports a failure.
_ERROR_FIELDS = ("error", "errors", "err", "errormessage", "errormsg", "errmsg", "exception")
_RESULT_FIELDS = ("success", "ok", "status", "statuscode", "code", "result", "message", "msg", "detail")
_FAILURE = re.compile(
    r"^(false|[45]\d\d)$|(?<!\bno )(?<!\b0 )\b(error|fail|invalid|unauth|forbid|denied|reject|expired|exceed|missing)"
    r"|\bnot (found|allowed|auth)",
    re.IGNORECASE,
)


def outcome_of_success(body: bytes, content_type: str = "") -> Outcome:
    """Judge an answer with a good status. It is no delivery if its body reports a failure or can't be read."""
    answer = _otlp_answer(body)
    if answer is None:
        is_page = "html" in content_type or body.lstrip().startswith(b"<")
        kind = "it answers like a web page" if is_page else "its answer confirms no delivery"
        return Outcome(Verdict.FAILED, f"{kind}: {text_of(body)}")
    partial = answer.partial_success
    return Outcome(Verdict.ACCEPTED, partial.error_message, rejected=partial.rejected_spans)


def text_of(body: bytes) -> str:
    """Return the message of OTLP's `Status`, if the body is one; otherwise the body, with its bytes escaped."""
    status = _status(body)
    if status is not None and status.message:
        return str(status.message)
    return body[:MAX_BODY].decode(errors="backslashreplace")


def _status(body: bytes) -> Status | None:
    if body.startswith((b"\x08", b"\x12")):  # the tags of its code and its message
        with suppress(DecodeError):
            return Status.FromString(body)
    return None


def _otlp_answer(body: bytes) -> ExportTraceServiceResponse | None:
    """Read a body of protobuf, JSON or plain text. Return None unless it confirms a delivery."""
    if _PLAIN_SUCCESS.fullmatch(b" ".join(body.split())):
        return ExportTraceServiceResponse()
    with suppress(DecodeError):
        answer: ExportTraceServiceResponse = ExportTraceServiceResponse.FromString(body)
        if answer.HasField("partial_success"):
            return answer
    with suppress(ValueError, RecursionError, json_format.ParseError):
        return _json_answer(json.loads(body))
    return None


def _json_answer(value: object) -> ExportTraceServiceResponse | None:
    fields = value if isinstance(value, dict) else {"result": value}
    if any(_reports_failure(name, field) for name, field in fields.items()):
        return None
    answer = ExportTraceServiceResponse()
    json_format.ParseDict(fields, answer, ignore_unknown_fields=True)
    return answer


def _reports_failure(name: str, value: object) -> bool:
    """Whether this field of a backend's own JSON says that the request failed."""
    name = name.lower().replace("_", "")
    if name in _ERROR_FIELDS:
        return bool(value)
    return name in _RESULT_FIELDS and isinstance(value, str | int) and _FAILURE.search(str(value)) is not None
