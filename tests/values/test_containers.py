"""Mappings that are no dicts, and objects that frameworks hand to tools."""

import collections
import dataclasses
import http.client
import io
import sqlite3
import types
from contextlib import closing

import httpx
import pydantic
import pytest
import requests
import starlette.datastructures

from agentic import agentic_function
from support import lines

HEADERS = {"accept": "text/plain", "authorization": "Basic YW5uOmh1bnRlcg=="}


def recorded(value):
    echo = agentic_function(lambda value: value)
    echo(value)
    echo.context.save("value.jsonl")
    return lines("value.jsonl")[0]["output"]


@pytest.mark.parametrize(
    "mapping",
    [
        types.MappingProxyType(HEADERS),
        collections.ChainMap({"accept": "text/plain"}, {**HEADERS, "accept": "shadowed"}),
        httpx.Headers(HEADERS),
        requests.structures.CaseInsensitiveDict(HEADERS),
        starlette.datastructures.Headers(HEADERS),
        http.client.parse_headers(io.BytesIO(b"accept: text/plain\r\nauthorization: Basic YW5u\r\n\r\n")),
    ],
    ids=lambda mapping: type(mapping).__name__,
)
def test_a_mapping_is_recorded_as_its_masked_content(mapping):
    assert recorded(mapping) == {"accept": "text/plain", "authorization": "[redacted]"}


def test_a_query_row_is_recorded_by_its_columns():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("select 1 as id, 'hunter' as password").fetchall()
    assert recorded(rows) == [{"id": 1, "password": "[redacted]"}]


def test_a_proxy_of_an_unknown_mapping_runs_none_of_its_code():
    class Remote(collections.abc.Mapping):
        __getitem__ = __iter__ = __len__ = None

    assert recorded(types.MappingProxyType(Remote())) == "<Remote>"


@pytest.mark.parametrize(
    ("module", "name"), [("pydantic_ai._run_context", "RunContext"), ("agents.run_context", "RunContextWrapper")]
)
def test_a_frameworks_context_is_recorded_as_its_types_name(module, name):
    context = dataclasses.make_dataclass(name, ["deps"])
    context.__module__ = module
    subclass = type("ToolContext", (context,), {})
    assert recorded([context({"db": "private"}), subclass(1)]) == [f"<{name}>", "<ToolContext>"]


def test_a_field_that_its_class_keeps_out_of_dumps_is_masked():
    class Account(pydantic.BaseModel):
        user: str
        pin: str = pydantic.Field(exclude=True)

    @pydantic.dataclasses.dataclass
    class Card:
        pin: str = pydantic.Field(exclude=True)

    expected = [{"user": "ann", "pin": "[redacted]"}, {"pin": "[redacted]"}]
    assert recorded([Account(user="ann", pin="1234"), Card(pin="1234")]) == expected
