"""Matches a live run with a saved one, and checks that the model is asked the same things."""

from __future__ import annotations

import copy
import threading
import weakref
from typing import TYPE_CHECKING

from . import summary
from .capture import MARK
from .capture.bounds import CUT
from .comparing import request_lines, unified
from .exchange import Request, record_request
from .playback import Playback, ReplayError
from .texts import texts
from .usage import LLMCall

if TYPE_CHECKING:
    from .context import Context

__all__ = ["Replay", "ReplayError"]


class Replay:
    def __init__(self, recorded: Context) -> None:
        self._root = recorded
        self._lock = threading.RLock()
        self._twins: weakref.WeakKeyDictionary[Context, Context | None] = weakref.WeakKeyDictionary()
        self._asked: weakref.WeakKeyDictionary[Context, int] = weakref.WeakKeyDictionary()
        self.mismatch: ReplayError | None = None

    def source(self, request: Request) -> Playback:
        """What answers this request."""
        node = request.node
        if node is None:
            raise self._fail("a Runtime was called outside any @agentic_function, where nothing is recorded")
        with self._lock:
            twin = self._twin(node)
            index = self._asked.get(node, 0)
            self._asked[node] = index + 1
            where = f"{node.path}, model call {index + 1}"
            if twin is None:
                raise self._fail(f"{where}: the saved run has no such call (its root is {self._root.path})")
            if twin._blank:
                raise self._fail(f"{where}: it was saved with its values left out")
            if index >= len(twin.llm_calls):
                raise self._fail(f"{where}: the saved run has only {len(twin.llm_calls)} there")
            recorded = twin.llm_calls[index]
            if difference := _difference(recorded, self._as_recorded(request, node, twin, recorded)):
                raise self._fail(f"{where}: the request differs from the recorded one\n{difference}")
        reply = recorded.reply or ""
        if CUT in reply:
            at = reply.index(CUT)
            raise self._fail(
                f"{where}: the recorded reply was cut; record it again with a higher max_value_bytes\n"
                f"-{reply[max(at - 60, 0) : at + 60]}"
            )
        return Playback(recorded, lambda problem: self._fail(f"{where}: {problem}"))

    def _fail(self, message: str) -> ReplayError:
        error = ReplayError(message)
        self.mismatch = self.mismatch or error
        return error

    def _twin(self, node: Context) -> Context | None:
        """The recorded node that a live one repeats."""
        line = [node]
        while line[-1].parent is not None:
            line.append(line[-1].parent)
        root = line.pop()
        self._twins[root] = self._root if root.name == self._root.name else None
        for below in reversed(line):
            if below not in self._twins and below.parent is not None:
                self._pair_children(below.parent)
        return self._twins.get(node)

    def _pair_children(self, parent: Context) -> None:
        """By path; but threads start in any order, so a concurrent call with the same arguments goes first."""
        recorded = self._twins.get(parent)
        children = list(parent.children)
        taken = {self._twins.get(child) for child in children}
        free = {twin.path: twin for twin in (recorded.children if recorded else ()) if twin not in taken}
        for child in children:
            if child in self._twins:
                continue
            args, twin = texts(child).args, free.get(child.path)
            if twin is None or texts(twin).args != args:
                named = [other for other in free.values() if other.name == child.name]
                twin = next((other for other in named if texts(other).args == args), twin or next(iter(named), None))
            self._twins[child] = twin and free.pop(twin.path)

    def _as_recorded(self, request: Request, node: Context, twin: Context, recorded: LLMCall) -> LLMCall:
        """The live request, as it would have been saved."""
        assert node._camera is not None and node._query is not None
        if request.is_summary:
            request = copy.copy(request)
            earlier = self._siblings_as_then(node, twin, recorded.ends_seen)
            request.recorded_context = summary.summarize(node, node._query, for_record=True, earlier=earlier)
        live = LLMCall(model=request.model)
        record_request(node._camera, request, live)
        return live

    def _siblings_as_then(self, node: Context, twin: Context, ends_seen: int) -> list[Context]:
        """Which concurrent siblings have finished is a matter of timing, so the recording decides it."""
        if node.parent is None or twin.parent is None:
            return []
        self._pair_children(node.parent)
        finished = [child for child in node.parent.children if child.status != "running"]
        live = {self._twins.get(child): child for child in finished}
        earlier = []
        for sibling in twin.parent.children:
            if sibling._number >= twin._number or not 0 < sibling._ended <= ends_seen:
                continue
            if sibling in live:
                retimed = copy.copy(live[sibling])  # a duration's digits count towards `max_tokens`
                retimed.start_time, retimed.end_time = sibling.start_time, sibling.end_time
                earlier.append(retimed)
            elif any(self._twins.get(child) is sibling for child in node.parent.children) or _overlap(sibling, twin):
                earlier.append(sibling)
        new = [child for child in finished if child._number < node._number and self._twins.get(child) is None]
        return earlier + new


def _overlap(first: Context, second: Context) -> bool:
    return first.end_time > second.start_time


def _difference(recorded: LLMCall, live: LLMCall) -> str:
    then, now = request_lines(recorded), request_lines(live)
    if len(then) == len(now):
        now = [old if _is_masked_form(old, new) else new for old, new in zip(then, now, strict=True)]
    return "\n".join(unified(then, now, ("recorded", "now")))


def _is_masked_form(recorded: str, live: str) -> bool:
    """The saved run also masks secrets that became known only after the request was made."""
    first, *middle = recorded.split(MARK)
    if not middle or not live.startswith(first):
        return False
    last, at = middle.pop(), len(first)
    for part in middle:
        if (at := live.find(part, at)) < 0:
            return False
        at += len(part)
    return live.endswith(last) and len(live) - len(last) >= at
