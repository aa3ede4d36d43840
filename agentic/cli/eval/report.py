"""What `agentic eval` prints: its plan, its report, and the data of `--json`."""

import dataclasses
import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

from agentic._analysis.stats import spending_of
from agentic._eval.compare import caveats
from agentic._eval.evaluator import Evaluator
from agentic._eval.results import Case, Comparison, Evaluation, Outcome, Trial
from agentic._launch.flags import with_flags
from agentic._render.outline import plain
from agentic._render.units import dollars
from agentic.cli.terminal import style, table

_HEADER = ("", "BEFORE", "AFTER", "CHANGE", "95% INTERVAL", "CASES")
_MAX_TEXT = 600
_MAX_PATH = 4096
Format = Callable[[float, str], str]
"""Writes a number. The second argument is "+" if it is to have a sign, and otherwise empty."""


def plan(evaluator: Evaluator, repeat: int) -> str:
    """Return the sentence that says how many runs will be made, and what the saved ones cost."""
    usage = evaluator.picked.usage
    runs = f"{evaluator.trial_count:,} run{'' if evaluator.trial_count == 1 else 's'} of {evaluator.subject.name}"
    took = f"{dollars(usage)} and {usage.total_tokens:,} tokens"
    if repeat == 1:
        return f"Making {runs}. The saved runs took {took}."
    return f"Making {runs}, {repeat} for each saved run. The saved runs took {took}, so expect {repeat} times that."


def lines(evaluation: Evaluation) -> Iterator[str]:
    """Yield the report: the figures, the cases that need a look, and the verdict."""
    rows = [_row(name, each, _share if each.is_share else _number) for name, each in evaluation.checks.items()]
    rows.append(_row("cost", evaluation.cost, _dollars))
    rows.append(_row("tokens", evaluation.tokens, _number))
    rows.append(_row("changed tool calls", evaluation.changed_tool_calls, _number))
    yield from table(_HEADER, rows, 0, ["CASES"])

    worse = [case for case in evaluation.cases if case.worse and not any(map(_counts_as_lowest, case.trials))]
    listed = {case.file for case in worse}
    others = [case for case in evaluation.cases if case.file not in listed]
    others = [case for case in others if any(trial.outcome != "ok" for trial in case.trials)]
    for title, cases in (("Got worse", worse), ("Crashed as before, or couldn't be judged", others)):
        if cases:
            yield ""
            yield style(f"{title} ({len(cases):,}):", bold=True)
            for case in cases:
                yield from _case_lines(case)

    yield ""
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in _counts(evaluation).items() if count)
    yield f"Runs: {counts or 'none'}. Paid: {dollars(evaluation.paid)} for {evaluation.paid.total_tokens:,} tokens."
    yield f"To browse the new runs: {_command('ui', '--dir', evaluation.folder)}"
    if evaluation.passed:
        note = plain(with_flags(", and ".join(caveats(evaluation.cases))), _MAX_TEXT)
        yield style(f"Passed, but {note}.", fg="yellow") if note else style("Passed.", fg="green")
    for failure in evaluation.failures:
        yield style(f"Failed: {plain(failure, _MAX_TEXT)}.", fg="red")


def _counts_as_lowest(trial: Trial) -> bool:
    return trial.is_restored and not trial.is_judged


def _counts(evaluation: Evaluation) -> dict[str, int]:
    found: Counter[str] = Counter(trial.outcome for case in evaluation.cases for trial in case.trials)
    return {outcome: found[outcome] for outcome in get_args(Outcome)}


def _share(value: float, sign: str) -> str:
    return f"{value:{sign}.1%}"


def _number(value: float, sign: str) -> str:
    return f"{value:{sign},.0f}" if abs(value) >= 1000 else f"{value:{sign}.3g}"


def _dollars(value: float, sign: str) -> str:
    return f"{'-' if value < 0 else sign}${abs(value):.{4 if abs(value) >= 0.01 or not value else 6}f}"


def _row(name: str, comparison: Comparison, write: Format) -> list[str]:
    if comparison.before is None or comparison.after is None or comparison.difference is None:
        return [plain(name, 60), "-", "-", "-", "-", "0"]
    interval = comparison.interval
    return [
        plain(name, 60),
        write(comparison.before, ""),
        write(comparison.after, ""),
        write(comparison.difference, "+"),
        "-" if interval is None else f"{write(interval[0], '+')} to {write(interval[1], '+')}",
        f"{comparison.cases:,}",
    ]


def _worst(case: Case) -> Trial | None:
    """Return the trial of a case that most needs a look."""

    def rank(trial: Trial) -> tuple[bool, bool, bool, list[float]]:
        values = [trial.after.checks.get(name) or 0 for name in case.worse]
        return bool(case.worse) and not trial.is_restored, trial.is_judged, trial.outcome == "ok", values

    return min(case.trials, key=rank, default=None)


def _case_lines(case: Case) -> Iterator[str]:
    trial = _worst(case)
    if trial is None:
        return
    notes = []
    if trial.is_judged and case.before is not None:
        notes = [f"{name} {case.before.checks.get(name)} -> {trial.after.checks.get(name)}" for name in case.worse]
    if trial.changed_tool_calls:
        notes.append(f"changed tool calls: {trial.changed_tool_calls}")
    if trial.outcome != "ok":
        notes.append(f"{trial.outcome}: {with_flags(trial.problem)}")
    yield f"  {case.trace_id[:8] or '-'}  {plain('; '.join(notes), _MAX_TEXT)}"
    yield f"    {_command('show', case.file) if trial.file is None else _command('diff', case.file, trial.file)}"


def _command(name: str, *arguments: str) -> str:
    """Return a command to paste into a shell in this folder. Each argument is a path or a flag."""
    here = os.path.join(os.getcwd(), "")
    words = [each if each.startswith(f"{here}-") else each.removeprefix(here) for each in arguments]
    quoted = subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
    return plain(f"agentic {name} {quoted}", 3 * _MAX_PATH)


def data(evaluation: Evaluation) -> dict[str, object]:
    """Return what `--json` prints."""
    return {
        "passed": evaluation.passed,
        **dataclasses.asdict(evaluation),
        "paid": spending_of(evaluation.paid),
        "outcomes": _counts(evaluation),
    }
