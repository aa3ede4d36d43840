"""Compares a live request to a model with a recorded one."""

import copy

from agentic._llm.intercept import Question
from agentic._llm.request import Request
from agentic._render.entries import entry
from agentic._render.summary import summarize
from agentic._replay import alike
from agentic._replay.pairing import Pairing
from agentic._store.compare import own_part, request_lines
from agentic._tracing import conversation
from agentic._tree.llm_call import LLMCall, set_snapshots, snapshots
from agentic._tree.node import Node

Lines = list[str]


def is_of_its_sort(question: Question, recorded: LLMCall) -> bool:
    """Whether a recorded call could answer this one: a `Runtime`'s own a `Runtime`'s, and an SDK's an SDK's."""
    return recorded.source == question.call.source and (recorded.source == "sdk" or not recorded.within)


class Requests:
    """For one pairing of runs. Its user has the lock."""

    def __init__(self, pairing: Pairing, comparer: alike.Comparer) -> None:
        self._pairing, self._comparer = pairing, comparer
        self._assumed: dict[Node, tuple[str, str]] = {}  # by saved sibling: who was told of it, and at what level
        self._latest: tuple[LLMCall, Lines] | None = None  # of an SDK's request, which may be compared with many
        self._lengths: dict[int, int] = {}  # in lines, by a recorded SDK request's id, so that few are read twice

    def is_same(self, question: Question, saved: Node, recorded: LLMCall) -> bool:
        length, latest = self._lengths.get(id(recorded)), self._latest
        if length is not None and latest is not None and latest[0] is question.call and len(latest[1]) != length:
            return False
        then, now = self._lines(question, saved, recorded)
        if recorded.source == "sdk":
            self._lengths[id(recorded)] = len(then)
        return alike.is_same_request(then, now, saved.recorded.format)

    def difference(self, question: Question, saved: Node, recorded: LLMCall) -> str:
        return alike.difference(*self._lines(question, saved, recorded), saved.recorded.format)

    def broken_assumption(self) -> str | None:
        """Check the siblings that had ended in the recording but not yet in the live run, and were taken on trust."""
        for sibling, (asker, level) in self._assumed.items():
            live = self._pairing.live.get(sibling)
            texts = (entry(node, node.name, 0, level, 2000, "file") if node else "" for node in (sibling, live))
            then, now = (self._comparer.lines(request_lines(LLMCall(context=text))) for text in texts)
            if not (live and live.recorded.reused) and (found := alike.difference(then, now, sibling.recorded.format)):
                return f"{asker}: its recorded context had {sibling.path}, which has changed or gone\n{found}"
        return None

    def _lines(self, question: Question, saved: Node, recorded: LLMCall) -> tuple[Lines, Lines]:
        """Of the recorded request, and of the live one as it would have been saved."""
        node, asked = question.node, question.asked
        assert node is not None and node.live.snapshotter is not None
        live = LLMCall(model=node.live.snapshotter.label(asked.model))
        if not isinstance(asked, Request):
            if self._latest is None or self._latest[0] is not question.call:
                set_snapshots(live, {**conversation.of_prompt(node.live.snapshotter, asked)})
                self._latest = (question.call, [f"api: {question.call.api}", *self._of(live)])
            return [f"api: {recorded.api}", *self._of(recorded)], self._latest[1]
        if asked.is_summary and node.live.query is not None:
            asked = copy.copy(asked)
            earlier = self._finished_as_then(node, saved, recorded.ends_seen)
            asked.recorded_context = summarize(node, node.live.query, "file", earlier)
        set_snapshots(live, {**asked.describe(node.live.snapshotter)})
        live.turn = asked.turn
        # Only our providers say what they add to a request, and only where the recording has that too.
        if asked.standing is not None and recorded.api and (recorded.turn or "messages" not in snapshots(recorded)):
            return self._of(recorded), self._of(live)
        more = ["tools"] if recorded.turn or live.turn else []
        if asked.standing is None and not recorded.api:
            more.append("settings")
        return self._of(own_part(recorded, *more)), self._of(own_part(live, *more))

    def _of(self, call: LLMCall) -> Lines:
        return self._comparer.lines(request_lines(call))

    def _finished_as_then(self, node: Node, saved: Node, ends_seen: int) -> tuple[list[Node], list[Node]]:
        """The siblings, and the children. Which had finished is a matter of timing, so the recording decides it."""
        query = node.live.query
        assert query is not None

        def finished(parent: Node, saved_parent: Node, before: float, saved_before: float) -> list[Node]:
            paired = {child: self._pairing.saved(child) for child in list(parent.children)}
            answered = {asked.span_id for asked in saved_parent.llm_calls}  # what ran inside these won't run again
            earlier = []
            for call in saved_parent.children:
                if call.recorded.number >= saved_before or not 0 < call.recorded.end_order <= ends_seen:
                    continue
                live = self._pairing.live.get(call)
                if live is not None and live.status != "running" and not live.recorded.reused:
                    retimed = copy.copy(live)  # a duration's digits count towards `max_tokens`
                    retimed.start_time, retimed.end_time = call.start_time, call.end_time
                    earlier.append(retimed)
                    continue
                earlier.append(call)
                if (level := query.level or call.render) != "silent" and call.parent_span_id not in answered:
                    self._assumed.setdefault(call, (node.path, level))
            new = [
                child
                for child, counterpart in paired.items()
                if counterpart is None and child.status != "running" and child.recorded.number < before
            ]
            return earlier + new

        siblings = []
        if node.parent is not None and saved.parent is not None:
            siblings = finished(node.parent, saved.parent, node.recorded.number, saved.recorded.number)
        return siblings, finished(node, saved, float("inf"), float("inf")) if query.children else []
