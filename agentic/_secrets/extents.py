"""Finds the start and the end of candidates: the values that may be generated, in a text of any notation."""

import re

from agentic._secrets import escapes, heuristics
from agentic._secrets.names import Region
from agentic._secrets.patterns import regex
from agentic._secrets.randomness import is_unlike_writing
from agentic._secrets.work import JUDGE, LOOK, Work

_MAX_VALUE = 16_384
_MAX_PASSWORD = 128
_MAX_NOTATION_SYMBOLS = 5  # different ones, in an unspaced piece

ESCAPE = r"\\+(?:[nrt]|u[\da-fA-F]{4})|\x1b\[[\d;]{0,12}m|&(?:quot|lt|gt|amp);|%(?:2[0267CF]|3[ADF])"
"""An escape, such as a terminal's colour. It counts as punctuation."""
_CLOSING_QUOTE = r"[«»“”‘’」』](?![^\W\u2e80-\U0010ffff])"  # no apostrophe, though Chinese may follow at once
IN_TYPESET_QUOTES = regex(
    rf"(?P<quote>[«»“„‘‚「『])[^\S\n]?(?P<value>[^\n\x00]{{0,256}}?)[^\S\n]?{_CLOSING_QUOTE}",
)
"""A value in the quotation marks of print. Languages pair them differently, and French puts spaces inside."""

# The characters of keys, and the symbols that most generated passwords keep to.
_CHARACTER = r"[\w+/!#$%^&*@~?.-]"
_UNLIKE_WORDS = (
    r"[a-z](?:\d|[A-Z](?![a-z]{2})|[a-z]{11})|[A-Z](?:\d|[A-Z][a-z]|[A-Z]{11})|\d[A-Za-z]\w|\w[!#$%^&*@~+?]\w"
)
_INSIDE_ESCAPE = r"(?<=\\)u[\da-fA-F]{4}"
_DATE = r"\d{4}-\d\d-\d\d"
_CANDIDATE = regex(
    rf"(?:(?:{ESCAPE}){{1,4}}|(?<!{_CHARACTER})(?!{_INSIDE_ESCAPE}))"
    rf"(?={_CHARACTER}{{8}})(?={_CHARACTER}{{0,256}}?(?:{_UNLIKE_WORDS}))"
    rf"(?!{_DATE})({_CHARACTER}+)(?!{_CHARACTER}|\()",  # not a function's name
    re.ASCII,
)
_WHOLE = regex(rf"{_CHARACTER}{{0,{_MAX_VALUE}}}(?:==?(?![\w=]))?", re.ASCII)
_ESCAPED_END = regex(r"&(?:quot|lt|gt|amp)\Z|%2[27]")
_PIECE = regex(rf"[!-~]{{8,{_MAX_PASSWORD}}}(?![!-~])")
_NEXT_SETTING = regex(r"\\[nr]|</[A-Za-z]|[&;,](?:[A-Za-z_][a-z_]+\w{0,20}|[A-Z]+_[A-Z_]+|[A-Z]{3,})=|[\"'][,:][\"']")
_NEXT_PARAMETER = regex(r"&[A-Za-z_]+\Z")
_LEADING_WORDS = regex(r"(?:[/*.~-]*[a-z]{2,12}[/.])*[/*.-]*")
_TRAILING_WORDS = regex(r"(?:[/@][a-z]{4,12}(?:\.[a-z]{2,12})*)*[./*?]*\Z")
_BRACKET_OR_QUOTE = regex(r"""[()\[\]{}<>|"'`,;:=\\]""")
_INNER_BRACKET = regex(rf"(?=[!-~]{{8}})[!-~]{{1,32}}?{_BRACKET_OR_QUOTE.pattern}[\w!#$%^&*@~+?/.-]")
# A log's next field, as in "wrong password user=x".
_LOG_FIELD = regex(r"[a-z]{3,16}(?:[_A-Z][a-z]{1,16}){0,3}=[\w.-]{1,128}[,;]?(?:\s|\Z)")
_WRAPPING = "()[]{}<>*|\"'`,;:=\\"
_OPENS_STRING = regex(r"""(?:[\w.]*[(\[{=:>,]+|[A-Za-z@]{0,2}|\\+)(["'`])[^"'`]{8,}(?:\1|$)""")
_EXPRESSION = regex(r"\$?(?:[\w.]|->)*(?:[(\[][\w.,=*'\"/:()\[\]-]*|[)\]}]+:?)", re.ASCII)
_LONG_RUN_OR_SETTING = regex(r"[A-Za-z\d]{16}|^[A-Z_]{6,}=|^[a-z]+=\"")
_WORD = regex(r"(?<![A-Za-z\d])[A-Z]?[a-z]{5,}(?![A-Za-z\d])")
_ESCAPED_WORD = regex(rf"(?:[A-Za-z-]|{escapes.ESCAPE.pattern})+\W*")  # `für`, as JSON writes it
_SYMBOL = regex(r"\W")
_REST_OF_LINE = regex(rf"[^\n\x00]{{0,{heuristics.JUDGED}}}")


def candidates(text: str, start: int, end: int, work: Work, position: int) -> list[Region]:
    """Return the values that start in this stretch and aren't plainly words or public ids.

    A long value may go on past the end of the stretch. The work is counted at `position`.
    """
    regions = []
    steps = (end - start) // 16
    for candidate in _CANDIDATE.finditer(text[start:end]):
        steps += 2 * LOOK
        if heuristics.is_public_id(candidate[1]):
            continue
        whole = _WHOLE.match(text, start + candidate.start(1))
        assert whole is not None
        first, last = whole.span()
        steps += (last - first) // 32
        escape = _ESCAPED_END.search(whole[0], heuristics.MIN_CREDENTIAL, heuristics.JUDGED)
        regions.append((first, first + escape.start() if escape else last))
    if steps > 0:
        work.spend(steps, position)
    return regions


def trimmed(text: str, start: int, end: int) -> Region:
    """Return a value less the words and punctuation that cling to it, as in `ann/x`, `x@host` or `x&page=2`."""
    if text[start - 1 : start] in ("'", '"', "`") and text[start - 1] == text[end : end + 1]:
        return start, end
    tail = max(start, end - heuristics.JUDGED)
    parameter = _NEXT_PARAMETER.search(text, tail, end) if text.startswith("=", end) else None
    if parameter:
        end = parameter.start()
    leading = _LEADING_WORDS.match(text, start, min(end, start + heuristics.JUDGED))
    trailing = _TRAILING_WORDS.search(text, max(start, end - 32), end)
    assert leading is not None and trailing is not None
    if trailing.start() - leading.end() < heuristics.MIN_CREDENTIAL:
        return start, end
    return leading.end(), trailing.start()


def password_at(text: str, start: int, work: Work) -> Region | None:
    """Return the unspaced piece that starts here, if it is a generated password with brackets or quotes in it."""
    if not _INNER_BRACKET.match(text, start) or _LOG_FIELD.match(text, start):
        return None
    piece = _PIECE.match(text, start)
    if not piece or heuristics.is_link(piece[0]) or _ESCAPED_WORD.fullmatch(piece[0]):
        return None
    work.spend(6 * JUDGE + len(piece[0]) // 4, start)
    following = _NEXT_SETTING.search(piece[0], heuristics.MIN_CREDENTIAL)
    value = piece[0][: following.start() if following else None].rstrip("\"',;.")
    if not _BRACKET_OR_QUOTE.search(value.strip(_WRAPPING)) or _is_code(value):
        return None
    if _opens_string(text, start, value) or _has_several_fields(value):
        return None
    brackets = set(_BRACKET_OR_QUOTE.findall(value))
    if not is_unlike_writing(value, len(brackets)):
        return None
    return start, start + len(value)


def _opens_string(text: str, start: int, value: str) -> bool:
    """Whether the value at this place begins a string. A quote that its line never closes is just a character."""
    opening = _OPENS_STRING.match(value)
    if not opening:
        return False
    rest = _REST_OF_LINE.match(text, start + opening.end(1))
    assert rest is not None
    return opening[1] in rest[0] or len(rest[0]) == heuristics.JUDGED


def _has_several_fields(value: str) -> bool:
    """Whether a value is a notation's fields, as `x|admin` is. Among many symbols, a word is there by chance."""
    if _LONG_RUN_OR_SETTING.search(value):
        return True
    return bool(_WORD.search(value)) and len(set(_SYMBOL.findall(value))) <= _MAX_NOTATION_SYMBOLS


def _is_code(value: str) -> bool:
    """Whether a value is a call or a subscript, as `b64(K[0])` is."""
    opened = value.count("(") + value.count("[")
    return bool(_EXPRESSION.fullmatch(value)) and opened <= value.count(")") + value.count("]")
