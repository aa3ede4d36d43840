"""One quick pass that shows of most texts that no built-in rule can find anything in them.

Each rule has a `CLUE`: a pattern that matches in every text on which the rule would spend work. A clue may match far
more than that. It is matched against ASCII text, with `?` for any other character.

The clues run as one automaton in the regex engine of pydantic-core, which reads each character once, where `re` would
try each clue at each character. So a clue may not look ahead or behind.
"""

import functools
import sys
from collections.abc import Callable

from agentic._secrets import assignments, commands, manifests, nearby, shapes

_WORTH_AN_IMPORT = 512  # characters


def is_worth_using(size: int) -> bool:
    """Whether to sieve so many characters. A program with only short values isn't made to import the engine."""
    return size > _WORTH_AN_IMPORT or "pydantic_core" in sys.modules


def has_clue(text: str) -> bool:
    """Whether a built-in rule may find a secret in the text. False is certain."""
    return _search()(text if text.isascii() else text.encode("ascii", "replace").decode())


@functools.cache
def _search() -> Callable[[str], bool]:
    from pydantic_core import SchemaValidator, core_schema

    pattern = "|".join(rule.CLUE for rule in (shapes, assignments, manifests, commands, nearby))
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
