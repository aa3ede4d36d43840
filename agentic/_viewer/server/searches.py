"""The server's searches of runs. Their results are kept, so that asking again reads only the runs that changed."""

import itertools
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from agentic._analysis.catalog import Entry
from agentic._analysis.join import joined_paths
from agentic._analysis.search import Hit, Search
from agentic._values import LoadError

_MAX_HITS = 3  # shown for one trace
_MAX_SEARCHES = 4  # whose results are kept
_MIN_ID = 6  # characters of a trace id. Fewer would turn up in some id by chance
_MIN_ID_START = 4
_SECONDS = 0.5  # for one request, so that the page can show progress and change its mind


@dataclass
class Found:
    """How far a search has come, and the traces that have the text, each with its first hits."""

    matches: list[tuple[Entry, list[Hit]]] = field(default_factory=list)
    searched: int = 0
    problems: list[str] = field(default_factory=list)


@dataclass
class _Result:
    """The hits in one trace. The library makes a new entry when the trace changes, which puts them out of date."""

    trace: Entry
    hits: list[Hit] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Searches:
    """The latest few searches. Any thread may use it."""

    def __init__(self) -> None:
        self._results: dict[str, dict[str, _Result]] = {}  # by text, then by file
        self._lock = threading.Lock()

    def find(self, text: str, traces: Sequence[Entry], limit: int) -> Found:
        """Search traces in order until `limit` have the text, or for a short while. The next call goes further."""
        search = Search(text, ignore_case=True)
        results = self._results_for(text)
        found = Found()
        seconds = 0.0
        for trace in traces:
            if len(found.matches) >= limit or seconds > _SECONDS:
                break
            result = results.get(trace.file)
            if result is None or result.trace is not trace:
                started = time.monotonic()
                result = _search_trace(search, trace)
                results[trace.file] = result
                if trace.status != "running":  # or a live run, which is searched each time, could hold up the rest
                    seconds += time.monotonic() - started
            found.searched += 1
            found.problems += result.problems
            if result.hits or _is_part_of_id(text, trace.trace_id):
                found.matches.append((trace, result.hits))
        return found

    def _results_for(self, text: str) -> dict[str, _Result]:
        with self._lock:
            results = self._results.pop(text, {})
            self._results[text] = results
            for oldest in list(self._results)[:-_MAX_SEARCHES]:
                del self._results[oldest]
            return results


def _search_trace(search: Search, trace: Entry) -> _Result:
    """Return a trace's first hits, with the paths that their calls have on the trace's page."""
    result = _Result(trace)
    for run in trace.runs:
        try:
            result.hits += itertools.islice(search.hits(run.file, run.trace_id), _MAX_HITS - len(result.hits))
        except (LoadError, OSError) as error:
            result.problems.append(str(error))
    if result.hits and trace.joined:
        with suppress(LoadError, OSError):  # then a hit opens the trace, but not its call
            paths = joined_paths([run.file for run in trace.runs])
            for hit in result.hits:
                hit.path = paths.get((hit.file, hit.path), hit.path)
    return result


def _is_part_of_id(text: str, trace_id: str) -> bool:
    part = text.strip().lower()
    return (len(part) >= _MIN_ID and part in trace_id) or (len(part) >= _MIN_ID_START and trace_id.startswith(part))
