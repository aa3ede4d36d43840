"""Secrets that can be told by how they look.

A cheap test rules each pattern out for most texts. A key's pattern then starts with one literal character and
looks behind from there: `re` finds such a character many times faster than it tries a pattern at each position.
"""

import functools
import re
import string

Region = tuple[int, int]
# Every key has 16 such characters in a row, which prose hardly ever does.
_KEY_CHARACTERS = bytes(
    ord("k" if chr(byte) in string.ascii_letters + string.digits + "_-." else " ") for byte in range(256)
)
_RUN = b"k" * 16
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
    endings = {prefix[-3:] for prefixes, _ in rules for prefix in prefixes.split()}
    quick = f"(?<={'|'.join(sorted(endings))})"  # one look back rules out nearly every hyphen or underscore
    return anchor, re.compile(f"{re.escape(anchor)}{quick}(?:{'|'.join(branches)})", re.ASCII), lengths


@functools.cache
def _keys() -> list[tuple[str, re.Pattern[str], list[int]]]:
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


_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----(?:[^\x00]*?-----END [A-Z ]{0,60}-----|[^\x00]*)"
)
_TOKEN = r"(?=[\w.~+/-]{0,200}?[\d_.+/=-]\w|[A-Za-z]{20})([\w.~+/-]{8,}=*)"
_BEARER = re.compile(f"[Bb](?:earer|EARER) {_TOKEN}", re.ASCII)
_URL_PASSWORD = re.compile(r"://[^\s/:\"'\x00]{0,256}:(?!\d+[?#])([^\s/\"\x00]{1,1024})@")


def find(text: str) -> list[Region]:
    """Provider keys, JWTs, private keys, bearer tokens and the passwords of URLs."""
    regions: list[Region] = []
    if len(text) >= len(_RUN) and _RUN in text.encode(errors="replace").translate(_KEY_CHARACTERS):
        for anchor, pattern, lengths in _keys():
            if anchor in text:
                matches = pattern.finditer(text)
                regions += ((match.start() + 1 - lengths[match.lastindex or 0], match.end()) for match in matches)
    if "V" in text:
        regions += (match.span() for match in _PRIVATE_KEY.finditer(text))
    if "earer" in text or ("R" in text and "EARER" in text):
        regions += (match.span(1) for match in _BEARER.finditer(text))
    if "@" in text:
        regions += (match.span(1) for match in _URL_PASSWORD.finditer(text))
    return regions
