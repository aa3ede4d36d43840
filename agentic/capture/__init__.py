"""The one door for the application's values: they come out as bounded, redacted JSON text."""

from .bounds import cut_text, fit, one_line
from .names import MARK
from .redactor import Redactor, Rules
from .snapshot import Camera, Yields, decode, encode
from .walk import Limits

__all__ = [
    "MARK", "Camera", "Limits", "Redactor", "Rules", "Yields", "cut_text", "decode", "encode", "fit",
    "one_line",
]  # fmt: skip
