"""The general rule for structured values: a generated value is a secret if an earlier sibling names one.

Siblings are the arguments of a call, the members of a dict or the items of a list, as in `fill("#password", x)`.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from agentic._secrets import heuristics, languages
from agentic._secrets.names import LINKS, OTHER_VALUES, OWNERS, Secrecy, SecretNames, is_descriptive, table, words
from agentic._secrets.patterns import regex

_MAX_LABEL = 80
_MAX_LABEL_WORDS = 4
_MAX_VALUE = 4096
_STEM = regex(f"pass|secret|key|token|authoriz|pw|{languages.WITHOUT_PASS}|{languages.OTHER_WORDS}")
_LAST_NAME = regex(r"(?<![\w-])(?:[A-Za-z]+ )?[\w-]+(?=\W*\Z)", re.ASCII)
_LAST_WORD = regex(r"(?:mot de )?\w+(?=\W*\Z)", re.IGNORECASE)  # in any script
_LINE = regex(r"""[\s-]*(?:["']?(?P<key>[\w-]{1,40})["']?(?:: | = ))?["']?(?P<value>\S+?)["']?,?\s*""")
# These make a text tell of an event, and not name a field: "Forgot password", `invalid_api_key`.
_EVENT_WORDS = table(
    """forgot forgotten lost reset invalid wrong incorrect bad missing expired failed revoked weak no my fix
    payment card issuing"""
)
_PEOPLE_AND_PLACES = table("author owner actor assignee sender thread channel")


def in_members(members: Mapping[str, object], names: SecretNames) -> list[str]:
    """Return the secrets among a dict's values or a call's arguments."""
    following = len(members)
    for label in members.values():
        following -= 1
        if not following or type(label) is not str or len(label) > _MAX_LABEL:
            continue
        if _STEM.search(label.lower()) and _names_a_secret(label, names):
            later = list(members.items())[-following:]
            return [value for key, value in later if type(value) is str and _is_secret(key, value)]
    return []


def may_have_label(texts: Iterable[str]) -> bool:
    """Whether one of these texts may name a secret for its siblings. False is certain."""
    return _STEM.search("\0".join({text for text in texts if len(text) <= _MAX_LABEL}).lower()) is not None


def in_items(items: Sequence[object], names: SecretNames) -> Iterator[str]:
    """Yield the secrets in a list of words or lines. No key tells the items apart, so only the next one counts."""
    for label, item in itertools.pairwise(items):
        if type(label) is not str or len(label) > _MAX_LABEL or not _STEM.search(label.lower()):
            continue
        if type(item) is str and len(item) <= _MAX_VALUE and _names_a_secret(label, names):
            line = _LINE.fullmatch(item)
            if line and (line["key"] or "value").lower() in LINKS and _is_secret("value", line["value"]):
                yield line["value"]


def _names_a_secret(text: str, names: SecretNames) -> bool:
    """Whether a short text ends in a sure name and is no sentence: "API key", `#password`, `- name: DB_PASSWORD`."""
    name = _LAST_WORD.search(text) if languages.ends_in_password(text) else _LAST_NAME.search(text)
    if not name or text.count(" ", len(text) - len(text.lstrip(" -"))) >= _MAX_LABEL_WORDS:
        return False
    is_sure = names[name[0]] >= Secrecy.SURE or (names[name[0]] is Secrecy.MAYBE and name[0].endswith("_TOKEN"))
    return is_sure and _EVENT_WORDS.isdisjoint(words(text)) and not languages.says_forgotten(text)


def _is_secret(key: str, value: str) -> bool:
    """Whether a value looks generated, and neither its key nor its form makes it something else."""
    if not heuristics.MIN_CREDENTIAL <= len(value) <= _MAX_VALUE or " " in value or heuristics.is_public_id(value):
        return False
    label = "".join(words(key)[-1:])
    if label in LINKS:
        return heuristics.is_credential(value)
    if label in OTHER_VALUES or label in OWNERS or label in _PEOPLE_AND_PLACES or is_descriptive(key):
        return False
    return not heuristics.is_resource_id(value) and heuristics.is_random(value)
