"""Matches a live run with a saved one, and checks that the model is asked the same things."""

from __future__ import annotations

import copy
import dataclasses
import re
import threading
import weakref
from itertools import pairwise
from typing import TYPE_CHECKING

from agentic._render import summary
from agentic._render.entries import entry
from agentic._replay.playback import Playback, ReplayError
from agentic._snapshot import MARK
from agentic._snapshot.bounds import CUT
from agentic._store.compare import request_lines, unified
from agentic._tracing.model_call import Request, record_request
from agentic._tree.usage import LLMCall, total
from agentic._tree.view import texts

if TYPE_CHECKING:
    from agentic.context import Context


class Replay:
    def __init__(self, recorded: Context) -> None:
        self._root = recorded
        self._lock = threading.RLock()
        self._twins: weakref.WeakKeyDictionary[Context, Context | None] = weakref.WeakKeyDictionary()
        self._used: weakref.WeakKeyDictionary[Context, set[str]] = weakref.WeakKeyDictionary()
        self._assumed: dict[tuple[Context, Context], tuple[str, str]] = {}
        self.mismatch: ReplayError | None = None

    def source(self, request: Request) -> Playback:
        """What answers this request."""
        node = request.node
        if node is None:
            raise self._fail("a Runtime was called outside any @agentic_function, where nothing is recorded")
        with self._lock:
            twin = self._twin(node)
            used = self._used.setdefault(node, set())
            where = f"{node.path}, model call {len(used) + 1}"
            if twin is None:
                raise self._fail(f"{where}: the saved run has no such call (its root is {self._root.path})")
            if twin._blank:
                raise self._fail(f"{where}: it was saved with its values left out")
            calls = [call for call in twin.llm_calls if not call.within]
            unused = [call for call in calls if call.span_id not in used]
            if not unused:
                raise self._fail(f"{where}: the saved run has only {len(calls)} there")
            # Order counts, unless the calls were concurrent.
            is_concurrent = any(first.end_time > second.start_time for first, second in pairwise(calls))
            differences = []
            for recorded in unused if is_concurrent else unused[:1]:
                live = self._as_recorded(request, node, twin, recorded)
                differences.append(_difference(request_lines(recorded), request_lines(live)))
                if not differences[-1]:
                    break
            else:
                raise self._fail(f"{where}: the request differs from the recorded one\n{differences[0]}")
            used.add(recorded.span_id)
        for inner in twin.llm_calls:  # the calls of a `Runtime` that this one handed on to won't be made
            if inner.within == recorded.span_id:
                recorded = dataclasses.replace(recorded, usage=total(recorded.usage, inner.usage))
        reply = recorded.reply or ""
        if CUT in reply:
            at = reply.index(CUT)
            raise self._fail(
                f"{where}: the recorded reply was cut; record it again with a higher max_value_bytes\n"
                f"-{reply[max(at - 60, 0) : at + 60]}"
            )
        return Playback(recorded, lambda problem: self._fail(f"{where}: {problem}"))

    def finish(self) -> None:
        """Check the siblings that had ended in the recording but not yet in the replay, and were taken on trust."""
        for (parent, sibling), (asker, level) in self._assumed.items():
            self._pair_children(parent)
            live = [child for child in parent.children if self._twins.get(child) is sibling]
            then, now = (
                request_lines(
                    LLMCall(context="".join(entry(node, node.name, 0, level, 2000, node._hidden) for node in nodes))
                )
                for nodes in ([sibling], live)
            )
            if difference := _difference(then, now):
                self._fail(f"{asker}: its recorded context had {sibling.path}, which has changed or gone\n{difference}")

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
            else:
                earlier.append(sibling)
                if (level := node._query and node._query.level) != "silent" and (level or sibling.render) != "silent":
                    self._assumed.setdefault((node.parent, sibling), (node.path, level or sibling.render))
        new = [child for child in finished if child._number < node._number and self._twins.get(child) is None]
        return earlier + new


def _difference(then: list[str], now: list[str]) -> str:
    if len(then) == len(now):
        now = [old if _is_masked_form(old, new) else new for old, new in zip(then, now, strict=True)]
    return "\n".join(unified(then, now, ("recorded", "now")))


def _is_masked_form(recorded: str, live: str) -> bool:
    """The saved run also masks secrets that became known only after the request was made: a word each."""
    if recorded == live or not 0 < recorded.count(MARK) <= 8:
        return False
    return re.fullmatch(r'[^\s"]{6,4096}'.join(map(re.escape, recorded.split(MARK))), live) is not None
