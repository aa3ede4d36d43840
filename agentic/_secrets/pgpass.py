"""Finds the passwords in the lines of PostgreSQL's `.pgpass`, which have no name: `host:5432:database:user:x`."""

import re
from collections.abc import Iterator

from agentic._secrets import heuristics
from agentic._secrets.names import Found, Secrecy
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, Work

_PORTS = ("5432", "5433", "6432", "6543", "*")  # PostgreSQL's, its poolers', and any
CLUE = f":(?:{'|'.join(map(re.escape, _PORTS))}):"
"""See `sieve.py`."""
_PASSWORD = r"""(?P<password>(?:[^\s:"'\\\x00]|\\[:\\]|["'](?=\w)){1,256})(?![^\s"'\\\x00])"""
_FROM_PORT = regex(CLUE + r"[\w.*-]{1,63}:[\w.@*-]{1,128}:" + _PASSWORD)
_HOST_BEFORE = regex(r"""(?:\A|[\s"'\x00]|\\n)\+?(?:\*|[\w./-]{1,253})\Z""")  # a diff adds the plus


def find(text: str, work: Work) -> Iterator[Found]:
    """Yield the password of each such line."""
    for line in _FROM_PORT.finditer(text):
        work.spend(4 * JUDGE, line.start())
        has_host = _HOST_BEFORE.search(text[max(line.start() - 256, 0) : line.start()])
        password = line["password"]
        if has_host and password not in ("*", "password") and heuristics.is_secret(password, Secrecy.SURE):
            yield Found(*line.span("password"), Secrecy.SURE)
