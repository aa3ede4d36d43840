"""The general rule for text: a generated value near a secret name is masked, unless the text calls it something else.

It knows no notation. It reads only the words between the name and the value, and the punctuation around them.
A value that is written as hashes and ids are must also be presented as a value: quoted, say, or after a colon.
"""

import heapq
import re
from collections.abc import Iterator
from typing import NamedTuple

from agentic._secrets import columns, extents, heuristics
from agentic._secrets.assignments import Found
from agentic._secrets.names import MARK, Secrecy, SecretNames, table, words
from agentic._secrets.shapes import Region
from agentic._secrets.work import JUDGE, LOOK, Work

_REACH = 256  # characters from a sure name to its value
_SHORT_REACH = 64  # from any other secret name
_REACH_BACK = 112
_MAX_LINES = 6
_OPENERS = ('"', "'", "`", ">")

_STEMS = (b"pass", b"secret", b"key", b"token", b"authoriz", b"credential", b"pw", b"_pat", b"identified")
_NAME_END = re.compile(rb"[\w-]{0,40}")
_NAME_START_BACKWARDS = re.compile(r"(?P<name>[\w-]{0,64})(?P<word>[ .][A-Za-z]{2,16})?", re.ASCII)
_NO_VALUE = re.compile(r"""["']? ?[:=]? ?(?:null|None|true|false|True|False|PASSED|FAILED)\b(?! ?\|)""")
_SIGN = re.compile(r"""["']?(?: {0,32}[:=] {1,32}|[:=]| {1,32})""")
_BEFORE_PLAIN_VALUE = re.compile(
    r"""\\?["']? ?[:=] ?(?:\\?["'](?=[\w+/=.-]{8,256}\\?["'])|(?=[\w+/=.-]{8,256}(?:\s|$)))"""
)
_ESCAPE = re.compile(extents.ESCAPE)
_WORD = re.compile(r"[A-Za-z][A-Za-z\d]*|\d+")
_TAG = re.compile(r"</[\w:]+>")

# Of the text between a name and a value:
_LABELLED_AS_ID = re.compile(r"""[\W_]id["']?[:=] ?["']?\Z""")
_OWN_VALUE = re.compile(r"""["']? *[:=] *[^\s{\[|>(<!&][^\n]*?[\n,;& ]""")
_OWN_LABEL = re.compile(r"""[A-Za-z\d]["']? *[:=]\W*\Z""")
_NEXT_MEMBER = re.compile(r"""["'],\s*["'][\w-]+["']:""")
_IN_URL = re.compile(r"https?:[^\s\"'<>]*\Z")
_SAYS_WHOSE = re.compile(r" for(?: [\w.@-]+){1,3}(?::| is) ")
_FAR_FROM_WORDS = re.compile(r"""(?:[^\w\s\\"'] ?){5}["']?\Z""")
_NEXT_ENTRY = re.compile(r"""(?:\n *-|[}>])[^A-Za-z\d/]*(?:\w+ )?(?i:name|key)["']? ?[:=](?!\S*[Vv]alue["']>)""")
_PRESENTS_VALUE = re.compile(r"""(?:["'`>{=(\[]|[:=|>\t,] *|[^ -~]\W*|  | -[\w-]+ | /\w | \d )\Z""")
_LINE_END = re.compile(r"""[^A-Za-z\d\n]{0,8}(?:$|[\n\x00#]|\\n|</)""")
_IN_PATH = re.compile(r"(?:[~.]{0,2}/|\w+\.\w+/)(?:[a-z][\w.-]*/){2}|.*\.[a-z]{2,4}\Z")

# Of the text between a value and a name that follows it:
_POINTS_TO_NAME = re.compile(r"\b(?:is|as|for|in|into|name|key|forKey)\b|[#(|>—–]|//|<-|==|'s\b", re.IGNORECASE)
_HAS_VALUE = re.compile(r"""["']? *[:=] *\S""")

# These lead from a name to its value.
_LINKS = table(
    """it s here is was are be to as now with by set using use value values val v default defaults fallback equals
    string str text plain plaintext literal data content cdata new old current the your my our example return input
    enter echo identified bearer basic or and else td dd code span b strong pre div p br ist lautet est es secret"""
)
# These say that the value after them is something else than a secret.
_OTHER_VALUES = table(
    """id ids uuid guid sha hash hashed digest checksum md fingerprint thumbprint etag commit revision rev version
    request req trace span session job run build ticket order name named called file path ref reference branch
    image pod container arn uid salt nonce rsa integrity cursor"""
)
# So do these, except in "the password for the admin user is x".
_OWNERS = table("user username account tenant client customer")
_NAMING = table("name key env var variable for in into where api")
_PRINTING = table("echo printf n s")


class _Mention(NamedTuple):
    """A secret name in a text."""

    start: int
    end: int
    secrecy: Secrecy


def find(text: str, names: SecretNames, work: Work, settled: set[int]) -> Iterator[Found]:
    """The generated values that stand near a secret name, or in its column.

    `settled` has the starts of the values that are masked already. A name right before one needs no other value.
    """
    mentions = list(_mentions(text, names, work))
    if not mentions:
        return
    tables = columns.Tables(text, names, work)
    sure_starts = (mention.start for mention in mentions if mention.secrecy >= Secrecy.SURE)
    next_sure = -1
    done = 0  # the end of the last value
    previous_end = 0  # of the last sure name
    for mention in mentions:
        while next_sure <= mention.start:
            next_sure = next(sure_starts, len(text))
        if mention.start < done or _NO_VALUE.match(text, mention.end):
            continue
        if (sign := _BEFORE_PLAIN_VALUE.match(text, mention.end)) and sign.end() in settled:
            continue
        work.spend(3 * LOOK, mention.start)
        yield from tables.under(mention.start, mention.end)
        is_sure = mention.secrecy >= Secrecy.SURE
        limit = min(mention.end + (_REACH if is_sure else _SHORT_REACH), next_sure, tables.end_of_header(mention.start))
        regions = list(_values_after(text, mention, limit, work))
        if is_sure and not regions:
            regions = list(_value_before(text, mention, max(done, previous_end), work))
        if is_sure:
            previous_end = mention.end
        for start, done in regions:
            yield Found(start, done, min(mention.secrecy, Secrecy.SURE))


def _mentions(text: str, names: SecretNames, work: Work) -> Iterator[_Mention]:
    lowered = text.encode("ascii", "replace").lower()
    stems = tuple(filter(lowered.__contains__, _STEMS + names.added_stems))
    if not stems:
        return
    lookout = extents.Lookout(text)
    done = 0
    for start, end in heapq.merge(*(_places(lowered, stem) for stem in stems)):
        if start < done:
            continue
        done = end
        work.spend(3 * LOOK, start)
        if not _may_have_value(text, start, end, lookout):
            continue
        work.spend(4 * LOOK, start)
        before = _NAME_START_BACKWARDS.match(text[max(start - 64, 0) : start][::-1])
        assert before is not None
        start -= len(before["name"])
        if text[start - 1 : start + 1] in ("\\n", "\\t"):
            start += 1
        name = text[start:end].rstrip("0123456789")
        if name not in names:
            work.spend(JUDGE, start)
        secrecy = names[name]
        if before["word"] and secrecy < Secrecy.SURE:  # as in "API key"
            with_word = names[before["word"][::-1] + name]
            if with_word >= Secrecy.SURE and names.are_rules_for(name):
                secrecy = with_word
        if secrecy is Secrecy.MAYBE and name.endswith(("_TOKEN", "_PAT")):
            secrecy = Secrecy.SURE
        if secrecy:
            yield _Mention(start, end, secrecy)


def _may_have_value(text: str, start: int, end: int, lookout: extents.Lookout) -> bool:
    """Most names in code and prose have nothing near them that could be a generated value."""
    if lookout.has_candidate(start - _REACH_BACK, end + _REACH) or columns.may_end_heading(text, end):
        return True
    sign = _SIGN.match(text, end)
    return sign is not None and extents.may_be_password(text, sign.end())


def _places(lowered: bytes, stem: bytes) -> Iterator[Region]:
    """Each place of a stem, to the end of its name."""
    start = lowered.find(stem)
    while start >= 0:
        rest = _NAME_END.match(lowered, start + len(stem))
        assert rest is not None
        yield start, rest.end()
        start = lowered.find(stem, rest.end())


def _values_after(text: str, mention: _Mention, limit: int, work: Work) -> Iterator[Region]:
    """The name's value, and those that are listed with it."""
    is_sure = mention.secrecy >= Secrecy.SURE
    sign = _SIGN.match(text, mention.end)
    if is_sure and sign and (password := extents.password_at(text, sign.end(), work)):
        yield password
        return
    last: Region | None = None
    for token in extents.candidates(text, mention.end, limit, work):
        work.spend(2 * LOOK, mention.start)
        if _is_plainly_unrelated(text, mention, token):
            continue
        gap = _plain(text[last[1] if last else mention.end : token[0]])
        work.spend(JUDGE + len(gap) // 8, mention.start)
        if "\0" in gap or MARK in gap or gap.count("\n") > _MAX_LINES:
            return
        said = _words(gap)
        if last and not _LINKS.issuperset(said):
            return
        if not is_sure and not (gap and (_LINKS.issuperset(said) or _SAYS_WHOSE.fullmatch(gap))):
            return
        if _is_called_other(gap, said):
            continue
        work.spend(3 * JUDGE, mention.start)
        start, end = extents.trimmed(text, *token)
        value = text[start:end]
        if _IN_PATH.match(text[token[0] : token[1]][: heuristics.JUDGED]) and heuristics.is_id(value.partition("/")[0]):
            continue
        if last and heuristics.is_id(value) and len(value) != last[1] - last[0]:
            return
        if _is_value_after(text, (start, end), gap, said, is_sure):
            last = (start, end)
            yield last


def _is_plainly_unrelated(text: str, mention: _Mention, token: Region) -> bool:
    """A quick answer for most of a log: an id, or a word in the middle of a later line that nothing presents."""
    start, end = token
    if _LABELLED_AS_ID.search(text, max(start - 8, mention.end), start):
        return True
    if text.find("\n", mention.end, start) < 0 or _LINE_END.match(text, end):
        return False
    lead = text[max(start - 16, mention.end) : start]
    last_word = "".join(_WORD.findall(lead)[-1:])
    return not lead.endswith(_OPENERS) and last_word.lower() not in _LINKS


def _plain(gap: str) -> str:
    """The text with its escaped line breaks as real ones, and a quote for any other escape."""
    return _ESCAPE.sub('"', gap.replace("\\n", "\n"))


def _words(gap: str) -> list[str]:
    """The words of a text in lower case, less its closing tags. Of a name such as `requestId`, the last."""
    found = _WORD.findall(_TAG.sub(" ", gap))
    if found and not found[-1].isdigit():
        found[-1] = words(found[-1])[-1]
    return [word.lower() for word in found]


def _is_called_other(gap: str, said: list[str]) -> bool:
    """Whether the words before a value make it an id, or the value of another name."""
    if not said:
        return False
    label = next((word for word in reversed(said[-2:]) if word not in ("is", "was")), "")
    is_on_own_line = "\n" in gap and not _WORD.search(gap.rpartition("\n")[2])
    is_set_apart = _FAR_FROM_WORDS.search(gap) or (is_on_own_line and not _OWN_LABEL.search(gap))
    if label in _OTHER_VALUES and not is_set_apart:
        return True
    if label in _OWNERS and not (said[0] in ("for", "of") and (said[-1] != label or gap.endswith(": "))):
        return True
    is_next_field = (
        said[-1] not in _LINKS and _OWN_LABEL.search(gap) and (_OWN_VALUE.match(gap) or _NEXT_MEMBER.search(gap))
    )
    return bool(is_next_field or _NEXT_ENTRY.search(gap) or _IN_URL.search(gap[-128:]))


def _is_value_after(text: str, region: Region, gap: str, said: list[str], is_sure: bool) -> bool:
    start, end = region
    value = text[start : min(end, start + heuristics.JUDGED)]
    is_direct = _LINKS.issuperset(said)
    is_quoted = gap.endswith(_OPENERS) and text[end : end + 1] in "\"'`<\\"
    if not heuristics.is_random(value):  # a password that a person chose
        is_chosen = is_sure and ((is_quoted and len(gap) <= 2 and "," not in gap) or gap == " is ")
        return is_chosen and heuristics.is_credential(value)
    is_linked = is_direct or said[-1] in _LINKS
    if heuristics.is_placeholder(value):
        return False
    if not heuristics.is_id(value):
        return True
    if not is_sure:
        return False
    if heuristics.is_resource_id(value):  # "API key 123e4567-…" mostly says which one
        return is_quoted or (is_linked and bool(gap.strip(" ().,")))
    if gap.rstrip(" ").endswith("\n"):  # not the first word of a log's next line
        return bool(_LINE_END.match(text, end))
    is_logged_field = gap.endswith("=") and not is_linked
    return not is_logged_field and (is_linked or bool(_PRESENTS_VALUE.search(gap)))


def _value_before(text: str, mention: _Mention, earliest: int, work: Work) -> Iterator[Region]:
    """A value that is named afterwards: "x is your password", `value="x" name="password"`, `echo x | set PASSWORD`."""
    if _HAS_VALUE.match(text, mention.end):
        return
    earliest = max(
        earliest, mention.start - _REACH_BACK, text.rfind("\0", max(mention.start - _REACH_BACK, 0), mention.start) + 1
    )
    work.spend(LOOK, mention.start)
    if not _POINTS_TO_NAME.search(text, max(earliest, mention.start - 48), mention.start):
        return
    tokens = [token for token in extents.candidates(text, earliest, mention.start, work) if token[1] <= mention.start]
    if not tokens:
        return
    work.spend(2 * JUDGE, mention.start)
    start, end = extents.trimmed(text, *tokens[-1])
    lead = _plain(text[max(start - 24, 0) : start]).rpartition("\n")[2]
    gap = _plain(text[end : mention.start])
    label = "".join(_words(lead)[-1:])
    said = _words(gap)
    is_field = label == "value" and _NAMING.issuperset(said[-1:]) and not re.search(r"[}>]|- ", gap)
    if label in _OTHER_VALUES or label in _OWNERS or ("\n" in gap and not is_field) or not _POINTS_TO_NAME.search(gap):
        return
    work.spend(3 * JUDGE, mention.start)
    value = text[start:end]
    if _IN_PATH.match(text[tokens[-1][0] : tokens[-1][1]]) and heuristics.is_id(value.partition("/")[0]):
        return
    is_quoted = gap.startswith(('"', "'")) and not _OWN_LABEL.search(lead)
    is_named = (_LINKS | _NAMING).issuperset(said) or gap.startswith((" is the ", " is your ", " as "))
    is_tied = is_field or is_quoted or label in _PRINTING or (is_named and "|" not in gap)
    if (is_tied or not (heuristics.is_id(value) or _OWN_LABEL.search(lead))) and heuristics.is_random(value):
        yield start, end
