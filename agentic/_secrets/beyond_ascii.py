"""Reads the secret names that the rules for ASCII can't: `contraseña=x`, `"пароль": "x"`, `密码：x`, `mot de passe`.

The rules know no prose in these languages. So a value that could be a word is left alone, unless it stands in quotes.
"""

import itertools
import re
from collections.abc import Iterator

from agentic._secrets import extents, heuristics
from agentic._secrets.languages import OTHER_WORDS
from agentic._secrets.names import MARK, Found, Region, Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work

CLUE = f"(?i:{OTHER_WORDS})"
"""See `sieve.py`."""
_CLOSING = r"""\\{0,7}["']?\*{0,2}"""  # a quote, or the end of Markdown's bold
_SIGN = r"[^\S\n]{0,32}[:=：](?:\*\*)?[^\S\n]{0,32}"
_NAME = regex(f"(?P<name>{OTHER_WORDS}|mot de passe)", re.IGNORECASE)
_ASSIGNMENT = regex(_NAME.pattern + _CLOSING + _SIGN, re.IGNORECASE)
_QUOTED = regex(r"""(?P<quote>\\{0,7}["'])(?P<value>[^\n"'\\\x00]{1,1024})(?P=quote)""")
# It ends with the Latin and Cyrillic letters, since Chinese goes on with no space, or at a URL's next parameter.
_BARE = regex(r"""(?P<value>(?:(?!&[a-z_]{2,40}=)[^\x00-\x20"'\\\x7f-\xbf\u0530-\U0010ffff]){1,1024})(?<![.,;:)}])""")
_NO_PROSE = regex(r"\d{6,}|[^\W\d]{4,}\d{2,}\W?")  # as `481516` and `España2024` are
_NEXT_CLAUSE = regex(r"(?:[，。；！？、]|[.,;!?] )(?=[^\W\x00-\u024f])")  # in a script that isn't Latin


def find(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """Yield the secrets that the text assigns to such names."""
    if not _may_have_name(text):
        return
    for name in _ASSIGNMENT.finditer(text):
        work.spend(4 * JUDGE, name.start())
        quoted = _QUOTED.match(text, name.end()) or extents.IN_TYPESET_QUOTES.match(text, name.end())
        match = quoted or _BARE.match(text, name.end())
        if match is None or not names.are_rules_for(name["name"]):
            continue
        value = match["value"]
        work.spend(len(value) // 2, name.start())
        secrecy = Secrecy.SURE if quoted or _NO_PROSE.fullmatch(value) else Secrecy.MAYBE
        if value != MARK and not _is_message(value) and heuristics.is_secret(value, secrecy):
            yield Found(*match.span("value"), secrecy)


def places(text: str, names: SecretNames, work: Work) -> Iterator[Region]:
    """Yield the place of each such name, for the general rule in `nearby.py`."""
    if not _may_have_name(text):
        return
    for name in _NAME.finditer(text):
        work.spend(4 * LOOK, name.start())
        if names.are_rules_for(name[0]):
            yield name.span()


def clause_ends(text: str, names: list[Region], reach: int) -> dict[int, int]:
    """Return, by a name's start, where a clause follows whose words the rules can't read. It may be about anything."""
    ends = {}
    for (start, end), (next_start, _) in itertools.pairwise([*names, (len(text), len(text))]):
        clause = _NEXT_CLAUSE.search(text, end, min(end + reach, next_start))
        if clause:
            ends[start] = clause.start()
    return ends


def _may_have_name(text: str) -> bool:
    return not text.isascii() or "mot de passe" in text.lower()


def _is_message(value: str) -> bool:
    """Whether several words in quotes are a form's label or error, or the code between two strings."""
    if " " not in value:
        return False
    is_sentence = value[0].isupper() and (value.endswith(".") or not any(map(str.isdigit, value)))
    return is_sentence or not value[0].isalnum() or bool(_NAME.search(value))
