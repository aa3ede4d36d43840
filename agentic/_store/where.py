"""Conditions on a run's session metadata, annotations and scores, such as `tenant=acme` and `helpful<0.5`."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentic._tree.labels import Label
from agentic_exporters.support.interruptions import suppress

_TERM = re.compile(r"(?P<name>[^=!<>]*)(?P<sign>[=!<>]+)(?P<text>.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORDS = {True: ("true",), False: ("false",), None: ("null", "none")}
_HOW = "write it like tenant=acme or 'helpful<0.5', with =, !=, <, <=, > or >=. A shell needs quotes around < and >"


@dataclass(frozen=True)
class Term:
    """One condition. `number` is its `text` as a number, if that is one."""

    name: str
    sign: str
    text: str
    number: float | None

    def holds(self, values: Sequence[Label]) -> bool:
        """For a run with these values under the name. One is enough, but for `!=`; a run with none never matches."""
        if self.sign in _ORDERS:
            compare = _ORDERS[self.sign]
            numbers = (_number(value) if isinstance(value, str) else value for value in values)  # a Decimal is a text
            return any(number is not None and compare(number, self.number or 0) for number in numbers)
        is_among = any(map(self._equals, values))
        return is_among if self.sign == "=" else bool(values) and not is_among

    def _equals(self, value: Label) -> bool:
        if isinstance(value, str):
            return value == self.text
        if (value is None or isinstance(value, bool)) and self.text.lower() in _WORDS[value]:
            return True
        return value is not None and value == self.number


def parse_term(written: str) -> Term:
    """Raises `ValueError`, with a message for the person who wrote it."""
    match = _TERM.fullmatch(written)
    if match is None or not match["name"].strip() or match["sign"] not in ("=", "==", "!=", *_ORDERS):
        raise ValueError(f"{written!r} is no condition: {_HOW}")
    sign, text = match["sign"].replace("==", "="), match["text"].strip()
    if (number := _number(text)) is None and sign in _ORDERS:
        raise ValueError(f"{written!r} is no condition: {sign} compares numbers such as 0.5, and {text!r} is none")
    return Term(match["name"].strip(), sign, text, number)


def _number(text: str) -> float | None:
    with suppress(ValueError):
        return int(text)  # a float would round a long id
    with suppress(ValueError):
        return number if math.isfinite(number := float(text)) else None
    return None
