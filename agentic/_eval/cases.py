"""Picks the saved runs that are the cases of an evaluation."""

import dataclasses
import fnmatch
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from agentic._analysis import catalog
from agentic._analysis.run_filter import Filter
from agentic._eval.results import Case, EvalError, Trial
from agentic._eval.source import Source
from agentic._eval.subject import Subject
from agentic._replay.reused_tools import full_usage
from agentic._store import keys, log_folder
from agentic._store.journal import file_stem, save
from agentic._store.read import read
from agentic._tracing.outer_root import is_outer
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._tree.usage import Usage
from agentic._tree.view import sessions_in
from agentic._values import LoadError
from agentic_exporters.support.interruptions import raise_if_interruption


@dataclass
class Picked:
    """The cases of an evaluation, newest first."""

    cases: list[Case]
    usage: Usage
    """What the saved runs took."""
    hidden_defaults: list[str]
    """The parameters whose default no case uses, perhaps because it has just been changed."""


@dataclass(frozen=True, slots=True)
class _Found:
    """A call that may be a case: a run's root, or a call that a whole process or request made."""

    file: str
    trace_id: str
    span_id: str
    name: str
    start_time: float
    is_root: bool
    is_agent: bool
    chain: str
    """The same for a run and its recoveries."""
    recovery_time: float
    usage: Usage
    hidden_defaults: tuple[str, ...]


def pick(subject: Subject, source: Source, folder: str) -> Picked:
    """Return the cases, or raise `EvalError` if there are none. Each that isn't a whole run is saved in `folder`."""
    scan = _Scan(subject, source.wanted)
    for file in source.files:
        scan.add(file, is_named=True)
    if source.folders or not source.files:
        for file in sorted(log_folder.files(source.folders)):
            scan.add(file, is_named=False)
    found = _of_subject(_without_recovered(scan.found.values()), subject, source, scan)
    found = sorted(found, key=lambda call: call.start_time, reverse=True)[: source.limit]

    copies = _save_as_runs([call for call in found if not call.is_root], folder)
    cases = [Case(copies.get(call.span_id, call.file), call.trace_id) for call in found]
    cases += scan.damaged
    hidden = set(found[0].hidden_defaults).intersection(*(call.hidden_defaults for call in found))
    return Picked(cases, sum((call.usage for call in found), Usage(cost=0.0)), sorted(hidden))


class _Scan:
    """Reads saved runs one at a time, and keeps only a summary of the calls that may be cases."""

    def __init__(self, subject: Subject, wanted: Filter) -> None:
        self.found: dict[str, _Found] = {}  # by span id, so that a copy counts once
        self.damaged: list[Case] = []
        self.other_names: Counter[str] = Counter()
        self.reruns = 0
        self._subject = subject
        self._pattern = wanted.name
        self._wanted = dataclasses.replace(wanted, name=None)

    def add(self, file: str, is_named: bool) -> None:
        """Look at one file. One that can't be read is a case that can't be restored, unless it is known to be none."""
        try:
            self._add(file, is_named)
        except (LoadError, OSError) as error:
            raise_if_interruption()
            is_pruned = isinstance(error, FileNotFoundError) and not is_named
            if not is_pruned and (is_named or self._may_be_case(file)):
                self.damaged.append(Case(file, trials=[Trial("can't be restored", str(error))]))

    def _may_be_case(self, damaged: str) -> bool:
        try:
            first, _ = log_folder.peek(damaged)
        except (LoadError, OSError):
            raise_if_interruption()
            return log_folder.has_own_name(damaged)
        entry = catalog.entry_of_first_line(damaged, first)
        return self._may_have_case(entry) and self._wanted.picks(entry)

    def _may_have_case(self, entry: catalog.Entry) -> bool:
        """Whether a run is worth reading whole."""
        if self._pattern is not None or not self._subject.is_decorated or entry.name == self._subject.name:
            return True
        return entry.known_breakdown is None or self._subject.name in entry.known_breakdown.functions

    def _add(self, file: str, is_named: bool) -> None:
        entry = catalog.entry(file)
        if not self._wanted.picks(entry) or (entry.status == "running" and not is_named):
            return
        if not (is_named or self._may_have_case(entry)):
            self.other_names[entry.name] += 1
            return
        root = read(file, Node)
        if _is_rerun(root) and not is_named:
            self.reruns += 1
            return
        recovers = entry.header.recovers
        for call in root.children if is_outer(root.record) else [root]:
            if not self._has_wanted_name(call, root):
                self.other_names[call.name] += 1
                continue
            self.found[call.span_id or file] = _Found(
                file=file,
                trace_id=call.trace_id,
                span_id=call.span_id,
                name=call.name,
                start_time=call.start_time,
                is_root=call is root,
                is_agent=bool(call.record.framework) and call.kind != "tool",
                chain=recovers.first if recovers else keys.run_key(root.record),
                recovery_time=root.start_time if recovers else 0.0,
                usage=full_usage(call),
                hidden_defaults=tuple(self._subject.hidden_defaults(call)),
            )

    def _has_wanted_name(self, call: Node, root: Node) -> bool:
        return self._pattern is None or any(fnmatch.fnmatchcase(each.name, self._pattern) for each in (call, root))


def _is_rerun(root: Node) -> bool:
    """Whether a run is a fork or a replay. A recovery reuses calls too, but has really served its user."""
    header = root.record.run or RunHeader()
    if header.recovers is not None:
        return False
    has_reused = any(node.record.reused or any(call.reused for call in node.llm_calls) for node in root.walk())
    return header.forks is not None or has_reused


def _without_recovered(found: Iterable[_Found]) -> list[_Found]:
    """Leave out the runs that a later one has recovered: they are the same request, and the last has all its calls."""
    calls = list(found)
    latest: dict[str, float] = {}
    for call in calls:
        latest[call.chain] = max(latest.get(call.chain, 0.0), call.recovery_time)
    return [call for call in calls if call.recovery_time == latest[call.chain]]


def _of_subject(found: list[_Found], subject: Subject, source: Source, scan: _Scan) -> list[_Found]:
    """Return the calls that stand for the function. Raise if there are none, or if that can't be told."""
    own = [call for call in found if call.name == subject.name]
    is_chosen = source.wanted.name is not None or (bool(source.files) and not source.folders)
    candidates = own or [call for call in found if is_chosen or (call.is_agent and not subject.is_decorated)]
    names = Counter(call.name for call in candidates)
    if len(names) > 1:
        raise EvalError(f"the runs of {subject.name} could be those of {_listed(names)}. Choose one with --name")
    if not candidates:
        raise EvalError(_why_none(subject, source, scan, scan.other_names + Counter(call.name for call in found)))
    if source.files and source.wanted.name is None:
        with_case = {call.file for call in candidates}
        named = set(source.files)
        for call in found:
            if call.file in named and call.file not in with_case:
                raise EvalError(f"{call.file} is a run of {call.name}, and not of {subject.name}")
    return candidates


def _why_none(subject: Subject, source: Source, scan: _Scan, others: Counter[str]) -> str:
    where = "among the files" if source.files else f"in {', '.join(log_folder.named_folders(source.folders))}"
    message = f"there is no saved run of {subject.name} {where}"
    if source.wanted.narrows():
        message += " that the filters pick"
    if others and subject.is_decorated:
        message += (
            f". There are runs of {_listed(others)}. Runs from before {subject.name} was decorated lack its arguments, "
            "so save new ones. If it has only been renamed, pass its old name as --name"
        )
    elif others:
        message += f". There are runs of {_listed(others)}. If {subject.name} stands for one, pass that as --name"
    if scan.reruns:
        message += f". Replays and forks ({scan.reruns:,}) count only if their files are named"
    if scan.damaged:
        message += f". {scan.damaged[0].trials[0].problem}"
    return message


def _listed(names: Counter[str]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in names.most_common(5))


def _save_as_runs(calls: list[_Found], folder: str) -> dict[str, str]:
    """Save each call of a process or a request as a run of its own. Return the new files by span id."""
    span_ids: dict[str, set[str]] = {}
    for call in calls:
        span_ids.setdefault(call.file, set()).add(call.span_id)
    copies = {}
    for file, wanted in span_ids.items():
        root = read(file, Node)
        for node in root.children:
            if node.span_id in wanted:
                _make_root(node, root)
                copies[node.span_id] = os.path.join(folder, file_stem(node.record) + ".jsonl")
                save(node, copies[node.span_id])
    return copies


def _make_root(call: Node, root: Node) -> None:
    """Cut a call loose from a loaded root, and give it the paths that it would have had as a run."""
    prefix = call.path
    call.parent = None
    call.loaded_from = root.loaded_from
    sessions = {str(session.get("id")) for session in sessions_in(call)}
    header = root.record.run or RunHeader()
    call.record.run = msgspec.structs.replace(header, sessions=sorted(sessions), recovers=None, failed_at=[])
    for node in call.walk():
        node.record.path = call.name + node.record.path.removeprefix(prefix)
        node.record.depth -= 1
