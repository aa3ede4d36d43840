"""Finds the data of Kubernetes Secrets in YAML or JSON text. All of it is secret, whatever its names are."""

import re
from bisect import bisect_left
from collections.abc import Iterator

from agentic._secrets import heuristics
from agentic._secrets.names import Found, Region, Secrecy
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work

_QUOTE = r"""\\{0,3}["']"""
_KIND = regex(rf"kind(?:{_QUOTE})?: ?(?:{_QUOTE})?(?P<kind>[A-Z]\w+)")
_DATA = regex(rf"(?:\bdata|(?<=\\n)data|stringData|string_data)(?:{_QUOTE})?: *(?P<brace>\{{)?")
_DOCUMENT = regex(r"\n---|\\n---|\x00|\Z")
_MEMBER = regex(
    rf"""(?:[\s,]|\\n){{0,200}}(?:{_QUOTE})?[\w.-]{{1,253}}(?:{_QUOTE})?: *"""
    rf"""(?:(?P<quote>{_QUOTE})(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\x00]))*)(?P=quote)|(?P<bare>[^\s,}}\x00]+))"""
)
_LINE = regex(r"\r?(?:\n|\\n)(?P<indent> *)(?P<key>[\w.\"'-]+: *)?(?P<value>(?:[^\r\n\\\x00]|\\(?!n))*)")

CLUE = "Secret"
"""See `sieve.py`."""


def find(text: str, work: Work) -> Iterator[Found]:
    """Yield the values under each Secret's `data` and `stringData`."""
    if "kind" not in text:
        return
    start = 0
    for document in _DOCUMENT.finditer(text):
        work.spend(LOOK, start)
        if text.find("Secret", start, document.start()) >= 0:
            work.spend(JUDGE, start)
            yield from _in_document(text, start, document.start(), work)
        start = document.end()


def _in_document(text: str, start: int, end: int, work: Work) -> Iterator[Found]:
    """Yield the Secrets' values in one YAML or JSON document, which may list objects of several kinds."""
    kinds = [kind for kind in _KIND.finditer(text, start, end) if kind["kind"] != "List"]
    work.spend(len(kinds) * LOOK, start)
    if not any(kind["kind"] in ("Secret", "SecretList") for kind in kinds):
        return
    places = [kind.start() for kind in kinds]
    is_sorted = None  # kubectl sorts an object's keys, so that its data comes before its kind
    for data in _DATA.finditer(text, start, end):
        work.spend(JUDGE, data.start())
        following = bisect_left(places, data.start())
        if is_sorted is None:
            is_sorted = following == 0
        owner = kinds[min(following, len(kinds) - 1) if is_sorted else following - 1]
        if owner["kind"] not in ("Secret", "SecretList"):
            continue
        values = _members(data, end) if data["brace"] else _block(data, end)
        for first, last in values:
            work.spend(JUDGE, first)
            if not heuristics.is_placeholder(text[first:last]):
                yield Found(first, last, Secrecy.SURE)


def _members(data: re.Match[str], end: int) -> Iterator[Region]:
    """Yield the values between the braces after `data:`."""
    member = _MEMBER.match(data.string, data.end(), end)
    while member:
        yield member.span("quoted" if member["quote"] else "bare")
        member = _MEMBER.match(data.string, member.end(), end)


def _block(data: re.Match[str], end: int) -> Iterator[Region]:
    """Yield the values of the lines that are indented further than `data:` is."""
    lead = data.string[max(data.start() - 80, 0) : data.start()]
    depth = len(lead) - len(lead.rstrip(" -"))
    line = _LINE.match(data.string, data.end(), end)
    while line and len(line["indent"]) > depth:
        if not line["value"].startswith("#"):
            yield line.span("value")
        line = _LINE.match(data.string, line.end(), end)
