"""The one door for the application's values: they come out as bounded, redacted JSON text."""

from agentic._snapshot.bounds import cut_text, fit, one_line
from agentic._snapshot.names import MARK
from agentic._snapshot.redactor import Redactor, Rules
from agentic._snapshot.snapshotter import Camera, Yields, decode, encode
from agentic._snapshot.walk import Limits

__all__ = [
    "MARK", "Camera", "Limits", "Redactor", "Rules", "Yields", "cut_text", "decode", "encode", "fit",
    "one_line",
]  # fmt: skip
