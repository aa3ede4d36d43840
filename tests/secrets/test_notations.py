"""Generated secrets beside sure names, in notations that the rules don't know.

Each line of the two lists is a template with Python's escapes, and `{name}` and `{secret}` in it. Both are written by
models. The rules were tuned on tuning_notations.txt, and their author never saw notations.txt.
"""

import contextlib
import random
import string
from collections import Counter
from pathlib import Path

import pytest

import agentic
from agentic import agentic_function

NAMES = ["password", "DB_PASSWORD", "api_key", "apiKey", "client_secret", "ACCESS_TOKEN", "SecretKey", "x-api-key"]
ALPHANUMERIC = string.ascii_letters + string.digits
ALPHABETS = [ALPHANUMERIC, "0123456789abcdef", ALPHANUMERIC + "+/", ALPHANUMERIC + "-_", ALPHANUMERIC + "!#%*@^"]
PIECE = 8


def notations(file):
    lines = Path(__file__).with_name(file).read_text("utf-8").splitlines()
    return [line.encode("latin-1", "backslashreplace").decode("unicode_escape") for line in lines if "{secret}" in line]


def filled(notation, name, secret):
    """A template may double its other braces, as `str.format` needs, or leave them single."""
    with contextlib.suppress(KeyError, IndexError, ValueError, AttributeError):
        text = notation.format(name=name, secret=secret)
        if name in text and secret in text:
            return text
    return notation.replace("{name}", name).replace("{secret}", secret)


def is_shown(secret, text):
    """Whether a piece of the secret is in the saved run of a function that returns the text."""
    read = agentic_function(lambda: text)
    read()
    read.context.save("run.jsonl")
    output = agentic.load("run.jsonl").output
    return any(secret[start : start + PIECE] in output for start in range(len(secret) - PIECE + 1))


@pytest.mark.slow
@pytest.mark.parametrize(("file", "tries"), [("notations.txt", 40), ("tuning_notations.txt", 10)])
def test_nearly_all_generated_secrets_beside_a_sure_name_are_masked_in_any_notation(file, tries):
    agentic.configure(save="never")
    chance = random.Random(0)
    shown = Counter()
    for notation in notations(file):
        for _ in range(tries):
            secret = "".join(chance.choices(chance.choice(ALPHABETS), k=chance.choice([16, 20, 32, 40])))
            shown[notation] += is_shown(secret, filled(notation, chance.choice(NAMES), secret))
    assert shown
    assert shown.total() <= 0.05 * tries * len(shown), shown.most_common(20)
