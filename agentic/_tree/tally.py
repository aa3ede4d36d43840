"""The saved form of a run's figures. `figures.py` works them out."""

import msgspec

from agentic._tree.usage import Usage


class Tally(msgspec.Struct, omit_defaults=True, gc=False):
    """The totals of one function or one model in one run."""

    calls: int = 0
    errors: int = 0  # the calls that failed, wherever the error began
    durations_ms: list[float] = []  # of the calls that have ended
    children_ms: float = 0.0  # the part of those durations during which a child was running
    usage: Usage | None = None  # without that of the children


class Breakdown(msgspec.Struct, omit_defaults=True, gc=False):
    """A run's totals by the name of each function, and by the name of each model."""

    functions: dict[str, Tally] = {}
    models: dict[str, Tally] = {}


class Figures(msgspec.Struct, omit_defaults=True, gc=False):
    """What a listing shows of a run, beyond what the root's own record says."""

    errors: int = 0  # each error counts once, in the call or the model call where it began
    late_end: float = 0.0  # when the last call ended, if that was after the root
    breakdown: Breakdown | None = None
