"""Conditions on a run's session metadata, annotations and scores, such as `tenant=acme` and `helpful<0.5`."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentic._tree.labels import Label
from agentic_exporters.support.interruptions import suppress

_TERM = re.compile(r"(?P<name>[^=!<>]*)(?P<sign>[=!<>]+)(?P<text>.*)", re.DOTALL)
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {True: ("true",), False: ("false",), None: ("null", "none")}
_SYNTAX = "write it like tenant=acme or 'helpful<0.5', with =, !=, <, <=, > or >=. A shell needs quotes around < and >"
_SPACED_SIGN = re.compile(r'(?P<quoted>"[^"]*")|(?<!\s)\s*(?P<sign>[=!<>]+)\s*')
_WORD = re.compile(r"""'(?P<whole>[^']*)'(?!\S)|(?:"[^"]*"|\S)+""")


@dataclass(frozen=True)
class Term:
    """One condition of `--where`: a name, a sign and a value. `number` is the value's `text` as a number, or None."""

    name: str
    sign: str
    text: str
    number: float | None

    def holds(self, values: Sequence[Label]) -> bool:
        """Whether the condition holds for a run that has these values under the name.

        One matching value is enough, except that `!=` needs all of them to differ. With no values, nothing holds.
        """
        if self.sign in _COMPARISONS:
            compare = _COMPARISONS[self.sign]
            numbers = (number_in(value) if isinstance(value, str) else value for value in values)  # a Decimal is a text
            return any(number is not None and compare(number, self.number or 0) for number in numbers)
        is_among = any(map(self._equals, values))
        if self.sign == "=":
            return is_among
        return bool(values) and not is_among

    def _equals(self, value: Label) -> bool:
        if isinstance(value, str):
            return value == self.text
        if (value is None or isinstance(value, bool)) and self.text.lower() in _WORDS[value]:
            return True
        return value is not None and value == self.number


def parse_term(written: str) -> Term:
    """Parse a condition such as `tenant=acme`. A malformed one raises `ValueError`, with a message for the user."""
    match = _TERM.fullmatch(written)
    if match is None or not match["name"].strip() or match["sign"] not in ("=", "==", "!=", *_COMPARISONS):
        raise ValueError(f"{written!r} is no condition: {_SYNTAX}")
    sign = match["sign"].replace("==", "=")
    text = match["text"].strip()
    number = number_in(text)
    if number is None and sign in _COMPARISONS:
        raise ValueError(f"{written!r} is no condition: {sign} compares numbers such as 0.5, and {text!r} is none")
    return Term(match["name"].strip(), sign, text, number)


def parse_terms(written: str) -> list[Term]:
    """Parse conditions that have spaces between them, such as `tenant="Acme Ltd" helpful < 0.5`."""
    if written.count('"') % 2:
        raise ValueError(f"{written!r} lacks a closing quotation mark")
    tight = _SPACED_SIGN.sub(lambda match: match["quoted"] or match["sign"], written)
    words = [match["whole"] or match[0] for match in _WORD.finditer(tight)]
    return [parse_term(word.replace('"', "")) for word in words if word.lower() != "and"]


def number_in(text: str) -> float | None:
    """Return the finite number that a text spells, or None."""
    with suppress(ValueError):
        return int(text)  # a float would round a long id
    with suppress(ValueError):
        number = float(text)
        return number if math.isfinite(number) else None
    return None
