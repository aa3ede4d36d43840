"""Finds what a text assigns to a secret name: `password=x`, `"api_key": "x"`, `Authorization: Basic x`."""

import heapq
import re
from collections.abc import Iterator

from agentic._secrets import literals
from agentic._secrets.names import NAME_STEMS, Found, Secrecy, SecretNames, table
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work, steps_to_read

_NAME = r"(?:(?<![\w-])(?!(?<=\\)[nrt])|(?<=\\[nrt])|(?<=\\u0026))(?P<name>[\w-]{2,64})"
_CLOSING = r"""(?P<closing>\\{0,7}["'])?\]?"""
_ANNOTATION = r"(?:: [\w|\[\]., ]{1,40}(?= = ))?"
_SIGN = r"(?P<sign>[ \t]{0,32}(?:={1,3}>?|:[=-]?)[ \t]{0,32})"
_ASSIGNMENT = regex(_NAME + _CLOSING + _ANNOTATION + _SIGN, re.ASCII)
# The same from the right, with the character that may make the name an escape's end or a URL's parameter.
_BEFORE_SIGN = rb"""[ \t"'\]\\]{0,40}([\w-]{2,64}[\\?&;]?)"""
_NAMES_BACKWARDS = [(":", regex(b":" + _BEFORE_SIGN)), ("=", regex(b"=" + _BEFORE_SIGN))]
_QUERY_STARTS = ("?", "&", "&amp;", "\\u0026")
_FEW_NAMES = 8
_WORD_ALONE = regex(r"\w{1,64}(?=[,)}]*(?:\s|$)|,\")")
_NEEDS_ESCAPE = regex(r"[^\w.~-]")
_CONSTANTS = table("null None true false True False str string")
# No credential: as the words under `token` in a reply's log probabilities.
_TOO_SHORT = regex(r'''"(?:[^"\\]{0,7}| ?[A-Za-z][a-z]{0,8})"''')

CLUE = rf"""(?i-u:{NAME_STEMS}|sig)[A-Za-z0-9_-]*[ \t"'\]\\]*[:=]"""
"""See `sieve.py`. A URL's parameter may also be a signature."""


def find(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """Yield the secrets that the text assigns. Code, placeholders and prose aren't among them."""
    secret_names = _secret_names(text, names)
    if not secret_names:
        return
    previous_end = 0
    for match in _assignments(text, secret_names, work):
        work.spend(2 * LOOK if match["name"] in names else JUDGE, match.start())
        if match.start() < previous_end:
            continue
        in_query = text.endswith(_QUERY_STARTS, 0, match.start())
        secrecy = names.in_query(match["name"]) if in_query else names[match["name"]]
        if not secrecy or (secrecy < Secrecy.SURE and _TOO_SHORT.match(text, match.end())):
            continue
        if secrecy <= Secrecy.SURE and _is_plainly_none(match):
            continue
        work.spend(3 * JUDGE + steps_to_read(text, match.end()), match.start())
        region = literals.assigned(match, secrecy, in_query, work)
        if region:
            yield Found(*region, secrecy)
            previous_end = region[1]
            if _NEEDS_ESCAPE.search(text, *region):  # such a secret is followed in several spellings
                work.spend(4 * JUDGE, previous_end)


def _is_plainly_none(match: re.Match[str]) -> bool:
    """Whether the value is a constant or the name itself, as in `"password": null` or `password=password`."""
    value = _WORD_ALONE.match(match.string, match.end())
    return value is not None and (value[0] in _CONSTANTS or value[0] == match["name"])


def _secret_names(text: str, names: SecretNames) -> set[str]:
    """Return the secret names that stand before a sign, or enough to show that they are many.

    Most texts have none. Reading backwards from each sign shows that far sooner than trying every word.
    """
    backwards = bytearray(text, "utf-8", "replace")
    backwards.reverse()
    secret = set()
    for sign, pattern in _NAMES_BACKWARDS:
        if sign not in text:
            continue
        for found in set(pattern.findall(backwards)):
            name = found[::-1].decode()
            if name[0] in "\\?&;":
                name = _without_lead(name)
                secrecy = names.in_query(name)
            else:
                secrecy = names[name]
            if secrecy:
                secret.add(name)
                if len(secret) > _FEW_NAMES:
                    return secret
    return secret


def _without_lead(name: str) -> str:
    """Return a name less the escape or the URL's separator before it."""
    if name.startswith("\\u0026"):
        return name[6:]
    return name[2:] if name.startswith(("\\n", "\\r", "\\t")) else name[1:]


def _assignments(text: str, names: set[str], work: Work) -> Iterator[re.Match[str]]:
    """Yield in order the assignments to these names, and perhaps to others."""
    if len(names) > _FEW_NAMES:
        yield from _ASSIGNMENT.finditer(text)
        return
    for start in heapq.merge(*(_places(text, name) for name in names)):
        work.spend(2 * LOOK, start)
        match = _ASSIGNMENT.match(text, start)
        if match:
            yield match


def _places(text: str, name: str) -> Iterator[int]:
    start = text.find(name)
    while start >= 0:
        yield start
        start = text.find(name, start + len(name))
