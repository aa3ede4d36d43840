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
# The host, and at most the line's number and the file's name that grep adds. A longer row is an ARN or an IPv6 address.
_HOST_BACKWARDS = regex(r"(?P<host>[\w./*-]+)(?::\d+)?(?::[\w./-]+)?(?![\w./*:-])")
_MAX_LEAD = 512


def find(text: str, work: Work) -> Iterator[Found]:
    """Yield the password of each such line."""
    for line in _FROM_PORT.finditer(text):
        work.spend(4 * JUDGE, line.start())
        backwards = text[max(line.start() - _MAX_LEAD, 0) : line.start()][::-1]
        lead = _HOST_BACKWARDS.match(backwards)
        if not lead:
            continue
        password = line["password"]
        if backwards.startswith("`", lead.end()):
            password = password.rsplit("`", 1)[0]
        if password in ("*", "password") or _is_key_pattern(lead["host"][::-1], line[0], password):
            continue
        if heuristics.is_secret(password, Secrecy.SURE):
            yield Found(line.start("password"), line.start("password") + len(password), Secrecy.SURE)


def _is_key_pattern(host: str, rest: str, password: str) -> bool:
    """Whether a row is only words around one wildcard, as a cache's key or a permission is: `user:*:read:docs:all`."""
    has_one_wildcard = rest.startswith(":*:") and rest.count("*") == 1
    is_host = host == "localhost" or not host.isalpha()
    return has_one_wildcard and not is_host and password.isalpha() and not heuristics.is_random(password)
