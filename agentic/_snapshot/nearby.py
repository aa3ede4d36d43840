"""The general rule for text: the next value after a secret name is masked if it looks generated.

It knows no notation. A text is read as runs of letters and digits, which are words or parts of a value, with
punctuation between them. The words that lie between a name and a value say how closely the two are tied, and
the looser the tie is, the less the value may look like an id.
"""

import enum
import functools
import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentic._snapshot import columns, looks
from agentic._snapshot.assignments import Found
from agentic._snapshot.names import MARK, Secrecy, SecretNames, table, words
from agentic._snapshot.shapes import Region
from agentic._snapshot.work import JUDGE, LOOK, Work, steps_to_read

_REACH = 200  # characters from a name to its value
_SHORT_REACH = 48
_REACH_BACK = 96
_MAX_WORDS = 14
_MAX_LINES = 5
_MAX_PASSWORD = 128
_MAX_VALUE = 16_384

_STEMS = (b"pass", b"secret", b"key", b"token", b"authoriz", b"credential", b"pwd", b"_pw", b"_pat")
_LETTERS = re.compile(rb"[a-z]*")
_NAME_END = re.compile(r"[\w-]{0,40}", re.ASCII)
_NAME_START_BACKWARDS = re.compile(r"(?P<name>[\w-]{0,64})(?P<word>[ .][A-Za-z]{2,16})?", re.ASCII)
# An escape, such as \n or a terminal's colour, is punctuation.
_RUN = re.compile(r"\\[nrt]|\x1b\[[\d;]{0,12}m|&(?:quot|lt|gt|amp);|%(?:2[027C]|3[AD])|([A-Za-z\d]+)", re.ASCII)
_SPELT = re.compile(r"(?:[A-Z]{0,4}[a-z]{2,14})(?:[A-Z][a-z]{2,14}|Id|ID|To|By|Of|Or|As){0,6}|[A-Z]{2,14}")
_UNLIKE_WORDS = re.compile(
    r"[A-Za-z](?:\d|(?<=[a-z])[A-Z](?![a-z]{2})|[A-Za-z]{13}|[!#$%^&*@~+?][A-Za-z\d])|\d[A-Za-z]"
)
_CANDIDATE = re.compile(rf"(?:{_UNLIKE_WORDS.pattern})(?:(?=[!-~]{{4}})|(?<=[!-~]{{6}}))")
_NO_VALUE = re.compile(r"""["']? ?[:=]? ?(?:null|None|true|false|True|False|PASSED|FAILED)\b""")
_LABELLED_AS_OTHER = re.compile(r"""(?:\b|_)(?:id|sha|hash|commit)["']?[:= ]{1,2}["']?\Z""")
_TABLE_ROW = re.compile(r"""\)\s*VALUES|\A[ |]*\r?(?:\n|\\n)[ |:+]*[-=─]{3}""", re.IGNORECASE)
_NEXT_CELL = re.compile(r"""["']? *[,;|\t] *["']?\w""")
_ALGORITHM = re.compile(r"SHA-?(?:256|384|512)|[Ss]ha(?:256|384|512)|PBKDF2|[Bb]ase64|AES-?(?:128|256)|[Xx]509")
_NAMES_IT_AFTERWARDS = re.compile(r"\b(?:is|as|name|key)\b|[#(|]|//|<-|->", re.IGNORECASE)
_UNSPACED = re.compile(r"[!-~]+")
_VALUE_END = re.compile(
    r"""\\[nr]|</[A-Za-z]|\]\]>|[&;,](?:[A-Za-z_][a-z_]+\w{0,20}|[A-Z]+_[A-Z_]+|[A-Z]{3,})=|["'][,:]["']|&quot;|%2[27]"""
)
_LINE_BREAK = re.compile(r"\n|\\n")
_LINE_END = re.compile(r"""[^A-Za-z\d\n]{0,8}(?:$|[\n\x00#]|\\n|</)""")
_SENTENCE_END = re.compile(r"[a-z][.!?] +[A-Z]")
_NEXT_ENTRY = re.compile(r"""(?:\n|\\n|[}>])[^A-Za-z\d/]*(?:\w+ )?(?i:name|key)["']? ?[:=]""")
_LABEL_SIGN = re.compile(r"""\\?["']? *[:=]|>""")
_FIELD_BREAK = re.compile(r"[:=,;\n]|\\n|</")
_PREFIX = re.compile(r"(?:[A-Za-z]{1,8}[_-]){1,3}\Z")
_IN_PATH = re.compile(r"(?:[A-Za-z]{3}|[\s\"':/=][.~]{0,2})[/\\]\Z")
_EXTENSION = re.compile(r"\.[a-z]{2,4}\b")
_EXPRESSION = re.compile(r"[\w.]*(?:[(\[][\w.,=*'\"/:()\[\]-]*|[)\]}]+:?)", re.ASCII)
_SYMBOL = re.compile(r"[^\w+/=.-]", re.ASCII)
_AFTER_A_NAME = re.compile(r"[\"']?(?: {0,32}[:=] {1,32}|[:=]| {1,32})")
_PIECE = re.compile(r"[!-~]{8,}(?![!-~])")
_ALPHANUMERIC = re.compile(r"[A-Za-z\d]+", re.ASCII)
_OPENS_STRING = re.compile(r"""(?:[\w.]*[(\[{=:>,]+|[A-Za-z]|\\+)(["'`])[^"'`]{8,}(?:\1|$)""")
_WRAPPING = "()[]{}<>*|\"'`,;:\\"
_QUOTES = "\"'`"
_CLOSERS = ".,;:)]}>\"'`\\/|*"

# These tie a value to the name before them.
_LINKS = table(
    """it here is was be to as now with by set using use value values val default defaults defaultvalue fallback equals
    string str text plain plaintext cleartext literal data content cdata new old current the your my our
    identified bearer basic or else td th dd dt code span b strong pre div p br n r u ist est es secretstring"""
)
# These say that the value after them is something else than a secret.
_OTHER_VALUES = table(
    """id ids uuid guid sha hash hashed digest checksum md fingerprint thumbprint etag commit revision rev version
    request req trace session job run build ticket order user username account tenant client customer
    name named called file path ref reference branch image pod container arn uid salt nonce ssh rsa"""
)
_NAMING = table("name key env var variable for")


class _Tie(enum.IntEnum):
    """How closely the text ties a value to a name."""

    NONE = 0
    LOOSE = 1
    """Other words lie between them."""
    LINKED = 2
    """Other words lie between them, but the last says that a value follows: "is", `value=`."""
    DIRECT = 3
    """Only punctuation and linking words lie between them."""


class _Mention(NamedTuple):
    """A secret name in a text."""

    start: int
    end: int
    secrecy: Secrecy


class _Candidates:
    """Where a text may hold a generated value. Asked in order, it reads the text once."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._next = -1

    def next_from(self, position: int) -> int:
        if self._next < position:
            found = _CANDIDATE.search(self._text, position)
            self._next = found.start() if found else len(self._text) + _REACH
        return self._next


def find(text: str, names: SecretNames, work: Work) -> Iterator[Found]:
    """The generated values that stand beside a secret name, or in its column."""
    done = 0
    readers = None
    for mention in _mentions(text, names, work):
        if mention.start < done or _NO_VALUE.match(text, mention.end):
            continue
        readers = readers or (columns.Tables(text, names, work), _Candidates(text), _Candidates(text))
        tables, after, before = readers
        cells = list(tables.under(mention.start, mention.end))
        if cells:
            yield from cells
            continue
        is_sure = mention.secrecy >= Secrecy.SURE
        reach = _REACH if is_sure else _SHORT_REACH
        region = None
        if after.next_from(mention.end) < mention.end + reach:
            region = _value_after(text, mention, reach, work)
        if region is None and is_sure and before.next_from(max(mention.start - _REACH_BACK, 0)) < mention.start:
            region = _value_before(text, mention, work)
        if region is not None:
            done = region[1]
            yield Found(*region, min(mention.secrecy, Secrecy.SURE))


def _mentions(text: str, names: SecretNames, work: Work) -> Iterator[_Mention]:
    lowered = text.encode("ascii", "replace").lower()
    stems = tuple(filter(lowered.__contains__, _STEMS + names.added_stems))
    if not stems:
        return
    for start, end in heapq.merge(*(_places(lowered, stem) for stem in stems)):
        work.spend(4 * LOOK, start)
        before = _NAME_START_BACKWARDS.match(text[max(start - 64, 0) : start][::-1])
        rest = _NAME_END.match(text, start)
        assert before is not None and rest is not None
        start -= len(before["name"])
        if text[start - 1 : start + 1] in ("\\n", "\\t"):
            start += 1
        name = text[start : rest.end()]
        secrecy = names[name]
        if before["word"] and secrecy < Secrecy.SURE and names.are_rules_for(name):  # as in "API key"
            with_word = names[before["word"][::-1] + name]
            secrecy = with_word if with_word >= Secrecy.SURE else secrecy
        if secrecy is Secrecy.MAYBE and name.endswith(("_TOKEN", "_PAT")):
            secrecy = Secrecy.SURE
        if secrecy:
            yield _Mention(start, rest.end(), secrecy)
        elif text[end : end + 1] in "_-" and names[text[start:end]] >= Secrecy.SURE:  # joined to its value
            if looks.is_random(text[end + 1 : rest.end()]):
                yield _Mention(start, end, Secrecy.MAYBE)


def _places(lowered: bytes, stem: bytes) -> Iterator[Region]:
    """Each place of a stem, to the end of its word."""
    start = lowered.find(stem)
    while start >= 0:
        word = _LETTERS.match(lowered, start + len(stem))
        assert word is not None
        yield start, word.end()
        start = lowered.find(stem, word.end())


def _value_after(text: str, mention: _Mention, reach: int, work: Work) -> Region | None:
    sign = _AFTER_A_NAME.match(text, mention.end)
    if sign and mention.secrecy >= Secrecy.SURE and _PIECE.match(text, sign.end(), sign.end() + _MAX_PASSWORD):
        work.spend(JUDGE // 2 + steps_to_read(text, sign.end()), mention.start)
        whole = _password_with_punctuation(text, sign.end())
        if whole and _is_secret(text, whole, _Tie.DIRECT, mention):
            return whole
    between: list[re.Match[str]] = []
    limit = mention.end + reach
    done = mention.end
    for run in _RUN.finditer(text, mention.end, limit + looks.JUDGED):
        if run.start() > limit or len(between) > _MAX_WORDS:
            break
        work.spend(LOOK, mention.start)
        if not run[1] or run.start() < done:
            continue
        if not _is_word(run[1]) and not _is_labelled_as_other(text, mention, run.start()):
            start, end = _extent(text, run, mention.end)
            work.spend(JUDGE + steps_to_read(text, start), mention.start)
            if end - start >= looks.MIN_CREDENTIAL:
                work.spend(JUDGE, mention.start)
                tie = _tie(text, mention, [word for word in between if word.end() <= start], (start, end))
                if tie:
                    work.spend(2 * JUDGE + min(end - start, looks.JUDGED) // 2, mention.start)
                    if _is_secret(text, (start, end), tie, mention):
                        return start, end
                if len(run[1]) >= looks.MIN_CREDENTIAL:
                    done = end
        between.append(run)
    return None


def _is_labelled_as_other(text: str, mention: _Mention, position: int) -> bool:
    """A quick answer for the commonest ids, as in `request_id=x`."""
    return bool(_LABELLED_AS_OTHER.search(text, max(position - 12, mention.end), position))


@functools.lru_cache(4096)
def _is_word(run: str) -> bool:
    if len(run) <= 2 or (run.isdigit() and len(run) < 8):
        return True
    return bool(_SPELT.fullmatch(run)) and (len(run) < 10 or not looks.is_random(run))


def _is_long_word(run: str) -> bool:
    """Whether it is a word that a generated value wouldn't hold by chance."""
    return len(run) >= 4 and run[1:].islower() and run.isalpha() and _is_word(run) and looks.is_speakable(run)


def _extent(text: str, run: re.Match[str], earliest: int) -> Region:
    """The whole value that this run is a part of. A password may hold any punctuation."""
    if whole := _password_with_punctuation(text, _start_of_piece(text, run.start(), earliest)):
        return whole
    start = _start_of_value(text, run.start(), earliest)
    unspaced = _UNSPACED.match(text, run.start(), run.start() + looks.JUDGED)
    assert unspaced is not None
    if len(unspaced[0]) == looks.JUDGED and not _SYMBOL.search(unspaced[0]):
        symbol = _SYMBOL.search(text, run.start(), run.start() + _MAX_VALUE)
        return start, symbol.start() if symbol else min(len(text), run.start() + _MAX_VALUE)
    end = unspaced.end()
    if stop := _VALUE_END.search(text, run.end(), end):
        end = stop.start()
    opener = text[start - 1]
    if opener in _QUOTES and (closer := text.find(opener, run.end(), end)) >= 0:
        return start, closer - (text[closer - 1] == "\\")
    last = run.end()
    for later in _RUN.finditer(text, run.end(), end):
        is_inside = text[later.start() - 1] in "+/-_" and _UNLIKE_WORDS.search(text, later.end(), end)
        if _is_long_word(later[0]) and not is_inside:
            return start, last
        last = later.end()
    return start, last + len(text[last:end].rstrip(_CLOSERS))


def _start_of_piece(text: str, position: int, earliest: int) -> int:
    """Where the unspaced piece of text starts that holds this position. The name and its sign are no part of it."""
    sign = _AFTER_A_NAME.match(text, earliest, position)
    first = max(sign.end() if sign else earliest, position - 32)
    piece = _UNSPACED.match(text[first:position][::-1])
    return position - len(piece[0]) if piece else position


def _password_with_punctuation(text: str, start: int) -> Region | None:
    """The unspaced piece that starts here, if letters, digits and symbols are mixed all through it."""
    piece = _PIECE.match(text, start, start + _MAX_PASSWORD)
    if not piece:
        return None
    stop = _VALUE_END.search(text, min(start + looks.MIN_CREDENTIAL, piece.end()), piece.end())
    value = text[start : stop.start() if stop else piece.end()].rstrip("\"',;.")
    is_quoted = value[:1] in _QUOTES and value[:1] in text[start + looks.MIN_CREDENTIAL : piece.end()]
    if is_quoted or not _SYMBOL.search(value.strip(_WRAPPING)) or _OPENS_STRING.match(value):
        return None
    runs = _ALPHANUMERIC.findall(value)
    if any(len(run) >= 20 or (len(run) >= 5 and _is_long_word(run)) for run in runs) or _is_code(value):
        return None
    return (start, start + len(value)) if looks.is_generated(value) else None


def _is_code(value: str) -> bool:
    """Whether it is a call or a subscript, as `b64(K[0])` is."""
    opened = value.count("(") + value.count("[")
    return bool(_EXPRESSION.fullmatch(value)) and opened <= value.count(")") + value.count("]")


def _start_of_value(text: str, position: int, earliest: int) -> int:
    """Where a value starts that has a run at this position: before it may be a prefix, or symbols and short runs."""
    lead = text[max(position - 24, earliest) : position]
    if not lead or lead[-1] == " ":
        return position
    if prefix := _PREFIX.search(lead):
        return position - len(prefix[0])
    backwards = re.match(r"(?:[!#$%^&*@~+?/_.-]+[A-Za-z\d]{0,2}(?![A-Za-z\d\\]))+", lead[::-1])
    return position - len(backwards[0][::-1].lstrip("/*.-")) if backwards else position


def _tie(text: str, mention: _Mention, between: list[re.Match[str]], value: Region) -> _Tie:
    gap = text[mention.end : value[0]]
    lines = _LINE_BREAK.split(gap)
    if "\0" in gap or MARK in gap or len(lines) > _MAX_LINES or _NEXT_ENTRY.search(gap):
        return _Tie.NONE
    is_first_cell = len(lines) > 1 and not lines[0].strip(" |\r\"") and _NEXT_CELL.match(text, value[1])
    if is_first_cell or _TABLE_ROW.search(gap):  # it may stand in any column
        return _Tie.NONE
    own = text[mention.start : mention.end].lower()
    others = [word for word in between if not (word[0].lower() in _LINKS or word[0].lower() in own)]
    if not others:
        return _Tie.DIRECT
    last = between[-1]
    last_word = "".join(words(last[0])[-1:])
    if last_word in _OTHER_VALUES and not (last_word in own or text.startswith("</", last.start() - 2)):
        return _Tie.NONE
    is_on_own_line = len(lines) > 1 and not any(map(str.isalnum, lines[-1]))
    if is_on_own_line:
        is_announced = len(lines) <= 3 and not _FIELD_BREAK.search(lines[0].strip(" :")) or len(others) <= 2
        return _Tie.LOOSE if is_announced and _LINE_END.match(text, value[1]) else _Tie.NONE
    if _SENTENCE_END.search(gap) and last_word not in ("value", "default"):
        return _Tie.NONE
    if last_word in _LINKS:
        is_about_other = any(word[0].lower() in _OTHER_VALUES for word in between[-3:])
        return _Tie.LOOSE if is_about_other else _Tie.LINKED
    if len(lines) > 1:
        return _Tie.NONE
    if _LABEL_SIGN.match(text, last.end()):  # "password for ann: x", or the next field
        return _Tie.NONE if _FIELD_BREAK.search(text, mention.end, last.start()) else _Tie.LINKED
    return _Tie.LOOSE


def _is_secret(text: str, region: Region, tie: _Tie, mention: _Mention) -> bool:
    start, end = region
    value = text[start : min(end, start + looks.JUDGED)]
    is_sure = mention.secrecy >= Secrecy.SURE
    gap = text[mention.end : start]
    is_path = _IN_PATH.search(text, max(start - 4, mention.end), start) or _EXTENSION.match(text, end)
    if is_path or (not is_sure and tie < _Tie.DIRECT) or looks.is_placeholder(value):
        return False
    if looks.is_id(value):
        is_set_off = bool(gap.strip(" ().,"))  # "token 9f3c…" mostly says which one
        return is_sure and tie >= _Tie.LINKED and (is_set_off or not looks.is_uuid(value)) and looks.is_random(value)
    if _is_code(value) or _ALGORITHM.search(value):
        return False
    if looks.is_generated(value):
        return True
    is_enclosed = gap[-1:] in "\"'>" and text[end : end + 1] in "\"'<"
    return is_sure and tie is _Tie.DIRECT and (is_enclosed or gap == " is ") and looks.is_credential(value)


def _value_before(text: str, mention: _Mention, work: Work) -> Region | None:
    """A value that is named afterwards: "x is your password", `value="x" name="password"`, `echo x | set PASSWORD`."""
    earliest = max(mention.start - _REACH_BACK, 0)
    if not _NAMES_IT_AFTERWARDS.search(text, max(mention.start - 32, 0), mention.start):
        return None
    work.spend(2 * JUDGE, earliest)
    runs = [run for run in _RUN.finditer(text, earliest, mention.start) if run[1]]
    run = next((run for run in reversed(runs[-8:]) if len(run[0]) >= 6 and not _is_word(run[0])), None)
    if run is None:
        return None
    first = next(each for each in runs if not re.search(r"[^!-~]|[\"'=>(,:]", text[each.start() : run.start()]))
    label = "".join([each[0].lower() for each in runs if each.end() <= first.start()][-1:])
    if label in _OTHER_VALUES:
        return None
    work.spend(5 * JUDGE, earliest)
    start, end = _extent(text, first, earliest)
    gap = text[end : mention.start]
    said = set(words(gap))
    is_piped = label in ("echo", "printf", "n", "s") and "|" in gap
    is_named = said <= _LINKS | _NAMING | {"api"} and bool(said & {"is", "as"} or re.search(r"#|//|\(|<-|->", gap))
    is_field = label == "value" and bool(said) and said <= _NAMING and not re.search(r"[}>]|- ", gap)
    if end > mention.start or "\0" in gap or not (is_field or ("\n" not in gap and (is_piped or is_named))):
        return None
    tie = _Tie.LINKED if is_field or is_piped or "is" in said else _Tie.LOOSE
    value = text[start:end]
    is_path = _IN_PATH.search(text, max(start - 4, 0), start)
    if is_path or (tie is _Tie.LOOSE and looks.is_id(value)) or _EXPRESSION.fullmatch(value):
        return None
    return (start, end) if looks.is_generated(value) else None
