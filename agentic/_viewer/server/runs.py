"""The list of runs: filtered, searched, grouped by session, and a page at a time."""

import itertools
import shlex
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated, Any

import msgspec

from agentic._analysis.catalog import Entry, Filter
from agentic._analysis.search import Hit, Search
from agentic._analysis.where import parse_term
from agentic._secrets import encodable
from agentic._store.read import first_record
from agentic._tree.marks import latest
from agentic._values import LoadError, encode
from agentic._viewer.server.library import Listing, run_id

_MAX_HITS, _MAX_PROBLEMS, _MAX_INPUT = 3, 5, 200
_MIN_ID = 8  # characters of a trace id, as `agentic ls` prints it
_MAX_TURNS = 20  # of one session, unless that session is asked for
_SEARCH_SECONDS = 0.5  # for one request, so that the page can show progress and change its mind


class Question(msgspec.Struct):
    """The parameters of a request for the list. An empty one doesn't narrow it."""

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
        """Raises `ValueError` for a term that is none."""
        return Filter(
            statuses=[self.status] if self.status else [],
            name=self.name or None,
            session=self.session or None,
            user=self.user or None,
            since=self.since,
            where=[parse_term(term) for term in _terms(self.where)],
        )


def answer(listing: Listing, wanted: Filter, question: Question) -> dict[str, Any]:
    runs = wanted.newest_first(listing.entries)
    problems = list(listing.problems)
    found = _search(runs, question, problems) if question.text else _list(runs, question)
    if len(problems) > _MAX_PROBLEMS:
        problems[_MAX_PROBLEMS:] = [f"and {len(problems) - _MAX_PROBLEMS:,} more"]
    return {**found, "saved": len(listing.entries), "problems": [encodable(problem) for problem in problems]}


def _terms(where: str) -> list[str]:
    """Spaces separate them, and double quotes keep a value with spaces together."""
    words = shlex.shlex(where, posix=True)
    words.whitespace_split, words.quotes, words.escape, words.commenters = True, '"', "", ""
    return list(words)


def _list(runs: list[Entry], question: Question) -> dict[str, Any]:
    limit, available = question.limit, len(runs)
    if question.flat or not runs:
        groups = [_alone(run) for run in runs[:limit]]
    elif question.session:
        groups = [_session(question.session, runs, limit)]
    else:
        grouped = _by_session(runs)
        available = len(grouped)
        groups = [
            _alone(turns[0]) if len(turns) == 1 else _session(turns[0].origin.sessions[0], turns, _MAX_TURNS)
            for turns in grouped[:limit]
        ]
    return {"groups": groups, "totals": _totals(runs), "has_more": available > limit}


def _by_session(runs: list[Entry]) -> list[list[Entry]]:
    """The runs of each session, in the order of its newest. A run with no session is a group of its own."""
    groups: dict[str | int, list[Entry]] = {}
    for number, run in enumerate(runs):
        groups.setdefault(run.origin.sessions[0] if run.origin.sessions else number, []).append(run)
    return list(groups.values())


def _alone(run: Entry) -> dict[str, Any]:
    return {"runs": [_row(run)]}


def _session(id: str, turns: list[Entry], most: int) -> dict[str, Any]:
    """The totals of all its turns, and the latest of them, oldest first."""
    return {"session": id, **_totals(turns), "runs": [_row(run) for run in reversed(turns[:most])]}


def _search(runs: list[Entry], question: Question, problems: list[str]) -> dict[str, Any]:
    search, deadline = Search(question.text, ignore_case=True), time.monotonic() + _SEARCH_SECONDS
    left = [run for run in runs if question.before is None or run.start_time < question.before]
    groups: list[dict[str, Any]] = []
    done, before = len(runs) - len(left), None
    for start_time, together in itertools.groupby(left, key=lambda run: run.start_time):
        before = start_time
        for run in together:
            done += 1
            try:
                hits = list(itertools.islice(search.hits(run.file, run.trace_id), _MAX_HITS))
            except (LoadError, OSError) as error:
                problems.append(str(error))
                continue
            if hits or (len(question.text) >= _MIN_ID and run.trace_id.startswith(question.text.lower())):
                groups.append({"runs": [_row(run, hits)]})
        if len(groups) >= question.limit or time.monotonic() > deadline:
            break
    return {"groups": groups, "searched": done, "to_search": len(runs), "before": before}


def _totals(runs: list[Entry]) -> dict[str, Any]:
    spent = [run.usage for run in runs if run.usage.total_tokens or run.usage.cost]
    return {
        "count": len(runs),
        "failed": sum(run.status in ("error", "killed") for run in runs),
        "ms": sum(run.duration_ms for run in runs),
        "calls": sum(run.calls for run in runs),
        "errors": sum(run.errors for run in runs),
        "tokens": sum(usage.total_tokens for usage in spent),
        "cost": sum(usage.cost or 0 for usage in spent),
        "has_unknown_cost": any(usage.cost is None for usage in spent),
    }


def _row(run: Entry, hits: Iterable[Hit] = ()) -> dict[str, Any]:
    return {
        **_totals([run]),
        "id": run_id(run.file, run.trace_id),
        "key": run.span_id or run_id(run.file, ""),
        "name": run.name,
        "status": run.status,
        "start_time": run.start_time,
        "input": _input(run.file),
        "sessions": run.origin.sessions[:1],
        "users": run.users[:1],
        "scores": list(latest(run.scores).items()),
        "hits": [{"path": hit.path, "field": hit.field, "excerpt": hit.excerpt} for hit in hits],
    }


def _input(file: str) -> str:
    """The start of the root's arguments, by which a reader knows a run."""
    with suppress(ValueError, OSError, RecursionError):  # its values haven't been checked
        values = first_record(file).params.value().values()
        return ", ".join(value if isinstance(value, str) else encode(value) for value in values)[:_MAX_INPUT]
    return ""
