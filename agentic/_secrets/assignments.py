"""What a text assigns to a secret name: `password=x`, `"api_key": "x"`, `Authorization: Basic x`."""

import heapq
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from agentic._secrets import literals
from agentic._secrets.names import Secrecy, SecretNames, table
from agentic._secrets.work import JUDGE, LOOK, Work, steps_to_read

_NAME = r"(?:(?<![\w-])(?!(?<=\\)[nrt])|(?<=\\[nrt])|(?<=\\u0026))(?P<name>[\w-]{2,64})"
_CLOSING = r"""(?P<closing>\\{0,7}["'])?\]?"""
_ANNOTATION = r"(?:: [\w|\[\]., ]{1,40}(?= = ))?"
_SIGN = r"(?P<sign>[ \t]{0,32}(?:={1,3}>?|:[=-]?)[ \t]{0,32})"
_ASSIGNMENT = re.compile(_NAME + _CLOSING + _ANNOTATION + _SIGN, re.ASCII)
# The same from the right, with the character that may make the name an escape's end or a URL's parameter.
_BEFORE_SIGN = rb"""[ \t"'\]\\]{0,40}([\w-]{2,64}[\\?&;]?)"""
_NAMES_BACKWARDS = [(":", re.compile(b":" + _BEFORE_SIGN)), ("=", re.compile(b"=" + _BEFORE_SIGN))]
_QUERY_STARTS = ("?", "&", "&amp;", "\\u0026")
_FEW_NAMES = 8
_WORD_ALONE = re.compile(r"\w{1,64}(?=[,)}]*(?:\s|$)|,\")")
_CONSTANTS = table("null None true false True False str string")
# No credential: as the words under `token` in a reply's log probabilities.
_TOO_SHORT = re.compile(r'''"(?:[^"\\]{0,7}| ?[A-Za-z][a-z]{0,8})"''')


class Found(NamedTuple):
    """Where a secret stands in a text, and how secret the name is that gave it away."""

    start: int
    end: int
    secrecy: Secrecy


def find(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """The secrets that the text assigns. Code, placeholders and prose aren't among them."""
    if not (secret_names := _secret_names(text, names, work)):
        return
    done = 0
    for match in _assignments(text, secret_names, work):
        work.spend(LOOK, match.start())
        if match.start() < done:
            continue
        in_query = text.endswith(_QUERY_STARTS, 0, match.start())
        secrecy = names.in_query(match["name"]) if in_query else names[match["name"]]
        if not secrecy or (secrecy < Secrecy.SURE and _TOO_SHORT.match(text, match.end())):
            continue
        if secrecy <= Secrecy.SURE and _is_plainly_none(match):
            continue
        work.spend(2 * JUDGE + steps_to_read(text, match.end()), match.start())
        if region := literals.assigned(match, secrecy, in_query):
            yield Found(*region, secrecy)
            done = region[1]


def _is_plainly_none(match: re.Match[str]) -> bool:
    """A quick answer for the commonest values that are no secrets, as in `"password": null` or `password=password`."""
    value = _WORD_ALONE.match(match.string, match.end())
    return value is not None and (value[0] in _CONSTANTS or value[0] == match["name"])


def _secret_names(text: str, names: SecretNames, work: Work) -> set[str]:
    """Most texts have none. Reading backwards from each sign shows that far sooner than trying every word."""
    backwards = bytearray(text, "utf-8", "replace")
    backwards.reverse()
    secret = set()
    for sign, pattern in _NAMES_BACKWARDS:
        for found in set(pattern.findall(backwards)) if sign in text else ():
            name = found[::-1].decode()
            has_lead = name[0] in "\\?&;"
            if has_lead:
                name = _without_lead(name)
            if names.in_query(name) if has_lead else names[name]:
                work.spend(JUDGE, len(text))  # no part of the text is to blame
                secret.add(name)
    return secret


def _without_lead(name: str) -> str:
    if name.startswith("\\u0026"):
        return name[6:]
    return name[2:] if name.startswith(("\\n", "\\r", "\\t")) else name[1:]


def _assignments(text: str, names: set[str], work: Work) -> Iterable[re.Match[str]]:
    """In order, the assignments to these names, and perhaps to others."""
    if len(names) > _FEW_NAMES:
        return _ASSIGNMENT.finditer(text)
    starts = heapq.merge(*(_places(text, name, work) for name in names))
    return (match for start in starts if (match := _ASSIGNMENT.match(text, start)))


def _places(text: str, name: str, work: Work) -> Iterator[int]:
    start = text.find(name)
    while start >= 0:
        work.spend(LOOK, start)
        yield start
        start = text.find(name, start + len(name))
