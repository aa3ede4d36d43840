"""The model gets a tool's secrets, and no file or span does."""

import dataclasses
import functools
import json

import pydantic
import pytest

import agentic
from agentic import agentic_function
from agentic.testing import replay
from support import saved
from support.tool_models import calls

CANARY = "tulip-garden-42"


@pytest.fixture
def recorded(logs, collector):
    """Gives all the text of the files and the spans."""
    agentic.configure(endpoint=collector.url)

    def text():
        assert agentic.flush()
        return "".join(path.read_text(encoding="utf-8") for path in logs.glob("2*")) + str(collector.spans)

    return text


def run(model, **arguments):
    agentic_function(lambda: model.runtime.exec("Go.", **arguments))()


@dataclasses.dataclass
class Locker:
    owner: str = "ann"
    word: str = dataclasses.field(default=CANARY, repr=False)


class Safe(pydantic.BaseModel):
    owner: str = "ann"
    word: str = pydantic.Field(CANARY, alias="Spell", repr=False)


@pytest.mark.parametrize("result", [Locker(), {"safes": [Safe()]}], ids=["dataclass", "pydantic"])
def test_a_field_that_a_result_hides_is_in_no_record_of_the_conversation(chat, result, recorded):
    def look():
        return result

    chat.says(calls(("look", {})), "Seen.", "Still.")
    history = []
    with agentic.instrument():
        run(chat, tools=[look], history=history)
        run(chat, history=json.loads(json.dumps(history)))
    assert CANARY in str(chat.results())
    assert "ann" in recorded()
    assert CANARY not in recorded()


@pytest.mark.filterwarnings("ignore:.*has a secret masked in it")
@pytest.mark.parametrize("tools", ["recorded", "live"])
def test_a_result_that_hides_a_field_replays(chat, logs, tools):
    def look() -> Safe:
        return Safe()

    agent = agentic_function(lambda: chat.runtime.exec("Go.", tools=[look]))
    chat.says(calls(("look", {})), "Seen.")
    agent()
    with replay(*saved(logs), tools=tools):
        assert agent() == "Seen."


def test_a_secret_result_that_the_model_quotes_is_masked_in_later_runs_too(chat, recorded):
    @agentic_function(redact=["return"])
    def look():
        return CANARY

    chat.says(calls(("look", {})), f"It is {CANARY}.", "Still.")
    history = []
    run(chat, tools=[look], history=history)
    run(chat, history=json.loads(json.dumps(history)))
    assert "It is [redacted]." in recorded()
    assert CANARY not in recorded()


@pytest.mark.parametrize("more", [{}, {"unexpected": 1}], ids=["good", "bad"])
def test_an_argument_of_a_secret_type_is_recorded_masked(chat, more, recorded):
    def unlock(word: pydantic.SecretStr | None):
        return word.get_secret_value() == CANARY

    chat.says(calls(("unlock", {"word": CANARY, **more})), "Open.")
    run(chat, tools=[unlock])
    assert ("true" in chat.results().values()) == (not more)
    assert CANARY not in recorded()


def test_a_secret_default_is_neither_offered_nor_recorded(chat, recorded):
    @agentic_function(redact=["word"])
    def unlock(password: str = CANARY, word: str = CANARY, door: str = "front"):
        return password == word == CANARY

    chat.says(calls(("unlock", {})), "Open.")
    run(chat, tools=[unlock])
    properties = chat.server.requests[0]["tools"][0]["function"]["parameters"]["properties"]
    assert [each.get("default") for each in properties.values()] == [None, None, "front"]
    assert list(chat.results().values()) == ["true"]
    assert CANARY not in recorded()


def orders(user, page: int = 1):
    return user


def logged(fn):
    return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


@pytest.mark.parametrize(
    "tool",
    [
        functools.update_wrapper(functools.partial(orders, "ann"), orders),
        functools.partial(functools.update_wrapper(functools.partial(orders, user="ann"), orders)),
        logged(agentic_function(functools.partial(orders, user="ann"))),
    ],
    ids=["named", "nested", "decorated"],
)
def test_a_bound_argument_stays_from_the_model_below_any_wrapper(chat, tool):
    chat.says(calls(("orders", {"user": "bob"}), ("orders", {})), "Done.")
    run(chat, tools=[tool])
    assert list(chat.server.requests[0]["tools"][0]["function"]["parameters"]["properties"]) == ["page"]
    assert list(chat.results().values()) == ["Error: ArgumentError: user: Extra inputs are not permitted", "ann"]
