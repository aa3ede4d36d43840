"""Secrets that can be told by how they look.

Every pattern starts with one literal character and looks behind from there. `re` finds such a character
many times faster than it tries a pattern at each position, and `in` rules most patterns out faster still.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .names import SecretNames

Region = tuple[int, int]
# Just after `{0}`: that a word starts with it, perhaps behind an escape such as \n or %3D.
_EDGE = r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F][0-9A-F]{0})|(?<=\\u....{0}))"
_HAS_DIGIT = r"(?=[\w-]{0,80}?\d)"


def _prefixed(anchor: str, *rules: tuple[str, str]) -> tuple[str, re.Pattern[str], list[int]]:
    """Each rule is some prefixes that end in `anchor`, and the pattern of what follows them."""
    branches, lengths = [], [0]
    for prefixes, rest in rules:
        for prefix in prefixes.split():
            text = re.escape(prefix)
            branches.append(f"(?<={text}){_EDGE.format(text)}({rest})")
            lengths.append(len(prefix))
    return anchor, re.compile(f"{re.escape(anchor)}(?:{'|'.join(branches)})", re.ASCII), lengths


def _compile() -> list[tuple[str, re.Pattern[str], list[int]]]:
    return [
        _prefixed(
            "-",
            ("sk-", r"(?:ant-|proj-|(?=[\w-]{0,80}?[A-Z\d])|(?=[a-z]{20}))[\w-]{16,}"),
            ("xoxb- xoxp- xoxa- xoxs- xapp- glpat- pypi- xai- pplx- tvly- nvapi-", _HAS_DIGIT + r"[\w-]{16,}"),
        ),
        _prefixed(
            "_",
            ("ghp_ gho_ ghu_ ghs_ ghr_ gsk_ hf_ npm_ r8_ whsec_", r"[A-Za-z0-9]{28,}"),
            ("sk_live_ sk_test_ rk_live_", r"[A-Za-z0-9]{16,}"),
            ("github_pat_ lsv2_", r"\w{22,}"),
        ),
        _prefixed("K", ("AK", r"IA[A-Z0-9]{16}\b")),
        _prefixed("S", ("AS", r"IA[A-Z0-9]{16}\b")),
        _prefixed("z", ("AIz", r"a[\w-]{30,}")),
        _prefixed("J", ("eyJ", r"(?<![_-]eyJ)[\w-]{6,}\.[\w-]{6,}(?:\.[\w-]*)*")),
    ]


_KEYS = _compile()
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----(?:[^\x00]*?-----END [A-Z ]{0,60}-----|[^\x00]*)"
)
_TOKEN = r"(?=[\w.~+/-]{0,200}?[\d_.+/=-]\w|[A-Za-z]{20})([\w.~+/-]{8,}=*)"
_BEARER = [(word, re.compile(f"{word}(?<=[Bb]{word}){_TOKEN}", re.ASCII)) for word in ("earer ", "EARER ")]
_URL_PASSWORD = re.compile(r"://[^\s/:\"'\x00]{0,256}:(?!\d+[?#])([^\s/\"\x00]{1,1024})@")

# A name, closing quote and bracket, type annotation and sign; and the same read from the right.
_SIGN = r"""(?:\\{0,7}["'])?\]?(?:: [\w|\[\] ]{1,24}(?= = ))?(?P<sign>[ \t]{0,32}[:=][ \t]{0,32})"""
_BEFORE_SIGN = r"""[ \t]{0,32}\]?(?:["']\\{0,7})?([\w-]{3,64}\\?)"""
_NAME_BACKWARDS = [(sign, re.compile(sign + _BEFORE_SIGN, re.ASCII)) for sign in ":="]
_VALUE = (
    r"""(?:\[?b?(?P<quote>\\{0,7}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\x00])){1,8192})"""
    r"""|(?![=:(])(?P<bare>(?:(?!\\[nr])[^\s"'&,;()\[\]{}<>\x00]|(?<=\d\D)\(|(?<=\d)\(|\((?=\d))+)(?P<call>[(\[])?)"""
)
_NAME = r"(?:(?<![\w-])(?!(?<=\\)[nrt])|(?<=\\[nrt]))(?P<name>[\w-]{3,64})"
_ANY_NAME = re.compile(_NAME + _SIGN, re.ASCII)
_ASSIGNMENT = re.compile(_NAME + _SIGN + _VALUE, re.ASCII)
_FLAG = re.compile(r"--(?P<name>[a-z-]{3,40}) (?!-)(?=\S{0,80}?\d)(?P<value>[^\s\"'\x00]{6,})")
_HEADER_VALUE = re.compile(r"(?:(?!\\[nr])[^\r\n\"'\x00])*")
_CODE = re.compile(r"[A-Za-z_.]+")


def keys(text: str) -> Iterator[Region]:
    """Provider keys, JWTs, private keys, bearer tokens and the passwords of URLs."""
    for anchor, pattern, lengths in _KEYS:
        if anchor in text:
            for match in pattern.finditer(text):
                yield match.start() + 1 - lengths[match.lastindex or 0], match.end()
    if "V" in text:
        yield from (match.span() for match in _PRIVATE_KEY.finditer(text))
    for word, pattern in _BEARER:
        if word in text:
            yield from (match.span(1) for match in pattern.finditer(text))
    if "@" in text:
        yield from (match.span(1) for match in _URL_PASSWORD.finditer(text))


def assignments(text: str, names: SecretNames) -> Iterator[Region]:
    """What a text assigns to a secret name: `password=x`, `"api_key": "x"`, `Authorization: Basic x`."""
    if "-" in text:
        yield from (match.span("value") for match in _FLAG.finditer(text) if names[match["name"]])
    if ":" not in text and "=" not in text:
        return
    # Most texts have none. Reading backwards from each sign shows that far sooner than trying every word.
    backwards = text[::-1]
    found = {name for sign, pattern in _NAME_BACKWARDS if sign in text for name in pattern.findall(backwards)}
    if not any(names[name[::-1]] or (name[-1] == "\\" and names[name[-3::-1]]) for name in found):
        return
    at = 0
    while name := _ANY_NAME.search(text, at):
        match = _ASSIGNMENT.match(text, name.start()) if names[name["name"]] else None
        at = (match or name).end()
        if match and (region := _assigned(match)):
            at = max(at, region[1])
            yield region


def _assigned(match: re.Match[str]) -> Region | None:
    if match["quoted"]:
        return match.span("quoted")
    name, value, sign = match["name"].lower(), match["bare"], match["sign"]
    if ":" in sign and name.endswith(("authorization", "cookie")):
        rest = _HEADER_VALUE.match(match.string, match.start("bare"))
        return rest.span() if rest else None
    if match["call"] or value in ("None", "null", "True", "true", "False", "false"):
        return None
    if _CODE.fullmatch(value):
        # A plain word may be prose or source code: `password: str`, `token = reply.token`, `f(token=token)`.
        ends_line = match.string[match.end() : match.end() + 1] in "\r\n\x00"
        before = match.string[max(match.start() - 2, 0) : match.start()]
        is_prose = name in ("token", "secret") and before.strip()[-1:].isalpha()
        is_setting = ":" in sign and ends_line and len(value) >= 6 and value.isalpha() and not is_prose
        is_argument = before.endswith(("(", ", ")) or value.lower().endswith(name)
        if not (is_setting or (sign == "=" and not is_argument)):
            return None
    return match.span("bare")
