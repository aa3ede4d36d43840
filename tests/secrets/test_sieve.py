"""The sieve and the scan of many texts at once only save time: the rules find nothing in a text that they clear."""

import random

import pytest

from agentic._secrets import sieve
from agentic._secrets.redactor import Redactor
from agentic._secrets.rules import Rules, encodable
from agentic._secrets.work import Work
from support.secrets_corpus import ORDINARY_TEXTS, RANDOM, SECRET_TEXTS

NAMES = "password api_key token pin pw cookie auth creds jwt bearer cvv otp connectionString GH_PAT sig X-Amz-Signature"
PIECES = [*" \n\t:=\"'-_@/?&\\]é\udc80", *NAMES.split(), RANDOM, RANDOM, "://", "sk-", "ENV ", " -p", "--", "\\n"]
CORPUS = [text.replace("«", "").replace("»", "") for text in [*SECRET_TEXTS, *ORDINARY_TEXTS]]


class CountedWork(Work):
    has_spent = False

    def spend(self, steps, position):
        self.has_spent = True
        super().spend(steps, position)


def texts():
    """The corpus, its texts with a stretch taken out or a piece put in, and random rows of pieces."""
    chance = random.Random(0)
    yield from CORPUS
    for _ in range(3000):
        text = chance.choice(CORPUS)
        place = chance.randint(0, len(text))
        yield text[:place] + chance.choice(["", *PIECES]) + text[place + chance.randint(0, 8) :]
        yield "".join(chance.choices(PIECES, k=chance.randint(2, 7)))


def test_no_rule_finds_or_judges_anything_in_a_text_without_a_clue():
    rules = Rules()
    cleared = [text for text in map(encodable, texts()) if not sieve.has_clue(text)]
    for text in cleared:
        work = CountedWork(len(text))
        assert not rules.scan(text, rules.names, work).masked, text
        assert not work.has_spent, text
    assert len(cleared) > 1000


def test_a_clue_is_seen_beside_half_a_surrogate_pair():
    assert sieve.has_clue(f"\udc80 password={RANDOM}")


@pytest.mark.parametrize("has_sieve", [True, False])
@pytest.mark.parametrize(
    ("before", "text", "after"),
    [
        ("Reset the password of this user", f"{RANDOM} is your new password", ""),
        ("", f'if "{RANDOM}" == client_secret:', "Check the password"),
        ("password reset\n" * 4, f"user,password\nann,password\nbob,{RANDOM}", "Check the password"),
    ],
)
def test_the_texts_beside_one_do_not_clear_its_secret(monkeypatch, has_sieve, before, text, after):
    monkeypatch.setattr(sieve, "is_worth_using", lambda size: has_sieve)
    rules = Rules()
    changes = Redactor(rules).changes([before, text, after], len(before + text + after), rules.names)
    assert RANDOM not in changes.get(text, text)
