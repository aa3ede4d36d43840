"""Lets a live run know the secrets that a saved one masked.

An argument may have been known for a secret only because of what a tool did with it. A tool that is answered from
the record does nothing, so the mark in the saved call is all that tells.
"""

from collections.abc import Iterator
from typing import Any

from agentic._replay.comparison import Comparer, between
from agentic._secrets import MARK
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values import decode


def follow_masked_arguments(tool: Node, live: Node, comparer: Comparer) -> None:
    """Have the live run mask what stands where the arguments of a saved tool, or of a call above it, are masked.

    Not before a tool that had a secret in it: the saved run may show it in earlier calls, which would no longer match.
    """
    if (run := live.live.run) is None or not any(map(_has_masked_argument, tool.walk())):
        return
    for then, now in zip((tool, *tool.ancestors()), (live, *live.ancestors()), strict=False):
        if _has_masked_argument(then) and not comparer.changed_arguments(then, now):
            for secret in _unmasked(decode(_arguments(then)), decode(_arguments(now))):
                run.snapshotter.redactor.learn(secret)


def _arguments(node: Node) -> str:
    return view(node, "file").params.json()


def _has_masked_argument(node: Node) -> bool:
    return MARK in _arguments(node)


def _unmasked(then: Any, now: Any) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        yield from _unmasked(list(then), list(now))
        for key in then.keys() & now.keys():
            yield from _unmasked(then[key], now[key])
    elif isinstance(then, list) and isinstance(now, list):
        for old, new in zip(then, now, strict=False):
            yield from _unmasked(old, new)
    elif isinstance(then, str) and isinstance(now, str):
        yield from between(then.split(MARK), now) or ()
