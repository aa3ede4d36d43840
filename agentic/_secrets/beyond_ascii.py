"""Finds what a text assigns to a name that `assignments.py` can't read: `contraseña=x`, `"пароль": "x"`, `密码：x`.

The rules know no prose in these languages. So a value that could be a word is left alone, unless it stands in quotes.
"""

import re
from collections.abc import Iterator

from agentic._secrets import heuristics
from agentic._secrets.languages import OTHER_WORDS
from agentic._secrets.names import MARK, Found, Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, Work

CLUE = f"(?i:{OTHER_WORDS})"
"""See `sieve.py`."""
_CLOSING = r"""\\{0,7}["']?\*{0,2}"""  # a quote, or the end of Markdown's bold
_SIGN = r"[^\S\n]{0,32}[:=：](?:\*\*)?[^\S\n]{0,32}"
_NAME = regex(f"(?P<name>{OTHER_WORDS}|mot de passe){_CLOSING}{_SIGN}", re.IGNORECASE)
_QUOTED = regex(r"""(?P<quote>\\{0,7}["'])(?P<value>[^\s"'\\\x00]{1,1024})(?P=quote)""")
# It ends with the Latin and Cyrillic letters, since Chinese goes on with no space.
_BARE = regex(r"""(?P<value>[^\x00-\x20"'\\\x7f-\xbf\u0530-\U0010ffff]{1,1024})(?<![.,;:)}])""")
_NO_PROSE = regex(r"\d{6,}|[^\W\d]{4,}\d{2,}\W?")  # as `481516` and `España2024` are


def find(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """Yield the secrets that the text assigns to such names."""
    if text.isascii() and "mot de passe" not in text.lower():
        return
    for name in _NAME.finditer(text):
        work.spend(4 * JUDGE, name.start())
        quoted = _QUOTED.match(text, name.end())
        match = quoted or _BARE.match(text, name.end())
        if match is None or not names.are_rules_for(name["name"]):
            continue
        value = match["value"]
        work.spend(len(value) // 2, name.start())
        secrecy = Secrecy.SURE if quoted or _NO_PROSE.fullmatch(value) else Secrecy.MAYBE
        if value != MARK and heuristics.is_secret(value, secrecy):
            yield Found(*match.span("value"), secrecy)
