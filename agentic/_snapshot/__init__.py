"""The one door for the application's values: they come out as bounded, redacted JSON text."""

from .bounds import CUT, cut_text, escape_unsafe, fit, items_mark, one_line, shorten
from .forms import Fidelity, Form
from .names import MARK, SecretNames
from .readers import Readers
from .redactor import Redactor
from .rules import Rules, encodable
from .snapshotter import Snapshotter, Yields, decode, encode
from .walk import Limits, Walk

__all__ = [
    "CUT", "MARK", "Fidelity", "Form", "Limits", "Readers", "Redactor", "Rules", "SecretNames", "Snapshotter", "Walk",
    "Yields", "cut_text", "decode", "encodable", "encode", "escape_unsafe", "fit", "items_mark", "one_line", "shorten",
]  # fmt: skip
