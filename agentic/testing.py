"""For tests of an agent: `capture()` its runs, `replay()` one, and try a change with `fork()` or `evaluate()`."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta

from opentelemetry.sdk.trace import ReadableSpan

from agentic import _checks as check
from agentic._eval.results import EvalError, Evaluation
from agentic._replay.blocks import forking, intercepted
from agentic._replay.comparison import Comparer, Ignored
from agentic._replay.errors import ReplayError
from agentic._replay.fork_options import ForkOptions, Stubs
from agentic._replay.forked import Divergence, Forked, untried_note
from agentic._replay.replay import Replay, Tools, checked_tools
from agentic._replay.saved_root import below_root_like
from agentic._tracing.tracer import tracer
from agentic.context import Context, load
from agentic_exporters.support.process import PATIENCE, process

__all__ = [
    "Captured",
    "Divergence",
    "EvalError",
    "Evaluation",
    "Forked",
    "ReplayError",
    "capture",
    "evaluate",
    "fork",
    "replay",
]


@dataclass
class Captured:
    """The runs and the spans that have ended inside `capture()`, in order of ending."""

    runs: list[Context] = field(default_factory=list)
    spans: list[ReadableSpan] = field(default_factory=list)


@contextmanager
def capture() -> Iterator[Captured]:
    """Collect the runs that start inside, on any thread, and their spans. Nothing is written or sent.

    Whatever `configure()` changes inside is undone at the end.
    """
    got = Captured()
    with tracer.capture(got.runs.append, got.spans.append):
        yield got


@contextmanager
def replay(
    path: str | os.PathLike[str],
    tools: Tools = "recorded",
    ignore: Ignored = (),
    partial: bool = False,
    rerun: Sequence[str] = (),
) -> Iterator[None]:
    """Answer an agent's model calls and tools from a saved run. No request reaches a model, and no tool runs.

    A call that differs from the recorded one raises `ReplayError`. If the agent catches that, it is raised again at
    the end of the block. So is an error for the recorded calls that weren't made.

    Args:
        path: the run's `.jsonl`.
        tools: with "recorded", tools give their recorded result or error. "live" runs them all. A list of names
            answers those functions, of any kind, and runs the others.
        ignore: names of arguments and attributes, and regular expressions, for what changes by itself.
        partial: the block may make fewer calls than the run has.
        rerun: the tools that may really run: where the record can't answer them, or has model calls inside them.
    """
    tools = checked_tools(tools)
    saved = load(path)
    active = Replay(saved, tools, Comparer(ignore), check.names("rerun", rerun), check.flag("partial", partial))
    with intercepted(active), below_root_like(saved):
        yield
    active.finish()
    if active.mismatch is not None:
        raise active.mismatch
    active.warn()


@contextmanager
def fork(
    path: str | os.PathLike[str],
    at: str | None = None,
    live: Sequence[str] = (),
    stubs: Stubs | None = None,
    ignore: Ignored = (),
) -> Iterator[Forked]:
    """Try a change on a saved run: call its root again inside this block. No tool runs unless `live` names it.

    A model call that matches the record is answered from it, and any other asks the real model. A tool call that the
    record has gets its recorded result, and any other raises `ReplayError`. If the agent catches that, it is raised
    again at the end of the block. The block gives a `Forked`, with the new runs and where they diverged.

    Args:
        path: the run's `.jsonl`.
        at: the path of a saved call, such as "support/answer_0". From its start on, the real model is always asked.
        live: the tools that may really run: where the record can't answer them, or has model calls inside them.
        stubs: by a tool's name, a function to call in its place where the record can't answer it.
        ignore: names of arguments and attributes, and regular expressions, for what changes by itself.
    """
    options = ForkOptions(at, live, stubs, ignore)
    process.flush(PATIENCE, [tracer.saver])  # the run may have only just ended, in this process
    saved = load(path)
    with forking(saved, options) as forked, below_root_like(saved):
        try:
            yield forked
        finally:  # a fork that fails as the saved run did may owe that to the same tools
            if forked.untried:
                warnings.warn(f"agentic: {untried_note(forked.untried)}", stacklevel=3)


def evaluate(
    call: Callable[..., object],
    checks: Iterable[Callable[[Context], object]] | Mapping[str, Callable[[Context], object]] = (),
    runs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    *,
    status: str | Sequence[str] = (),
    errors: bool = False,
    name: str | None = None,
    session: str | None = None,
    user: str | None = None,
    where: str | Sequence[str] = (),
    since: timedelta | None = None,
    older_than: timedelta | None = None,
    limit: int | None = None,
    tolerance: float = 0.0,
    repeat: int = 1,
    jobs: int = 1,
    max_cost: float | None = None,
    at: str | None = None,
    live: Sequence[str] = (),
    stubs: Stubs | None = None,
    ignore: Ignored = (),
) -> Evaluation:
    """Try a change on many saved runs: `fork()` each with its own arguments, and compare the new runs with the old.

    It raises `EvalError` if there is no such run. After Ctrl-C it returns what was done, which hasn't passed.
    The arguments from `status` to `limit` are the filters of `agentic ls`, and the last four are those of `fork()`.

    Args:
        call: the function whose runs were saved. It may be async, or a generator.
        checks: each takes a run, and gives a bool or a number, where higher is better.
        runs: files and folders of saved runs. By default, the log folder.
        tolerance: by how much the mean of a check may fall.
        repeat: how often each saved run is tried.
        jobs: how many are tried at a time.
        max_cost: in US dollars, for the new runs and the checks together.
    """
    # Imported here, as a program that only replays or forks needn't wait for them.
    from agentic._eval.compare import caveats
    from agentic._eval.evaluator import Evaluator, Options
    from agentic._eval.source import filter_of, source_of

    options = Options(ForkOptions(at, live, stubs, ignore), tolerance, repeat, jobs, max_cost)
    wanted = filter_of(status, errors, name, session, user, where, since, older_than)
    process.flush(PATIENCE, [tracer.saver])  # the runs may have only just ended, in this process
    evaluator = Evaluator(call, checks, source_of(runs, wanted, limit), options)
    for note in evaluator.notes():
        warnings.warn(f"agentic: {note}", stacklevel=2)
    evaluation = evaluator.run()
    if evaluation.passed:
        for note in caveats(evaluation.cases):
            warnings.warn(f"agentic: {note}", stacklevel=2)
    return evaluation
