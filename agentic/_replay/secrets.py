"""Lets a live run know the secrets that a saved one masked.

An argument may have been known for a secret only because of what a tool did with it. A tool that is answered from
the record does nothing, so the mark in the saved call is all that tells.
"""

from collections.abc import Iterator
from typing import Any

from agentic._replay.alike import Comparer, between
from agentic._snapshot import MARK, decode
from agentic._tree.node import Node
from agentic._tree.view import view


def follow_masked_arguments(saved: Node, live: Node, comparer: Comparer) -> None:
    """If the live call repeats the saved one, have its run mask what stands where that one's arguments are masked."""
    then, run = view(saved, "file").args, live.live.run
    if run is None or not then or MARK not in then or comparer.changed_arguments(saved, live):
        return
    for secret in _unmasked(decode(then), decode(view(live, "file").args or "{}")):
        run.snapshotter.redactor.learn(secret)


def _unmasked(then: Any, now: Any) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() & now.keys():
            yield from _unmasked(then[key], now[key])
    elif isinstance(then, list) and isinstance(now, list):
        for old, new in zip(then, now, strict=False):
            yield from _unmasked(old, new)
    elif isinstance(then, str) and isinstance(now, str):
        yield from between(then.split(MARK), now) or ()
