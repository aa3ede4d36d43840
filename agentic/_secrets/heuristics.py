"""Judges what a value looks like: a credential, a plain word, or something that only stands for a secret.

Only the start of a long value is judged, so no answer costs more than a constant.
"""

import re

from agentic._secrets.names import Secrecy, table, words
from agentic._secrets.patterns import regex
from agentic._secrets.randomness import is_unlike_writing

JUDGED = 256
"""How many characters at the start of a value are judged."""
SCHEME = regex(r"(?:bearer|basic|token|apikey|digest|negotiate)(?: +|$)", re.IGNORECASE)

_VARIABLES = "password|passwd|passphrase|pass|pwd|pw|secret|token|apikey|key|auth|credentials|creds"
_REFERENCES = (
    r"\$?\{\{[^{}]*\}\}",  # ${{ secrets.TOKEN }}, {{ password }}
    r"[$#]\{(?!\d+[A-Za-z])[^{}]*\}|\$\([^()]*\)",  # ${TOKEN}, #{token}, $(cat key)
    r"\{(?:\d?|[A-Za-z_][\w.\[\]()'\"!]*)\}",  # {}, {self.token}
    # A password may start with a dollar too, so the name must be one that a secret's variable would have.
    r"\$(?:env:\w+|[A-Z\d]*_[A-Z\d_]+|[a-z]*_[a-z_]+|[A-Za-z]{1,3}|\d)\b",  # $DB_PASS, $pw, $1
    rf"\$(?:[A-Z]*(?:{_VARIABLES.upper()})\d?|(?i:{_VARIABLES}))\b",  # $PGPASSWORD, $token
    r"%(?:\(\w+\))?[sr]|%[A-Z_]+%",  # %s, %(password)s, %TOKEN%
    r"<[A-Za-z][A-Za-z _.-]*>",  # <your key>
    r"\[(?i:redacted|hidden|filtered)\]",
)
_REFERENCE = regex("|".join(_REFERENCES))
_STAND_INS = (
    r"[\W_]{0,3}|[*.…•#_:/-]+",  # nothing, ***
    r"(?:[A-Za-z]{2,8}[_-]){0,3}(?:[xX]{3,}[xX_-]*|\.{3}|…|\*{3,})",  # xxxx, sk-...
    r"(?:[A-Z]+_)+(?:KEY|TOKEN|SECRET|PASSWORD|PASS)",  # OPENAI_API_KEY
    r"(?:os\.environ/|env:|process\.env\.)\w+",
)
_STAND_IN = regex("|".join(_STAND_INS))
_STAND_IN_WORDS = table("your here placeholder insert")
_SECRET_WORDS = ("key", "token", "secret", "password", "passphrase", "value")
_EXAMPLE_WORDS = table("my the example sample dummy fake")
CODE_WORDS = table(
    "str string bytes type field provider callback config key keys token tokens secret password pass pwd value input"
)
"""The last words of types' and variables' names: `SecretStr`, `newPassword`."""
_SCRIPT_WORDS = CODE_WORDS | table("hash hashed digest salt encrypted plain data arg param result")
_DOLLAR_NAME = regex(r"\$([A-Za-z]+)")
_NO_VALUES = table(
    """string str bytes text int integer number float bool boolean object any none null nil undefined true false
    required optional redacted hidden masked unset empty missing todo
    passed failed skipped approved denied granted rejected pending expired revoked invalid enabled disabled"""
)

_PLAIN_WORDS = regex(r"[A-Za-z _.-]+")
_RUN = regex(r"[A-Za-z\d]{6,}", re.ASCII)
_DIGIT = regex(r"\d")
_LETTER = regex(r"[^\W\d_]")
_DIGIT_INSIDE = regex(r"[A-Za-z]\d+[A-Za-z]")
_CASE_CHANGE = regex(r"[a-z][A-Z]")
_HEXADECIMAL = regex(r"[\da-f]{8,}|[\dA-F]{8,}")
_LOCATION = regex(r"^(?:[~.]{0,2}/|[A-Za-z]:\\)|://|\w\.[a-z]{2,4}$|^[a-z\d./-]+:(?:latest|v?\d+(?:[.-]\w+)*)$")
_SPACED = regex(r"(?<![;,])\s")
_COMPOUND = regex(r"""[\w.-]+=|[{\[]\s*["'{]|[A-Z][A-Z\d-]+ \S+$""")
_SEPARATORS = regex(r"""[\s;,="']+""")
_NUMBERED = regex(r"[A-Za-z][A-Za-z_-]*[_-](?!(?:19|20)\d\d$)\d{4,}|\d{12,}")
_SYMBOL = regex(r"[!#$%^&*@]")
MIN_CREDENTIAL = 8
_LONG_RUN = 12
_MAX_RUNS = 6
_UUID = regex(r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
_ID = regex(r"[\da-f-]+|[\dA-F-]+|[a-z]{1,8}[_-][A-Za-z\d]+|(?:[a-z]+-)+[a-z\d-]+|0[\dA-Z]{25}")
_NAME_WITH_ID = regex(r"[a-z]{3,}(?:-[a-z\d]{1,12}){2,}")
# The prefixes that services give to the ids of their objects, which are meant to be shown.
_PUBLIC_PREFIXES = """req cus pi ch re evt sub inv in ic iauth txn tr po pm seti si price acct ord order usr org proj
    msg resp run call toolu thread asst file batch job task trace"""
_PUBLIC_ID = regex(rf"(?:{'|'.join(_PUBLIC_PREFIXES.split())})_[A-Za-z\d]{{8,64}}[.?!]?")
_KUBERNETES_NAME = regex(r"(?:[a-z]{2,16}-){2,6}[bcdfghj-np-tv-xz24-9]{5}")  # words, and a suffix with no vowels
_SENTENCE = regex(r"[A-Za-z][a-z']*(?: [\w'(),-]+){2,}[.!]?")
_COMPLAINT = regex(
    r"(?i)\b(?:(?:is|are) (?:required|invalid|incorrect|missing)|too (?:short|long|weak|common|similar)|at least"
    r"|(?:must|should|may|cannot|can't|not) (?:be|contain|have|include|match))\b"
)
_RESOURCE_NAME = regex(r"[a-z]+(?:-[a-z]+)+")
_NAMES_AN_OBJECT = regex(r"authorization\Z|\Asecrets?\Z", re.IGNORECASE)
_NAMES_A_RESOURCE = regex(r"(?:(?:existing|tls|pull|imagepull)[_-]?)?secret", re.IGNORECASE)
_LARGEST_VOCABULARY = 300_000  # a smaller number under `token` may be a model's token


def is_secret(value: str, secrecy: Secrecy) -> bool:
    """Whether this value is masked under a name of this secrecy."""
    if secrecy > Secrecy.SURE:
        return True
    if secrecy is Secrecy.SURE:
        return not is_placeholder(value) and not is_complaint(value)
    if secrecy is Secrecy.MAYBE:
        return is_credential(value)
    return secrecy is Secrecy.KEY and is_random(value)


def is_secret_under(name: str, value: str, secrecy: Secrecy) -> bool:
    """Whether this value is masked under this name: `is_secret`, with what some names say of numbers and ids."""
    if secrecy is Secrecy.MAYBE and len(value) <= 20 and value.isdecimal():
        return is_secret_number(name, max(int(value), 10 ** (len(value) - 1))) or is_credential(value)
    if secrecy is Secrecy.SURE and _NAMES_A_RESOURCE.fullmatch(name) and _RESOURCE_NAME.fullmatch(value):
        return is_random(value)  # `secret: my-tls-cert` says where the secret is kept
    if secrecy <= Secrecy.SURE and _NAMES_AN_OBJECT.search(name) and is_public_id(value):
        return False  # a payment's authorization, or a Kubernetes Secret
    return is_secret(value, secrecy)


def is_secret_number(name: str, number: int) -> bool:
    """Whether a number under this maybe name is a secret, and not a count, a time or a GPIO pin."""
    last = words(name)[-1:]
    if last in (("pin",), ("pw",), ("pwd",)):
        return number >= 1000
    return last == ("token",) and number > _LARGEST_VOCABULARY


def is_secret_in_column(value: str, secrecy: Secrecy) -> bool:
    """Whether a cell is masked under a heading of this secrecy. Tables hold states and descriptions too."""
    return is_secret(value, Secrecy.MAYBE if secrecy is Secrecy.SURE else secrecy)


def is_id(value: str) -> bool:
    """Whether a value is written as hashes and ids are: `9f3c1e7a`, a UUID, `req_8Zt3vLw0`, `web-7d4b9c-x2k4p`."""
    return bool(_ID.fullmatch(value))


def is_public_id(value: str) -> bool:
    """Whether a value is the id of a service's object, such as `req_8Zt3vLw0` or `default-token-x2k4p`."""
    if "_" in value:
        return bool(_PUBLIC_ID.fullmatch(value))
    return "-" in value and bool(_KUBERNETES_NAME.fullmatch(value))


def is_link(value: str) -> bool:
    """Whether a value is a web address. The rules for URLs find the secrets inside one."""
    return value.startswith(("https://", "http://"))


def is_complaint(value: str) -> bool:
    """Whether a value is a validation message, such as "This field is required."."""
    return len(value) <= JUDGED and " " in value and bool(_SENTENCE.fullmatch(value) and _COMPLAINT.search(value))


def is_resource_id(value: str) -> bool:
    """Whether a value is a UUID, or a name such as `web-7d4b9c-x2k4p`."""
    return bool(_UUID.fullmatch(value) or _NAME_WITH_ID.fullmatch(value))


def is_placeholder(value: str) -> bool:
    """Whether a value only stands for a secret: `${TOKEN}`, `<your key>`, `Bearer %s`, `xxxx`, `string`."""
    if len(value) > JUDGED:
        return False
    has_scheme = SCHEME.match(value)
    value = without_scheme(value.strip())
    if value.lower() in _NO_VALUES or _STAND_IN.fullmatch(value) or (has_scheme and _DOLLAR_NAME.fullmatch(value)):
        return True
    rest, references = _REFERENCE.subn("", value)
    if references:
        return not any(map(str.isalnum, rest)) and not _is_generated_in_braces(value)
    return bool(_PLAIN_WORDS.fullmatch(value)) and _is_invitation(value)


def _is_generated_in_braces(value: str) -> bool:
    """Whether a value only happens to be written as a reference, as `{a9Xk2Lm0}` does."""
    inner = value.strip("${}()<>%")
    return inner.isalnum() and is_random(inner)


def is_script_variable(value: str) -> bool:
    """Whether a script would mean a variable by a value, as by `$INPUT` or `$dbPassword`, and not by `$uperman`."""
    variable = _DOLLAR_NAME.fullmatch(value)
    return bool(variable and (variable[1].isupper() or words(variable[1])[-1] in _SCRIPT_WORDS))


def _is_invitation(value: str) -> bool:
    """Whether a value asks for a secret to be put in its place, as `your-api-key` and `TOKEN_GOES_HERE` do."""
    parts = words(value)
    is_about_a_secret = any(part.endswith(_SECRET_WORDS) for part in parts)
    return len(parts) > 1 and is_about_a_secret and not _STAND_IN_WORDS.isdisjoint(parts) and not is_random(value)


def is_own_name(value: str, name: str) -> bool:
    """Whether the value only repeats its name, or the end of it, as `password` or `my-password` does `DB_PASSWORD`."""
    if len(value) > JUDGED or not _PLAIN_WORDS.fullmatch(value):
        return False
    parts = words(value)
    if len(parts) > 1 and parts[0] in _EXAMPLE_WORDS:
        parts = parts[1:]
    own = words(name)
    return bool(parts) and any("".join(own[start:]) == "".join(parts) for start in range(len(own)))


def is_plain_word(value: str) -> bool:
    """Whether a value could be part of an ordinary longer word or number, as `postgres` and `123456` could."""
    return len(value) <= JUDGED and bool(value.isdigit() or _PLAIN_WORDS.fullmatch(value)) and not is_random(value)


def is_credential(value: str) -> bool:
    """Whether a value looks like a token or a password, and not like a word, a sentence, a path or a version."""
    if is_random(value) or any(map(is_random, parts_to_judge(value))):
        return True
    bare = without_scheme(value[:JUDGED].strip())
    if len(bare) < MIN_CREDENTIAL or _SPACED.search(bare) or _LOCATION.search(bare) or is_placeholder(value):
        return False
    if SCHEME.match(value):
        return not (bare.isalpha() and bare[1:].islower())
    if _NUMBERED.fullmatch(bare) or (_SYMBOL.search(bare, 1) and (_is_mixed(bare) or _CASE_CHANGE.search(bare))):
        return True
    runs = [run for run in _RUN.findall(bare) if _is_mixed(run)]
    return any(_DIGIT_INSIDE.search(run) or sum(map(str.isdigit, run)) >= 2 for run in runs)


def parts_to_judge(value: str) -> list[str]:
    """Return the parts that may be random, if a value is a list of cookies, JSON text or a scheme and its token."""
    value = value[:JUDGED].strip()
    if not _COMPOUND.match(value):
        return []
    return [part for part in _SEPARATORS.split(value) if len(part) >= MIN_CREDENTIAL]


def is_random(value: str) -> bool:
    """Whether a value looks generated, in whole or in a stretch."""
    bare = without_scheme(value[:JUDGED].strip())
    if len(bare) < MIN_CREDENTIAL or (" " in bare and _SPACED.search(bare)) or "\n" in bare:
        return False
    if _HEXADECIMAL.fullmatch(bare):
        return _is_mixed(bare)
    runs = _RUN.findall(bare)[:_MAX_RUNS]
    if _LOCATION.search(bare):  # base64 may start with a slash too
        is_base64 = bare[0] == "/" and _CASE_CHANGE.search(bare) and "." not in bare
        return bool(is_base64) and is_unlike_writing(bare)
    return is_unlike_writing(bare) or any(map(_is_random_run, runs))


def _is_random_run(run: str) -> bool:
    """Whether a run of letters and digits inside a longer value looks generated."""
    if _HEXADECIMAL.fullmatch(run):
        return _is_mixed(run)
    return len(run) >= _LONG_RUN and is_unlike_writing(run)


def _is_mixed(text: str) -> bool:
    """Whether a text has both a digit and a letter."""
    return bool(_DIGIT.search(text) and _LETTER.search(text))


def without_scheme(value: str) -> str:
    """Return the value less a leading `Bearer` or `Basic`. A scheme's name alone, such as `token`, stays."""
    scheme = SCHEME.match(value)
    return value[scheme.end() :] if scheme and scheme[0].endswith(" ") else value
