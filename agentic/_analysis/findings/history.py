"""`History`: a run's model calls in order, with the tools that they asked for and the results that came back.

Each request repeats the conversation so far. Only its last messages are read, so that the work stays linear.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from agentic._analysis.findings.finding import CallRef
from agentic._analysis.findings.values import QUOTED_CHARS, canonical
from agentic._render.outline import plain
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.messages import Part
from agentic._tree.node import Node
from agentic._tree.tool_calls import ToolCall, tool_calls_in
from agentic._tree.view import view_model_call
from agentic._values import LoadError, Snapshot, decode, one_line
from agentic_exporters.support.interruptions import suppress

_NO_MESSAGES = Snapshot("[]")
_MAX_NEW_MESSAGES = 256
_MAX_CANDIDATES = 64  # of the tool calls with one id, or one name, that wait for a result


@dataclass(frozen=True)
class NewMessage:
    """One of the messages that a request has after the model's last reply."""

    json: str
    parts: list[Part]


class Turn:
    """One model call, with the call that made it."""

    def __init__(self, node: Node, call: LLMCall) -> None:
        self.node = node
        self.call = view_model_call(node, call, "person")
        self.messages = self.call.snapshots.get("messages", _NO_MESSAGES)
        self.asked: list[ToolUse] = []
        self.answered_in: Turn | None = None
        """The request that brought the results of its tool calls."""
        self.answers: Turn | None = None
        """The reverse of `answered_in`."""

    @property
    def ref(self) -> CallRef:
        return CallRef(self.node.path, self.call.span_id or self.node.span_id)

    @cached_property
    def message_count(self) -> int:
        return self.messages.item_count()

    @cached_property
    def new_messages(self) -> list[NewMessage]:
        """The messages after the model's last reply. If the request has no reply in it, these are all."""
        found: list[NewMessage] = []
        stop = self.message_count
        width = 2
        while stop > 0 and len(found) < _MAX_NEW_MESSAGES:
            start = max(stop - width, 0)
            for json in reversed(self.messages.items_between(start, stop)):
                message = decode(json)
                if isinstance(message, dict) and message.get("role") == "assistant":
                    return found[::-1]
                found.append(NewMessage(json, parts_of(message)))
            stop = start
            width *= 2
        return found[::-1]

    @cached_property
    def previous_reply(self) -> str:
        """The JSON of the message before the new ones, or "" if there is none."""
        return self.message_at(self.message_count - len(self.new_messages) - 1)

    def message_at(self, index: int) -> str:
        """Return the JSON of one message, or "" if there is none."""
        return "".join(self.messages.items_between(index, index + 1)) if index >= 0 else ""

    def all_messages(self) -> list[str]:
        """Return the JSON of every message. This takes as long as the conversation is."""
        return self.messages.items_between(0, self.message_count)

    def json_of(self, field: str) -> str:
        """Return a field of the request or the answer as JSON, or "" if it is empty."""
        snapshot = self.call.snapshots.get(field)
        return "" if snapshot is None else snapshot.json()

    def prompt_json(self) -> str:
        """Return what the request newly asks: its last messages, or the content of a plain `Runtime` call."""
        return "".join(message.json for message in self.new_messages) or self.json_of("content")


@dataclass(eq=False)
class ToolUse:
    """A tool call that a model asked for, with what became of it."""

    turn: Turn
    asked: ToolCall
    node: Node | None = None
    """The decorated call that ran it."""
    result: Part | None = None
    """The result as a later request had it."""

    def result_json(self) -> str:
        """Return the result without the id, which is new in each turn."""
        result = self.result or {}
        if "response" in result:
            return canonical(result["response"])
        block = result.get("value", {})
        return canonical({name: value for name, value in block.items() if name not in ("id", "call_id")})

    def call_text(self) -> str:
        return f"{plain(self.asked.name, QUOTED_CHARS)}({one_line(canonical(self.asked.arguments), QUOTED_CHARS)})"

    def result_text(self) -> str:
        return one_line(self.result_json(), QUOTED_CHARS)


class History:
    """What the rules read of a tree."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes = list(root.walk())
        self.failed = [node for node in self.nodes if _has_failed(node)]
        self.turns = [Turn(node, call) for node in self.nodes for call in node.llm_calls]
        self.turns.sort(key=lambda turn: turn.call.start_time)
        self.tool_uses: list[ToolUse] = []
        self.named: set[str] = set()
        """The span ids of the calls that the findings so far name."""
        self._waiting: dict[str, deque[ToolUse]] = {}  # by id or, for want of one, by name
        for turn in self.turns:
            with suppress(LoadError):  # a value's references expand to too much
                self._take_results(turn)
                self._note_tool_calls(turn)
        self._find_tool_nodes()

    def _note_tool_calls(self, turn: Turn) -> None:
        output = turn.json_of("output")
        if '_call"' not in output:
            return
        turn.asked = [ToolUse(turn, call) for call in tool_calls_in(decode(output)[:1])]
        self.tool_uses += turn.asked
        for use in reversed(turn.asked):  # results come in the order of their calls
            self._waiting.setdefault(use.asked.id or use.asked.name, deque()).appendleft(use)

    def _take_results(self, turn: Turn) -> None:
        """Give each tool result in a request to the tool call that waits for it."""
        if not self._waiting or turn.call.status == "error":  # a retry will bring the results again
            return
        for message in turn.new_messages:
            for part in message.parts:
                key = next((key for key in _keys_of_result(part, turn) if key in self._waiting), None)
                if key is None:
                    continue
                use = self._take_waiting(key, turn)
                use.result = part
                if use.turn.answered_in is None and turn.answers is None:
                    use.turn.answered_in = turn
                    turn.answers = use.turn

    def _take_waiting(self, key: str, turn: Turn) -> ToolUse:
        """Take the latest tool call with this key. Where conversations share keys, prefer the one that fits."""
        waiting = self._waiting[key]
        use = waiting[0]
        if len(waiting) > 1:
            count_before = turn.message_count - len(turn.new_messages) - 1
            fitting = [each for each in islice(waiting, _MAX_CANDIDATES) if each.turn.message_count == count_before]
            of_same_call = [each for each in fitting if each.turn.node is turn.node]
            use = (of_same_call or fitting or [use])[0]
        waiting.remove(use)
        if not waiting:
            del self._waiting[key]
        return use

    def _find_tool_nodes(self) -> None:
        """Pair each tool call with the first decorated call for it that began before its result was sent."""
        if not self.tool_uses:
            return
        keys = {use.asked.id or use.asked.name for use in self.tool_uses}
        nodes: dict[str, deque[Node]] = defaultdict(deque)
        candidates = [node for node in self.nodes if node.record.tool_call_id or node.record.name in keys]
        for node in sorted(candidates, key=lambda node: node.start_time):
            nodes[node.record.tool_call_id if node.record.tool_call_id in keys else node.name].append(node)
        for use in self.tool_uses:
            queue = nodes[use.asked.id or use.asked.name]
            while queue and queue[0].start_time < use.turn.call.start_time:
                queue.popleft()
            answer = use.turn.answered_in
            if queue and (answer is None or queue[0].start_time <= answer.call.start_time):
                use.node = queue.popleft()


def _has_failed(node: Node) -> bool:
    """Whether a call failed in this run. A tool call that a person has rejected did not."""
    record = node.record
    return record.status == "error" and not record.reused and record.error_type != "ToolRejectedError"


def _keys_of_result(part: Part, turn: Turn) -> Iterator[str]:
    """Yield the id of the tool call that a part of a request answers, and then its tool's name."""
    block = part.get("value")
    if isinstance(block, dict) and block.get("call_id"):  # such as a `computer_call_output`
        yield str(block["call_id"])
    if part.get("type") != "tool_call_response":
        return
    yield str(part.get("id"))
    extra = part.get("extra")
    if isinstance(extra, dict) and "name" in extra:
        yield str(extra["name"])
    # Where the model gave no id, the program may have made one up.
    for asked in parts_of(decode(turn.previous_reply or "[]")):
        if asked.get("type") == "tool_call" and asked.get("id") == part.get("id"):
            yield str(asked.get("name"))


def is_tool(node: Node) -> bool:
    return node.kind in ("tool", "retriever") or bool(node.record.tool_call_id)
