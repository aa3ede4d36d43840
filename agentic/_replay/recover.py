"""`recover()`: checks and locks a saved run, reads its chain of recoveries, and opens the block."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext

from agentic import _checks as check
from agentic._llm.instrument import instrument
from agentic._replay.alike import Comparer, Ignored
from agentic._replay.errors import FinalRecoveryError, RecoveryError
from agentic._replay.history import History
from agentic._replay.recovery import Recovery
from agentic._settings import configuration
from agentic._store.chain import Chain, run_key
from agentic._store.liveness import is_live
from agentic._store.read import first_record
from agentic._tracing.tracer import tracer
from agentic._tree.node import Node, Origin
from agentic.context import load
from agentic_exporters.support.guard import logger
from agentic_exporters.support.process import PATIENCE, process

__all__ = ["RecoveryError", "recover"]


@contextmanager
def recover(path: str | os.PathLike[str], rerun: Sequence[str] = (), ignore: Ignored = ()) -> Iterator[None]:
    """Go on with a run that was killed or has failed: call its root again inside this block.

    Model calls and tools that had finished are answered from the record, and the rest run. A tool that may or may
    not have taken effect raises `RecoveryError`.

    Args:
        path: the `.jsonl` of the run, or of any of its recoveries.
        rerun: the names of the tools that may run again when in doubt.
        ignore: names of arguments, and regular expressions, for what changes by itself.
    """
    path, rerun, comparer = os.path.abspath(path), check.names("rerun", rerun), Comparer(ignore)
    process.flush(PATIENCE, [tracer.saver])  # it may have only just ended, in this process
    recovers = _origin(given := load(path)).recovers
    first = recovers.first if recovers else run_key(given)
    if not re.fullmatch(r"[0-9a-f-]{1,40}", first):  # it becomes a file's name
        raise FinalRecoveryError(f"{path} is damaged: {first[:60]!r} is no id of a first run")
    try:
        chain = Chain(first, os.path.dirname(path), os.fspath(configuration.settings.log_dir))
    except BlockingIOError:
        raise FinalRecoveryError(f"{path} is being recovered by another worker") from None
    with closing(chain):
        history = History(_runs(path, given, chain))
        recovery = Recovery(history, chain, first, rerun, comparer)
        needs_hooks = any(call.source == "sdk" for call in history.answers.values())
        try:
            with instrument() if needs_hooks else nullcontext(), tracer.interceptors.enter(recovery, is_private=True):
                yield
        except BaseException as error:
            if recovery.stopped is None or isinstance(error, KeyboardInterrupt):
                raise
            raise FinalRecoveryError(recovery.stopped).with_traceback(error.__traceback__) from None
        else:
            if recovery.stopped is not None:
                raise FinalRecoveryError(recovery.stopped)
            if recovery.run is None:
                raise FinalRecoveryError(f"the block never called {given.name}, which is the root of {path}")
        finally:
            recovery.stopped = recovery.stopped or "the recover() block has ended, and with it the lock on the run"
            process.flush(PATIENCE, [tracer.saver])


def _origin(root: Node) -> Origin:
    return root.recorded.origin or Origin()


def _runs(path: str, given: Node, chain: Chain) -> list[Node]:
    """The runs of the chain that are still there, oldest first. It raises if they don't tell all that has happened."""
    if not chain.runs():
        chain.add(path, *chain.find_recoveries(given.start_time))
    files = chain.runs()
    roots = [_checked(file) if os.path.exists(file) else None for file in files]
    if run_key(given) not in {run_key(root) for root in roots if root is not None}:
        if roots and roots[0] is None:  # the first run has been moved
            del files[0], roots[0]
        files, roots = [path, *files], [_checked(path), *roots]
    gone = "the run that it recovers" if roots[0] is not None and _origin(roots[0]).recovers else None
    for file, root in zip(files, roots, strict=True):
        if root is None:
            gone = file
        elif (recovers := _origin(root).recovers) is not None and recovers.is_caught_up:
            gone = None  # it has all that those before it knew of tools
    if gone:
        raise FinalRecoveryError(f"{path} can't be recovered: {gone} is gone, and may have run tools that no other has")
    return [root for root in roots if root is not None]


def _checked(path: str) -> Node:
    # Asked first: a run that dies while its file is being read may have gone on past what was read.
    was_live = is_live(first_record(path).run or Origin(), path)
    root = load(path)
    origin = _origin(root)
    if any(node.status == "running" for node in root.walk()):
        if was_live:
            raise FinalRecoveryError(f"{path} is still running, in process {origin.pid} on {origin.host}")
        if not origin.durable:
            logger.warning(
                "agentic: %s was killed without durable=True, so its last second is unknown: "
                "a tool that ran then will run again.",
                path,
            )
    if origin.lost:
        raise FinalRecoveryError(f"{path} lacks {origin.lost} of its calls, which may have been tools")
    return root
