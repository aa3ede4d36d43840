"""Secrets that can be told by how they look.

Every pattern starts with one literal character and looks behind from there. `re` finds such a character
many times faster than it tries a pattern at each position, and `in` rules most patterns out faster still.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from .names import SecretNames

Region = tuple[int, int]
_EDGE = r"(?<![A-Za-z0-9]{0})"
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
    r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----(?:.*?-----END [A-Z ]{0,60}-----|[^\x00]*)", re.DOTALL
)
_TOKEN = r"(?=[\w.~+/-]{0,200}?[\d_.+/=-]\w|[A-Za-z]{20})([\w.~+/-]{8,}=*)"
_BEARER = [(word, re.compile(f"{word}(?<=[Bb]{word}){_TOKEN}", re.ASCII)) for word in ("earer ", "EARER ")]
_URL_PASSWORD = re.compile(r"://[^\s/:\"'\x00]{0,256}:([^\s/\"\x00]{1,1024})@")

_NAME_BACKWARDS = [(sign, re.compile(sign + r" ?(?:[\"']\\*)?([\w-]{3,64})", re.ASCII)) for sign in ":="]
_ASSIGNED = (
    r"(?<![\w-]{name})(?:\\*[\"'])?(?P<sign> ?[:=] ?)(?:"
    r"b?(?P<quote>\\{{0,7}}[\"'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\x00])){{1,8192}})"
    r"|(?P<bare>[^\s\"'&,;()\[\]{{}}<>\x00=:][^\s\"'&,;()\[\]{{}}<>\x00]*)(?P<call>[(\[])?)"
)
_HEADER_VALUE = re.compile(r"[^\r\n\"'\x00]*")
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
    if ":" not in text and "=" not in text:
        return
    backwards = text[::-1]
    found = {name for sign, pattern in _NAME_BACKWARDS if sign in text for name in pattern.findall(backwards)}
    secret = [name for name in (name[::-1] for name in found) if names[name]]
    if len(secret) > 100:  # one pass for each name would be quadratic
        passes = [(r"(?<![\w-])(?P<name>[\w-]{3,64})", "")]
    else:
        passes = [(f"(?P<name>{name})", name) for name in secret]
    for start, name in passes:
        rest = _ASSIGNED.format(name=name) if name else _ASSIGNED.format(name="").partition(")")[2]
        for match in re.finditer(start + rest, text, re.ASCII):
            if names[match["name"]] and (region := _assigned(match)):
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
        is_setting = sign == ": " and ends_line and len(value) >= 6 and name != "token" and value.isalpha()
        if not (is_setting or (sign == "=" and not value.lower().endswith(name))):
            return None
    return match.span("bare")
