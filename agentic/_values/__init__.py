"""Turns the application's values into bounded, masked JSON text. No other package reads those values."""

from .bounds import cut_text, escape_unsafe, fit, items_mark, one_line, shorten
from .folding import MIN_PART
from .forms import Fidelity, Form
from .parts import Count, LoadError, Path, Repeat
from .readers import Readers
from .references import References
from .snapshot import EMPTY_OBJECT, NULL, GrowingList, Snapshot, ValueStore
from .snapshotter import Snapshotter, Yields, decode, encode
from .walk import Limits, Walk

__all__ = [
    "EMPTY_OBJECT",
    "MIN_PART",
    "NULL",
    "Count",
    "Fidelity",
    "Form",
    "GrowingList",
    "Limits",
    "LoadError",
    "Path",
    "Readers",
    "References",
    "Repeat",
    "Snapshot",
    "Snapshotter",
    "ValueStore",
    "Walk",
    "Yields",
    "cut_text",
    "decode",
    "encode",
    "escape_unsafe",
    "fit",
    "items_mark",
    "one_line",
    "shorten",
]
