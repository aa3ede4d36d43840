"""Builds the data that a run's page shows, from saved files or from a tree in memory."""

import time
from collections import Counter
from dataclasses import dataclass

import msgspec

from agentic._analysis.cause import cause
from agentic._analysis.findings import find_all
from agentic._analysis.join import TraceFile, join
from agentic._analysis.traces import Progress, Totals, totals_of
from agentic._render import outline
from agentic._secrets import encodable
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values.part_table import PartTable
from agentic._viewer.markdown import Block, MarkdownTexts
from agentic._viewer.rows import Function, Row, RowMaker


@dataclass
class Process(Progress):
    """One process's part of a trace, and what is known of the calls in it that haven't ended."""

    label: str = ""
    notice: str = ""


class Trace(msgspec.Struct, omit_defaults=True):
    """The data of a run's page. `scripts/run/trace.js` reads it, and `scripts/data.js` has its types."""

    name: str
    status: str
    totals: Totals
    trace_id: str
    start_time: float
    opening: int | None  # the row at which a failure began
    recovers: str  # the id of the failed trace that this one recovers
    notices: list[str]
    processes: list[dict[str, object]]
    functions: list[Function]
    rows: list[Row]
    parts: list[dict[str, object]]
    forks: str = ""  # the id of the trace that this one is a fork of
    findings: list[dict[str, object]] = []
    markdown: list[tuple[str, list[Block]]] = []  # texts with their blocks, for a page that has no server to ask


def of_files(parts: list[TraceFile], max_markdown: int = 0) -> Trace:
    """Return the page's data for the trace that these files hold."""
    return of_joined(join(parts), parts, max_markdown)


def of_joined(tops: list[Node], parts: list[TraceFile], max_markdown: int) -> Trace:
    """Return the page's data for files that have been joined into `tops`."""
    labels = _labels([part.header for part in parts])
    processes = [_process(part, label) for part, label in zip(parts, labels, strict=True)]
    return of_trees(tops, processes, PartTable(), max_markdown)


def of_trees(tops: list[Node], processes: list[Process], values: PartTable, max_markdown: int = 0) -> Trace:
    """Return the page's data for joined trees. `values` collects the calls' values, with each repeat once.

    Up to `max_markdown` characters of Markdown are parsed now. A served page asks for each text as it shows it.
    """
    start = min(process.root.start_time for process in processes)
    texts = MarkdownTexts()
    maker = RowMaker(start, values, texts)
    numbers = {process.root: number for number, process in enumerate(processes)}
    failure = next((cause(top) for top in tops if top.status in ("error", "cancelled")), None)
    rows: list[Row] = []
    opening = None
    callers: dict[int, Node] = {}  # the latest call at each depth
    model_calls = Counter[Node]()
    for top in tops:
        for call, depth in outline.with_model_calls(top):
            if isinstance(call, Node):
                callers[depth] = call
                row = maker.of_call(call, depth)
                row.process = numbers.get(call)
            else:
                caller = callers[depth - 1]
                row = maker.of_model_call(caller, call, model_calls[caller], depth)
                model_calls[caller] += 1
            if call is failure:
                opening = len(rows)
            rows.append(row)
    totals = totals_of(tops, processes)
    header = tops[0].record.run or RunHeader()
    return Trace(
        name=encodable(tops[0].name),
        status=totals.status,
        totals=totals,
        trace_id=tops[0].trace_id,
        start_time=start,
        opening=opening,
        recovers=header.recovers.trace_id if header.recovers else "",
        forks=header.forks.trace_id if header.forks else "",
        notices=[process.notice for process in processes if process.notice],
        processes=[
            {"label": process.label, "open_status": process.open_status, "last_seen": maker.offset(process.last_seen)}
            for process in processes
        ],
        functions=list(maker.functions),
        rows=rows,
        parts=values.parts(),
        findings=[finding.as_data() for top in tops for finding in find_all(top)],
        markdown=texts.parsed(max_markdown) if max_markdown else [],
    )


def _process(part: TraceFile, label: str) -> Process:
    notice = f"{part.header.lost:,} calls of this run never reached its file." if part.header.lost else ""
    if part.is_live:
        return Process(part.root, "running", time.time(), label, notice)
    if part.header.open or part.root.status == "running":
        return Process(part.root, "killed", part.last_seen, label, notice)
    return Process(part.root, "unfinished", part.root.end_time, label, notice)


def _labels(headers: list[RunHeader]) -> list[str]:
    """Return a label for each run's process: its service, with the host and pid if the service isn't enough."""
    distinct = {(header.service, header.host, header.pid) for header in headers}
    in_service = Counter(service for service, _, _ in distinct)
    has_hosts = len({header.host for header in headers}) > 1

    def label(header: RunHeader) -> str:
        if header.service and in_service[header.service] == 1:
            return header.service
        words = [header.service, header.host if has_hosts else "", f"pid {header.pid}" if header.pid else ""]
        return " · ".join(filter(None, words))

    return list(map(label, headers))
