"""A tree as JSON lines."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from agentic._snapshot import cut_text, encode, fit
from agentic._store.read import node_from
from agentic._store.schema import FORMAT, MAX_LINE, NODE_FIELDS, RECORDED_FIELDS, Record, copied
from agentic._tree.node import Live, Node, Origin, Owner
from agentic._tree.usage import LLMCall
from agentic._tree.view import view, view_model_call

_MAX_CHILDREN_BYTES = 24 << 20
_encode = msgspec.json.Encoder().encode


def lines(root: Node) -> Iterator[bytes]:
    """A file for a tree that is whole in memory."""
    nodes = list(root.walk())
    statuses = Counter(node.status for node in nodes)
    origin = msgspec.structs.replace(
        root.recorded.origin or Origin(), calls=len(nodes), errors=statuses["error"], open=statuses["running"], lost=0
    )
    for node in nodes:
        yield line(node, origin if node is root else None)


def line(node: Node, origin: Origin | None = None, journal: bool = False) -> bytes:
    """One node. In a journal a running one lists no children and only its new model calls, or each would repeat all."""
    status = node.status  # read first: the node may be ending on another thread
    recorded, path = node.recorded, node.path
    is_partial = journal and status == "running"
    skipped = node.live.journalled_calls if is_partial else 0
    calls = node.llm_calls[skipped:]
    if journal and calls:
        finished = next((n for n, call in enumerate(calls) if call.status == "running"), len(calls))
        node.live.journalled_calls = skipped + finished
    same = copied(node, NODE_FIELDS)
    same.update(copied(recorded, RECORDED_FIELDS), status=status, path=path, **_content(node, calls))
    record = Record(
        format=FORMAT,
        parent=None if node.parent is None else node.parent.path,
        children=[] if is_partial else _children(node),
        duration_ms=node.duration_ms,
        parent_span_id=node.parent_span_id or None,
        captured=recorded.capture != "none",
        run=origin,
        llm_calls_from=skipped,
        **same,
    )
    if recorded.path is None:
        record.depth = path.count("/")
    encoded = _encode(record)
    return (encoded if len(encoded) < MAX_LINE else _shrink(record)) + b"\n"


def masked_again(encoded: bytes, run: Owner) -> bytes:
    """A line that the run wrote earlier, less the secrets that it has learnt since."""
    redactor = run.snapshotter.redactor
    if not (encoded and redactor.version and redactor.may_be_in(encoded.decode())):
        return encoded
    record = msgspec.json.decode(encoded, type=Record)
    node = node_from(record, Node, None)
    node.live = Live(run=run)
    return _encode(msgspec.structs.replace(record, **_content(node, node.llm_calls))) + b"\n"


def _content(node: Node, calls: list[LLMCall]) -> dict[str, Any]:
    """The fields of a `Record` that may hold the application's values."""
    shown = view(node, "file")
    return {
        "prompt": shown.doc,
        "params": msgspec.Raw(shown.args or "{}"),
        "output": msgspec.Raw(shown.result or "null"),
        "raw_reply": shown.reply and msgspec.Raw(shown.reply),
        "error": shown.error,
        "stacktrace": shown.stack,
        "session": shown.session,
        "llm_calls": calls and [view_model_call(node, call, "file") for call in calls],
    }


def _children(node: Node) -> list[str]:
    index = node.live.children
    if index is None or index.names is None:
        return [child.path for child in tuple(node.children)] if node.children else []
    paths, counts, size = [], Counter[str](), 0
    for name in index.names:
        paths.append(f"{node.path}/{name}_{counts[name]}")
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
        record.llm_calls = [_cut_model_call(call, keep) for call in calls]
        if len(encoded := _encode(record)) < MAX_LINE or keep < 32:
            return encoded
        keep //= 2


def _cut_model_call(call: LLMCall, keep: int) -> LLMCall:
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
