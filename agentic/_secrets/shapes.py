"""Finds the secrets that have a known shape, such as a provider's keys.

A cheap test rules each pattern out for most texts. A key's pattern then starts with one literal character and
looks behind from there: `re` finds such a character many times faster than it tries a pattern at each position.
"""

import functools
import re
import string
from collections.abc import Iterator

import msgspec

from agentic._secrets import heuristics
from agentic._secrets.names import Region
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work

# Every key has 16 such characters in a row, which prose hardly ever does.
_KEY_CHARACTERS = bytes(
    ord("k" if chr(byte) in string.ascii_letters + string.digits + "_-." else " ") for byte in range(256)
)
_RUN = b"k" * 16
# Just after `{0}`: that a word starts with it, perhaps behind an escape such as \n or %3D.
_EDGE = r"(?:(?<![A-Za-z0-9]{0})|(?<=\\[nrt]{0})|(?<=%[0-9A-F][0-9A-F]{0})|(?<=\\u....{0}))"
_NO_KEY = "[a-z_-]{32}"  # passed over at once, or each prefix in it would start a look ahead
_HAS_DIGIT = r"(?=[\w-]{0,80}?\d)"
# By the last character of their prefixes: the arguments of `_prefixed`. At least 12 characters follow any prefix.
_KEYS = {
    "-": [
        ("sk-", r"(?:ant-|proj-|(?=[\w-]{0,80}?[A-Z\d])|(?=[a-z]{20}))[\w-]{16,}"),
        ("xoxb- xoxp- xoxa- xoxs- xapp- glpat- pypi- xai- pplx- tvly- nvapi-", _HAS_DIGIT + r"[\w-]{16,}"),
    ],
    "_": [
        ("ghp_ gho_ ghu_ ghs_ ghr_ gsk_ hf_ npm_ r8_ whsec_", r"[A-Za-z0-9]{28,}"),
        ("sk_live_ sk_test_ rk_live_", r"[A-Za-z0-9]{16,}"),
        ("github_pat_ lsv2_", r"\w{22,}"),
    ],
    "K": [("AK", r"IA[A-Z0-9]{16}\b")],
    "S": [("AS", r"IA[A-Z0-9]{16}\b")],
    "z": [("AIz", r"a[\w-]{30,}")],
    "J": [("eyJ", r"(?<![_-]eyJ)[\w-]{6,}\.[\w-]{6,}(?:\.[\w-]*)*")],
}
_PREFIXES = [prefix for rules in _KEYS.values() for prefixes, _ in rules for prefix in prefixes.split()]

CLUE = (
    f"(?:{'|'.join(_PREFIXES)})[A-Za-z0-9_.-]{{12}}"
    r"|hooks\.slack|/api/webhooks/|-----BEGIN |earer |EARER |://[^ \n]*@|@tcp\(|@unix\(|jdbc:oracle:|sqlplus "
)
"""See `sieve.py`."""


class _Keys(msgspec.Struct):
    """The patterns for the keys whose prefixes end in one character, the anchor."""

    anchor: str
    start: re.Pattern[str]
    """How `pattern` starts. Most programs never meet a match, and so never compile `pattern`, which is long."""
    pattern: re.Pattern[str]
    prefix_lengths: list[int]
    """By the group of `pattern`."""


def _prefixed(anchor: str, *rules: tuple[str, str]) -> _Keys:
    """Return the patterns for these rules. Each is some prefixes that end in `anchor`, and what follows them."""
    branches = []
    lengths = [0]
    for prefixes, rest in rules:
        for prefix in prefixes.split():
            text = re.escape(prefix)
            branches.append(f"(?<={text}){_EDGE.format(text)}({rest})")
            lengths.append(len(prefix))
    endings = {prefix[-3:] for prefixes, _ in rules for prefix in prefixes.split()}
    start = f"{re.escape(anchor)}(?<={'|'.join(sorted(endings))})"  # it rules out nearly every hyphen or underscore
    return _Keys(anchor, regex(start), regex(f"{start}(?:{'|'.join(branches)}|{_NO_KEY})", re.ASCII), lengths)


@functools.cache
def _keys() -> list[_Keys]:
    return [_prefixed(anchor, *rules) for anchor, rules in _KEYS.items()]


# URLs whose path is the secret: Slack's and Discord's.
_WEBHOOKS = (
    r"hooks\.slack\.com/(?:services|workflows|triggers)/(?:\w{1,24}/){2,3}(\w{16,})",
    r"/api/webhooks/\d{1,24}/([\w-]{16,})",
)
_TOKEN = r"(?=[\w.~+/-]{0,200}?[\d_.+/=-]\w|[A-Za-z]{20})([\w.~+/-]{8,}=*)"
_BEARER = regex(f"[Bb](?:earer|EARER) {_TOKEN}", re.ASCII)
_TOKENS_NAME = regex(r"(?:[a-z]+_)+(?:token|key)\.?|(?:token|auth)[a-z]*[./-][a-z]+\.?")
_USER = r"""://[^\s/:"'\[\x00]{0,256}:(?!\d+[?#/])"""  # those digits would be a port
_PASSWORD = r"""[^\s/"\x00]{1,1024}"""
_PASSWORD_WITH_SLASH = r"""(?![${%])(?:[^\s/"'@\x00]|/(?!/)){1,128}"""
_URL_PASSWORD = regex(f"{_USER}({_PASSWORD}|{_PASSWORD_WITH_SLASH})@")
_URL_USER = regex(r"://([\w.~%+=-]{16,256})(?::[\w-]{0,32})?@", re.ASCII)  # a token in a user's place
# As in `app:x@tcp(db)`.
_DSN_PASSWORD_BACKWARDS = regex(r"""\((?:pct|xinu)@([^\s"'\x00]{1,128}?):\w+(?:[\s"'=(`\x00]|$)""")
# As in `jdbc:oracle:thin:scott/x@db`.
_ORACLE_PASSWORD = regex(
    r"""(?:jdbc:oracle:\w{1,8}:|sqlplus (?:-\w{1,8} ){0,4})[\w$#]{1,128}/"?([^\s"@\x00]{1,128})"?@"""
)
_BRANCH_NAME = regex(r"sk(?:-(?:[A-Za-z][a-z]{1,13}|[A-Z]{2,6}|v?\d{1,6})){3,}")
_EXAMPLE_PASSWORDS = ("password", "passwd", "pass", "pwd", "pw")

# OpenAI's encrypted reasoning, a Fernet token, may have a key's prefix in it by chance.
_ENCRYPTED = regex(r"(?<![\w-])gAAAAA[\w-]{200,}", re.ASCII)

_BEGIN = regex(r"-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----")
_NEXT_MARKER = regex(r"-----BEGIN |(-----END [A-Z ]{0,60}-----)|\x00|\Z")
_ONLY_BASE64 = regex(r"(?:\s|\\[nr]){0,8}[A-Za-z\d](?:[A-Za-z\d+/=\s]|\\[nr]){0,200}")
_BASE64_LINE = regex(r"[A-Za-z\d+/]{16,}=*")
_MAX_GAP = 160  # between two lines of a key: quotes, a line's number or a file's name, or the key's own headers


def find(text: str, work: Work) -> list[Region]:
    """Return the places of provider keys, JWTs, private keys, webhooks, bearer tokens and the passwords of URLs."""
    regions: list[Region] = []
    if len(text) >= len(_RUN) and _RUN in text.encode("ascii", "replace").translate(_KEY_CHARACTERS):
        regions += _long_secrets(_ENCRYPTED.sub(lambda match: " " * len(match[0]), text) if "gAAAAA" in text else text)
    if "V" in text:
        regions += work.collect(_private_keys(text, work), steps_each=0)
    if "earer" in text or ("R" in text and "EARER" in text):
        regions += (match.span(1) for match in _BEARER.finditer(text) if not _TOKENS_NAME.fullmatch(match[1]))
    if "@" in text:
        for rule in (_passwords_in_urls, _tokens_in_urls, _passwords_in_dsns, _passwords_of_oracle):
            regions += work.collect(rule(text, work), steps_each=0)
    if not regions:
        return regions
    return work.collect(_without_placeholders(text, sorted(regions), work), steps_each=0)


def _without_placeholders(text: str, regions: list[Region], work: Work) -> Iterator[Region]:
    for start, end in regions:
        work.spend(JUDGE, start)
        if not heuristics.is_placeholder(text[start:end]) and not _BRANCH_NAME.fullmatch(text, start, end):
            yield start, end


def url_passwords(text: str) -> list[str]:
    """Return the passwords of the URLs in a short text."""
    return [match[1] for match in _URL_PASSWORD.finditer(text) if not _is_example(match)]


def _passwords_in_urls(text: str, work: Work) -> Iterator[Region]:
    for password in _URL_PASSWORD.finditer(text):
        work.spend(2 * LOOK, password.start())
        if not _is_example(password):
            yield password.span(1)


def _tokens_in_urls(text: str, work: Work) -> Iterator[Region]:
    for user in _URL_USER.finditer(text):
        work.spend(JUDGE, user.start())
        if heuristics.is_random(user[1]):
            yield user.span(1)


def _passwords_in_dsns(text: str, work: Work) -> Iterator[Region]:
    if "@tcp(" in text or "@unix(" in text:
        work.spend(text.count("@") * JUDGE // 2, 0)
        for password in _DSN_PASSWORD_BACKWARDS.finditer(text[::-1]):
            if password[1][::-1].lower() not in _EXAMPLE_PASSWORDS:
                yield len(text) - password.end(1), len(text) - password.start(1)


def _passwords_of_oracle(text: str, work: Work) -> Iterator[Region]:
    if "jdbc:oracle:" in text or "sqlplus " in text:
        for password in _ORACLE_PASSWORD.finditer(text):
            work.spend(2 * LOOK, password.start())
            if password[1].lower() not in _EXAMPLE_PASSWORDS:
                yield password.span(1)


def _is_example(url: re.Match[str]) -> bool:
    """Whether a URL has only the word for a password, or variables for both the user and the password."""
    return url[1].lower() in _EXAMPLE_PASSWORDS or (url[0].startswith("://$") and heuristics.is_script_variable(url[1]))


def _long_secrets(text: str) -> Iterator[Region]:
    """Yield the places of provider keys, JWTs and webhooks."""
    for keys in _keys():
        first = keys.start.search(text) if keys.anchor in text else None
        if first:
            for match in keys.pattern.finditer(text, first.start()):
                if match.lastindex:
                    yield match.start() + 1 - keys.prefix_lengths[match.lastindex], match.end()
    if "/" in text and "hooks" in text:
        for webhook in _WEBHOOKS:
            yield from (match.span(1) for match in re.finditer(webhook, text))


def _private_keys(text: str, work: Work) -> Iterator[Region]:
    """Yield each private key, to its last line or to where it breaks off. A first line with no key after it stays."""
    for begin in _BEGIN.finditer(text):
        work.spend(JUDGE // 2, begin.start())
        marker = _NEXT_MARKER.search(text, begin.end())
        assert marker is not None
        end = begin.end()
        for line in _BASE64_LINE.finditer(text, end, marker.start()):
            if line.start() - end > _MAX_GAP:
                break
            work.spend(LOOK if len(line[0]) >= 60 else JUDGE, begin.start())
            if len(line[0]) >= 60 or heuristics.is_random(line[0]):
                end = line.end()
        has_key = end > begin.end()
        if marker[1] and (has_key or _ONLY_BASE64.fullmatch(text, end, marker.start())):
            yield begin.start(), marker.end()
        elif has_key:
            yield begin.start(), end
