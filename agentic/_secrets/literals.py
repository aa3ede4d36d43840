"""Judges whether what follows `password =` in a text is a secret, or only code, a placeholder or prose.

Only the start of a value and of its line is judged, so a text that repeats a name costs no more than its length.
"""

import re

import msgspec

from agentic._secrets import extents, heuristics
from agentic._secrets.names import MARK, Region, Secrecy, table, words
from agentic._secrets.patterns import regex
from agentic._secrets.work import JUDGE, Work

_QUOTED = regex(
    r"""[\[(]?[bfru]{0,2}(?P<quote>\\{0,7}["'`])"""
    r"""(?P<value>(?:(?!(?P=quote))(?:\\.|[^\n\x00])){0,16384})"""
)
_BARE = regex(r"""(?:[^\s"'`\\\x00]+|\\(?![nr"'\\]))+""")
_IN_QUERY = regex(r"""[^\s"'`&#<>\\\x00]+""")
_IN_CONNECTION_STRING = regex(  # in braces, or with spaces if another setting follows
    r"""\{[^{}\n\x00]+\}|[^\s"';\\\x00]+(?: [^\n"';=\\\x00]{1,128}(?=;[A-Za-z ]{1,40}=))?"""
)
_REST_OF_HEADER = regex(r"""(?:[^\r\n"'`\\\x00]+|\\(?![nr"'\\]))+""")
_NEXT_SETTING = regex(r"[&;,][A-Za-z_][\w-]{0,40}=")
_LINE_END = regex(r"""[ \t]{0,32}(?:$|[\r\n\x00]|\\[nr]|(?<=[ \t])#)""")
_LINE_BREAK = regex(r"[\n\x00]|\\n")
_CLOSERS = ",;:.)]}"
_MAX_LEAD = 80

_AFTER_A_STRING = regex(r"[\s)\],;}+%.]|$")
_SENTENCE = regex(r"^[A-Z].*(?i:pass(?:word|phrase)|secret|token|\bkey\b|credential|authoriz)|[.:?] ?$")
_NAME_OR_ATTRIBUTE = regex(r"[&*!@$:-]{0,2}[A-Za-z_]\w*(?:(?:\??\.|->|::)[A-Za-z_]\w*)*[?!]?", re.ASCII)
_CALL = regex(r"[\w.:?!*&-]*[(\[{<][\w.,:=*/+|%?()\[\]{}<>!\\-]*", re.ASCII)
_NUMBER = regex(r"[-+]?(?:\d{1,3}|\d+\.\d+|0x[\da-fA-F]{1,8})")
_TEMPLATE_STARTS = ("${", "$(", "{{", "{%", "<%", MARK)
_LONG_WORD = regex(r"\w{8,}", re.ASCII)
_MAX_WORDS = 6
_KEYWORDS = table("return continue raise await lambda yield default not new")


class _Assignment(msgspec.Struct):
    """A name, a sign, and the text around them."""

    text: str
    name: str
    name_is_quoted: bool
    sign: str
    lead: str
    """What the line has before the name."""
    start: int
    """Where the value starts."""
    secrecy: Secrecy
    work: Work

    def spend(self, steps: int) -> None:
        """Count work beyond the judging of one value, which the caller has counted."""
        self.work.spend(steps, self.start)


def assigned(match: re.Match[str], secrecy: Secrecy, in_query: bool, work: Work) -> Region | None:
    """Return the place of the secret that follows this name and sign, if one does."""
    text = match.string
    sign = match["sign"]
    lead = _LINE_BREAK.split(text[max(match.start() - _MAX_LEAD, 0) : match.start()])[-1]
    in_connection_string = sign == "=" and lead.endswith(";")
    if in_connection_string and match["name"].lower() == "pwd":
        secrecy = Secrecy.SURE
    elif "==" in sign or (sign == ":-" and not lead.endswith("{")):
        secrecy = min(secrecy, Secrecy.MAYBE)
    assignment = _Assignment(text, match["name"], bool(match["closing"]), sign, lead, match.end(), secrecy, work)
    quoted = _QUOTED.match(text, match.end(), match.end() + heuristics.JUDGED)
    quoted = quoted or extents.IN_TYPESET_QUOTES.match(text, match.end())
    if quoted:
        if not _is_secret_string(assignment, quoted):
            return None
        return (_QUOTED.match(text, match.end()) or quoted).span("value")
    if text.startswith(_TEMPLATE_STARTS, match.end()):
        return None
    if in_query and sign == "=":
        return _delimited(assignment, _IN_QUERY)
    if in_connection_string:
        return _delimited(assignment, _IN_CONNECTION_STRING)
    return _header(assignment) or _bare(assignment)


def _is_secret(assignment: _Assignment, value: str) -> bool:
    if assignment.secrecy is Secrecy.MARKED:
        return bool(value) and value != MARK
    if not assignment.name_is_quoted and heuristics.is_script_variable(value):
        return False
    if assignment.secrecy is Secrecy.MAYBE:
        assignment.spend(JUDGE * len(heuristics.parts_to_judge(value)))
    if not heuristics.is_secret_under(assignment.name, value, min(assignment.secrecy, Secrecy.SURE)):
        return False
    return not heuristics.is_own_name(value, assignment.name)


def _is_secret_string(assignment: _Assignment, quoted: re.Match[str]) -> bool:
    """Whether a quoted value is a secret, and no template, sentence or markup."""
    value = quoted["value"]
    is_inside_a_string = not assignment.name_is_quoted and assignment.lead.count(quoted["quote"]) % 2 == 1
    if is_inside_a_string and _AFTER_A_STRING.match(value):  # the quote ends a string, as in `input("Password: ")`
        return False
    prefix = assignment.text[quoted.start() : quoted.start("quote")]
    is_template = "{" in value and ("f" in prefix or "${" in value or "{{" in value)
    is_sentence = " " in value.strip() and _SENTENCE.search(value)
    is_markup = quoted["quote"] == "`"
    if (is_template or is_sentence or is_markup) and assignment.secrecy is Secrecy.SURE:
        return False
    return _is_secret(assignment, value) and not heuristics.SCHEME.fullmatch(value)


def _has_credential(assignment: _Assignment, text: str) -> bool:
    for word in _LONG_WORD.findall(text)[:_MAX_WORDS]:
        if heuristics.is_credential(word):
            return True
        assignment.spend(2 * JUDGE)
    return False


def _delimited(assignment: _Assignment, pattern: re.Pattern[str]) -> Region | None:
    """Return the place of a secret in a notation that has no variables, such as a URL's query."""
    text = assignment.text
    start = assignment.start
    value = pattern.match(text, start, start + heuristics.JUDGED)
    if not value or not _is_secret(assignment, value[0]):
        return None
    return (pattern.match(text, start) or value).span()


def _header(assignment: _Assignment) -> Region | None:
    """Return the place of a header's secret, which has spaces: `Authorization: Basic x`, or `Cookie: a=x; b=y`."""
    name = assignment.name.lower()
    if ":" not in assignment.sign or not name.endswith(("authorization", "cookie")):
        return None
    text = assignment.text
    start = assignment.start
    rest = _REST_OF_HEADER.match(text, start, start + heuristics.JUDGED)
    if not rest:
        return None
    first, _, after = rest[0].partition(" ")
    if first.isalnum():  # it may be a scheme, and then `after` is judged
        assignment.spend(2 * JUDGE * len(heuristics.parts_to_judge(after)))
    token = after.partition(" ")[0]
    is_only_word = len(token) >= 8 and token == after.strip() and not heuristics.is_placeholder(f"{first} {token}")
    has_scheme = heuristics.SCHEME.fullmatch(first) and (is_only_word or heuristics.is_credential(f"{first} {token}"))
    is_list = "=" in (first if name.endswith("cookie") else after) and first[:1].isalnum()
    is_own_scheme = first.isalnum() and heuristics.is_credential(after)
    if has_scheme or is_own_scheme or (is_list and _has_credential(assignment, rest[0])):
        return (_REST_OF_HEADER.match(text, start) or rest).span()
    assignment.spend(len(rest[0]) // 8)  # the next name on this line has it read again
    return None


def _bare(assignment: _Assignment) -> Region | None:
    """Return the place of a secret that has no quotes."""
    text = assignment.text
    start = assignment.start
    match = _BARE.match(text, start, start + heuristics.JUDGED)
    if not match:
        return None
    if ":" in assignment.sign and assignment.secrecy <= Secrecy.SURE and heuristics.is_link(match[0]):
        return None  # "Reset your password: https://…"
    value = _trimmed(match[0])
    if not value or not _is_secret(assignment, value) or not _is_literal(assignment, value, match[0]):
        return None
    may_go_on = len(match[0]) == heuristics.JUDGED and len(value) > heuristics.JUDGED - 48
    if may_go_on:
        value = _trimmed((_BARE.match(text, start) or match)[0])
    return start, start + len(value)


def _trimmed(word: str) -> str:
    """Return a value less the punctuation or the further settings that follow it."""
    following = _NEXT_SETTING.search(word)
    return word[: following.start() if following else None].rstrip(_CLOSERS)


def _is_literal(assignment: _Assignment, value: str, word: str) -> bool:
    """Whether a value with no quotes is data. `word` is the value with the punctuation after it."""
    if value.isdigit() and (len(value) >= 4 or assignment.secrecy is Secrecy.MARKED):
        return True
    if _NUMBER.fullmatch(value) or not any(map(str.isalnum, value)) or heuristics.SCHEME.fullmatch(value):
        return False
    if _CALL.fullmatch(word.rstrip(";")):
        return False
    if not _NAME_OR_ATTRIBUTE.fullmatch(value):
        return _is_setting(assignment, value, word) or heuristics.is_credential(value)
    is_variable = "." in value or "_" in value or "->" in value or "::" in value
    is_numbered_word = (
        len(value) >= 6 and not value.isalpha() and value.isalnum() and heuristics.CODE_WORDS.isdisjoint(words(value))
    )
    if is_numbered_word or (heuristics.is_credential(value) and not is_variable):
        return True
    return _is_setting(assignment, value, word)


def _is_setting(assignment: _Assignment, value: str, word: str) -> bool:
    """Whether the line is one of configuration, where a value that could be a variable's name is none."""
    name = assignment.name
    sign = assignment.sign
    lead = assignment.lead
    after = word[len(value) :]
    is_argument = lead.endswith(("(", ", ")) or (after[:1] in (",", ")") and not _NEXT_SETTING.match(after))
    if is_argument or value in _KEYWORDS:
        return False
    is_variable = _is_variable(value)
    if sign == "=":  # a shell's, a command's or a log's; indented, it is a call's last argument
        is_in_code = (lead.isspace() and not name.isupper()) or lead.endswith(("self.", "this."))
        return not is_in_code and not (is_variable and "." in value)
    if sign == ":-":
        return True
    ends_line = _LINE_END.match(assignment.text, assignment.start + len(word)) and not after
    if not ends_line or is_variable:
        return False
    if sign.strip() == "=":  # an INI file's or a properties file's
        return not lead.strip("abcdefghijklmnopqrstuvwxyz.") and not lead.startswith(("self.", "this."))
    is_prose = name.lower() == "secret" and lead.strip()[-1:].isalpha()
    starts_line = not lead.strip(" \t-")
    return sign.strip() == ":" and not is_prose and len(value) >= (4 if starts_line else 6)


def _is_variable(value: str) -> bool:
    """Whether a value is spelt as code spells a name: `self.password`, `new_password`, `SecretStr`."""
    if not _NAME_OR_ATTRIBUTE.fullmatch(value) or heuristics.is_credential(value.replace("_", "").replace(".", "")):
        return False
    parts = words(value)
    return len(parts) > 1 and ("." in value or parts[-1] in heuristics.CODE_WORDS)
