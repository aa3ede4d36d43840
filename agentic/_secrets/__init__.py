"""Finds and masks secrets in names and text. It knows nothing of values or calls."""

from .names import CUT, MARK, SecretNames
from .redactor import Redactor
from .rules import Rules, encodable

__all__ = ["CUT", "MARK", "Redactor", "Rules", "SecretNames", "encodable"]
