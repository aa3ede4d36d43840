"""Answers the page that lists runs: a row for each trace, filtered, searched, sorted or grouped by session."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Literal

import msgspec

from agentic._analysis.catalog import Entry
from agentic._analysis.search import Hit
from agentic._analysis.stats import cost_rank, spending_of
from agentic._secrets import encodable
from agentic._store.read import first_record
from agentic._tree.marks import latest
from agentic._tree.usage import Usage, sum_of
from agentic._values import encode
from agentic._viewer.server.filters import Filters, between
from agentic._viewer.server.library import Listing, run_id
from agentic._viewer.server.searches import Searches

_Json = dict[str, object]
_Column = Literal["started", "status", "name", "took", "calls", "errors", "tokens", "cost"]
_MAX_PROBLEMS = 5
_MAX_INPUT = 200  # characters of a root's arguments
_MAX_TURNS = 20  # of one session, unless that session is asked for
_SORT_KEYS: dict[_Column, Callable[[Entry], float | str]] = {
    "started": lambda trace: trace.start_time,
    "status": lambda trace: trace.status,
    "name": lambda trace: trace.name.casefold(),
    "took": lambda trace: trace.duration_ms,
    "calls": lambda trace: trace.calls,
    "errors": lambda trace: trace.errors,
    "tokens": lambda trace: trace.usage.total_tokens,
    "cost": lambda trace: cost_rank(spending_of(trace.usage)),
}


class Query(Filters):
    """The parameters of a request for the list."""

    text: str = ""
    sort: _Column | None = None  # a sorted list isn't grouped by session
    ascending: bool = False
    flat: bool = False
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100


def answer(listing: Listing, query: Query, searches: Searches) -> _Json:
    """Return the list that a request asks for, with the files that couldn't be read."""
    traces = between(query.pick_at_any_time(listing.traces), *query.time_range(time.time()))
    if query.sort is not None:
        traces.sort(key=_SORT_KEYS[query.sort], reverse=not query.ascending)
    if not query.text:
        return {**_list(traces, query), **about_folders(listing, listing.problems)}
    found = searches.find(query.text, traces, query.limit)
    return {
        "groups": [{"runs": [_row(trace, hits)]} for trace, hits in found.matches],
        "searched": found.searched,
        "to_search": len(traces),
        **about_folders(listing, listing.problems + found.problems),
    }


def about_folders(listing: Listing, problems: list[str]) -> _Json:
    """Return the served folders, how many runs they have, and the first few reasons why files are left out."""
    shown = problems[:_MAX_PROBLEMS]
    if len(problems) > _MAX_PROBLEMS:
        shown.append(f"and {len(problems) - _MAX_PROBLEMS:,} more")
    return {
        "folders": list(map(encodable, listing.folders)),
        "saved": len(listing.traces),
        "problems": list(map(encodable, shown)),
    }


def has_failed(trace: Entry) -> bool:
    """Whether a trace ended in an error, or never ended."""
    return trace.status in ("error", "killed")


def usage_of(traces: Iterable[Entry]) -> Usage:
    """Return the tokens and cost of some traces."""
    return sum_of([trace.usage for trace in traces if trace.has_used_a_model()])


def totals_of(traces: Sequence[Entry]) -> _Json:
    """Return the sums that a row, a session or the whole list shows."""
    return {
        "count": len(traces),
        "failed": sum(map(has_failed, traces)),
        "ms": sum(trace.duration_ms for trace in traces),
        "calls": sum(trace.calls for trace in traces),
        "errors": sum(trace.errors for trace in traces),
        "usage": usage_of(traces) if any(trace.has_used_a_model() for trace in traces) else None,
    }


def _list(runs: list[Entry], query: Query) -> _Json:
    """Return the first groups of runs, and the totals of all runs."""
    limit = query.limit
    available = len(runs)
    if query.flat or query.sort is not None or not runs:
        groups = [_alone(run) for run in runs[:limit]]
    elif query.session and all(query.session in run.all_sessions() for run in runs):
        groups = [_session(query.session, runs, limit)]
    else:
        grouped = _by_session(runs)
        available = len(grouped)
        groups = [
            _alone(turns[0]) if len(turns) == 1 else _session(turns[0].header.sessions[0], turns, _MAX_TURNS)
            for turns in grouped[:limit]
        ]
    return {"groups": groups, "totals": totals_of(runs), "has_more": available > limit}


def _by_session(runs: list[Entry]) -> list[list[Entry]]:
    """Group runs by session, the most recently active first. A run with no session is a group of its own."""
    groups: dict[str | int, list[Entry]] = {}
    for number, run in enumerate(runs):
        groups.setdefault(run.header.sessions[0] if run.header.sessions else number, []).append(run)
    return list(groups.values())


def _alone(run: Entry) -> _Json:
    return {"runs": [_row(run)]}


def _session(id: str, turns: list[Entry], max_rows: int) -> _Json:
    """Return a session's group: the totals of all its turns, and the rows of the latest ones, oldest first."""
    return {"session": id, **totals_of(turns), "runs": [_row(run) for run in reversed(turns[:max_rows])]}


def _row(run: Entry, hits: Iterable[Hit] = ()) -> _Json:
    return {
        **totals_of([run]),
        "id": run_id(run.file, run.trace_id),
        "processes": len({(part.header.host, part.header.pid) for part in run.runs}),
        "name": run.name,
        "status": run.status,
        "is_recovered": run.is_recovered(),
        "start_time": run.start_time,
        "input": _input(run.file),
        "sessions": run.header.sessions[:1],
        "users": run.users[:1],
        "scores": list(latest(run.scores).items()),
        "hits": [{"path": hit.path, "field": hit.field, "excerpt": hit.excerpt} for hit in hits],
    }


def _input(file: str) -> str:
    """Return the start of the root's arguments, by which a reader recognises a run."""
    with suppress(ValueError, OSError, RecursionError):  # its values haven't been checked
        values = first_record(file).params.value().values()
        return ", ".join(map(_preview, values))[:_MAX_INPUT]
    return ""


def _preview(argument: object) -> str:
    """Return an argument as text. A conversation, alone or in a graph's state, is known by its latest question."""
    messages = argument.get("messages", argument) if isinstance(argument, dict) else argument
    questions = map(_question_in, reversed(messages) if isinstance(messages, list) else [messages])
    return next(filter(None, questions), argument if isinstance(argument, str) else encode(argument))


def _question_in(message: object) -> str:
    """Return the text of a user's message, as SDKs and frameworks write one. Anything else gives an empty text."""
    match message:
        case ["user" | "human", str(text)]:
            return text
        case {"role": "user" | "human", "content": content} | {"type": "human", "content": content}:
            return _text_in(content)
        case {"role": "user", "parts": parts}:
            return _text_in(parts)
    return ""


def _text_in(content: object) -> str:
    match content:
        case str(text) | {"text": str(text)} | {"type": "text", "content": str(text)}:
            return text
        case list(parts):
            return " ".join(filter(None, map(_text_in, parts)))
    return ""
