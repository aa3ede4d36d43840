"""Turns the measures of an evaluation's cases into means, intervals and a verdict."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from agentic._eval import intervals
from agentic._eval.results import Case, Comparison, Measures, Trial
from agentic._replay.forked import untried_note

Pair = tuple[float, float]
"""One case's value before, and its mean after. Its repeats aren't independent, so they count as one."""
_ROUNDING = 1e-12  # a share of the values' size


def of_check(name: str, cases: Sequence[Case]) -> Comparison:
    """Compare one check, and note it in the cases that got worse. A missing value counts as the lowest seen."""
    measured = [case.before for case in cases if case.before is not None]
    measured += [trial.after for case in cases for trial in case.trials]
    seen = [value for value in (each.checks.get(name) for each in measured) if value is not None]
    if not seen:
        return Comparison(0)
    is_share = all(isinstance(value, bool) for value in seen)
    lowest = 0.0 if is_share else min(seen)

    pairs = []
    for case in cases:
        trials = [trial for trial in case.trials if trial.is_restored]
        if case.before is None or not trials:
            continue
        given = case.before.checks.get(name)
        before = lowest if given is None else float(given)
        after = fmean(_counted(trial, name, before, lowest) for trial in trials)
        if _difference(before, after) < 0:
            case.worse.append(name)
        pairs.append((before, after))
    return _comparison(pairs, is_share)


def _counted(trial: Trial, name: str, before: float, lowest: float) -> float:
    """Return the value with which a trial counts. Only one that went well can count as better than before."""
    given = trial.after.checks.get(name)
    after = lowest if given is None else float(given)
    return after if trial.outcome == "ok" else min(after, before)


def of_usage(read: Callable[[Measures], float | None], cases: Sequence[Case]) -> Comparison:
    """Compare the cost or the tokens. A run that ended early would look cheap, so only whole ones count."""
    pairs = []
    for case in cases:
        before = None if case.before is None else read(case.before)
        values = [read(trial.after) for trial in case.trials if trial.outcome == "ok"]
        known = [value for value in values if value is not None]
        if before is not None and known:
            pairs.append((before, fmean(known)))
    return _comparison(pairs, is_share=False)


def of_tool_calls(cases: Sequence[Case]) -> Comparison:
    """Compare the number of tool calls that differ from the saved run's, which is 0 before."""
    pairs = []
    for case in cases:
        counts = [trial.changed_tool_calls for trial in case.trials if trial.file is not None and trial.is_restored]
        if counts:
            pairs.append((0.0, fmean(counts)))
    return _comparison(pairs, is_share=False)


def _difference(before: float, after: float) -> float:
    return 0.0 if math.isclose(before, after, rel_tol=_ROUNDING) else after - before


def _comparison(pairs: Sequence[Pair], is_share: bool) -> Comparison:
    if not pairs:
        return Comparison(0)
    before = fmean(old for old, _ in pairs)
    after = fmean(new for _, new in pairs)
    differences = [_difference(old, new) for old, new in pairs]
    interval = intervals.for_shares(differences) if is_share else intervals.for_numbers(differences)
    return Comparison(len(pairs), before, after, _difference(before, after), interval, is_share)


def failures(checks: dict[str, Comparison], cases: Sequence[Case], tolerance: float) -> list[str]:
    """Return a sentence for each reason why the trials that were made don't pass."""
    limit = tolerance * (1 + 1e-9)  # 0.95 - 1 is a little less than -0.05
    found = []
    for name, check in checks.items():
        if check.difference is not None and check.difference < -limit:
            found.append(f"{name} is worse by {-check.difference:.4g}, and the tolerance is {tolerance:g}")
    trials = [trial for case in cases for trial in case.trials]
    restored = [trial for trial in trials if trial.is_restored]
    if 2 * len(restored) < len(trials):
        found.append(f"{len(trials) - len(restored):,} of {len(trials):,} runs can't be restored, which is over half")
    unjudged = sum(not trial.is_judged for trial in restored)
    if unjudged and (unjudged == len(restored) or unjudged / len(restored) > limit):
        found.append(f"{unjudged:,} of {len(restored):,} runs couldn't be judged")
    elif not any(trial.outcome == "ok" for trial in trials) and not all(map(_fails_as_before, cases)):
        found.append("no new run succeeded")
    return found


def _fails_as_before(case: Case) -> bool:
    """Whether each restored trial has ended with the class of error that ended the saved run."""
    before = case.before.error_type if case.before else ""
    return all(before and trial.after.error_type == before for trial in case.trials if trial.is_restored)


def caveats(cases: Sequence[Case]) -> list[str]:
    """Return a sentence for each thing that an evaluation didn't judge: left-out runs, and untried tools."""
    trials = [trial for case in cases for trial in case.trials]
    count = sum(not trial.is_restored for trial in trials)
    found = [f"the figures leave out {count:,} of {len(trials):,} runs, which can't be restored"] if count else []
    untried = sorted({name for trial in trials for name in trial.untried})
    return [*found, untried_note(untried)] if untried else found
