"""Tells generated characters from the words and names that people write.

A value is spelt out twice, and the bits are counted: once as written text, where each character depends on the one
before it, and once as characters drawn by chance. A generated value takes more bits as written text.
"""

import functools
import itertools
import math
import re
import string

from agentic._secrets.patterns import regex

_MAX_LENGTH = 64  # more characters than these don't change the answer
_MIN_EVIDENCE = 8  # bits
_MIN_EVIDENCE_EACH = 0.6  # bits for each character
_BITS_PER_SYMBOL = 3  # for each different one
_BITS_PER_LONE_LETTER = 3  # as the b in AbC

# By letter: the bits, as a hexadecimal digit, that each of a to z takes after it in a word.
# They are counted from the distinct words in the source of Python's standard library.
_NEXT_LETTER = """
    a:844487585a6343a59343667769 b:35563677358366469446498858 c:395738835b4467278463589a6b
    d:4665266828857747854557887a e:47435568798453756334866579 f:476543792aa477379454488a6b
    g:476627544aa46457b345478b88 h:276627883b766637b564598968 i:5645555b9a844245954495b7c5
    j:38562686485677358657387868 k:46562656398475568535675a69 l:377527883a848736b855579a4a
    m:258627883a765733c856599b6b n:4843353849667646974366897a o:6544866869644254c344465789
    p:386636864c8377349354587a5b q:67567777789676764546177899 r:375526683b665636b544677a6a
    s:574637743a656754774248796a t:375626943b856746a345577858 u:545646695b844364b3438a99a9
    v:266817683a9777569667867988 w:37653684297574469446886698 x:554535864a8557639652667567
    y:555546784a8444539534755776 z:37561687399667479666696976"""
_FIRST_LETTER = 4.5
_DIGIT = math.log2(10)
_KINDS = {"lower": string.ascii_lowercase, "upper": string.ascii_uppercase, "digit": string.digits}
# By the kind of a character: the bits that it takes for the next one to be of each kind.
_NEXT_KIND = {
    "start": {"lower": 1.0, "upper": 1.5, "digit": 2.0},
    "lower": {"lower": 0.2, "upper": 3.5, "digit": 5.5},
    "upper": {"lower": 0.7, "upper": 1.5, "digit": 5.0},
    "digit": {"lower": 4.5, "upper": 4.0, "digit": 0.5},
}
_ALPHABETS = [(regex(f"[{characters}]"), len(characters)) for characters in _KINDS.values()]
_PUNCTUATION = regex(r"[^A-Za-z0-9]+")
_SYMBOL = regex(r"(?<=.)[!#$%^&*@~+?]")
_LONE_LETTER = regex(r"[A-Z\d][a-z](?=[A-Z\d])")
_ALGORITHM = regex(r"pbkdf2|pkcs\d+|hmac|ecdsa|sha-?(?:256|384|512)|x509|base64|oauth2?", re.IGNORECASE)


def is_unlike_writing(value: str, other_symbols: int = 0) -> bool:
    """Whether chance explains these characters far better than writing does.

    Brackets and quotes say nothing, as code is full of them. A caller that has ruled code out counts them as
    `other_symbols`.
    """
    value = _ALGORITHM.sub(" ", value[:_MAX_LENGTH])
    if value.isupper():
        value = value.lower()
    spaced = " " + _PUNCTUATION.sub(" ", value).strip()
    length = len(spaced) - spaced.count(" ")
    alphabet = sum(size for pattern, size in _ALPHABETS if pattern.search(spaced))
    if alphabet <= len(string.digits):
        return False
    as_writing = sum(map(_bits_by_pair().__getitem__, itertools.pairwise(spaced)))
    as_writing += _BITS_PER_SYMBOL * (len(set(_SYMBOL.findall(value))) + other_symbols)
    as_writing += _BITS_PER_LONE_LETTER * len(_LONE_LETTER.findall(value))
    return as_writing - length * math.log2(alphabet) >= max(_MIN_EVIDENCE, length * _MIN_EVIDENCE_EACH)


@functools.cache
def _bits_by_pair() -> dict[tuple[str, str], float]:
    """Return the bits that the second character of each pair takes after the first. A space is any punctuation."""
    rows = dict(row.split(":") for row in _NEXT_LETTER.split())
    kinds = {character: kind for kind, characters in _KINDS.items() for character in characters}
    bits = {(character, " "): 0.0 for character in kinds}
    for first, second in itertools.product([" ", *kinds], kinds):
        before = kinds.get(first, "start")
        kind = kinds[second]
        if kind == "digit":
            choice = _DIGIT
        elif before == "upper" or before == kind == "lower":
            choice = int(rows[first.lower()][ord(second.lower()) - ord("a")], 16)
        else:
            choice = _FIRST_LETTER
        bits[first, second] = _NEXT_KIND[before][kind] + choice
    return bits
