"""Decides which other runs and files go when the runs of a user, a session or a label are erased.

Runs are related if they are parts of one trace, if one recovers or forks the other, or if one started the other
with `root=True`. A related run goes along only if nothing shows that it belongs to someone or something else.
Every related run that stays is reported.
"""

import dataclasses
import glob
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agentic._analysis.catalog import Entry
from agentic._analysis.join import calls_by_span_id
from agentic._analysis.run_filter import Filter
from agentic._store import keys, scores
from agentic._store.chain import list_file
from agentic._store.read import read
from agentic._tree.labels import Label
from agentic._tree.node import Node
from agentic._tree.view import sessions_in
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress


@dataclass
class _Owner:
    """The users, sessions and session metadata of the runs that are being erased."""

    users: set[str] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    metadata: dict[str, set[Label]] = field(default_factory=dict)

    def add_metadata(self, run: Entry) -> None:
        for name, values in run.metadata.items():
            self.metadata.setdefault(name, set()).update(values)

    def covers(self, run: Entry) -> bool:
        """Whether a run has no user, session or value of metadata other than the owner's."""
        for name, values in run.metadata.items():
            if name in self.metadata and not self.metadata[name].issuperset(values):
                return False
        return self.users.issuperset(run.users) and self.sessions.issuperset(run.all_sessions())


class Erasure:
    """Sorts the runs that are related to the picked ones into those that go along and those that stay.

    Args:
        runs: every run in the folders.
        wanted: the filter, which picks by user, session or label.
        damaged: the files of which only the first line can be read. Such a run goes only if the filter picks it.
    """

    def __init__(self, runs: list[Entry], wanted: Filter, damaged: Collection[str]) -> None:
        self._runs = runs
        self._wanted = wanted
        self._damaged = damaged
        self._erased: dict[str, Entry] = {}  # by file
        self._of_others: set[str] = set()
        self._undecided: set[str] = set()
        self._groups: dict[str, list[Entry]] = defaultdict(list)
        for run in runs:
            self._groups[f"trace {run.trace_id or run.file}"].append(run)
            self._groups[f"chain {_chain_of(run)}"].append(run)
            if run.caller_trace_id:
                self._groups[f"started in {run.caller_trace_id}"].append(run)
            if run.header.forks is not None:  # a fork holds what its saved run did
                self._groups[f"started in {run.header.forks.trace_id}"].append(run)
        self._user = _Owner()  # what the runs of `--user` show of that user
        if wanted.user is not None:
            self._add_user(wanted.user)

    def of_others(self) -> list[str]:
        """Return the files of the related runs that stay because they are someone else's."""
        return sorted(self._of_others - self._erased.keys())

    def undecided(self) -> list[str]:
        """Return the files of the related runs that stay because their owner can't be told."""
        return sorted(self._undecided - self._of_others - self._erased.keys())

    def anonymous_runs(self) -> list[Entry]:
        """Return the runs that name no user but are in a session of `--user`, such as those from before a login.

        They must meet the other filters. If another user has the session too, they stay as undecided.
        """
        in_sessions = [run for run in self._runs if self._user.sessions.intersection(run.all_sessions())]
        own_sessions = set(self._user.sessions)
        for run in in_sessions:
            for user in set(run.users) - self._user.users:
                own_sessions -= _sessions_of_user(run, user)
        owner = dataclasses.replace(self._user, sessions=own_sessions)
        other_filters = dataclasses.replace(self._wanted, user=None)

        found = []
        for run in in_sessions:
            if run.users or not other_filters.picks(run):
                continue
            if owner.covers(run) and run.file not in self._damaged:
                found.append(run)
            else:
                self._undecided.add(run.file)
        return found

    def with_related(self, picked: list[Entry]) -> list[Entry]:
        """Return the picked runs, and the related runs that go with them."""
        self._erased = {run.file: run for run in picked}
        picked_files = set(self._erased)
        seen: set[str] = set()
        for run in sorted(picked, key=lambda run: run.start_time):
            if run.file not in seen:
                family = self._family_of(run)
                seen.update(member.file for member in family)
                owner = self._owner_of(member for member in family if member.file in picked_files)
                self._sort_family(family, owner)
        return list(self._erased.values())

    def _add_user(self, user: str) -> None:
        self._user.users.add(user)
        for run in self._runs:
            run.complete_labels()
            if user in run.users:
                self._user.sessions |= _sessions_of_user(run, user)
            if run.users == [user]:
                self._user.add_metadata(run)

    def _family_of(self, first: Entry) -> list[Entry]:
        """Return a run with all the runs that are related to it, directly or through others, oldest first."""
        family = {first.file: first}
        visited = set()
        pending = [first]
        while pending:
            run = pending.pop()
            for group in (f"trace {run.trace_id}", f"chain {_chain_of(run)}", f"started in {run.trace_id}"):
                if group in visited:
                    continue
                visited.add(group)
                new = {member.file: member for member in self._groups[group] if member.file not in family}
                family.update(new)
                pending += new.values()
        for run in family.values():
            run.complete_labels()
        return sorted(family.values(), key=lambda run: run.start_time)

    def _owner_of(self, picked: Iterable[Entry]) -> _Owner:
        """Return the owner of a family's picked runs. A run of several users or sessions doesn't show whose it is."""
        if self._wanted.user is not None and self._wanted.session is None and not self._wanted.where:
            return self._user
        owner = _Owner(users=set(self._user.users))
        if self._wanted.session is not None:
            owner.sessions.add(self._wanted.session)
        for run in picked:
            if len(run.users) <= 1 and len(run.header.sessions) <= 1:
                owner.users.update(run.users)
                owner.sessions.update(run.header.sessions)
                owner.add_metadata(run)
        return owner

    def _sort_family(self, family: list[Entry], owner: _Owner) -> None:
        """Decide for each run of a family whether it goes or stays."""
        own = []
        anonymous = []
        for run in family:
            is_other = self._is_someone_elses(run, owner)
            is_unreadable = run.file in self._damaged and run.file not in self._erased
            if is_other:
                self._of_others.add(run.file)
            elif is_unreadable or not owner.covers(run):
                self._undecided.add(run.file)
            elif run.file in self._erased or run.users or run.header.sessions:
                own.append(run)
            else:
                anonymous.append(run)

        is_shared = len(own) + len(anonymous) < len(family)
        if is_shared:  # as a batch job's trace is, so a run that names nobody may be anybody's
            self._undecided.update(run.file for run in anonymous)
            anonymous = _caused_by(own, anonymous)
        self._erased.update((run.file, run) for run in own + anonymous)

    def _is_someone_elses(self, run: Entry, owner: _Owner) -> bool:
        """Whether a run has another user, or another value for a session or a label that the filter names."""
        if not owner.users.issuperset(run.users):
            return True
        if self._wanted.session is not None and set(run.all_sessions()) - {self._wanted.session}:
            return True
        for term in self._wanted.where:
            values = run.values_of(term.name)
            if values and not term.holds(values):
                return True
        return False


def _sessions_of_user(run: Entry, user: str) -> set[str]:
    """Return the ids of the sessions in a run that are those of one of its users."""
    if len(run.header.sessions) <= 1:
        return set(run.header.sessions)
    with suppress(OSError, LoadError):
        sessions = sessions_in(read(run.file, Node))
        return {str(session.get("id")) for session in sessions if session.get("user") == user}
    return set()


def _caused_by(causes: list[Entry], candidates: list[Entry]) -> list[Entry]:
    """Return the candidates that one of `causes` started, or that are in its chain, directly or through each other."""
    found: list[Entry] = []
    while causes and candidates:
        chains = {_chain_of(run) for run in causes}
        span_ids: set[str] = set()
        for run in causes:
            with suppress(OSError, LoadError):
                span_ids.update(calls_by_span_id(read(run.file, Node)))
        causes = [run for run in candidates if _chain_of(run) in chains or span_ids.intersection(run.caller_span_ids)]
        found += causes
        taken = {run.file for run in causes}
        candidates = [run for run in candidates if run.file not in taken]
    return found


def _chain_of(run: Entry) -> str:
    """Return the key of the first run in a run's chain of recoveries, which may be the run itself."""
    recovers = run.header.recovers
    return recovers.first if recovers else keys.run_key(run)


def leftovers(erased: Collection[Entry], remaining: Iterable[Entry], folders: Collection[str]) -> list[str]:
    """Return the other files of erased runs: the lists of their recoveries, and writes that a kill cut short."""
    chains = {_chain_of(run) for run in erased} - {_chain_of(run) for run in remaining}
    lists = [list_file(folder, chain) for folder in folders for chain in chains]
    files = sorted(str(path) for path in lists if path.is_file())
    for run in erased:
        files += glob.glob(glob.escape(run.file.removesuffix(".jsonl")) + ".*.tmp")
    return files


def score_files(folders: Iterable[str], trace_ids: Collection[str]) -> list[str]:
    """Return the files in these folders that hold later scores of these traces."""
    files = [scores.file_of(folder, trace_id) for folder in folders for trace_id in trace_ids]
    return sorted(filter(os.path.isfile, files))


def unsent_files(folders: Iterable[str], trace_ids: Collection[str]) -> list[str]:
    """Return the files in the outboxes that hold spans of these traces. Each may hold other traces' spans too."""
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
