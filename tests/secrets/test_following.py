"""A masked value is masked wherever else it stands in the run, and nothing that only resembles it is."""

import hashlib
import sys

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentic
from agentic import Runtime, agentic_function
from agentic._secrets import Redactor, Rules
from support import saved, text_in
from support.secrets_corpus import RANDOM


def token(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:32]


@agentic_function
def echo(value):
    return value


@agentic_function
def prompt():
    return Runtime(lambda blocks, **_: blocks[0]["text"]).exec("go on")


def told(earlier, later, **options):
    """How `later` reads in a prompt, in a run in which a function was passed `earlier`."""
    first = agentic_function(lambda value: None, render="silent", **options)
    text = agentic_function(lambda: [first(earlier), agentic_function(lambda: later)(), prompt()][-1])()
    return text.partition('return "')[2].partition('"\n')[0]


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"token": "London"}, "an office in London"),
        ({"example": {"password": "string"}}, "substring() of a string"),
        ({"credentials": "include"}, "#include <stdio.h>"),
        ({"pwd": "/home/me/project"}, "/home/me/project/app.py"),
        ({"password": "postgres"}, "/var/lib/postgresql and postgres_data"),
        ({"password": "postgres"}, "image: postgres:16"),
        ({"password": "123456"}, "order 91234567"),
        ({"db_password": "password"}, "reset the password"),
        ({"api_key": "${API_KEY}"}, "set ${API_KEY} first"),
        ({"auth": {"image": "postgres:16", "state": "running"}}, "db is postgres:16, running"),
    ],
    ids=str,
)
def test_ordinary_text_stays_after_a_value_that_resembles_it(earlier, later):
    assert told(earlier, later) == later


def test_a_plain_password_is_followed_where_it_is_a_whole_word():
    assert told({"password": "postgres"}, "tried postgres, q%3Dpostgres") == "tried [redacted], q%3D[redacted]"


def test_a_credential_is_followed_inside_longer_words():
    assert told({"token": RANDOM}, f"x{RANDOM}y") == "x[redacted]y"


@pytest.mark.parametrize("word", ["London", "string", "your-key-here"])
def test_what_the_user_marks_is_followed_whatever_it_looks_like(word):
    assert told(word, f"in {word}", redact=["value"]) == "in [redacted]"
    assert told(pydantic.SecretStr(word), f"in {word}") == "in [redacted]"
    agentic.configure(redact_names=["token"])
    assert told({"token": word}, f"in {word}") == "in [redacted]"


def test_a_secret_named_late_is_masked_in_a_docstring(logs):
    def work():
        pass

    work.__doc__ = f"Log in with {RANDOM}."
    documented = agentic_function(work)
    agentic_function(lambda: [documented(), echo({"password": RANDOM})])()
    assert RANDOM not in text_in(logs)


@pytest.mark.parametrize("others", [0, 40])
@pytest.mark.parametrize("summarize", [{}, {"siblings": 50}])
@pytest.mark.parametrize("before", [0, 85], ids=["whole", "cut"])
def test_a_secret_named_late_leaves_the_entries_that_earlier_prompts_showed(before, summarize, others):
    agentic.configure(max_prompt_chars=100)
    ask = agentic_function(prompt.__wrapped__, render="silent", summarize=summarize)

    @agentic_function
    def agent():
        echo("." * before + RANDOM)
        first = ask()
        echo([{"token": secret} for secret in (RANDOM, *map(token, range(others)))])
        return [RANDOM[:10] in text for text in (first, ask())]

    assert agent() == [True, False]


def test_a_secret_named_after_a_model_call_is_masked_in_its_saved_context(logs):
    agentic_function(lambda: len([echo({"token": token(0)}), echo(RANDOM), prompt(), echo({"token": RANDOM})]))()
    assert RANDOM not in saved(logs)[0].read_text()


def test_a_run_that_starts_in_another_masks_the_secrets_of_every_run_around_it():
    @agentic_function(root=True)
    def nest(depth):
        echo({"token": token(depth)})
        return nest(depth - 1) if depth else [echo(list(map(token, range(9)))), prompt()][-1]

    text = nest(7)
    assert [number for number in range(9) if token(number) in text] == [8]


def test_what_a_copy_learns_stays_out_of_the_original():
    original = Redactor(Rules())
    original.learn(token(0))
    copy = original.copy()
    copy.learn(token(1))
    assert copy.mask_known(f"{token(0)} {token(1)}") == "[redacted] [redacted]"
    assert original.mask_known(f"{token(0)} {token(1)}") == f"[redacted] {token(1)}"


@given(
    st.lists(st.text("ab1é密", min_size=5, max_size=20).map("7{}".format), min_size=1, max_size=60),
    st.text("ab1é密 ", max_size=20),
    st.text("ab1é密 ", max_size=9),
)
def test_each_of_many_secrets_is_found_at_any_place_in_a_text(secrets, before, after):
    redactor = Redactor(Rules())
    for secret in [*secrets, *(f"{number:02}x".ljust(size, "y") for number in range(9) for size in (6, 9, 16))]:
        redactor.learn(secret)
    shown = [redactor.mask_known(f"{before} {secret} {after}") for secret in secrets]
    assert [text for text in shown if "7" in text] == []


def calls_made(work):
    """How many functions it calls, Python's and C's: a measure of work that a busy machine doesn't change."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


@pytest.mark.parametrize("asks", [False, True], ids=["tool loop", "exec loop"])
def test_a_turn_costs_no_more_for_the_tokens_of_earlier_turns(asks):
    agentic.configure(save="never")
    think = agentic_function(lambda: Runtime(lambda blocks, **_: "ok").exec("go on"))

    @agentic_function
    def agent(name):
        def turn(number):
            return echo({name: token(number)}), asks and think()

        for number in range(300):
            turn(number)
        return calls_made(lambda: turn(300))

    assert agent("token") < 3 * agent("cursor")
