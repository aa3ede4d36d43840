"""`Context` behaves as an ordinary dataclass, though most of its fields are kept in a record."""

from dataclasses import dataclass
from unittest import mock

import pytest

import agentic
from agentic import Context, agentic_function


@dataclass(eq=False, repr=False)
class WithDefaults(Context):
    name: str = "default"
    kind: str = "tool"


@dataclass(eq=False, repr=False)
class WithPostInit(Context):
    def __post_init__(self):
        self.kind = "tool"


@pytest.mark.parametrize("subclass", [WithDefaults, WithPostInit])
def test_a_subclass_is_shown_and_saved_with_its_own_fields(subclass):
    node = subclass(name="given")
    node.save("run.jsonl")
    loaded = agentic.load("run.jsonl")
    assert (node.tree(), loaded.name, loaded.kind, loaded.params) == ("given …", "given", "tool", {})


def test_a_field_can_be_patched():
    traced = agentic_function(lambda: 1)
    traced()
    with mock.patch.object(traced.context, "status", "error"):
        assert traced.context.status == "error"
    assert traced.context.status == "success"
