"""Where the values that may be generated start and end in a text of any notation."""

import re
from collections.abc import Iterator

from agentic._secrets import heuristics
from agentic._secrets.randomness import is_unlike_writing
from agentic._secrets.shapes import Region
from agentic._secrets.work import JUDGE, LOOK, Work

_MAX_VALUE = 16_384
_MAX_PASSWORD = 128

ESCAPE = r"\\+(?:[nrt]|u00[\da-fA-F]{2})|\x1b\[[\d;]{0,12}m|&(?:quot|lt|gt|amp);|%(?:2[0267CF]|3[ADF])"
"""An escape, such as a terminal's colour. It counts as punctuation."""

# The characters of keys, and the symbols that most generated passwords keep to.
_CHARACTER = r"[\w+/!#$%^&*@~?.-]"
_UNLIKE_WORDS = (
    r"[a-z](?:\d|[A-Z](?![a-z]{2})|[a-z]{11})|[A-Z](?:\d|[A-Z][a-z]|[A-Z]{11})|\d[A-Za-z]\w|\w[!#$%^&*@~+?]\w"
)
_DATE = r"\d{4}-\d\d-\d\d"
_CANDIDATE = re.compile(
    rf"(?:(?:{ESCAPE}){{1,4}}|(?<!{_CHARACTER}))(?={_CHARACTER}{{8}})(?={_CHARACTER}{{0,256}}?(?:{_UNLIKE_WORDS}))"
    rf"(?!{_DATE})({_CHARACTER}+)(?!{_CHARACTER}|\()",  # not a function's name
    re.ASCII,
)
_WHOLE = re.compile(rf"{_CHARACTER}{{0,{_MAX_VALUE}}}(?:==?(?![\w=]))?", re.ASCII)
_ESCAPED_END = re.compile(r"&(?:quot|lt|gt|amp)\Z|%2[27]")
_PIECE = re.compile(rf"[!-~]{{8,{_MAX_PASSWORD}}}(?![!-~])")
_NEXT_SETTING = re.compile(
    r"\\[nr]|</[A-Za-z]|[&;,](?:[A-Za-z_][a-z_]+\w{0,20}|[A-Z]+_[A-Z_]+|[A-Z]{3,})=|[\"'][,:][\"']"
)
_NEXT_PARAMETER = re.compile(r"&[A-Za-z_]+\Z")
_LEADING_WORDS = re.compile(r"(?:[/*.~-]*[a-z]{2,12}[/.])*[/*.-]*")
_TRAILING_WORDS = re.compile(r"(?:[/@][a-z]{4,12}(?:\.[a-z]{2,12})*)*[./*?]*\Z")
_BRACKET_OR_QUOTE = re.compile(r"""[()\[\]{}<>|"'`,;:=\\]""")
_INNER_BRACKET = re.compile(rf"(?=[!-~]{{8}})[!-~]{{1,32}}?{_BRACKET_OR_QUOTE.pattern}[\w!#$%^&*@~+?/.-]")
_WRAPPING = "()[]{}<>*|\"'`,;:=\\"
_OPENS_STRING = re.compile(r"""(?:[\w.]*[(\[{=:>,]+|[A-Za-z@]{0,2}|\\+)(["'`])[^"'`]{8,}(?:\1|$)""")
_EXPRESSION = re.compile(r"\$?(?:[\w.]|->)*(?:[(\[][\w.,=*'\"/:()\[\]-]*|[)\]}]+:?)", re.ASCII)
_LONG_RUN_OR_WORD = re.compile(r"[A-Za-z\d]{16}|^[A-Z_]{6,}=|^[a-z]+=\"|(?<![A-Za-z\d])[A-Z]?[a-z]{5,}(?![A-Za-z\d])")


class Lookout:
    """Says whether a stretch of a text has any candidate. Asked in order, it reads no part much more than once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._found = (-1, -1)
        self._clear_until = 0

    def has_candidate(self, start: int, end: int) -> bool:
        if self._found[1] <= start and self._clear_until < end:
            first = max(start, self._clear_until - _MAX_PASSWORD, 0)
            last = end + 8 * _MAX_PASSWORD
            candidate = _CANDIDATE.search(self._text[first:last])
            if candidate:
                self._found = (first + candidate.start(), first + candidate.end())
            self._clear_until = self._found[0] if candidate else last - _MAX_PASSWORD
        return self._found[0] < end and self._found[1] > start


def candidates(text: str, start: int, end: int, work: Work) -> Iterator[Region]:
    """The values that start in this stretch and aren't plainly words. A long one may go on past its end."""
    work.spend(max(end - start, 0) // 24, start)
    for candidate in _CANDIDATE.finditer(text[start:end]):
        whole = _WHOLE.match(text, start + candidate.start(1))
        assert whole is not None
        work.spend(LOOK + len(whole[0]) // 32, start)
        escape = _ESCAPED_END.search(whole[0], heuristics.MIN_CREDENTIAL, heuristics.JUDGED)
        yield whole.start(), whole.start() + escape.start() if escape else whole.end()


def trimmed(text: str, start: int, end: int) -> Region:
    """A value less the words and punctuation that cling to it, as in `ann/x`, `x@host` or `x&page=2`."""
    if text[start - 1 : start] in ("'", '"', "`") and text[start - 1] == text[end : end + 1]:
        return start, end
    tail = max(start, end - heuristics.JUDGED)
    if text.startswith("=", end) and (parameter := _NEXT_PARAMETER.search(text, tail, end)):
        end = parameter.start()
    leading = _LEADING_WORDS.match(text, start, min(end, start + heuristics.JUDGED))
    trailing = _TRAILING_WORDS.search(text, max(start, end - 32), end)
    assert leading is not None and trailing is not None
    if trailing.start() - leading.end() < heuristics.MIN_CREDENTIAL:
        return start, end
    return leading.end(), trailing.start()


def may_be_password(text: str, start: int) -> bool:
    """A quick test for `password_at`."""
    return bool(_INNER_BRACKET.match(text, start))


def password_at(text: str, start: int, work: Work) -> Region | None:
    """The unspaced piece that starts here, if it is a generated password with brackets or quotes in it."""
    piece = _PIECE.match(text, start)
    if not piece or not may_be_password(text, start):
        return None
    work.spend(2 * JUDGE + len(piece[0]) // 4, start)
    following = _NEXT_SETTING.search(piece[0], heuristics.MIN_CREDENTIAL)
    value = piece[0][: following.start() if following else None].rstrip("\"',;.")
    if not _BRACKET_OR_QUOTE.search(value.strip(_WRAPPING)) or _OPENS_STRING.match(value) or _is_code(value):
        return None
    brackets = set(_BRACKET_OR_QUOTE.findall(value))
    if _LONG_RUN_OR_WORD.search(value) or not is_unlike_writing(value, len(brackets)):
        return None
    return start, start + len(value)


def _is_code(value: str) -> bool:
    """Whether it is a call or a subscript, as `b64(K[0])` is."""
    opened = value.count("(") + value.count("[")
    return bool(_EXPRESSION.fullmatch(value)) and opened <= value.count(")") + value.count("]")
