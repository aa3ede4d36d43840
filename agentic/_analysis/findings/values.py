"""Compares and quotes recorded values for the rules."""

import re
from collections.abc import Container

import msgspec

from agentic._render.outline import arguments, plain
from agentic._secrets.names import CUT, MARK
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values import one_line

QUOTED_CHARS = 160
_DESCRIBED_OBJECT = re.compile(r'"<[A-Za-z_][\w.]*(?:[: ][^"<>]{0,200})?>"')
_sorted_json = msgspec.json.Encoder(order="sorted").encode


def canonical(value: object) -> str:
    """Return JSON that is the same for equal values, in whatever order their keys are."""
    return _sorted_json(value).decode()


def is_whole(json: str) -> bool:
    """Whether nothing in a value is masked, cut or only described. Otherwise, different values may look equal."""
    if MARK in json or CUT in json or "…[repeated: " in json:
        return False
    return '"<' not in json or _DESCRIBED_OBJECT.search(json) is None


def have_same_arguments(first: Node, second: Node, ignored: Container[str] = ()) -> bool:
    """Whether two calls are known to be of one function, with the same arguments and bound data.

    `ignored` has the names of bound data that may differ, such as `self.attempts`.
    """
    one = view(first, "person")
    other = view(second, "person")
    if not (one.captured and other.captured):
        return False
    if (one.name, one.code) != (other.name, other.code):
        return False
    differing = (one.digests or {}).items() ^ (other.digests or {}).items()
    if any(name not in ignored for name, _ in differing):
        return False
    json = one.params.json()
    return json == other.params.json() and is_whole(json)


def call_text(node: Node) -> str:
    """Return a call as `name(arguments)`, on one short line."""
    shown = view(node, "person")
    given = arguments(shown.params.preview() if shown.captured else None, QUOTED_CHARS)
    return f"{plain(node.name, QUOTED_CHARS)}({plain(given, QUOTED_CHARS)})"


def outcome_text(node: Node) -> str:
    """Return a call's error or result, on one short line."""
    shown = view(node, "person")
    if node.status == "success":
        return one_line(shown.output.preview(), QUOTED_CHARS)
    return error_text(shown.error_type, shown.error)


def error_text(error_type: str, message: str) -> str:
    """Return an error's type and message, on one short line."""
    text = message if message.startswith(error_type) else f"{error_type}: {message}"
    return plain(text.removesuffix(": "), QUOTED_CHARS)
