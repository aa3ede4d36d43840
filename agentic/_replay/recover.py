"""`recover()`: checks and locks a saved run, reads its chain of recoveries, and opens the block."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from typing import Any

from agentic import _checks as check
from agentic._integrations.instrument import frameworks_as_saved, instrument, watch_requests
from agentic._replay.comparison import Comparer, Ignored
from agentic._replay.errors import FinalRecoveryError, RecoveryError
from agentic._replay.history import History, SavedRun
from agentic._replay.processes import watch_processes
from agentic._replay.recovery import Recovery
from agentic._replay.saved_root import lacks_its_root
from agentic._replay.stops import Choices
from agentic._settings import configuration
from agentic._store import keys
from agentic._store.chain import Chain
from agentic._store.gaps import gap_in
from agentic._store.liveness import is_live
from agentic._store.read import first_record
from agentic._tracing.outer_root import kind_of_root
from agentic._tracing.tracer import tracer
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values.left_out import NotRecorded
from agentic.context import load
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.process import PATIENCE, process

__all__ = ["RecoveryError", "recover"]


@contextmanager
def recover(
    path: str | os.PathLike[str],
    rerun: Sequence[str] = (),
    ignore: Ignored = (),
    results: Mapping[str, Any] | None = None,
) -> Iterator[None]:
    """Go on with a run that was killed or has failed: call its root again inside this block.

    Model calls and tools that had finished are answered from the record, and the rest run. Wherever going on might
    repeat an effect, it raises `RecoveryError`, whose message names the call and a way out.

    Args:
        path: the `.jsonl` of the run, or of any of its recoveries.
        rerun: the names of tools, and the paths of calls, that may run again when in doubt.
        ignore: names of arguments and attributes, and regular expressions, for what changes by itself.
        results: by a call's path, the result of a call in doubt that did take effect.
    """
    path = os.path.abspath(path)
    choices = Choices(check.names("rerun", rerun), _checked_results(results))
    comparer = Comparer(ignore)
    process.flush(PATIENCE, [tracer.saver])  # the run may have only just ended, in this process
    given = load(path)
    forks = _header(given).forks
    if forks is not None:
        raise FinalRecoveryError(
            f"{path} is a fork, which only tried a change: to recover it would really run its tools. "
            f"Fork it again, or recover the run that it was made from, {forks.trace_id}"
        )
    if lacks_its_root(given):
        raise FinalRecoveryError(_why_no_block_recovers(given, path))
    recovers = _header(given).recovers
    first = recovers.first if recovers else keys.run_key(given)
    if not re.fullmatch(r"[0-9a-f-]{1,40}", first):  # it becomes a file's name
        raise FinalRecoveryError(f"{path} is damaged: {first[:60]!r} is no id of a first run")
    try:
        chain = Chain(first, os.path.dirname(path), os.fspath(configuration.settings.log_dir))
    except BlockingIOError:
        raise FinalRecoveryError(f"{path} is being recovered by another worker") from None
    with closing(chain):
        history = History(_load_chain(path, given, chain))
        recovery = Recovery(history, chain, first, choices, comparer)
        stopper = recovery.stopper
        hooks = instrument() if history.was_instrumented else nullcontext()
        try:
            with (
                hooks,
                frameworks_as_saved(history.frameworks, is_private=True),
                watch_requests(),
                watch_processes(),
                tracer.interceptors.enter(recovery, is_private=True),
            ):
                try:
                    yield
                finally:
                    _finish(recovery, history, chain)
        except BaseException as error:
            raise_if_interruption()
            if isinstance(error, NotRecorded):
                stopper.stop(f"{error}. To raise an error of your own for that call, give it in results")
            if stopper.message is None or isinstance(error, KeyboardInterrupt):
                raise
            message = _with_unknown_results(stopper.message + stopper.unsaved, history, choices)
            raise FinalRecoveryError(message).with_traceback(error.__traceback__) from None
        else:
            if stopper.message is not None:
                raise FinalRecoveryError(_with_unknown_results(stopper.message + stopper.unsaved, history, choices))
            if recovery.run is None:
                raise FinalRecoveryError(f"the block never called {given.name}, which is the root of {path}")
        finally:
            stopper.stop("the recover() block has ended, and with it the lock on the run")
            process.flush(PATIENCE, [tracer.saver])


def _why_no_block_recovers(root: Node, path: str) -> str:
    """Return why a `with` block can't recover the run of a process, a request or a test."""
    if kind_of_root(root.record) == "process":
        command = f"agentic run --recover {shlex.quote(path)} -- COMMAND"
        return f"{path} is the run of a whole process, {root.name}. Start that again with `{command}`"
    return f"{path} can't be recovered: its root, {root.name}, stands for a request or a test, whose input isn't saved"


def _checked_results(results: object) -> Mapping[str, Any]:
    if results is None:
        return {}
    if not isinstance(results, Mapping) or not all(isinstance(path, str) for path in results):
        raise TypeError("results must be a dict from the paths of calls to their results, such as {'main/pay_0': 'ok'}")
    return dict(results)


def _finish(recovery: Recovery, history: History, chain: Chain) -> None:
    """End the recovery. If it has succeeded, remove the keys that let the chain's secrets be compared."""
    if recovery.finish() and recovery.run is not None:
        recovery.run.key.retire()
        for run in history.runs:
            keys.remove(chain.folders, run.root)


def _with_unknown_results(message: str, history: History, choices: Choices) -> str:
    """Return a stop's message, with a note on any name in `results` that is no call's label."""
    unknown = history.labels.unknown(choices.results)
    return f"{message}. Note that results names {unknown}, which no stop has named" if unknown else message


def _header(root: Node) -> RunHeader:
    return root.record.run or RunHeader()


def _load_chain(path: str, given: Node, chain: Chain) -> list[SavedRun]:
    """Return the chain's runs that are still there, oldest first. Raise if they don't tell all that has happened."""
    if not chain.runs():
        chain.add(path, *chain.find_recoveries(given.start_time))
    files = chain.runs()
    runs = [_load_run(file, chain) if disk.exists(file) else None for file in files]
    if keys.run_key(given) not in {keys.run_key(run.root) for run in runs if run is not None}:
        if runs and runs[0] is None:  # the first run has been moved
            del files[0], runs[0]
        files.insert(0, path)
        runs.insert(0, _load_run(path, chain))
    gone = "the run that it recovers" if runs[0] is not None and runs[0].header.recovers else None
    for file, run in zip(files, runs, strict=True):
        if run is None:
            gone = file
        elif run.header.recovers is not None and run.header.recovers.is_caught_up:
            gone = None  # this run has all that the earlier ones knew of tools
    if gone:
        raise FinalRecoveryError(f"{path} can't be recovered: {gone} is gone, and may have run tools that no other has")
    return [run for run in runs if run is not None]


def _load_run(path: str, chain: Chain) -> SavedRun:
    """Load one run of the chain. Raise if it is still running, or has lost calls."""
    # Asked first: a run that dies while its file is being read may have gone on past what was read.
    was_live = is_live(first_record(path).run or RunHeader(), path)
    root = load(path)
    header = _header(root)
    if was_live and any(node.status == "running" for node in root.walk()):
        raise FinalRecoveryError(f"{path} is still running, in process {header.pid} on {header.host}")
    if header.lost:
        raise FinalRecoveryError(f"{path} lacks {header.lost} of its calls, which may have been tools")
    return SavedRun(root, keys.read(chain.folders, root), gap_in(path, root))
