"""Compares a live request to a model with a recorded one."""

import copy
import json
import math
from dataclasses import dataclass

from agentic._render.entries import entry
from agentic._render.request_diff import request_lines, unified
from agentic._render.summary import summarize
from agentic._replay import comparison, legacy
from agentic._replay.pairing import Pairing
from agentic._runtime.hidden import Description, Hidden
from agentic._runtime.intercept import ModelRequest
from agentic._runtime.request import Request
from agentic._store.legacy import Format, format_of, runtime_fields, without_media_details
from agentic._tree.llm_call import RUNTIME_OPTIONS, LLMCall
from agentic._tree.messages import Prompt
from agentic._tree.node import Node
from agentic._values import Snapshot
from agentic._values.digests import SEALED, seal

Lines = list[str]
_UNREADABLE = "Its body is compressed or streamed, so it isn't recorded, and nothing shows that it is the same"
_OTHER_CUT = "It differs in a part that the record has cut. To see where, record it again with a higher max_value_bytes"
_OTHER_SECRET = "It differs in a part that the record has masked"


@dataclass
class _SdkRequest:
    """A live request of an SDK's, which may be compared with many recorded ones."""

    call: LLMCall
    description: Description
    lines: dict[Format, Lines]
    """The request's lines, by the format of the run that they are compared with."""


def has_same_source(question: ModelRequest, recorded: LLMCall) -> bool:
    """Whether a recorded call could answer this question: both are a `Runtime`'s own, or both are an SDK's."""
    return recorded.source == question.call.source and (recorded.source == "sdk" or not recorded.within)


def _as_saved(call: LLMCall, description: Description, format: Format) -> LLMCall:
    """Return a live call's request as a file of this format would have it."""
    live = LLMCall(model=call.model)
    live.snapshots = {name: Snapshot(json) for name, json in description.snapshots.items()}
    return live if format.has_media_details else without_media_details(live)


def _is_same(then: Lines, now: Lines, format: Format) -> bool:
    """Whether a recorded request and a live one have the same lines. `format` is that of the recorded one."""
    return then == now or then == _aligned(then, now, format)


def _diff(then: Lines, now: Lines, format: Format) -> str:
    """Return a diff of a recorded request's lines and a live one's. Empty if they are the same."""
    return "\n".join(unified(then, _aligned(then, now, format), ("recorded", "now")))


def _aligned(then: Lines, now: Lines, format: Format) -> Lines:
    """Return the live lines, with the recorded line in place of each that only looks different."""
    if not format.has_sdk_calls:
        now = legacy.without_sdk_replies(then, now)
    if len(then) != len(now):
        return now
    is_same_line = comparison.is_same_line if format.has_current_masks else legacy.is_same_but_for_masks
    if not format.has_current_cuts:
        is_same_line = legacy.is_same_line
    return [old if is_same_line(old, new) else new for old, new in zip(then, now, strict=True)]


class Requests:
    """Compares the requests of one live run with those of one saved run. The caller holds the policy's lock.

    `key` is the key that sealed the saved run's digests. Only a recovery has it, and so only a recovery compares
    secrets. With a key, `ignore` excuses no difference that can't be seen.
    `expects_all` takes a saved call that the live run hasn't begun to be merely late.
    """

    def __init__(
        self, pairing: Pairing, comparer: comparison.Comparer, key: bytes | None = None, expects_all: bool = True
    ) -> None:
        self._expects_all = expects_all
        self._pairing = pairing
        self._comparer = comparer
        self._key = key
        self._assumed: dict[Node, tuple[str, str]] = {}  # by saved sibling: the asker's path, and the render level
        self._latest: _SdkRequest | None = None
        self._lengths: dict[int, int] = {}  # in lines, by a recorded SDK request's id, so that few are read twice

    def is_same(self, question: ModelRequest, saved: Node, recorded: LLMCall) -> bool:
        """Whether a live request is the `recorded` one, which the call `saved` made."""
        description = self._describe(question, saved, recorded)
        length = self._lengths.get(id(recorded))
        if length is not None and length != len(self._sdk_lines(format_of(saved.record))):
            return False
        then, now = self._both_lines(question, description, saved, recorded)
        if recorded.source == "sdk":
            self._lengths[id(recorded)] = len(then)
        if not _is_same(then, now, format_of(saved.record)):
            return False
        return not self._unseen_difference(question, description, saved, recorded)

    def difference(self, question: ModelRequest, saved: Node, recorded: LLMCall) -> str:
        """Return how a live request differs from the `recorded` one, usually as a diff."""
        description = self._describe(question, saved, recorded)
        then, now = self._both_lines(question, description, saved, recorded)
        seen = _diff(then, now, format_of(saved.record))
        return seen or self._unseen_difference(question, description, saved, recorded)

    def key_of(self, question: ModelRequest, saved: Node) -> int | None:
        """Return the `key_of_recorded` of a live request. None if it has a summary, and so depends on its caller."""
        node = question.node
        asked = question.asked
        assert node is not None and node.live.snapshotter is not None
        if isinstance(asked, Prompt):
            self._describe_sdk_request(question, asked)
            return hash(tuple(self._sdk_lines(format_of(saved.record))[1:]))
        if asked.is_summary:
            return None
        live = _as_saved(question.call, asked.describe(node.live.snapshotter), format_of(saved.record))
        return hash(tuple(self._lines_of(runtime_fields(live))))

    def key_of_recorded(self, recorded: LLMCall) -> int:
        """Return a number by which a recorded request can be looked up. Only `is_same` tells whether it is the one."""
        return hash(tuple(self._lines_of(recorded if recorded.source == "sdk" else runtime_fields(recorded))))

    def broken_assumption(self) -> str | None:
        """Return a message if a sibling that a request's context took on trust has turned out to differ.

        Such a sibling had ended in the saved run, but not yet in the live one.
        """
        for sibling, (asker, level) in self._assumed.items():
            live = self._pairing.live.get(sibling)
            then = self._entry_lines(sibling, level)
            now = self._entry_lines(live, level)
            if live is not None and live.record.reused:
                continue
            diff = _diff(then, now, format_of(sibling.record))
            if diff:
                return f"{asker}: its recorded context had {sibling.path}, which has changed or gone\n{diff}"
        return None

    def _entry_lines(self, node: Node | None, level: str) -> Lines:
        """Return the lines with which a request's context shows a finished call."""
        text = "" if node is None else entry(node, node.name, 0, level, 2000, "file")
        return self._lines_of(LLMCall(context=text))

    def _describe(self, question: ModelRequest, saved: Node, recorded: LLMCall) -> Description:
        """Return the live request as it would have been saved."""
        node = question.node
        asked = question.asked
        assert node is not None and node.live.snapshotter is not None
        if isinstance(asked, Prompt):
            return self._describe_sdk_request(question, asked)
        if asked.is_summary and node.live.query is not None:
            asked = copy.copy(asked)
            earlier = self._finished_as_then(node, saved, recorded.ends_seen)
            asked.recorded_context = summarize(node, node.live.query, "file", earlier)
        return asked.describe(node.live.snapshotter)

    def _describe_sdk_request(self, question: ModelRequest, asked: Prompt) -> Description:
        node = question.node
        assert node is not None and node.live.snapshotter is not None
        if self._latest is None or self._latest.call is not question.call:
            self._latest = _SdkRequest(question.call, Description.of_prompt(node.live.snapshotter, asked), {})
        return self._latest.description

    def _unseen_difference(
        self, question: ModelRequest, description: Description, saved: Node, recorded: LLMCall
    ) -> str:
        """Return what differs between two requests whose lines are the same. Empty if nothing is known to."""
        if question.asked == Prompt() and format_of(saved.record).has_request_digests:
            return _UNREADABLE
        digests = recorded.hidden_digest.split()
        if not digests:
            return ""
        node = question.node
        assert node is not None and node.live.run is not None and node.live.snapshotter is not None
        # A run that is answered from the record may know fewer secrets, so the saved masks are tried too.
        as_saved = {name: snapshot.json() for name, snapshot in recorded.snapshots.items()}
        readings = [
            Hidden.find(description, shown, node.live.run, node.live.snapshotter)
            for shown in (description.snapshots, as_saved)
        ]
        hashes = {plain for hidden in readings for plain in hidden.hashes()}
        for digest in digests:
            is_sealed = digest.startswith(SEALED)
            if not is_sealed and digest not in hashes and not self._is_excused(readings[0]):
                return _OTHER_CUT
            if is_sealed and self._key is not None and digest not in {seal(plain, self._key) for plain in hashes}:
                return _OTHER_SECRET
        return ""

    def _is_excused(self, hidden: Hidden) -> bool:
        """Whether a replay's `ignore` leaves out something in a value that is cut."""
        texts = [value if isinstance(value, str) else json.dumps(value, default=repr) for value in hidden.cut_values]
        lines = "\n".join(texts).split("\n")
        return self._key is None and self._comparer.lines(lines) != lines

    def _sdk_lines(self, format: Format) -> Lines:
        """Return the lines of the latest live SDK request, as a file of this format would have them."""
        latest = self._latest
        assert latest is not None
        if format not in latest.lines:
            live = _as_saved(latest.call, latest.description, format)
            latest.lines[format] = [f"api: {latest.call.api}", *self._lines_of(live)]
        return latest.lines[format]

    def _both_lines(
        self, question: ModelRequest, description: Description, saved: Node, recorded: LLMCall
    ) -> tuple[Lines, Lines]:
        """Return the lines of the recorded request, and those of the live one."""
        asked = question.asked
        if not isinstance(asked, Request):
            return [f"api: {recorded.api}", *self._lines_of(recorded)], self._sdk_lines(format_of(saved.record))
        live = _as_saved(question.call, description, format_of(saved.record))
        live.turn = asked.turn
        # Only our providers say what they add to a request, and only where the recording has that too.
        if asked.standing is not None and recorded.api and (recorded.turn or "messages" not in recorded.snapshots):
            return self._lines_of(recorded), self._lines_of(live)
        extra_fields = ["tools"] if recorded.turn or live.turn else []
        if asked.standing is None and not recorded.api:
            extra_fields.append("settings")
        elif asked.standing is None and RUNTIME_OPTIONS in recorded.settings:
            recorded = copy.copy(recorded)
            recorded.settings = recorded.settings[RUNTIME_OPTIONS]
            extra_fields.append("settings")
        return self._lines_of(runtime_fields(recorded, *extra_fields)), self._lines_of(
            runtime_fields(live, *extra_fields)
        )

    def _lines_of(self, call: LLMCall) -> Lines:
        return self._comparer.lines(request_lines(call))

    def _finished_as_then(self, node: Node, saved: Node, ends_seen: int) -> tuple[list[Node], list[Node]]:
        """Return the siblings, and the children, that a live request's context should show as finished.

        Which calls had finished is a matter of timing, so the saved run decides it.
        """
        query = node.live.query
        assert query is not None

        def finished(parent: Node, saved_parent: Node, before: float, saved_before: float) -> list[Node]:
            paired = {child: self._pairing.saved(child) for child in list(parent.children)}
            answered = {asked.span_id for asked in saved_parent.llm_calls}  # what ran inside these won't run again
            earlier = []
            for call in saved_parent.children:
                if call.number >= saved_before or not 0 < call.record.end_order <= ends_seen:
                    continue
                live = self._pairing.live.get(call)
                if live is not None and live.status != "running" and not live.record.reused:
                    retimed = copy.copy(live)  # a duration's digits count towards `max_tokens`
                    retimed.start_time = call.start_time
                    retimed.end_time = call.end_time
                    earlier.append(retimed)
                    continue
                if live is None and not self._expects_all and call.parent_span_id not in answered:
                    continue
                earlier.append(call)
                level = query.level or call.render
                if level != "silent" and call.parent_span_id not in answered:
                    self._assumed.setdefault(call, (node.path, level))
            new = [
                child
                for child, counterpart in paired.items()
                if counterpart is None and child.status != "running" and child.number < before
            ]
            return earlier + new

        siblings = []
        if node.parent is not None and saved.parent is not None:
            siblings = finished(node.parent, saved.parent, node.number, saved.number)
        children = []
        if query.children:
            children = finished(node, saved, math.inf, math.inf)
        return siblings, children
