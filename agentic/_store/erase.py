"""What belongs to the runs of one user, session or label, and so goes when they are erased."""

import glob
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from agentic._store.catalog import Entry, Filter
from agentic._store.keys import FOLDER, run_key
from agentic._tree.node import Node
from agentic_exporters.support.interruptions import suppress


def with_related(picked: list[Entry], every_run: list[Entry], wanted: Filter) -> tuple[list[Entry], list[Entry]]:
    """The picked runs with all that belong to them, and the related runs that are someone else's.

    A run belongs to another if they are parts of one trace, if one recovers the other, or if it was started inside the
    other with `root=True`.
    """
    members: dict[str, list[Entry]] = defaultdict(list)
    for run in every_run:
        for group in _groups_of(run):
            members[group].append(run)
    found = {run.file: run for run in picked}
    others: dict[str, Entry] = {}
    pending = list(picked)
    while pending:
        run = pending.pop()
        for group in (f"trace {run.trace_id}", _chain_group(run), f"started in {run.trace_id}"):
            for related in members.pop(group, ()):
                if related.file in found:
                    continue
                if _is_someone_elses(related, wanted):
                    others[related.file] = related
                else:
                    found[related.file] = related
                    pending.append(related)
    return list(found.values()), list(others.values())


def _groups_of(run: Entry) -> list[str]:
    groups = [f"trace {run.trace_id}", _chain_group(run)]
    return [*groups, f"started in {run.caller_trace_id}"] if run.caller_trace_id else groups


def _chain_group(run: Entry) -> str:
    return f"chain {_first_of_chain(run)}"


def _first_of_chain(run: Entry) -> str:
    recovers = run.origin.recovers
    return recovers.first if recovers else run_key(Node(span_id=run.span_id, start_time=run.start_time))


def _is_someone_elses(run: Entry, wanted: Filter) -> bool:
    """Whether it has another value for what picks the runs. A batch job's trace may hold the runs of many users."""
    if wanted.user is not None and run.users and wanted.user not in run.users:
        return True
    if wanted.session is not None and run.origin.sessions and wanted.session not in run.origin.sessions:
        return True
    values = ((term, run.metadata.get(term.name, [])) for term in wanted.where)
    return any(found and not term.holds(found) for term, found in values)


def leftovers(erased: Collection[Entry], remaining: Iterable[Entry], folders: Collection[str]) -> list[str]:
    """The files of erased runs beside their own: the lists of their recoveries, and writes that a kill cut short."""
    chains = {_first_of_chain(run) for run in erased} - {_first_of_chain(run) for run in remaining}
    lists = (os.path.join(folder, FOLDER, f"{os.path.basename(first)}.txt") for folder in folders for first in chains)
    files = sorted(filter(os.path.isfile, lists))
    for run in erased:
        files += glob.glob(glob.escape(run.file.removesuffix(".jsonl")) + ".*.tmp")
    return files


def unsent_files(folders: Iterable[str], trace_ids: Collection[str]) -> list[str]:
    """The files in the outboxes that hold spans of these traces. Each holds other traces' spans too."""
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    found = []
    for folder in folders:
        for path in sorted(Path(folder, "outbox").glob("*/*.otlp")):
            with suppress(FileNotFoundError, DecodeError):
                request = ExportTraceServiceRequest.FromString(path.read_bytes())
                scopes = (scope for resource in request.resource_spans for scope in resource.scope_spans)
                if any(span.trace_id.hex() in trace_ids for scope in scopes for span in scope.spans):
                    found.append(str(path))
    return found
