"""One quick pass that shows of most texts that no built-in rule can find anything in them.

Each rule has a `CLUE`: a pattern that matches in every text on which the rule would spend work. A clue may match far
more than that. It is matched against ASCII text, with `?` for any other character. Only the clue of
`beyond_ascii` is matched against the text as it is.

The clues run as one automaton in the regex engine of pydantic-core, which reads each character once, where `re` would
try each clue at each character. So a clue may not look ahead or behind.
"""

import functools
import sys
from collections.abc import Callable

from agentic._secrets import assignments, beyond_ascii, commands, escapes, manifests, nearby, pgpass, shapes

_WORTH_AN_IMPORT = 512  # characters
_CLUES = "|".join(rule.CLUE for rule in (shapes, assignments, manifests, commands, nearby, pgpass, escapes))


def is_worth_using(size: int) -> bool:
    """Whether to sieve so many characters. A program with only short values isn't made to import the engine."""
    return size > _WORTH_AN_IMPORT or "pydantic_core" in sys.modules


def has_clue(text: str) -> bool:
    """Whether a built-in rule may find a secret in the text. False is certain."""
    if text.isascii():
        return _search(_CLUES)(text)
    in_ascii = text.encode("ascii", "replace").decode()
    return _search(_CLUES)(in_ascii) or _search(beyond_ascii.CLUE)(text.encode(errors="replace"))


def needs_decoding(text: str) -> bool:
    """Whether the text may have escapes, and names a password in another language than English."""
    if not escapes.may_be_in(text):
        return False
    return _search(escapes.CLUE)(text if text.isascii() else text.encode(errors="replace"))


@functools.cache
def _search(pattern: str) -> Callable[[str | bytes], bool]:
    """Return a function that says whether the pattern matches in a text."""
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
