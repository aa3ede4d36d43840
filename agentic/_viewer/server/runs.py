"""Answers the page that lists runs: filtered, searched, grouped by session, and a page at a time."""

import itertools
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import msgspec

from agentic._analysis.catalog import Entry, Filter
from agentic._analysis.search import Hit, Search
from agentic._analysis.where import parse_term
from agentic._secrets import encodable
from agentic._store.read import first_record
from agentic._tree.marks import latest
from agentic._tree.usage import Usage
from agentic._values import LoadError, encode
from agentic._viewer.server.library import Listing, run_id

_Json = dict[str, object]
_MAX_HITS = 3  # shown for one run
_MAX_PROBLEMS = 5
_MAX_INPUT = 200  # characters of a root's arguments
_MIN_ID = 8  # characters of a trace id, as `agentic ls` prints it
_MAX_TURNS = 20  # of one session, unless that session is asked for
_SEARCH_SECONDS = 0.5  # for one request, so that the page can show progress and change its mind


class Query(msgspec.Struct):
    """The parameters of a request for the list. An empty parameter doesn't narrow the list."""

    status: str = ""
    name: str = ""
    session: str = ""
    user: str = ""
    where: str = ""
    since: float | None = None
    text: str = ""
    before: float | None = None  # a search goes on with the runs that started before this
    flat: bool = False
    limit: Annotated[int, msgspec.Meta(ge=1)] = 100

    def filter(self) -> Filter:
        """Return the filter that the parameters describe. A malformed `where` raises `ValueError`."""
        return Filter(
            statuses=[self.status] if self.status else [],
            name=self.name or None,
            session=self.session or None,
            user=self.user or None,
            since=self.since,
            where=[parse_term(term) for term in _terms(self.where)],
        )


def answer(listing: Listing, wanted: Filter, query: Query) -> _Json:
    """Return the list that a request asks for, with the files that couldn't be read."""
    runs = wanted.newest_first(listing.entries)
    problems = list(listing.problems)
    found = _search(runs, query, problems) if query.text else _list(runs, query)
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS:,} more"]
    return {**found, "saved": len(listing.entries), "problems": [encodable(problem) for problem in problems]}


def _terms(where: str) -> list[str]:
    """Split a text into terms at its spaces. Double quotes keep a value with spaces together."""
    words = shlex.shlex(where, posix=True)
    words.whitespace_split = True
    words.quotes = '"'
    words.escape = ""
    words.commenters = ""
    return list(words)


def _list(runs: list[Entry], query: Query) -> _Json:
    """Return the first groups of runs, and the totals of all runs."""
    limit = query.limit
    available = len(runs)
    if query.flat or not runs:
        groups = [_alone(run) for run in runs[:limit]]
    elif query.session:
        groups = [_session(query.session, runs, limit)]
    else:
        grouped = _by_session(runs)
        available = len(grouped)
        groups = [
            _alone(turns[0]) if len(turns) == 1 else _session(turns[0].header.sessions[0], turns, _MAX_TURNS)
            for turns in grouped[:limit]
        ]
    return {"groups": groups, "totals": _totals(runs), "has_more": available > limit}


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
    return {"session": id, **_totals(turns), "runs": [_row(run) for run in reversed(turns[:max_rows])]}


def _search(runs: list[Entry], query: Query, problems: list[str]) -> _Json:
    """Search the next runs for a short while. `before` in the result says where the next request should go on."""
    search = Search(query.text, ignore_case=True)
    deadline = time.monotonic() + _SEARCH_SECONDS
    unsearched = [run for run in runs if query.before is None or run.start_time < query.before]
    groups: list[_Json] = []
    done = len(runs) - len(unsearched)
    before = None
    for start_time, together in itertools.groupby(unsearched, key=lambda run: run.start_time):
        before = start_time
        for run in together:
            done += 1
            try:
                hits = list(itertools.islice(search.hits(run.file, run.trace_id), _MAX_HITS))
            except (LoadError, OSError) as error:
                problems.append(str(error))
                continue
            if hits or (len(query.text) >= _MIN_ID and run.trace_id.startswith(query.text.lower())):
                groups.append({"runs": [_row(run, hits)]})
        if len(groups) >= query.limit or time.monotonic() > deadline:
            break
    return {"groups": groups, "searched": done, "to_search": len(runs), "before": before}


def _totals(runs: list[Entry]) -> _Json:
    usages = [run.usage for run in runs]
    spent = [usage for usage in usages if usage.total_tokens or usage.known_cost or usage.missing_tokens]
    return {
        "count": len(runs),
        "failed": sum(run.status in ("error", "killed") for run in runs),
        "ms": sum(run.duration_ms for run in runs),
        "calls": sum(run.calls for run in runs),
        "errors": sum(run.errors for run in runs),
        "usage": asdict(sum(spent, Usage(cost=0.0))) if spent else None,
    }


def _row(run: Entry, hits: Iterable[Hit] = ()) -> _Json:
    return {
        **_totals([run]),
        "id": run_id(run.file, run.trace_id),
        "key": run.span_id or run_id(run.file, ""),
        "name": run.name,
        "status": run.status,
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
        return ", ".join(value if isinstance(value, str) else encode(value) for value in values)[:_MAX_INPUT]
    return ""
