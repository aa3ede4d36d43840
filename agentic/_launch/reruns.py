"""Opens the replay, recovery or fork in the process that takes it, and keeps the other processes from doing harm."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NoReturn

from agentic import testing
from agentic._launch.flags import with_flags
from agentic._launch.plan import Rerun
from agentic._replay.blocks import forking
from agentic._replay.errors import RecoveryError, ReplayError
from agentic._replay.fork_options import ForkOptions
from agentic._replay.forked import Forked, untried_note
from agentic._replay.recover import recover
from agentic._replay.replay import Tools
from agentic._replay.saved_root import root_supplied
from agentic._replay.stubs import returning
from agentic._runtime.intercept import Interceptor, ModelRequest, RecordedAnswer, UnrecordedRequest
from agentic._tracing.run import Run
from agentic._tracing.waiting import Waiting
from agentic._tree.node import Node
from agentic._values.errors import members_of
from agentic.context import load

_TRACER_FRAME = True
_MAX_LISTED = 5
_MAX_WRAPPERS = 10


def open_block(rerun: Rerun, blocks: ExitStack) -> Forked | None:
    """Open the rerun, which lasts until `blocks` is closed. Return a fork's result."""
    with root_supplied():
        return blocks.enter_context(_block_for(rerun))


def _block_for(rerun: Rerun) -> AbstractContextManager[Forked | None]:
    """Return the `with` block that the flags stand for."""
    if rerun.mode == "recover":
        return recover(rerun.file, rerun.rerun, rerun.ignore, rerun.results)
    if rerun.mode == "fork":
        stubs = {name: returning(result) for name, result in rerun.stubs.items()}
        return forking(load(rerun.file), ForkOptions(rerun.at, rerun.live, stubs, rerun.ignore))
    tools: Tools = rerun.tools or "recorded"
    if rerun.tools == ["recorded"]:
        tools = "recorded"
    elif rerun.tools == ["live"]:
        tools = "live"
    return testing.replay(rerun.file, tools, rerun.ignore, rerun.partial, rerun.rerun)


def describe_fork(forked: Forked, has_succeeded: bool) -> list[str]:
    """Return the lines that say how a fork has ended, where it differs from the saved run, and what it didn't try."""
    lines = _outcome_lines(forked, has_succeeded)
    return [*lines, with_flags(untried_note(forked.untried))] if forked.untried else lines


def _outcome_lines(forked: Forked, has_succeeded: bool) -> list[str]:
    outcome = "the fork succeeded" if has_succeeded else "the fork stopped"
    if not forked.divergences:
        return [f"{outcome}, and made the same calls as the saved run"]
    listed = [f"  {divergence}" for divergence in forked.divergences[:_MAX_LISTED]]
    more = len(forked.divergences) - len(listed)
    if more:
        listed.append(f"  and {more:,} more")
    return [f"{outcome}, and differs from the saved run at these calls:", *listed]


def stop_behind(error: BaseException) -> BaseException | None:
    """Return the error by which a rerun has stopped the program, if `error` is that or only wraps it."""
    for _ in range(_MAX_WRAPPERS):
        if isinstance(error, RecoveryError | ReplayError):
            return error
        members = members_of(error)
        if members:
            stops = [stop_behind(member) for member in members]
            return None if None in stops else stops[0]
        if error.__cause__ is None:
            break
        error = error.__cause__
    return None


class Bystander(Interceptor):
    """The interceptor of a process that runs beside a rerun. No record has its calls, so it refuses them.

    Args:
        rerun: the rerun that another process is to take.
        name: this process's script.
        on_stop: it is given the message of each refusal.
    """

    def __init__(self, rerun: Rerun, name: str, on_stop: Callable[[str], None]) -> None:
        self._rerun = rerun
        self._name = name
        self._on_stop = on_stop

    def _stop(self, action: str) -> NoReturn:
        rerun = self._rerun
        flag = "--live" if rerun.mode == "fork" else "--rerun"
        message = (
            f"{self._name} is about to {action}, but no record can answer this process: the saved run is "
            f"{rerun.root_name}, in one process. If {self._name} is safe to repeat, pass {flag} {self._name}"
        )
        self._on_stop(message)
        raise RecoveryError(message) if rerun.mode == "recover" else ReplayError(message)

    def stand_in(
        self, node: Node, fn: Callable[..., Any], is_async: bool, is_ambiguous: bool
    ) -> Waiting[Callable[..., Any] | None]:
        yield from ()
        if node.live.is_tool and not self._rerun.lets_run(node.name):
            self._stop(f"run the tool {node.name}")
        return None

    def answer(self, question: ModelRequest, is_ambiguous: bool) -> Waiting[RecordedAnswer | None]:
        yield from ()
        self._stop("ask a model")

    def allow(self, request: UnrecordedRequest) -> None:
        self._stop(f"send {request.method} {request.path}")

    def run_begins(self, run: Run, name: str) -> None:
        """Do nothing: a run may begin."""

    def knows_as_tool(self, node: Node) -> bool:
        return False

    def allow_stray_tool(self, node: Node) -> None:
        """Do nothing: `stand_in` sees the calls of every thread."""

    def allow_other_process(self, caller: Node | None, function: str) -> None:
        """Do nothing: the other process refuses its own calls."""
