"""The general rule for text: a generated value near a secret name is masked, unless the text calls it something else.

The rule knows no notation. It reads only the gap: the words and punctuation between the name and the value.
A log may have a name on every line, so the cheapest tests come first, and a gap that repeats is read once.
A value's texts are first scanned together, with a null character between them. Nothing beyond that may clear a secret.
"""

import heapq
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentic._secrets import columns, extents, heuristics, languages
from agentic._secrets.names import LINKS, MARK, OTHER_VALUES, OWNERS, Found, Region, Secrecy, SecretNames, table, words
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, LOOK, Work

_REACH = 256  # characters from a sure name to its value
_SHORT_REACH = 64  # from any other secret name
_REACH_BACK = 112  # from a name to a value before it
_MIN_LOG_LINES = 3  # that each have a secret name, before a line counts as a log's entry
_MAX_NAME_END = 40  # characters of a name after its stem
_MAX_LINES = 6  # in a gap
_MAX_OTHER_WORDS = 3  # in the gap before a value that nothing presents
_OPENERS = ('"', "'", "`", ">")
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"000000000")

_ENGLISH_STEMS = (b"pass", b"secret", b"key", b"token", b"authoriz", b"credential", b"pw", b"_pat", b"identified")
_STEMS = (*_ENGLISH_STEMS, *languages.WITHOUT_PASS.encode().split(b"|"))
CLUE = f"(?i-u:{b'|'.join(_STEMS).decode()})"
"""See `sieve.py`."""
_NAME_START_BACKWARDS = regex(r"([\w-]{0,64})([ .][A-Za-z]{2,16}|)", re.ASCII)  # and the word before the name

# What may follow a name:
_NO_VALUE = regex(
    r"""["']? ?[:=]? ?(?:null|None|true|false|True|False|PASSED|FAILED)\b(?! ?\|)"""
    r"""|(?:/[a-z_-]{1,16}){0,4}/?(?: HTTP/[\d.]{1,3})?"? [1-5]\d\d\s"""  # the name is a route in an access log
)
_SIGN = regex(r"""["']?(?: {0,32}[:=] {1,32}|[:=]| {1,32})""")
_HAS_VALUE = regex(r"""["']? *[:=] *[^\s\x00]""")
_ONLY_VALUE = regex(  # a plain value, and no new one that replaces it
    r"""\\?["']? ?[:=] ?(?:\\?["'](?=[\w+/=.-]{8,256}\\?["'])|(?=[\w+/=.-]{8,256}(?:\s|$)))"""
    r"""(?![\w+/=.-]{8,256}["']?\s(?:[-=]>|→|[Nn]ew:))"""
)

# What a gap may hold:
_ESCAPE = regex(extents.ESCAPE)
_WORD = regex(r"[A-Za-z][A-Za-z\d]*|\d+")
_LAST_WORD_BACKWARDS = regex(r"[\W_]*([A-Za-z\d]*)", re.ASCII)
_TAG = regex(r"</[\w:]+>")
_LABELS_AS_ID = regex(r"""[\W_]id["']?[:=] ?["']?\Z""")
_OWN_VALUE = regex(r"""["']? *[:=] *[^\s{\[|>(<!&][^\n]*?[\n,;& ]""")
_OWN_LABEL = regex(r"""[A-Za-z\d]["']? *[:=]\W*\Z""")
_OWN_CLAUSE = regex(r"(?:[.!?] ([A-Z][A-Za-z ]{1,40})(?: is| was|:)|(?:,| and| but) ([a-z ]{1,40}) (?:is|was)) #?\Z")
_NEXT_MEMBER = regex(r"""["'],\s*["'][\w-]+["']:""")
_NEXT_ENTRY = regex(r"""(?:\n *-|[}>])[^A-Za-z\d/]*(?:\w+ )?(?i:name|key)["']? ?[:=](?!\S*[Vv]alue["']>)""")
_IN_URL = regex(r"https?:[^\s\"'<>]*\Z")
_SAYS_WHOSE = regex(r" for(?: [\w.@-]+){1,3}(?::| is) ")
_FAR_FROM_WORDS = regex(r"""(?:[^\w\s\\"'] ?){5}["']?\Z""")
_PRESENTS_VALUE = regex(r"""(?:["'`>{=(\[]|[:=|>\t,] *|[^ -~]\W*|  | -[\w-]+ | /\w | \d )\Z""")
_POINTS_TO_NAME = regex(r"\b(?:is|as|for|in|into|name|key|forKey)\b|[#(|>—–]|//|<-|==|'s\b", re.IGNORECASE)
_PRINTS = regex("echo|print")
_ENDS_ENTRY = regex(r"[}>]|- ")

# What may follow a value, and what it may be part of:
_LINE_END = regex(r"""[^A-Za-z\d\n]{0,8}(?:$|[\n\x00#]|\\n|</)""")
_AFTER_LOG_FIELD = regex(r"\] | ?\|| +(?:DEBUG|INFO|WARN|WARNING|ERROR)\b")
_FIRST_FIELD = regex(r"[\da-f-]{7,64} (?!(?:is|was|as) )(?=[A-Za-z])|[\w-]{8,64} ?\|")  # a commit's or a row's id
_LONG_WORD = regex(r"[^ ]{8}")
_IN_PATH = regex(r"(?:[~.]{0,2}/|\w+\.\w+/)(?:[a-z][\w.-]*/){2}|.*\.[a-z]{2,4}\Z")

_REFERRING_BACK = table("it one this that these they them below following here key password secret token")
_NAMING = table("name key env var variable for in into where api")
_LINKS_AND_NAMING = LINKS | _NAMING
_PRINTING = table("echo printf n s")


_Mention = tuple[int, int, bool]
"""A secret name in a text: its start, its end, and whether it is a sure name."""


class _Gap(NamedTuple):
    """What the text between a name and a later value says about that value."""

    ends_search: bool = False
    """Neither this value nor a later one belongs to the name."""
    is_other: bool = False
    """This value doesn't belong to the name, but a later one may."""
    is_linked: bool = False
    """The words lead to the value, as "is" does."""
    is_presented: bool = False
    """The punctuation leads to the value, as a colon or a quote does."""


_END_OF_SEARCH = _Gap(ends_search=True)
_OTHER = _Gap(is_other=True)


def find(text: str, names: SecretNames, work: Work, masked: list[Found]) -> list[Found]:
    """Return the generated values that stand near a secret name or in its column. `masked` is what is found already."""
    lowered = text.encode("ascii", "replace").lower()
    stems = tuple(filter(lowered.__contains__, _STEMS + names.added_stems))
    if not stems:
        return []
    mentions = work.collect(_mentions(text, lowered, stems, names, work), steps_each=0)
    if not mentions:
        return []
    entry_ends = _log_entries(text, mentions) if len(mentions) > _MIN_LOG_LINES else {}
    tables = columns.Tables(text, names, work)
    headings = ((start, end) for start, end, _ in mentions if start not in entry_ends)
    in_columns = work.collect(tables.secrets(headings), steps_each=columns.STEPS_PER_SECRET)
    search = _Search(text, work, entry_ends | tables.header_ends)
    return in_columns + work.collect(search.secrets(mentions, {found.start for found in masked}))


def _stem_places(lowered: bytes, stem: bytes) -> Iterator[Region]:
    """Return each place of a stem, to the end of its name. `find` passes the text around them faster than `re` does."""
    pattern = re.compile(stem + rb"[\w-]{0,%d}" % _MAX_NAME_END)
    end = lowered.rfind(stem) + len(stem) + _MAX_NAME_END
    return map(re.Match.span, pattern.finditer(lowered, lowered.find(stem), end))


def _mentions(
    text: str, lowered: bytes, stems: tuple[bytes, ...], names: SecretNames, work: Work
) -> Iterator[_Mention]:
    """Yield each secret name in the text, in order."""
    places = [_stem_places(lowered, stem) for stem in stems]
    secrecies: dict[tuple[str, str], tuple[Secrecy, bool]] = {}
    previous_end = 0
    for start, end in heapq.merge(*places):
        work.spend(4 * LOOK, start)
        if start < previous_end or _NO_VALUE.match(text, end):
            continue
        previous_end = end
        before = _NAME_START_BACKWARDS.match(text[start - 64 if start > 64 else 0 : start][::-1])
        assert before is not None
        name_start, word_before = before.groups()
        start -= len(name_start)
        if text[start - 1] == "\\" and text[start] in "nt":
            start += 1
        key = (text[start:end].rstrip("0123456789"), word_before)
        if key not in secrecies:
            work.spend(2 * LOOK if key[0] in names else 3 * JUDGE, start)
            secrecy = _secrecy(key[0], word_before[::-1], names)
            secrecies[key] = (secrecy, secrecy >= Secrecy.SURE)
        secrecy, is_sure = secrecies[key]
        if secrecy:
            yield start, end, is_sure


def _secrecy(name: str, word_before: str, names: SecretNames) -> Secrecy:
    """Return the secrecy of a name in a text, where the word before it may be part of it, as in "API key"."""
    secrecy = names[name]
    if secrecy is Secrecy.MAYBE and name.endswith(("_TOKEN", "_PAT")):
        return Secrecy.SURE
    if word_before and secrecy < Secrecy.SURE <= names[word_before + name] and names.are_rules_for(name):
        return Secrecy.SURE
    return secrecy


def _log_entries(text: str, mentions: list[_Mention]) -> dict[int, int]:
    """Return where the line ends, by the start of each name that is in the middle of a run of lines with names.

    Such lines are a log's entries. None is a table's header, and none has its value on the next line.
    """
    line_break = "\n" if "\n" in text else "\\n"
    line_ends = {}
    lines_in_run = 1
    on_this_line: list[int] = []
    for (start, end, _), (next_start, _, _) in itertools.pairwise(mentions):
        if text.find("\0", end, next_start) >= 0:  # the next name is in another of the joined texts
            lines_in_run = 1
            on_this_line = []
            continue
        on_this_line.append(start)
        line_breaks = text.count(line_break, end, next_start)
        if not line_breaks:
            continue
        if line_breaks == 1 and lines_in_run >= _MIN_LOG_LINES:
            line_end = text.find(line_break, end)
            if text[line_end - 1] != ":":
                for name_start in on_this_line:
                    line_ends[name_start] = line_end
        lines_in_run = lines_in_run + 1 if line_breaks == 1 else 1
        on_this_line = []
    return line_ends


class _Search:
    """The search of one text for the values that belong to its secret names."""

    def __init__(self, text: str, work: Work, limits: dict[int, int]) -> None:
        self._limits = limits  # by a name's start: where its header or its log entry ends
        self._text = text
        self._work = work
        self._gaps: dict[tuple[bytes, bool, bool], _Gap] = {}

    def secrets(self, mentions: list[_Mention], masked_starts: set[int]) -> Iterator[Found]:
        """Yield the values of these names. A name right before a value that is masked already needs no other."""
        text = self._text
        sure_starts = iter([start for start, _, is_sure in mentions if is_sure])
        next_sure = -1
        claimed_until = 0  # the end of the last value or sure name
        for name_start, name_end, is_sure in mentions:
            while next_sure <= name_start:
                next_sure = next(sure_starts, len(text))
            if name_start < claimed_until:
                continue
            self._work.spend(2 * LOOK, name_start)
            if masked_starts:
                sign = _ONLY_VALUE.match(text, name_end)
                if sign and sign.end() in masked_starts:
                    continue
            reach = _REACH if is_sure else _SHORT_REACH
            limit = min(name_end + reach, next_sure, self._limits.get(name_start, next_sure))
            values = (
                self._values_after(name_end, limit, is_sure) if limit - name_end >= heuristics.MIN_CREDENTIAL else []
            )
            if is_sure:
                values = values or self._value_before(name_start, name_end, claimed_until)
                claimed_until = name_end
            for start, end in values:
                claimed_until = max(claimed_until, end)
                yield Found(start, end, Secrecy.SURE if is_sure else Secrecy.MAYBE)

    def _values_after(self, name_end: int, limit: int, is_sure: bool) -> list[Region]:
        """Return the name's value, and the values that are listed with it."""
        text = self._text
        work = self._work
        work.spend(LOOK, name_end)
        sign = _SIGN.match(text, name_end) if is_sure else None
        password = extents.password_at(text, sign.end(), work) if sign else None
        if password:
            return [password]
        values: list[Region] = []
        for start, end in extents.candidates(text, name_end, limit, work, name_end):
            if _is_plainly_unrelated(text, name_end, start, end):
                continue
            between = text[values[-1][1] if values else name_end : start]
            gap = self._gap(between, is_sure, bool(values), name_end)
            if gap.ends_search:
                break
            if gap.is_other or _is_id_in_path(text, start, end):
                continue
            work.spend(3 * LOOK, name_end)
            start, end = extents.trimmed(text, start, end)
            if values and heuristics.is_id(text[start:end]) and end - start != values[-1][1] - values[-1][0]:
                break
            if self._is_value(start, end, between, gap, is_sure, name_end):
                values.append((start, end))
        return values

    def _gap(self, between: str, is_sure: bool, is_listed: bool, position: int) -> _Gap:
        """Return `_read_gap`'s answer. Gaps that differ only in their digits, as a log's do, share one."""
        key = (between.encode(errors="replace").translate(_DIGITS_AS_ZERO), is_sure, is_listed)
        self._work.spend(2 * LOOK, position)
        if key not in self._gaps:
            self._work.spend(JUDGE + len(between) // 4, position)
            self._gaps[key] = _read_gap(_unescaped(between), is_sure, is_listed)
        return self._gaps[key]

    def _is_value(self, start: int, end: int, between: str, gap: _Gap, is_sure: bool, position: int) -> bool:
        """Whether a candidate is the name's value, given that the gap doesn't rule it out."""
        text = self._text
        value = text[start : min(end, start + heuristics.JUDGED)]
        if "\\" in between or "&" in between or "%" in between or "\x1b" in between:
            between = _unescaped(between)
        is_quoted = between.endswith(_OPENERS) and text[end : end + 1] in "\"'`<\\"
        is_adjacent = is_quoted and len(between) <= 2 and "," not in between
        may_be_chosen = is_sure and (is_adjacent or between == " is ")  # by a person, so that it needn't look random
        is_in_place = not heuristics.is_id(value) or (
            is_sure and self._is_id_in_place(value, end, between, gap, is_quoted)
        )
        if not is_in_place and not may_be_chosen:
            return False
        self._work.spend(3 * JUDGE, position)
        if heuristics.is_random(value):
            return is_in_place and not heuristics.is_placeholder(value)
        return may_be_chosen and heuristics.is_credential(value)

    def _is_id_in_place(self, value: str, end: int, between: str, gap: _Gap, is_quoted: bool) -> bool:
        """Whether a value that is written as hashes and ids are is clearly given as the name's value."""
        if heuristics.is_resource_id(value):  # "API key 123e4567-…" mostly says which key
            return is_quoted or (gap.is_linked and bool(between.strip(" ().,\n")))
        if between.rstrip(" ").endswith("\n"):  # not the first word of a log's next line
            return bool(_LINE_END.match(self._text, end))
        return gap.is_linked or (gap.is_presented and not between.endswith("="))

    def _value_before(self, name_start: int, name_end: int, earliest: int) -> list[Region]:
        """Return a value that is named afterwards: "x is your password", `value="x" name="password"`."""
        text = self._text
        window = text[max(earliest, name_start - _REACH_BACK) : name_start].rpartition("\0")[2]
        if "alue" not in window and "ALUE" not in window:  # only a `value` field may stand on an earlier line
            window = window.rpartition("\n")[2]
        first_field = _FIRST_FIELD.match(window)
        if first_field:
            window = window[first_field.end() :]
        if len(window) <= heuristics.MIN_CREDENTIAL or not _LONG_WORD.search(window):
            return []
        self._work.spend(LOOK, name_start)
        if _HAS_VALUE.match(text, name_end) or not _POINTS_TO_NAME.search(window[-48:]):
            return []
        candidates = extents.candidates(text, name_start - len(window), name_start, self._work, name_start)
        candidates = [candidate for candidate in candidates if candidate[1] <= name_start]
        if not candidates:
            return []
        if _AFTER_LOG_FIELD.match(text, candidates[-1][1]) and not _PRINTS.search(window):
            return []
        self._work.spend(JUDGE, name_start)
        start, end = extents.trimmed(text, *candidates[-1])
        lead = _unescaped(text[max(start - 24, 0) : start]).rpartition("\n")[2].rpartition("\0")[2]
        value = text[start:end]
        if not _is_named_afterwards(lead, value, _unescaped(text[end:name_start])):
            return []
        self._work.spend(3 * JUDGE, name_start)
        if _is_id_in_path(text, *candidates[-1]) or not heuristics.is_random(value):
            return []
        return [(start, end)]


def _is_plainly_unrelated(text: str, name_end: int, start: int, end: int) -> bool:
    """Whether a candidate is labelled as an id, or stands in the middle of a later line with nothing to present it."""
    lead = text[name_end:start]
    if "\n" in lead and not lead.endswith(_OPENERS) and not _LINE_END.match(text, end):
        last_word = _LAST_WORD_BACKWARDS.match(lead[:-17:-1])
        assert last_word is not None
        return last_word[1][::-1].lower() not in LINKS
    return "id" in lead and bool(_LABELS_AS_ID.search(lead[-8:]))


def _is_id_in_path(text: str, start: int, end: int) -> bool:
    """Whether a candidate is a file's path in which an id names a folder or the file."""
    candidate = text[start : min(end, start + heuristics.JUDGED)]
    if ("/" not in candidate and "." not in candidate) or not _IN_PATH.match(candidate):
        return False
    start, end = extents.trimmed(text, start, end)
    return heuristics.is_id(text[start:end].partition("/")[0])


def _unescaped(between: str) -> str:
    """Return the text with its escaped line breaks as real ones, and a quote for any other escape."""
    return _ESCAPE.sub('"', between.replace("\\n", "\n"))


def _gap_words(between: str) -> list[str]:
    """Return a text's words in lower case, less its closing tags. A final name such as `requestId` gives only `id`."""
    found = _WORD.findall(_TAG.sub(" ", between))
    if found and not found[-1].isdigit():
        found[-1] = words(found[-1])[-1]
    return [word.lower() for word in found]


def _read_gap(between: str, is_sure: bool, is_listed: bool) -> _Gap:
    """Judge the text that leads to a value: from the name, or with `is_listed` from the name's previous value."""
    if "\0" in between or MARK in between or between.count("\n") > _MAX_LINES:
        return _END_OF_SEARCH
    gap_words = _gap_words(between)
    other_words = sum(word not in LINKS for word in gap_words)
    if is_listed and other_words:
        return _END_OF_SEARCH
    if not is_sure and (not between or (other_words and not _SAYS_WHOSE.fullmatch(between))):
        return _END_OF_SEARCH
    if gap_words and _calls_it_something_else(between, gap_words):
        return _OTHER
    is_linked = not gap_words or gap_words[-1] in LINKS
    is_presented = bool(_PRESENTS_VALUE.search(between[-48:]))
    is_loose_word = between.endswith(" ") and between[-2:-1].isalnum() and not (is_linked or is_presented)
    if is_loose_word and other_words > _MAX_OTHER_WORDS:  # as the last field of an access log's line is
        return _OTHER
    return _Gap(is_linked=is_linked, is_presented=is_presented)


def _calls_it_something_else(between: str, gap_words: list[str]) -> bool:
    """Whether the words before a value make it an id, or the value of another noun or field."""
    label = next((word for word in reversed(gap_words[-2:]) if word not in ("is", "was")), "")
    has_own_label = bool(_OWN_LABEL.search(between))
    if label in OTHER_VALUES:
        is_on_own_line = "\n" in between and not _WORD.search(between.rpartition("\n")[2])
        if not _FAR_FROM_WORDS.search(between) and (has_own_label or not is_on_own_line):
            return True
    if label in OWNERS:
        says_whose = gap_words[0] in ("for", "of") and (gap_words[-1] != label or between.endswith(": "))
        if not says_whose:
            return True
    clause = _OWN_CLAUSE.search(between)
    if clause:  # "I forgot my password. My booking is x", but not "… The new one is x"
        subject = (clause[1] or clause[2]).lower().split()
        if _REFERRING_BACK.isdisjoint(subject) and not LINKS.issuperset(subject):
            return True
    if languages.ends_in_clause_about_order(between):
        return True
    if has_own_label and gap_words[-1] not in LINKS and (_OWN_VALUE.match(between) or _NEXT_MEMBER.search(between)):
        return True
    return bool(_NEXT_ENTRY.search(between) or _IN_URL.search(between[-128:]))


def _is_named_afterwards(lead: str, value: str, between: str) -> bool:
    """Whether the text gives a value to the name that follows it. `lead` is what the line has before the value."""
    label = "".join(_gap_words(lead)[-1:])
    if label in OTHER_VALUES or label in OWNERS or not _POINTS_TO_NAME.search(between):
        return False
    gap_words = _gap_words(between)
    if label == "value" and _NAMING.issuperset(gap_words[-1:]) and not _ENDS_ENTRY.search(between):
        return True
    if "\n" in between:
        return False
    is_named = _LINKS_AND_NAMING.issuperset(gap_words) or between.startswith((" is the ", " is your ", " as "))
    if label in _PRINTING or (is_named and "|" not in between):
        return True
    if _OWN_LABEL.search(lead):
        return False
    return between.startswith(('"', "'")) or not heuristics.is_id(value)
