"""`Filter`: picks saved runs by their status, name, age, user, session and labels."""

import fnmatch
import time
from collections.abc import Sequence
from dataclasses import dataclass

from agentic._analysis.catalog import Entry
from agentic._analysis.where import Term

STATUSES = ("success", "error", "cancelled", "running", "killed")


@dataclass
class Filter:
    """The conditions that a run must meet to be picked. Ages are in seconds."""

    statuses: Sequence[str] = ()
    name: str | None = None
    session: str | None = None
    since: float | None = None
    older_than: float | None = None
    user: str | None = None
    where: Sequence[Term] = ()
    has_errors: bool = False

    def earliest_start(self) -> float | None:
        """Return the time before which no picked run has started, if there is one."""
        return None if self.since is None else time.time() - self.since

    def narrows(self) -> bool:
        """Whether the filter has any condition."""
        has_age = self.since is not None or self.older_than is not None
        return has_age or self.has_errors or bool(self.statuses) or self.name is not None or self.is_about_owner()

    def is_about_owner(self) -> bool:
        """Whether the filter picks runs by their user, session or labels."""
        return self.user is not None or self.session is not None or bool(self.where)

    def picks(self, run: Entry) -> bool:
        """Whether a run meets every condition."""
        age = time.time() - run.start_time
        return (
            (not self.statuses or run.status in self.statuses)
            and (not self.has_errors or run.errors > 0)
            and (self.name is None or any(fnmatch.fnmatchcase(each.name, self.name) for each in run.runs))
            and (self.since is None or age <= self.since)
            and (self.older_than is None or age > self.older_than)
            and self._picks_by_session(run)
            and self._picks_by_labels(run)
        )

    def _picks_by_session(self, run: Entry) -> bool:
        return self.session is None or self.session in run.header.sessions or self.session in run.all_sessions()

    def _picks_by_labels(self, run: Entry) -> bool:
        if self.user is None and not self.where:
            return True
        run.complete_labels()
        if self.user is not None and self.user not in run.users:
            return False
        return all(term.holds(run.values_of(term.name)) for term in self.where)
