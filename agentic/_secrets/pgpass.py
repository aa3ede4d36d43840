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
# The host, and the line's number and the file's name that grep adds.
_LEAD_BACKWARDS = regex(r"(?P<host>[\w./*-]*)(?::\d+)?(?::[\w./-]+)?(?P<opener>.?)")
_MAX_LEAD = 512


def find(text: str, work: Work) -> Iterator[Found]:
    """Yield the password of each such line."""
    for line in _FROM_PORT.finditer(text):
        work.spend(4 * JUDGE, line.start())
        lead = _LEAD_BACKWARDS.match(text[max(line.start() - _MAX_LEAD, 0) : line.start()][::-1])
        assert lead is not None
        password = line["password"]
        if lead["opener"] == "`":
            password = password.rsplit("`", 1)[0].rstrip("`")
        if password in ("*", "password") or _is_other_row(lead, line[0], password):
            continue
        if heuristics.is_secret(password, Secrecy.SURE):
            yield Found(line.start("password"), line.start("password") + len(password), Secrecy.SURE)


def _is_other_row(lead: re.Match[str], from_port: str, password: str) -> bool:
    """Whether fields with colons between them only resemble such a line."""
    host = lead["host"][::-1]
    is_any_port = from_port.startswith(":*:")
    if not host or lead["opener"] == ":":  # as in an ARN or an IPv6 address
        return is_any_port or not heuristics.is_credential(password)
    # A cache's key or a permission has words around one wildcard: `user:*:read:docs:all`.
    is_pattern = is_any_port and from_port.count("*") == 1 and host.isalpha() and host != "localhost"
    return is_pattern and password.isalpha() and not heuristics.is_random(password)
