"""Which saved calls ran the tools that a model asked for, and which of those tools ran out of the record's sight.

A decorated function stands for a model's tool call if it has the tool's name, or is a dispatcher that was handed the
call. A tool call that no function stands for is *unseen*, unless the record shows that it had no effect.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentic._replay.identity import identity
from agentic._replay.inputs import is_same_qualified_name, qualified_name
from agentic._tracing import registry
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.node import Node
from agentic._tree.tool_calls import ToolCall, tool_calls_in, without_histories
from agentic._values import encode

_MAX_OPEN = 256
_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\+[nrt]")
_OUTPUT_TOOLS = re.compile(r"final_result(_\w+)?|json_tool_call|set_model_response")  # pydantic-ai, LiteLLM, ADK
_HANDOFF = "Handoff to the "  # how the OpenAI Agents SDK describes one


@dataclass(eq=False)
class AskedTool:
    """One tool call in a saved reply."""

    call: ToolCall
    model_call: LLMCall
    caller: Node
    """The call that asked the model."""
    place: int
    """Its index among the reply's tool calls."""
    answerer: Node | None = None
    """The decorated call that stands for it."""
    dispatchers: list[Node] = field(default_factory=list)
    """The calls that were handed it, each of which may have run it."""

    @cached_property
    def id(self) -> str:
        """It has the form of a span id, and is the same in each run of a chain that has this reply."""
        return hashlib.blake2s(f"{identity(self.model_call)} {self.place}".encode(), digest_size=8).hexdigest()

    def is_answered_by(self, node: Node) -> bool:
        """Whether a call of another run is one for this tool call."""
        given = _arguments(node)
        is_by_name = node.name == self.call.name and self.call.agrees_with(given)
        return is_by_name or self.call.dispatch_in(given) == "one"


class ToolUse:
    """The tools of the saved runs of one chain, oldest first."""

    def __init__(self, runs: list[Node]) -> None:
        self.tools: set[Node] = set()
        """The calls that count as tools: those of that kind, and those that stand for a model's tool call."""
        self.dispatchers: set[Node] = set()
        """Those of them that were handed a model's tool call."""
        self.unseen: dict[str, AskedTool] = {}
        """By id: the tool calls that ran, or may have, with no call to stand for them."""
        self.ever_unseen: list[AskedTool] = []
        """Those, and the ones that a later run has had a call for."""
        self.not_run: dict[str, AskedTool] = {}
        """By id: the tool calls of decorated functions that no run had started."""
        self.tool_names: set[str] = set()
        """Those of the model's tools that a decorated call has stood for."""
        self._answered: set[str] = set()
        self._answerers: dict[str, list[Node]] = defaultdict(list)  # by the `identity` of the model call
        self._dispatching_functions: set[str] = set()  # by qualified name
        readings = [_Reading(root) for root in runs]
        for reading in readings:
            self._learn_dispatchers(reading)
        for reading in readings:
            self._find_answerers(reading)
        for reading in readings:
            self._judge(reading)
        self._functions: dict[str, set[str]] = defaultdict(set)  # the tools' qualified names, by their names
        for node in self.tools:
            self._functions[node.name].add(qualified_name(node))

    def has_function_of(self, live: Node) -> bool:
        """Whether a live call below a root is of a function that the record has as a tool."""
        functions = self._functions.get(live.name, ())
        return live.parent is not None and any(is_same_qualified_name(qualified_name(live), each) for each in functions)

    def no_longer_decorated(self, model_call: LLMCall) -> list[Node]:
        """The calls that ran a reply's tools, and whose names no decorated function of this process has."""
        answerers = self._answerers.get(identity(model_call), [])
        is_runtimes = model_call.source == "runtime" and model_call.turn > 0  # it decorates its tools itself
        return [] if is_runtimes else [node for node in answerers if not registry.is_decorated(node.name)]

    def _learn_dispatchers(self, reading: "_Reading") -> None:
        """A function is a dispatcher if what it returned is what the model was told."""
        for asked in reading.asked:
            for node in asked.dispatchers if asked.answerer is None else ():
                if node.kind == "tool" or node.record.reused or reading.has_told_outcome(asked, node):
                    self._dispatching_functions.add(qualified_name(node))

    def _find_answerers(self, reading: "_Reading") -> None:
        self.tools.update(node for node in reading.nodes if node.kind == "tool" or node.record.reused)
        for asked in reading.asked:
            asked.answerer = asked.answerer or self._dispatcher_of(asked, reading) or reading.renamed_tool(asked)
            if asked.answerer is not None:
                self.tools.add(asked.answerer)
                if asked.answerer in asked.dispatchers:
                    self.dispatchers.add(asked.answerer)
                self._answerers[identity(asked.model_call)].append(asked.answerer)
                reading.tool_names.add(asked.call.name)
        self.tool_names |= reading.tool_names

    def _dispatcher_of(self, asked: AskedTool, reading: "_Reading") -> Node | None:
        latest_first = asked.dispatchers[::-1]  # a guard or a parser comes before the function that runs the tool
        for node in latest_first:
            if qualified_name(node) in self._dispatching_functions:
                return node
        if reading.response_to(asked) is not None:
            return None
        # The run ended before the model was told, so only the look of the call can tell.
        return next((node for node in latest_first if _looks_like_dispatcher(asked, node)), None)

    def _judge(self, reading: "_Reading") -> None:
        for asked in reading.asked:
            if asked.answerer is not None:
                if asked.answerer.record.has_run or asked.answerer.record.reused:
                    self._answered.add(asked.id)
                    self.unseen.pop(asked.id, None)
                    self.not_run.pop(asked.id, None)
            elif reading.is_without_effect(asked):
                continue
            elif self._would_be_seen(asked, reading):
                if asked.id not in self._answered and asked.id not in self.unseen:
                    self.not_run[asked.id] = asked
            elif asked.id not in self._answered or asked.id in self.unseen or reading.response_to(asked):
                # Each run that was handed the reply may have run the tool once more.
                self.unseen[asked.id] = asked
                self.ever_unseen.append(asked)

    def _would_be_seen(self, asked: AskedTool, reading: "_Reading") -> bool:
        """Whether the record would have a call for this tool call, had the program run it."""
        model_call = asked.model_call
        if asked.call.name in reading.tool_names or (model_call.source == "runtime" and model_call.turn > 0):
            return True
        if reading.nodes[0].status == "success" or reading.response_to(asked) is not None:
            return False  # the program dealt with it somehow; a decorated function may merely share the name
        return asked.call.name in (model_call.decorated_tools or ())


class _Reading:
    """The tool calls of one saved run, each with the calls that may stand for it."""

    def __init__(self, root: Node) -> None:
        self.nodes = sorted(root.walk(), key=lambda node: node.number)
        callers = [(call, node) for node in self.nodes for call in node.llm_calls]
        callers.sort(key=lambda pair: pair[0].start_time)
        self._model_calls = [call for call, _ in callers]
        self._told: dict[int, list[dict[str, Any]]] = {}
        self.asked = [
            AskedTool(tool_call, call, caller, place)
            for call, caller in callers
            if "output" in call.snapshots
            for place, tool_call in enumerate(tool_calls_in(call.output))
        ]
        self.tool_names: set[str] = set()
        """Those of the model's tools that a decorated call has stood for in this run."""
        self._taken: set[Node] = set()
        if self.asked:
            self._pair_by_name()
            self._list_dispatchers()

    def _pair_by_name(self) -> None:
        """By the id that the run noted; else by name and arguments; else by name alone."""
        waiting: dict[str, list[AskedTool]] = defaultdict(list)
        for asked in self.asked:
            waiting[asked.call.name].append(asked)
        by_id: dict[str, list[AskedTool]] = defaultdict(list)
        for asked in self.asked:
            by_id[asked.call.id].append(asked)
        for node in self.nodes:
            if node.record.tool_call_id:
                self._pair(node, by_id[node.record.tool_call_id])
        for with_arguments in (True, False):
            for node in self.nodes:
                if node not in self._taken and waiting.get(node.name):
                    candidates = waiting[node.name] = [each for each in waiting[node.name] if each.answerer is None]
                    given = _arguments(node) if with_arguments else {}
                    self._pair(node, [each for each in candidates if each.call.agrees_with(given)])

    def _pair(self, node: Node, candidates: list[AskedTool]) -> None:
        """With the earliest tool call of the latest reply that came before it."""
        earlier = [each for each in candidates if each.answerer is None and _may_answer(node, each)]
        if earlier:
            latest = earlier[-1].model_call
            asked = next(each for each in earlier if each.model_call is latest)
            if node.record.tool_call_id or self._is_open_at(asked, node):
                asked.answerer = node
                self._taken.add(node)

    def _list_dispatchers(self) -> None:
        unanswered = [asked for asked in self.asked if asked.answerer is None]
        for node in self.nodes if unanswered else ():
            earlier = [asked for asked in unanswered if _may_answer(node, asked)][-_MAX_OPEN:]
            given = without_histories(_arguments(node)) if earlier and node not in self._taken else {}
            for asked in earlier if given else ():
                if asked.call.dispatch_in(given) and self._is_open_at(asked, node):
                    asked.dispatchers.append(node)

    def _is_open_at(self, asked: AskedTool, node: Node) -> bool:
        """Whether the model had not yet been told the tool's result when this call started."""
        found = self._response(asked)
        return found is None or node.start_time <= found[0].start_time

    def renamed_tool(self, asked: AskedTool) -> Node | None:
        """A tool that the model knows by another name: it got the same arguments, and the model its very result."""
        response = self.response_to(asked)
        for node in self.nodes if response is not None else ():
            if node.kind != "tool" or node in self._taken or not _may_answer(node, asked):
                continue
            given = _arguments(node)
            has_arguments = asked.call.named_arguments.keys() <= given.keys() and asked.call.agrees_with(given)
            if has_arguments and self._is_open_at(asked, node) and _outcome_words(node) == _words(response):
                self._taken.add(node)
                return node
        return None

    def has_told_outcome(self, asked: AskedTool, node: Node) -> bool:
        """Whether the model was told this call's outcome as the tool's result, perhaps in part or with more."""
        response = self.response_to(asked)
        if response is None or node.status == "running":
            return False
        told, outcome = _words(response), _outcome_words(node)
        if told == outcome:
            return node.output is not None
        is_part = bool(told) and (told <= outcome or outcome <= told)
        return is_part and bool((told & outcome) - _words(_arguments(node))) and not _is_verdict(node)

    def response_to(self, asked: AskedTool) -> Any:
        """What a later request gave the model as this tool's result. None if none did."""
        found = self._response(asked)
        return None if found is None else found[1]

    def _response(self, asked: AskedTool) -> tuple[LLMCall, Any] | None:
        for call in self._later_model_calls(asked):
            responses = self._responses_in(call)
            if not asked.call.id:  # they are told in the order of asking
                responses = responses[asked.place : asked.place + 1]
            for part in responses:
                if not asked.call.id or part.get("id") == asked.call.id:
                    return call, part.get("response") or ""
        return None

    def _later_model_calls(self, asked: AskedTool) -> Iterator[LLMCall]:
        return (call for call in self._model_calls if call.start_time > asked.model_call.start_time)

    def _responses_in(self, call: LLMCall) -> list[dict[str, Any]]:
        """The tools' results that a request brings, which are those after its last reply."""
        if id(call) not in self._told:
            messages = call.messages if "messages" in call.snapshots else []
            found: list[dict[str, Any]] = []
            for message in reversed(messages):
                if isinstance(message, dict) and message.get("role") == "assistant" and found:
                    break
                found[:0] = filter(None, map(_as_response, parts_of(message)))
            self._told[id(call)] = found
        return self._told[id(call)]

    def is_without_effect(self, asked: AskedTool) -> bool:
        """Whether it is only structured output, or hands the conversation to another agent."""
        name = asked.call.name
        offered = [tool for tool in asked.model_call.tools if isinstance(tool, dict)]
        is_handoff = any(tool.get("name") == name and _HANDOFF in str(tool.get("description")) for tool in offered)
        if is_handoff or is_output_tool(name):
            return True
        if self.response_to(asked) is not None:
            return False
        choice = _tool_choice(asked.model_call)
        is_named = encode(name) in choice
        if name[:1].isupper():  # a class's name, which is that of a schema
            return is_named or (len(offered) == 1 and re.search(r'"(required|any)"', choice, re.IGNORECASE) is not None)
        # A run that was killed right here may have been about to send a result.
        return is_named and self._has_gone_on(asked) and not self._is_mentioned_next(asked)

    def _is_mentioned_next(self, asked: AskedTool) -> bool:
        """Whether the next request ends by speaking of the tool, as one does that reports its result in words."""
        following = next(self._later_model_calls(asked), None)
        return following is not None and asked.call.name.lower() in _words(following.messages[-1:])

    def _has_gone_on(self, asked: AskedTool) -> bool:
        since = asked.model_call.start_time
        has_later_call = any(node.start_time > since for node in self.nodes) or any(self._later_model_calls(asked))
        return asked.caller.status == "success" or has_later_call


def is_output_tool(name: str) -> bool:
    """Whether a framework offers this tool only to get structured output."""
    return _OUTPUT_TOOLS.fullmatch(name) is not None


def _may_answer(node: Node, asked: AskedTool) -> bool:
    return node.start_time > asked.model_call.start_time


def _arguments(node: Node) -> dict[str, Any]:
    arguments: dict[str, Any] = node.record.params.value()
    return arguments


def _as_response(part: dict[str, Any]) -> dict[str, Any] | None:
    if part.get("type") == "tool_call_response":
        return part
    item = part.get("value")
    if isinstance(item, dict) and str(item.get("type")).endswith("_output"):  # such as a `computer_call_output`
        return {"id": item.get("call_id"), "response": item.get("output")}
    return None


def _tool_choice(call: LLMCall) -> str:
    """As JSON, the settings with which a request tells the model what tool to call."""
    names = re.compile(r"tool_?(choice|config)|function_call", re.IGNORECASE)
    return encode([value for name, value in call.settings.items() if names.fullmatch(name)])


def _looks_like_dispatcher(asked: AskedTool, node: Node) -> bool:
    """A function that checks, logs or parses a tool call returns nothing that the call doesn't have itself."""
    given = _arguments(node)
    if asked.call.dispatch_in(given) != "one":
        return False
    if node.status != "success":
        return True
    return not _is_verdict(node) and bool(_outcome_words(node) - _words(given))


def _is_verdict(node: Node) -> bool:
    return node.status == "success" and (node.output is None or isinstance(node.output, bool))


def _outcome_words(node: Node) -> set[str]:
    return _words(node.output if node.status == "success" else node.error)


def _words(value: Any) -> set[str]:
    """Each framework writes a result in its own way, as JSON or as a `repr`, but keeps its words."""
    text = value if isinstance(value, str) else encode(value)
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), _ESCAPE.sub(" ", text))
    return set(_WORD.findall(text.lower())) - {"null", "none"}
