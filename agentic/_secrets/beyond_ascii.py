"""Reads the secret names that the rules for ASCII can't: `contraseña=x`, `"пароль": "x"`, `密码：x`, `mot de passe`.

The rules know no prose in these languages. So a value that could be a word is left alone, unless it stands in quotes.
And a generated value counts only if the name leads straight to it: any other noun might own it.
"""

import re
from collections.abc import Iterator

from agentic._secrets import columns, extents, heuristics, languages
from agentic._secrets.languages import OTHER_WORDS
from agentic._secrets.names import MARK, Found, Secrecy, SecretNames
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, Work

CLUE = f"(?i:{OTHER_WORDS})"
"""See `sieve.py`."""
_CLOSING = r"""\\{0,7}["']?\*{0,2}"""  # a quote, or the end of Markdown's bold
_SIGN = r"[^\S\n]{0,32}[:=：](?:\*\*)?[^\S\n]{0,32}"
_NAME = regex(rf"(?P<name>{OTHER_WORDS}|mot\sde\spasse)", re.IGNORECASE)
_ASSIGNMENT = regex(_NAME.pattern + _CLOSING + _SIGN, re.IGNORECASE)
_QUOTED = regex(r"""(?P<quote>\\{0,7}["'])(?P<value>[^\n"'\\\x00]{1,1024})(?P=quote)""")
# It ends with the Latin and Cyrillic letters, since Chinese goes on with no space, or at a URL's next parameter.
_BARE = regex(r"""(?P<value>(?:(?!&[a-z_]{2,40}=)[^\x00-\x20"'\\\x7f-\xbf\u0530-\U0010ffff]){1,1024})(?<![.,;:)}])""")
_NO_PROSE = regex(r"\d{6,}|[^\W\d]{4,}\d{2,}\W?")  # as `481516` and `España2024` are
_HAS_COUNT = regex(r"(?<!\w)\d\d? ?[^\W\d]")  # as "8 символов" has

# The ways in which a name leads to its value:
_BY_MARKUP = r"""(?:</\w{1,8}>\s{0,16}<(?:td|dd)>|["']?\svalue=)?"""
_BY_VERB = r"\w{0,8}[是为為は은는가]、?|(?: \w{1,16}){0,6}? (?:es|est|är|to|на|—)(?!\w)"
_FOR = " (?:для|от|para|de|du|pour|dla|do|för) "
_BY_OWNER = _FOR + r"(?:[\w @-]|\.(?=\w)){1,40}:"
_FOR_OWNER = regex(_FOR, re.IGNORECASE)
_BY_REMARK = r"(?: ?[(（][^\n\x00)）]{1,40}[)）]| \w{1,16}|如下[^\n\x00]{0,16}?) ?[:：]"
_PUNCTUATION = r"""[\s:：=＝>|"'`*«“「【】—]{0,8}"""
_ENDING = "(?:niz|et)?"  # of "your password" in Turkish, and "the password" in Swedish
_LEAD = f"{_ENDING}(?:{_BY_MARKUP}|{_BY_VERB}|{_BY_OWNER}|{_BY_REMARK}){_PUNCTUATION}"
_MAY_BE_VALUE = r"(?-i:(?![A-Za-z][a-z]{1,32}:?\s)(?=[A-Za-z\d!#$%^&@~+][!-~]{7}))"  # and no word of the lead
_PRESENTED = regex(_NAME.pattern + _LEAD + _MAY_BE_VALUE, re.IGNORECASE)
_HEADING = regex(rf"""{_NAME.pattern}(?=["'`*]{{0,2}} *[,;|│┃\t\r\n<]|  )""", re.IGNORECASE)


def find(text: str, names: SecretNames, work: Work) -> list[Found]:
    """Return the secrets that such names give away."""
    if not _may_have_name(text) or not _NAME.search(text):
        return []
    headings = (heading.span() for heading in _HEADING.finditer(text))
    found = work.collect(_assigned(text, names, work))
    found += work.collect(_presented(text, names, work))
    return found + work.collect(
        columns.Tables(text, names, work).secrets(headings), steps_each=columns.STEPS_PER_SECRET
    )


def _assigned(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """Yield the secrets that the text assigns to such names."""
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


def _presented(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """Yield the generated values to which a name leads, as in `<пароль>x` and `新密码是x`."""
    for name in _PRESENTED.finditer(text):
        start = name.end()
        work.spend(JUDGE, name.start())
        if _leads_to_order_id(text[name.end("name") : start]):
            continue
        candidates = extents.candidates(text, start, start + heuristics.JUDGED, work, name.start())
        if not candidates or candidates[0][0] != start or not names.are_rules_for(name["name"]):
            continue
        work.spend(3 * JUDGE, name.start())
        start, end = extents.trimmed(text, *candidates[0])
        value = text[start : min(end, start + heuristics.JUDGED)]
        if heuristics.is_random(value) and not heuristics.is_placeholder(value):
            yield Found(start, end, Secrecy.SURE)


def _leads_to_order_id(lead: str) -> bool:
    """Whether the words after a name make the value an order's id. After "para el pedido:", it is still a password."""
    return not _FOR_OWNER.match(lead) and languages.mentions_order(lead)


def _may_have_name(text: str) -> bool:
    return not text.isascii() or "mot de passe" in text.lower()


def _is_message(value: str) -> bool:
    """Whether several words in quotes are a form's label or error, or the code between two strings."""
    if " " not in value:
        return False
    is_sentence = value[0].isupper() and (value.endswith(".") or not any(map(str.isdigit, value)))
    return is_sentence or not value[0].isalnum() or bool(_NAME.search(value) or _HAS_COUNT.search(value))
