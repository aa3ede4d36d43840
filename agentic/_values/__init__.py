"""The one door for the application's values: they come out as bounded, redacted JSON text."""

from .bounds import cut_text, escape_unsafe, fit, items_mark, one_line, shorten
from .forms import Fidelity, Form
from .readers import Readers
from .snapshotter import Snapshotter, Yields, decode, encode
from .walk import Limits, Walk

__all__ = [
    "Fidelity",
    "Form",
    "Limits",
    "Readers",
    "Snapshotter",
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
