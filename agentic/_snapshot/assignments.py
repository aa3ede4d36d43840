"""What a text assigns to a secret name: `password=x`, `"api_key": "x"`, `Authorization: Basic x`."""

import functools
import re
from collections.abc import Iterator

from agentic._snapshot.names import SecretNames
from agentic._snapshot.shapes import Region

# A name, closing quote and bracket, type annotation and sign; and the same read from the right.
_SIGN = r"""(?:\\{0,7}["'])?\]?(?:: [\w|\[\] ]{1,24}(?= = ))?(?P<sign>[ \t]{0,32}[:=][ \t]{0,32})"""
_BEFORE_SIGN = r"""[ \t]{0,32}\]?(?:["']\\{0,7})?([\w-]{3,64}\\?)"""
_NAME_BACKWARDS = [(sign, re.compile((sign + _BEFORE_SIGN).encode())) for sign in ":="]
_VALUE = (
    r"""(?:\[?b?(?P<quote>\\{0,7}["'])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\x00])){1,8192})"""
    r"""|(?![=:(])(?P<bare>(?:(?!\\[nr])[^\s"'&,;()\[\]{}<>\x00]|(?<=\d\D)\(|(?<=\d)\(|\((?=\d))+)(?P<call>[(\[])?)"""
)
_NAME = r"(?:(?<![\w-])(?!(?<=\\)[nrt])|(?<=\\[nrt]))(?P<name>[\w-]{3,64})"
_FLAG = re.compile(r"--(?P<name>[a-z-]{3,40}) (?!-)(?=\S{0,80}?\d)(?P<value>[^\s\"'\x00]{6,})")
_HEADER_VALUE = re.compile(r"(?:(?!\\[nr])[^\r\n\"'\x00])*")
_CODE = re.compile(r"[A-Za-z_.]+")


@functools.cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    return re.compile(_NAME + _SIGN, re.ASCII), re.compile(_NAME + _SIGN + _VALUE, re.ASCII)


def find(text: str, names: SecretNames) -> list[Region]:
    regions = []
    if "-" in text:
        regions = [match.span("value") for match in _FLAG.finditer(text) if names[match["name"]]]
    if (":" in text or "=" in text) and _has_secret_name(text, names):
        regions += _all(text, names)
    return regions


def _has_secret_name(text: str, names: SecretNames) -> bool:
    """Most texts have none. Reading backwards from each sign shows that far sooner than trying every word."""
    backwards = bytearray(text, "utf-8", "replace")
    backwards.reverse()
    for sign, pattern in _NAME_BACKWARDS:
        for found in set(pattern.findall(backwards)) if sign in text else ():
            name = found[::-1].decode()
            if names[name] or (name[0] == "\\" and names[name[2:]]):
                return True
    return False


def _all(text: str, names: SecretNames) -> Iterator[Region]:
    any_name, assignment = _patterns()
    at = 0
    while name := any_name.search(text, at):
        match = assignment.match(text, name.start()) if names[name["name"]] else None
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
