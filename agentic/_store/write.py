"""A tree as JSON lines."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec

from agentic._render import outline as views
from agentic._snapshot import Camera, cut_text, encode, fit
from agentic._tree.usage import LLMCall, Usage
from agentic._tree.view import mask_exchange, texts
from agentic_exporters.support import disk

if TYPE_CHECKING:
    from agentic.context import Context

FORMAT = 1
MAX_LINE = 64 << 20
_MAX_CHILDREN_BYTES = 24 << 20
_encode = msgspec.json.Encoder().encode

Time = Annotated[float, msgspec.Meta(ge=0, le=1e10)]
TraceId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{32})?\Z")]
SpanId = Annotated[str, msgspec.Meta(pattern=r"\A(?:[0-9a-f]{16})?\Z")]


class Origin(msgspec.Struct, omit_defaults=True):
    """What the first line says of the whole run."""

    calls: int = 0
    errors: int = 0
    open: int = 0
    lost: int = 0
    service: str = ""
    host: str = ""
    pid: int = 0
    capture: str = "all"
    sessions: list[str] = []


class Record(msgspec.Struct, omit_defaults=True, gc=False):
    """One line. docs/file-format.md describes each field."""

    format: int
    path: str
    name: str
    status: Literal["running", "success", "error", "cancelled"]
    depth: int
    parent: str | None
    children: list[str]
    prompt: str
    params: Any
    output: Any
    error: str
    raw_reply: Any
    render: Literal["summary", "detail", "result", "silent"]
    compress: bool
    start_time: Time
    end_time: Time
    duration_ms: float
    trace_id: TraceId
    span_id: SpanId
    parent_span_id: SpanId | None
    kind: Literal["function", "agent", "tool"]
    llm_calls: list[LLMCall]
    usage: Usage | None
    session: dict[str, Any] | None
    end_order: int = 0
    code: tuple[str, str, int] | None = None
    error_type: str = ""
    stacktrace: str = ""
    captured: bool = True
    link: tuple[TraceId, SpanId] | None = None
    observed_usage: Usage | None = None
    run: Origin | None = None
    llm_calls_from: int = 0
    outgoing: list[SpanId] | None = None
    remote_parent: SpanId = ""


def line(node: Context, origin: Origin | None = None, journal: bool = False) -> bytes:
    """In a journal a running node lists no children and only its new model calls, or each line would repeat all."""
    status = node.status  # read first: the node may be ending on another thread
    hidden, parent = node._hidden, node.parent
    text = texts(node, hidden)
    path = node._path or node.path
    skipped = node._journalled if journal and status == "running" else 0
    calls = node.llm_calls[skipped:]
    if journal and calls:
        node._journalled = skipped + next((n for n, call in enumerate(calls) if call.status == "running"), len(calls))
    record = Record(
        FORMAT,
        path,
        node.name,
        status,
        node._depth if node._path else path.count("/"),
        None if parent is None else parent._path or parent.path,
        [] if not (node.children or node._names) or (journal and status == "running") else _children(node),
        text.doc,
        msgspec.Raw(text.args or "{}"),
        msgspec.Raw(text.result or "null"),
        text.error,
        None if text.reply is None else msgspec.Raw(text.reply),
        node.render,
        node.compress,
        node.start_time,
        node.end_time,
        node.duration_ms,
        node.trace_id,
        node.span_id,
        node.parent_span_id or None,
        node.kind,
        [without_content(call) for call in calls] if hidden else calls,
        node._usage,
        node.session,
        node._ended,
        node._code,
        node.error_type,
        "" if hidden else node._stack,
        not hidden,
        node._link,
        node._observed,
        origin,
        skipped,
        node._outgoing,
        node._remote_parent,
    )
    encoded = _encode(record)
    return (encoded if len(encoded) < MAX_LINE else _shrink(record)) + b"\n"


def masked_again(encoded: bytes, camera: Camera) -> bytes:
    """A saved line, less the secrets that have become known since."""
    mask = camera.redactor.mask_known
    if not encoded or not camera.redactor.may_be_in(encoded.decode()):
        return encoded
    record = msgspec.json.decode(encoded, type=Record)
    record.params = msgspec.Raw(camera.remask(encode(record.params), keep_names=True))
    record.output = msgspec.Raw(camera.remask(encode(record.output)))
    record.raw_reply = record.raw_reply and mask(record.raw_reply)
    record.error, record.stacktrace = mask(record.error), mask(record.stacktrace)
    for call in record.llm_calls:
        mask_exchange(call, camera)
    return _encode(record) + b"\n"


def without_content(call: LLMCall) -> LLMCall:
    return dataclasses.replace(
        call, context="", content=[], response_format=None, reply=None, chunk_sizes=None, error=call.error_type
    )


def _children(node: Context) -> list[str]:
    if node._names is None:
        return [child._path or child.path for child in tuple(node.children)]
    paths, counts, size = [], Counter[str](), 0
    for name in node._names:
        paths.append(f"{node._path}/{name}_{counts[name]}")
        counts[name] += 1
        if (size := size + len(paths[-1])) > _MAX_CHILDREN_BYTES:
            break
    return paths


def _shrink(record: Record) -> bytes:
    """Cut a line that `load` would refuse. Each child still names its parent, so the tree stays whole."""
    share = MAX_LINE // 8
    record.children = record.children[: share // (4 * max(map(len, record.children), default=1) + 4)]
    record.prompt = cut_text(record.prompt, share // 8)
    record.params, record.output, record.raw_reply = (
        msgspec.Raw(fit(encode(value), share)) for value in (record.params, record.output, record.raw_reply)
    )
    calls = record.llm_calls[-20_000:]
    keep = max(share // max(len(calls), 1), 256)
    while True:
        record.llm_calls = [_cut_exchange(call, keep) for call in calls]
        if len(encoded := _encode(record)) < MAX_LINE or keep < 32:
            return encoded
        keep //= 2


def _cut_exchange(call: LLMCall, keep: int) -> LLMCall:
    text = cut_text(encode(call.content), keep)
    return dataclasses.replace(
        call,
        context=cut_text(call.context, keep),
        content=call.content if len(text) <= keep else [{"type": "text", "text": text}],
        response_format=msgspec.json.decode(fit(encode(call.response_format), keep)),
        reply=call.reply and cut_text(call.reply, keep),
        error=cut_text(call.error, keep),
        chunk_sizes=None,
    )


def _lines(root: Context) -> Iterator[bytes]:
    run = root._run
    if run is not None and run.root is root:
        with run.files.lock:
            yield from (encoded for _, encoded in run.files.whole(run))
        return
    nodes = list(root.walk())
    statuses = Counter(node.status for node in nodes)
    origin = msgspec.structs.replace(
        root._origin or Origin(), calls=len(nodes), errors=statuses["error"], open=statuses["running"], lost=0
    )
    for node in nodes:
        yield line(node, origin if node is root else None)


def save(root: Context, path: str | os.PathLike[str]) -> None:
    path = os.path.abspath(path)
    chunks: Iterable[bytes]
    if path.lower().endswith(".jsonl"):
        chunks = _lines(root)
    elif path.lower().endswith(".md"):
        chunks = views.markdown(root)
    else:
        raise ValueError(f"cannot save as {os.path.basename(path)!r}: the name must end in .md or .jsonl")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    disk.replace(path, chunks)
