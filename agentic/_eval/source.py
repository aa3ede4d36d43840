"""`Source`: where an evaluation looks for its cases, as the arguments of `evaluate()` say it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from agentic import _checks as check
from agentic._analysis.run_filter import STATUSES, Filter
from agentic._analysis.where import parse_term
from agentic._eval.results import EvalError
from agentic_exporters.support import disk

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Source:
    """Where the cases come from: the named `files`, and the runs in `folders`. With neither, the log folder."""

    files: Sequence[str] = ()
    folders: Sequence[str] = ()
    wanted: Filter = field(default_factory=Filter)
    limit: int | None = None
    log_dir: str | None = None
    """The log folder that gets the new runs, in place of the first of `folders` or the configured one."""


def source_of(runs: Path | Iterable[Path] | None, wanted: Filter, limit: int | None) -> Source:
    """Return the source for these files and folders. Raise if one is missing, or if the list is empty."""
    if limit is not None:
        check.between(1, 10**9)("limit", limit)
    if runs is None:
        return Source(wanted=wanted, limit=limit)
    paths = [disk.real_path(path) for path in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    if not paths:
        raise EvalError("runs is empty, so there is nothing to evaluate")
    for path in paths:
        if not disk.exists(path):
            raise EvalError(f"there is no file or folder {path}")
    files = [path for path in dict.fromkeys(paths) if not disk.is_folder(path)]
    return Source(files, [path for path in paths if disk.is_folder(path)], wanted, limit)


def filter_of(
    status: str | Sequence[str],
    errors: bool,
    name: str | None,
    session: str | None,
    user: str | None,
    where: str | Sequence[str],
    since: timedelta | None,
    older_than: timedelta | None,
) -> Filter:
    """Return the filter that these arguments of `evaluate()` stand for."""
    return Filter(
        statuses=[check.one_of(STATUSES)("status", each) for each in _listed("status", status)],
        has_errors=check.flag("errors", errors),
        name=name,
        session=session,
        user=user,
        where=[parse_term(term) for term in _listed("where", where)],
        since=_seconds("since", since),
        older_than=_seconds("older_than", older_than),
    )


def _listed(name: str, texts: str | Sequence[str]) -> list[str]:
    return list(check.names(name, [texts] if isinstance(texts, str) else texts))


def _seconds(name: str, age: timedelta | None) -> float | None:
    if not isinstance(age, timedelta | None):
        raise TypeError(f"{name} must be a timedelta, such as timedelta(days=7)")
    return None if age is None else age.total_seconds()
