"""`Recording`: the saved runs of one test. It hands each live run to a replay or a fork of one of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agentic import _checks as check
from agentic._pytest_plugin import files
from agentic._pytest_plugin.enclosing import EnclosingRoot
from agentic._pytest_plugin.summary import FLAG
from agentic._replay import media
from agentic._replay.comparison import Comparer, Ignored
from agentic._replay.errors import ReplayError
from agentic._replay.fork import Fork
from agentic._replay.fork_options import ForkOptions, Stubs
from agentic._replay.history import History, SavedRun
from agentic._replay.replay import OUTSIDE_ANY_CALL, Replay, Tools, checked_tools
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._settings import configuration
from agentic._store.portable import Folders, read_portable
from agentic._tracing.run import Run, run_of
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node
from agentic._values import LoadError
from agentic.context import Context
from agentic_exporters.support.interruptions import suppress
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True


class MarkOptions:
    """The arguments of the mark, checked: those of `replay()`, and `live` and `stubs` for an update."""

    def __init__(
        self,
        path: object = None,
        tools: Tools = "recorded",
        ignore: Ignored = (),
        partial: bool = False,
        rerun: Sequence[str] = (),
        live: Sequence[str] = (),
        stubs: Stubs | None = None,
    ) -> None:
        self._tools = checked_tools(tools)
        self._rerun = check.names("rerun", rerun)
        self.comparer = Comparer(ignore)
        self.is_partial = check.flag("partial", partial)
        may_run = [*check.names("live", live), *self._rerun]
        self.of_update = ForkOptions(None, may_run, stubs, ignore, self._tools, is_for_replay=True)
        self.of_first_recording = ForkOptions(None, may_run, stubs, ignore, "live", is_for_replay=True)

    def replay_of(self, saved: Context) -> Replay:
        return Replay(saved, self._tools, self.comparer, self._rerun, self.is_partial)


@dataclass(eq=False)
class SavedFile:
    """One run of a recording."""

    path: Path
    root: Context
    replay: Replay | None
    """None in an update."""
    is_claimed: bool = False
    """Whether a live run repeats it. Only one may."""


@dataclass(eq=False)
class LiveRun:
    """One run that the test has made, with the saved run that it repeats, if there is one."""

    run: Run
    saved: SavedFile | None
    policy: Replay | Fork
    is_new: bool
    """Whether the recording lacks a file for it. An update still answers it from `saved`, as far as that goes."""


class Recording(Interceptor):
    """The interceptor for the runs that are saved in the file `first` and in the numbered files after it.

    Args:
        refusal: the message for a model call or a tool in a run that the recording lacks.
        fork_options: given for an update, which forks the saved runs in place of replaying them.
        unused: for a first recording, the files that the test may have had before it was renamed.
    """

    def __init__(
        self,
        first: Path | None,
        options: MarkOptions,
        refusal: str,
        fork_options: ForkOptions | None = None,
        unused: Sequence[Path] = (),
    ) -> None:
        self.first = first
        self._unused_files = unused
        self._unused: list[SavedFile] = []
        self.saved: list[SavedFile] = []
        self.live: dict[Run, LiveRun] = {}
        """In order of starting."""
        self._options = options
        self._refusal = refusal
        self._fork_options = fork_options
        self._lock = new_lock()
        self._of_nothing = self._policy_for(None)  # for what happens outside any run
        self._own_error: ReplayError | None = None

    def load(self, folders: Folders) -> None:
        """Read the saved runs, with these folders in place of their placeholders. Once a run has begun, do nothing."""
        if self.live or self.first is None:
            return
        self.saved = []
        for path in files.existing(self.first):
            root = read_portable(str(path), Context, folders)
            replay = self._options.replay_of(root) if self._fork_options is None else None
            self.saved.append(SavedFile(path, root, replay))
        self._unused = []
        for path in self._unused_files:
            with suppress(OSError, LoadError):  # then no test has had it
                self._unused.append(SavedFile(path, read_portable(str(path), Context, folders), None))

    def enclosing_root(self) -> EnclosingRoot:
        """Make the root for the calls that are no run by themselves."""
        return EnclosingRoot(self, [saved.root for saved in self.saved], self._root_names)

    def _root_names(self) -> list[str]:
        return [run.tree.root.name for run in list(self.live)]

    @property
    def frameworks(self) -> frozenset[str]:
        """The frameworks to trace: those of the saved runs, or every one if there is no saved run."""
        if not self.saved:
            return configuration.frameworks
        return frozenset(name for saved in self.saved for name in History([SavedRun(saved.root)]).frameworks)

    @property
    def mismatch(self) -> ReplayError | None:
        """The first error, in case the test catches it."""
        policies = [live.policy for live in list(self.live.values())]
        policies += [saved.replay for saved in self.saved if saved.replay is not None]
        errors = [self._own_error, *(policy.mismatch for policy in policies), self._of_nothing.mismatch]
        return next(filter(None, errors), None)

    def explained(self, error: ReplayError) -> ReplayError:
        """Return the error of a replay or a fork, with what a test's author can do about it."""
        if self._fork_options is not None:
            advice = "An update runs no tool unless the mark allows it: pass these to the mark."
            for live in self.live.values():
                if live.saved in self._unused and live.saved is not None and error is live.policy.mismatch:
                    advice += f" The test was taken for the one that {live.saved.path.name} was made for, as that is"
                    advice += " unused and has the same run. To record from scratch, delete that file."
            return ReplayError(f"{error}\n\n{advice}")
        policies = [self._of_nothing, *(live.policy for live in self.live.values() if live.is_new)]
        if any(error is policy.mismatch for policy in policies):
            place = str(error).partition(": the saved run has")[0]
            return ReplayError(f"{self._refusal}\n\nIt stopped at {place}")
        return ReplayError(f"{error}\n\nIf the change is meant, update the recording with pytest {FLAG}")

    def finish(self) -> None:
        """Make the checks that had to wait for the end. A failure is left in `mismatch`."""
        for saved in self.saved:
            if saved.replay is not None:
                saved.replay.finish()
        for live in self.live.values():
            if isinstance(live.policy, Fork):
                live.policy.finish()

    def warn(self) -> None:
        """Issue the replays' warnings."""
        for saved in self.saved:
            if saved.replay is not None:
                saved.replay.warn()

    # Choosing a policy

    def _policy(self, node: Node | None) -> Replay | Fork:
        """Return the policy of a call's run. The first use chooses it, by the root's name and arguments."""
        run = run_of(node)
        if node is None or run is None:
            return self._of_nothing
        with self._lock:
            if run not in self.live:
                root = [node, *node.ancestors()][-1]
                claimed = self._claim(root)
                saved = claimed or self._borrow(root)
                policy = self._policy_for(saved)
                self.live[run] = LiveRun(run, saved, policy, is_new=claimed is None)
                if isinstance(policy, Fork):
                    policy.take(run)
                    run.journal.forks = None  # the test must see the same tree as in a replay
            return self.live[run].policy

    def _claim(self, root: Node) -> SavedFile | None:
        """Return the saved run that a live root repeats. Runs on threads may start in any order."""
        candidates = self._same_runs(root, self.saved) or _with_name(root.name, self.saved)
        chosen = next((saved for saved in candidates if not saved.is_claimed), None)
        if chosen is not None:
            chosen.is_claimed = True
        return chosen

    def _borrow(self, root: Node) -> SavedFile | None:
        """Return the saved run from which an update answers a new run, so that it repeats no effect and no cost."""
        if self._fork_options is None:
            return None
        same = self._same_runs(root, [*self.saved, *self._unused])
        namesakes = _with_name(root.name, self.saved)
        unclaimed = [saved for saved in self.saved if not saved.is_claimed]  # its root may have been renamed
        chosen = min(same or namesakes or unclaimed, key=lambda saved: saved.is_claimed, default=None)
        if chosen is not None and chosen in self._unused:
            chosen.is_claimed = True
        return chosen

    def _same_runs(self, root: Node, runs: list[SavedFile]) -> list[SavedFile]:
        """Return the saved runs whose roots have the name and the arguments of a live root."""
        namesakes = _with_name(root.name, runs)
        return [saved for saved in namesakes if not self._options.comparer.changed_arguments(saved.root, root)]

    def _policy_for(self, saved: SavedFile | None) -> Replay | Fork:
        root = Context(name="") if saved is None else saved.root
        if self._fork_options is not None:
            return Fork(root, self._fork_options if saved is None else self._options.of_update)
        if saved is not None and saved.replay is not None:
            return saved.replay
        return MarkOptions().replay_of(root)  # it refuses every model call and every tool

    # What the tracer asks

    def run_begins(self, run: Run, name: str) -> None:
        for saved in (*self.saved, *self._unused):
            if saved.root.name == name:
                media.record_as(saved.root, run)

    def knows_as_tool(self, node: Node) -> bool:
        return self._policy(node).knows_as_tool(node)

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        return self._policy(node).stand_in(node, fn, is_async, is_ambiguous)

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        if question.node is None and self._fork_options is not None:  # no recording could have it
            self._own_error = ReplayError(OUTSIDE_ANY_CALL)
            raise self._own_error
        return self._policy(question.node).answer(question, is_ambiguous)

    def allow(self, request: UnrecordedRequest) -> None:
        self._policy(request.node).allow(request)

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        self._policy(caller).allow_other_process(caller, function)

    def allow_stray_tool(self, node: Node) -> None:
        """Do nothing: a recording answers the calls of every thread, so none is stray."""


def _with_name(name: str, runs: list[SavedFile]) -> list[SavedFile]:
    """Return the saved runs whose roots have this name."""
    return [saved for saved in runs if saved.root.name == name]
