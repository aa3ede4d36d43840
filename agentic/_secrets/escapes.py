r"""Decodes the escapes that hide a name from the rules, as in `contrase\u00f1a` and `contrase%C3%B1a`.

Only characters beyond ASCII are decoded. The rules read the other escapes themselves, as punctuation.
"""

import functools
import itertools
from bisect import bisect_left
from collections.abc import Callable

from agentic._secrets.languages import ASCII_WORDS, OTHER_WORDS
from agentic._secrets.names import Found
from agentic._secrets.patterns import regex

_CODE_POINT = r"\\{1,8}u"  # JSON inside JSON doubles the backslash
_BYTE = r"(?:\\{1,8}x|%)"  # of UTF-8, in a bytes literal or a URL
_HEX = "[0-9a-fA-F]"
_LATER_BYTE = f"{_BYTE}[89abAB]{_HEX}"
ESCAPE = regex(
    f"({_CODE_POINT}(?!00[0-7]){_HEX}{{4}}|{_BYTE}(?:[cdCD]{_HEX}|[eE]{_HEX}{_LATER_BYTE}){_LATER_BYTE})",
)
"""The escape of one character."""
_STARTS = [("\\", regex(r"\\[ux]")), ("%", regex("%[c-eC-E][0-9a-fA-F]%"))]


def _escaped(character: str) -> str:
    """Return a pattern for a character's escapes, in either case. An ASCII character has none, and stays."""
    if character.isascii():
        return character
    spellings = []
    for letter in sorted({character, character.upper()}):
        spellings.append(f"{_CODE_POINT}{ord(letter):04x}")
        spellings.append("".join(f"{_BYTE}{byte:02x}" for byte in letter.encode()))
    return f"(?:{'|'.join(spellings)})"


CLUE = f"(?i-u:{ASCII_WORDS}|{''.join(map(_escaped, OTHER_WORDS))})"
"""See `sieve.py`. After a name in ASCII, the rest of the sentence may have escapes."""


def may_be_in(text: str) -> bool:
    """Whether a text may have such an escape. False is certain, and far quicker than a search for `ESCAPE`."""
    return any(sign in text and start.search(text) for sign, start in _STARTS)


def find(text: str, rules: Callable[[str], list[Found]]) -> list[Found]:
    """Return what the rules find in the decoded text, at its places in the text as it is."""
    pieces = ESCAPE.split(text)
    decoded = pieces.copy()
    decoded[1::2] = map(_character, pieces[1::2])
    found = rules("".join(decoded))
    if not found:
        return []
    starts = list(itertools.accumulate(map(len, pieces), initial=0))
    decoded_starts = list(itertools.accumulate(map(len, decoded), initial=0))

    def place(position: int) -> int:
        following = bisect_left(decoded_starts, position)
        return starts[following] - (decoded_starts[following] - position)

    return [Found(place(start), place(end), secrecy) for start, end, secrecy in found]


@functools.lru_cache(8192)
def _character(escape: str) -> str:
    if "u" in escape:
        return chr(int(escape[-4:], 16))
    digits = "".join(filter(str.isalnum, escape)).replace("x", "")
    return bytes.fromhex(digits).decode(errors="replace")[0]
