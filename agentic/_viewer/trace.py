"""All that the page is told of a trace."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

import msgspec

from agentic._analysis.join import TraceFile, join
from agentic._render import outline
from agentic._secrets import encodable
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values.part_table import PartTable
from agentic._viewer.cause import cause
from agentic._viewer.rows import Function, Row, RowMaker

_WORST_FIRST = ("killed", "error", "running", "unfinished", "cancelled", "success")


@dataclass
class Share:
    """One process's share of a trace."""

    root: Node
    open_status: str
    """What a call that hasn't ended is: `running`, `killed`, or `unfinished` if that can't be told."""
    last_seen: float
    """Until when such a call is known to have run."""
    label: str = ""
    notice: str = ""


class Trace(msgspec.Struct):
    """`scripts/run/trace.js` reads it, and `scripts/data.js` has its types."""

    name: str
    status: str
    trace_id: str
    start_time: float
    opening: int | None  # the row at which a failure began
    recovers: str  # the id of the trace that it goes on from
    notices: list[str]
    processes: list[dict[str, Any]]
    functions: list[Function]
    rows: list[Row]
    parts: list[dict[str, Any]]


def of_files(parts: list[TraceFile]) -> Trace:
    """The trace that these files hold, joined."""
    shares = [_share(part, label) for part, label in zip(parts, _labels([part.origin for part in parts]), strict=True)]
    return of_trees(join(parts), shares, PartTable())


def of_trees(tops: list[Node], shares: list[Share], values: PartTable) -> Trace:
    start = min(share.root.start_time for share in shares)
    maker = RowMaker(start, values)
    numbers = {share.root: number for number, share in enumerate(shares)}
    began = next((cause(top) for top in tops if top.status in ("error", "cancelled")), None)
    rows: list[Row] = []
    opening = None
    callers: dict[int, Node] = {}  # the latest at each depth
    model_calls = Counter[Node]()
    for top in tops:
        for each, depth in outline.with_model_calls(top):
            if isinstance(each, Node):
                callers[depth] = each
                row = maker.of_call(each, depth)
                row.process = numbers.get(each)
            else:
                caller = callers[depth - 1]
                row = maker.of_model_call(caller, each, model_calls[caller], depth)
                model_calls[caller] += 1
            if each is began:
                opening = len(rows)
            rows.append(row)
    statuses: set[str] = {top.status for top in tops if top.status != "running"}
    statuses |= {share.open_status for share in shares if share.root.status == "running"}
    return Trace(
        name=encodable(tops[0].name),
        status=min(statuses, key=_WORST_FIRST.index),
        trace_id=tops[0].trace_id,
        start_time=start,
        opening=opening,
        recovers=_recovered_id(tops[0]),
        notices=[share.notice for share in shares if share.notice],
        processes=[
            {"label": share.label, "open_status": share.open_status, "last_seen": maker.offset(share.last_seen)}
            for share in shares
        ],
        functions=list(maker.functions),
        rows=rows,
        parts=values.parts(),
    )


def _recovered_id(top: Node) -> str:
    recovers = (top.record.run or RunHeader()).recovers
    return recovers.trace_id if recovers else ""


def _share(part: TraceFile, label: str) -> Share:
    notice = f"{part.origin.lost:,} calls of this run never reached its file." if part.origin.lost else ""
    if part.is_live:
        return Share(part.root, "running", time.time(), label, notice)
    is_open = part.origin.open or part.root.status == "running"
    return Share(part.root, "killed", part.last_seen if is_open else part.root.end_time, label, notice)


def _labels(origins: list[RunHeader]) -> list[str]:
    """Each one's service, with its host and its pid where the service doesn't tell the processes apart."""
    processes = {(origin.service, origin.host, origin.pid) for origin in origins}
    in_service = Counter(service for service, _, _ in processes)
    has_hosts = len({origin.host for origin in origins}) > 1

    def label(origin: RunHeader) -> str:
        if origin.service and in_service[origin.service] == 1:
            return origin.service
        words = [origin.service, origin.host if has_hosts else "", f"pid {origin.pid}" if origin.pid else ""]
        return " · ".join(filter(None, words))

    return list(map(label, origins))
