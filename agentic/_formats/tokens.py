"""Lists of tokens in a reply, such as its log probabilities.

They spell out a text in pieces that are too short for redaction to find a secret in. So log probabilities are kept only
while all that they spell stands unmasked in the reply's `output`, and the other lists are never kept.
"""

import re
from collections.abc import Iterator

LOGPROBS = frozenset({"logprobs", "logprobsResult"})
TOKEN_LISTS = LOGPROBS | {"prompt_logprobs", "token_ids", "prompt_token_ids"}

_SPECIAL_TOKEN = re.compile(rb"<[^<>\s]{1,40}>")  # such as `<|im_end|>`, which a server leaves out of its text
_NO_LETTER = re.compile(r"[ĠĊ▁]|bytes:|\\x[0-9a-f]{2}")  # as tokenizers write white space and parts of characters
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,11}|[A-Z]{2,12}")
_MAX_OTHER_WORDS = 2  # such as a stop word, or the names of a model's channels
_WORD = re.compile(r"\w+")


def without_tokens(value: object) -> object:
    """Return the form of one of the `TOKEN_LISTS`, with each list in it empty."""
    if isinstance(value, dict):
        return {name: without_tokens(item) for name, item in value.items()}
    return [] if isinstance(value, list) else value


def has_logprobs(name: str, value: object) -> bool:
    """Whether a field holds log probabilities, and not just their empty form."""
    return name in LOGPROBS and without_tokens(value) != value


def spells_only(logprobs: object, output_json: str) -> bool:
    """Whether each word that the chosen tokens spell is in a reply's `output`, but for a plain one or two."""
    tokens = (b" " if _SPECIAL_TOKEN.fullmatch(token) else token for token in _chosen_tokens(logprobs))
    text = _NO_LETTER.sub(" ", b"".join(tokens).decode(errors="replace"))
    words = set(_WORD.findall(text)).difference(_WORD.findall(output_json))
    others = [word for word in words if word not in output_json]
    return len(others) <= _MAX_OTHER_WORDS and all(map(_PLAIN_WORD.fullmatch, others))


def _chosen_tokens(value: object) -> Iterator[bytes]:
    """Yield the tokens that the model chose, without the alternatives. A token may be a part of a character."""
    if isinstance(value, str):
        yield value.encode(errors="replace")
    elif isinstance(value, list):
        for item in value:
            yield from _chosen_tokens(item)
    elif isinstance(value, dict):
        if _are_bytes(value.get("bytes")):
            yield bytes(value["bytes"])
        else:
            yield from _chosen_tokens([item for name, item in value.items() if not name.startswith("top")])


def _are_bytes(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is int and 0 <= item < 256 for item in value)
