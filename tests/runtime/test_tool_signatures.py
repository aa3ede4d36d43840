"""What a model is told of a function, and what the function is given."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import functools
import socket

import pydantic
import pytest

from agentic import Reply, Runtime, agentic_function
from support.tool_models import calls


class Cabin(enum.Enum):
    FIRST = "first"


@dataclasses.dataclass
class Seat:
    row: int


def book(day: datetime.date, /, seat: Seat, *, cabin: Cabin | None = None, schema="x", _n: int = pydantic.Field(3)):
    """Book a flight.

    It is final.

    Args:
        day: when it leaves.
    """
    return [day, seat, cabin, schema, _n]


def called(chat, tool, name, arguments):
    """The nodes that one call of the tool leaves."""
    chat.says(calls((name, arguments)), "Done.")
    agent = agentic_function(lambda: chat.runtime.exec("Go.", tools=[tool]))
    agent()
    return list(agent.context.walk())[1:]


def test_the_schema_comes_from_the_signature_and_the_docstring(model):
    model.says("No.")
    model.runtime.exec("Go.", tools=[book])
    (tool,) = model.server.requests[0]["tools"]
    tool = tool.get("function", tool)
    schema = tool.get("parameters") or tool["input_schema"]
    assert (tool["name"], tool["description"]) == ("book", "Book a flight.\n\nIt is final.")
    assert list(schema["properties"]) == ["day", "seat", "cabin", "schema", "_n"]
    assert schema["properties"]["day"] == {"type": "string", "format": "date", "description": "when it leaves."}
    assert schema["required"] == ["day", "seat"]


def test_arguments_arrive_as_their_types_and_the_result_goes_back_as_json(chat):
    (node,) = called(chat, book, "book", {"day": "2027-01-02", "seat": {"row": 4}, "cabin": "first"})
    assert node.output == [datetime.date(2027, 1, 2), Seat(4), Cabin.FIRST, "x", 3]
    assert list(chat.results().values()) == ['["2027-01-02", {"row": 4}, "first", "x", 3]']


class Shop:
    @agentic_function(redact=["pin"])
    def plain(self, pin: str):
        return "ok"

    @agentic_function(kind="tool")
    def tool(self, pin: str):
        return "ok"

    def __call__(self, pin: str):
        return "ok"


@agentic_function(kind="agent", name="helper")
def delegate(user: str, pin: str):
    return "ok"


@pytest.mark.parametrize(
    ("tool", "name"),
    [(Shop().plain, "plain"), (Shop().tool, "tool"), (Shop(), "Shop"), (functools.partial(delegate, "ann"), "helper")],
)
def test_any_callable_is_one_node_of_kind_tool(chat, tool, name):
    nodes = called(chat, tool, name, {"pin": "tulip"})
    assert [(node.name, node.kind, node.output) for node in nodes] == [(name, "tool", "ok")]


def test_a_decorated_function_keeps_its_options(chat):
    (node,) = called(chat, Shop().plain, "plain", {"pin": "tulip"})
    assert "tulip" not in node.summarize()


def test_the_model_can_neither_see_nor_set_what_a_partial_has_bound(chat):
    def orders(user, **filters):
        return user

    (node,) = called(chat, functools.partial(orders, user="ann"), "orders", {"user": "bob", "open": True})
    assert chat.server.requests[0]["tools"][0]["function"]["parameters"]["properties"] == {}
    assert node.error == "user: this argument can't be set"


def listen(on: socket.socket): ...
def unknown(value: Missing): ...  # noqa: F821
async def later(): ...
def many():
    yield


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tools": book}, "tools must be a list of functions"),
        ({"tools": [{"type": "web_search"}]}, "A provider's own go in options"),
        ({"tools": [lambda: 1]}, "a tool can't be called '<lambda>'"),
        ({"tools": [book, book]}, "two tools are called book"),
        ({"tools": [listen]}, "the tool listen has a parameter that a model can't give as JSON"),
        ({"tools": [unknown]}, "Missing"),
        ({"tools": [later]}, "the tool later is async: use async_exec"),
        ({"tools": [many]}, "the tool many is a generator"),
        ({"max_turns": 0}, "max_turns must be a whole number"),
        ({"options": 1}, "options must be a dict"),
        ({"history": ()}, "history must be a list"),
        ({"history": ["hi"]}, r"history\[0\] must be a message"),
        ({"history": [{"role": "tool", "content": "5"}]}, r"history\[0\] must be a message that exec has added"),
        ({"history": [{"role": "user", "parts": [{"type": "text"}]}]}, "with no 'content'"),
    ],
)
def test_bad_arguments_are_refused_before_the_model_is_asked(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Runtime(lambda *args, **kwargs: pytest.fail("it was asked")).exec("Go.", **arguments)


def test_a_replys_tool_calls_are_checked():
    with pytest.raises(TypeError, match="tool_calls must be a list of dicts"):
        Reply("", tool_calls=["add"])
