"""95% confidence intervals for the mean of paired differences. Each case gives one difference."""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Sequence

Interval = tuple[float, float]
_LEVEL = 0.95
_Z = statistics.NormalDist().inv_cdf((1 + _LEVEL) / 2)


def for_shares(differences: Sequence[float]) -> Interval:
    """Return Bonett and Price's interval, for a check that gives a bool. Each difference is from -1 to 1.

    It adds one case that got better and one that got worse, so it isn't too narrow where few cases have changed.
    """
    padded = [*differences, 1.0, -1.0]
    mean = statistics.fmean(padded)
    margin = _Z * math.sqrt(_squares(padded, mean)) / len(padded)
    return max(mean - margin, -1.0), min(mean + margin, 1.0)


def for_numbers(differences: Sequence[float]) -> Interval | None:
    """Return Student's interval. None if the differences can't show a spread: there is one, or all are 0.

    If half of them are equal, their spread says too little of the rest. Two are then added, as for a bool: the
    largest difference, with each sign.
    """
    largest = max(map(abs, differences), default=0.0)
    if len(differences) < 2 or largest == 0:
        return None
    most_equal = max(Counter(differences).values())
    values = list(differences)
    if most_equal > 1 and 2 * most_equal >= len(differences):
        values += [largest, -largest]
    mean = statistics.fmean(values)
    degrees = len(values) - 1
    margin = t_quantile(degrees) * math.sqrt(_squares(values, mean) / degrees / len(values))
    return mean - margin, mean + margin


def _squares(values: Sequence[float], mean: float) -> float:
    return math.fsum((value - mean) * (value - mean) for value in values)


@functools.lru_cache(64)
def t_quantile(degrees: int) -> float:
    """Return the t for which Student's distribution has 95% between -t and t."""
    low = 0.0
    high = math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        if _central_share(angle, degrees) < _LEVEL:
            low = angle
        else:
            high = angle
    return math.sqrt(degrees) * math.tan(low)


def _central_share(angle: float, degrees: int) -> float:
    """Return the share of Student's distribution within ±√degrees·tan(angle). For whole degrees it is a finite sum."""
    is_odd = degrees % 2
    cosine = math.cos(angle)
    term = cosine if is_odd else 1.0
    total = 0.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    share = math.sin(angle) * total
    return (angle + share) * 2 / math.pi if is_odd else share
