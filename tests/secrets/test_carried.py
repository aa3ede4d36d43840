"""A secret in a callable's `self`, closure or partial arguments is masked where the call repeats it."""

import collections
import dataclasses
import functools
import logging
import types

import pydantic
import pytest

import agentic
from agentic import Runtime, agentic_function
from support import saved

CANARY = "Zq7mArKeR9xPlAnTeD4u"


@dataclasses.dataclass(slots=True)
class Slotted:
    api_key: str


class Settings(pydantic.BaseModel):
    signing: pydantic.SecretStr


class Client:
    def __init__(self, **members):
        vars(self).update(members)

    @agentic_function
    def echo(self, make):
        return make()


def in_files(logs):
    assert saved(logs)
    return "".join(path.read_text() for path in logs.glob("2*"))


@pytest.mark.parametrize(
    "members",
    [
        {"api_key": CANARY},
        {"_token": CANARY},
        {"config": types.SimpleNamespace(password=CANARY)},
        {"config": Slotted(CANARY)},
        {"config": Settings(signing=CANARY)},
        {"headers": {1: 2, "Authorization": f"Bearer {CANARY}"}},
        {"cache": dict.fromkeys(map(str, range(10_000))), "client": Client(api_key=CANARY)},
    ],
    ids=lambda members: type([*members.values()][-1]).__name__,
)
def test_a_secret_in_self_is_masked_in_the_result(members, logs):
    assert Client(**members).echo(lambda: f"got {CANARY} back") == f"got {CANARY} back"
    assert "got [redacted] back" in in_files(logs)
    assert CANARY not in in_files(logs)


def test_a_secret_in_self_is_masked_in_the_spans_of_the_calls_below(collector):
    agentic.configure(endpoint=collector.url)
    runtime = Runtime(lambda blocks, **options: "reply")
    Client(api_key=CANARY).echo(lambda: runtime.exec(f"call it with {CANARY}"))
    assert agentic.flush()
    sent = str([span.raw for span in collector.spans])
    assert "call it with [redacted]" in sent
    assert CANARY not in sent


def test_a_token_that_the_call_puts_into_self_is_masked(logs):
    client = Client()
    client.echo(lambda: vars(client).setdefault("access_token", CANARY))
    assert CANARY not in in_files(logs)


def closure(api_key):
    return lambda: f"got {api_key} back"


def fetch(api_key):
    return f"got {api_key} back"


class Fetcher:
    def __init__(self, api_key):
        self.api_key = api_key

    def __call__(self):
        return f"got {self.api_key} back"


@pytest.mark.parametrize(
    "function", [closure(CANARY), functools.partial(fetch, CANARY), Fetcher(CANARY), Fetcher(CANARY).__call__]
)
def test_a_secret_that_any_callable_carries_is_masked(function, logs):
    agentic_function(function)()
    assert "got [redacted] back" in in_files(logs)
    assert CANARY not in in_files(logs)


def test_plain_words_and_ids_in_self_are_not_followed(logs):
    words = {"password": "postgres", "token": "because", "idempotency_key": "9f3c1e7a55", "order_id": "q8Zt3vLw0XbN"}
    words |= {
        "order_key": "wc_8Zt3vLw0XbNq",
        "sync_token": "Lw0XbNq8Zt3v",
        "authorization": "needs an approval",
    }
    text = " ".join(words.values())
    Client(**words).echo(lambda: text)
    assert agentic.load(*saved(logs)).output == text


def test_the_search_runs_none_of_the_applications_code():
    ran = []

    class Lazy:
        def __getattribute__(self, name):
            ran.append(name)

        @property
        def __dict__(self):
            ran.append("__dict__")

        @property
        def api_key(self):
            ran.append("api_key")

    with agentic.step("main"):
        Client(lazy=Lazy(), module=logging, kind=Client).echo(lambda: None)
    assert not ran


API_KEY = CANARY
SETTINGS = types.SimpleNamespace(db=Slotted(CANARY), signing_secret=pydantic.SecretStr(CANARY))
OPTIONS = {"x-api-key": CANARY}
CONFIG = types.ModuleType("config")
CONFIG.password = CANARY


class Keys:
    token = CANARY


class Secrets(Keys):
    pass


GITHUB_TOKEN = CANARY
API_KEYS = [CANARY]
SECRETS = {"acme": CANARY}
CONFIG.settings = types.SimpleNamespace(db=collections.OrderedDict(password=CANARY), keys=Keys())


@pytest.mark.parametrize(
    "read",
    [
        lambda: f"got {API_KEY} back",
        lambda: f"got {SETTINGS.db.api_key} back",
        lambda: f"got {SETTINGS.signing_secret.get_secret_value()} back",
        lambda: f"got {OPTIONS['x-api-key']} back",
        lambda: f"got {CONFIG.password} back",
        lambda: f"got {Secrets.token} back",
        lambda: f"got {GITHUB_TOKEN} back",
        lambda: f"got {API_KEYS[0]} back",
        lambda: f"got {SECRETS['acme']} back",
        lambda: f"got {CONFIG.settings.db['password']} back",
        lambda: f"got {CONFIG.settings.keys.token} back",
        lambda: " ".join(f"got {API_KEY} back" for _ in range(1)),
    ],
)
def test_a_secret_in_a_global_that_the_function_names_is_masked(read, logs):
    assert agentic_function(read, name="read")() == f"got {CANARY} back"
    assert "got [redacted] back" in in_files(logs)
    assert CANARY not in in_files(logs)


TOKEN = "cl100k_base"
PASSWORD = "Wrong password, try again"
FIRST_PASS = "gpt-4o-mini-2024-07-18"
ORDER = types.SimpleNamespace(reference="q8Zt3vLw0XbN", token="because")


def test_other_globals_are_not_followed(logs):
    text = agentic_function(lambda: f"{TOKEN} {PASSWORD} {FIRST_PASS} {ORDER.reference} {ORDER.token}", name="read")()
    assert agentic.load(*saved(logs)).output == text
