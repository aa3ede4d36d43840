"""Matches a live run with a saved one, and checks that the model is asked the same things."""

import copy
import dataclasses
import re
import threading
import weakref
from itertools import pairwise

from agentic._llm.dispatch import Source
from agentic._llm.request import Request
from agentic._render.entries import entry
from agentic._render.summary import summarize
from agentic._replay.playback import Playback, ReplayError
from agentic._snapshot import CUT, MARK
from agentic._store.compare import own_part, request_lines, unified
from agentic._store.schema import FORMAT
from agentic._tree.llm_call import LLMCall, set_snapshots, snapshots
from agentic._tree.node import Node
from agentic._tree.usage import total
from agentic._tree.view import view

_UNSEEN = re.compile(rf'"?{re.escape(MARK)}"?|"<\w+>"')


class Replay:
    """One `replay()` block: an interceptor that pairs live nodes with saved ones. Any thread may ask it."""

    def __init__(self, recorded: Node) -> None:
        self._root = recorded
        self._lock = threading.RLock()
        self._pairs: weakref.WeakKeyDictionary[Node, Node | None] = weakref.WeakKeyDictionary()
        self._used: weakref.WeakKeyDictionary[Node, set[str]] = weakref.WeakKeyDictionary()
        self._assumed: dict[tuple[Node, Node], tuple[str, str]] = {}
        self.mismatch: ReplayError | None = None

    def source(self, request: Request, is_ambiguous: bool) -> Source:
        """What answers this request."""
        if is_ambiguous:
            raise self._fail("several replay() blocks are open, and this thread is in none: start it with bind()")
        node = request.node
        if node is None:
            raise self._fail("a Runtime was called outside any @agentic_function, where nothing is recorded")
        with self._lock:
            saved = self._saved_node(node)
            used = self._used.setdefault(node, set())
            where = f"{node.path}, model call {len(used) + 1}"
            if saved is None:
                raise self._fail(f"{where}: the saved run has no such call (its root is {self._root.path})")
            if not saved.recorded.has_values:
                raise self._fail(f"{where}: it was saved with its values left out")
            calls = [call for call in saved.llm_calls if call.source == "runtime" and not call.within]
            unused = [call for call in calls if call.span_id not in used]
            if not unused:
                raise self._fail(f"{where}: the saved run has only {len(calls)} there")
            # Order counts, unless the calls were concurrent.
            is_concurrent = any(first.end_time > second.start_time for first, second in pairwise(calls))
            differences = []
            for recorded in unused if is_concurrent else unused[:1]:
                live = self._as_recorded(request, node, saved, recorded)
                # Only our providers say what they add to a request, and only where the recording has that too.
                is_whole = request.standing is not None and recorded.api and "messages" not in snapshots(recorded)
                then, now = (request_lines(call if is_whole else own_part(call)) for call in (recorded, live))
                differences.append(_difference(then, now, saved.recorded.format))
                if not differences[-1]:
                    break
            else:
                raise self._fail(f"{where}: the request differs from the recorded one\n{differences[0]}")
            used.add(recorded.span_id)
        for inner in saved.llm_calls:  # the calls of a `Runtime` that this one handed on to won't be made
            if inner.within == recorded.span_id:
                recorded = dataclasses.replace(recorded, usage=total(recorded.usage, inner.usage))
        reply = recorded.reply or ""
        if CUT in reply:
            at = reply.index(CUT)
            raise self._fail(
                f"{where}: the recorded reply was cut; record it again with a higher max_value_bytes\n"
                f"-{reply[max(at - 60, 0) : at + 60]}"
            )
        playback = Playback(recorded, lambda problem: self._fail(f"{where}: {problem}"))
        return Source(playback.call, playback.async_call, playback.stream, playback.async_stream)

    def finish(self) -> None:
        """Check the siblings that had ended in the recording but not yet in the replay, and were taken on trust."""
        for (parent, sibling), (asker, level) in self._assumed.items():
            self._pair_children(parent)
            live = [child for child in parent.children if self._pairs.get(child) is sibling]
            then, now = (
                request_lines(
                    LLMCall(context="".join(entry(node, node.name, 0, level, 2000, "file") for node in nodes))
                )
                for nodes in ([sibling], live)
            )
            if difference := _difference(then, now, sibling.recorded.format):
                self._fail(f"{asker}: its recorded context had {sibling.path}, which has changed or gone\n{difference}")

    def _fail(self, message: str) -> ReplayError:
        error = ReplayError(message)
        self.mismatch = self.mismatch or error
        return error

    def _saved_node(self, node: Node) -> Node | None:
        """The recorded node that a live one repeats."""
        line = [node, *node.ancestors()]
        root = line.pop()
        self._pairs[root] = self._root if root.name == self._root.name else None
        for below in reversed(line):
            if below not in self._pairs and below.parent is not None:
                self._pair_children(below.parent)
        return self._pairs.get(node)

    def _pair_children(self, parent: Node) -> None:
        """By path; but threads start in any order, so a concurrent call with the same arguments goes first."""
        recorded = self._pairs.get(parent)
        children = list(parent.children)
        taken = {self._pairs.get(child) for child in children}
        free = {saved.path: saved for saved in (recorded.children if recorded else ()) if saved not in taken}
        for child in children:
            if child in self._pairs:
                continue
            args, saved = view(child, "file").args, free.get(child.path)
            if saved is None or view(saved, "file").args != args:
                named = [other for other in free.values() if other.name == child.name]
                saved = next(
                    (other for other in named if view(other, "file").args == args), saved or next(iter(named), None)
                )
            self._pairs[child] = saved and free.pop(saved.path)

    def _as_recorded(self, request: Request, node: Node, saved: Node, recorded: LLMCall) -> LLMCall:
        """The live request, as it would have been saved."""
        assert node.live.snapshotter is not None and node.live.query is not None
        if request.is_summary:
            request = copy.copy(request)
            earlier = self._siblings_as_then(node, saved, recorded.ends_seen)
            request.recorded_context = summarize(node, node.live.query, "file", earlier)
        live = LLMCall(model=request.model)
        set_snapshots(live, {**request.describe(node.live.snapshotter)})
        return live

    def _siblings_as_then(self, node: Node, saved: Node, ends_seen: int) -> list[Node]:
        """Which concurrent siblings have finished is a matter of timing, so the recording decides it."""
        if node.parent is None or saved.parent is None:
            return []
        self._pair_children(node.parent)
        finished = [child for child in node.parent.children if child.status != "running"]
        live = {self._pairs.get(child): child for child in finished}
        earlier = []
        for sibling in saved.parent.children:
            if sibling.recorded.number >= saved.recorded.number or not 0 < sibling.recorded.end_order <= ends_seen:
                continue
            if sibling in live:
                retimed = copy.copy(live[sibling])  # a duration's digits count towards `max_tokens`
                retimed.start_time, retimed.end_time = sibling.start_time, sibling.end_time
                earlier.append(retimed)
            else:
                earlier.append(sibling)
                if (level := node.live.query and node.live.query.level) != "silent" and (
                    level or sibling.render
                ) != "silent":
                    self._assumed.setdefault((node.parent, sibling), (node.path, level or sibling.render))
        new = [
            child
            for child in finished
            if child.recorded.number < node.recorded.number and self._pairs.get(child) is None
        ]
        return earlier + new


def _difference(then: list[str], now: list[str], format: int) -> str:
    is_alike = _is_alike_by_other_rules if format < FORMAT else _is_masked_form
    if format < FORMAT and len(now) > len(then):  # it didn't know the replies that `instrument()` sees
        now = [line for line in now if not line.lstrip().startswith("LLM reply: ") or line in then]
    if len(then) == len(now):
        now = [old if is_alike(old, new) else new for old, new in zip(then, now, strict=True)]
    return "\n".join(unified(then, now, ("recorded", "now")))


def _is_alike_by_other_rules(recorded: str, live: str) -> bool:
    """An earlier version may have cut a line at another place, and masked or only named other values in it."""
    if CUT in recorded and CUT in live:
        shorter, longer = sorted((recorded.partition(CUT)[0], live.partition(CUT)[0]), key=len)
        if longer.startswith(shorter):
            return True
    return _fits(_UNSEEN.split(recorded), live) or _fits(_UNSEEN.split(live), recorded)


def _fits(pieces: list[str], line: str) -> bool:
    """Whether the line is these pieces in order, with anything between them."""
    if len(pieces) == 1 or not line.startswith(pieces[0]):
        return pieces == [line]
    at = len(pieces[0])
    for piece in pieces[1:-1]:
        if (at := line.find(piece, at)) < 0:
            return False
        at += len(piece)
    return line[at:].endswith(pieces[-1])


def _is_masked_form(recorded: str, live: str) -> bool:
    """The saved run also masks secrets that became known only after the request was made: a word each."""
    if recorded == live or not 0 < recorded.count(MARK) <= 8:
        return False
    return re.fullmatch(r'[^\s"]{6,4096}'.join(map(re.escape, recorded.split(MARK))), live) is not None
