"""Finds which saved calls ran the tools that a model asked for, and which of those tools ran without a record.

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
from agentic._secrets import MARK
from agentic._tracing import registry
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.node import Node
from agentic._tree.tool_calls import ToolCall, tool_calls_in, without_histories
from agentic._values import encode

_MAX_OPEN = 256  # of the unanswered tool calls, the latest that a call is compared with
_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"\\+[nrt]")
_OUTPUT_TOOLS = re.compile(r"final_result(_\w+)?|json_tool_call|set_model_response")  # pydantic-ai, LiteLLM, ADK
_HANDOFF = "Handoff to the "  # how the OpenAI Agents SDK describes one


@dataclass(eq=False)
class AskedTool:
    """A tool call that a model asked for in a saved reply."""

    call: ToolCall
    model_call: LLMCall
    caller: Node
    """The call that asked the model."""
    place: int
    """The tool call's index among the reply's tool calls."""
    answerer: Node | None = None
    """The decorated call that stands for the tool call."""
    dispatchers: list[Node] = field(default_factory=list)
    """The calls that were handed the tool call, each of which may have run it."""

    @cached_property
    def id(self) -> str:
        """An id in the form of a span id, which is the same in each run of a chain that has this reply."""
        return hashlib.blake2s(f"{identity(self.model_call)} {self.place}".encode(), digest_size=8).hexdigest()

    def is_answered_by(self, node: Node) -> bool:
        """Whether a decorated call of another run stands for this tool call."""
        given = _arguments(node)
        is_by_name = node.name == self.call.name and self.call.agrees_with(given)
        return is_by_name or self.call.dispatch_in(given) == "one"

    def has_mask(self) -> bool:
        """Whether a secret is masked in the recorded arguments."""
        return MARK in str(self.call.arguments)


class ToolUse:
    """Which calls of a chain of saved runs are tools, and which tool calls are unseen. `runs` is oldest first."""

    def __init__(self, runs: list[Node]) -> None:
        self.tools: set[Node] = set()
        """The calls that count as tools: those of that kind, and those that stand for a model's tool call."""
        self.dispatchers: set[Node] = set()
        """The tools that were handed a model's tool call."""
        self.unseen: dict[str, AskedTool] = {}
        """By id: the tool calls that ran, or may have, with no call to stand for them."""
        self.ever_unseen: list[AskedTool] = []
        """The unseen tool calls, and also those for which a later run has had a call."""
        self.not_run: dict[str, AskedTool] = {}
        """By id: the tool calls of decorated functions that no run had started."""
        self.tool_names: set[str] = set()
        """The names of the model's tools that a decorated call has stood for."""
        self.asked: list[AskedTool] = []
        """Every tool call that a model asked for."""
        self.harmless_names: set[str] = set()
        """The names of the model's tools that the record shows to have no effect."""
        self._answered: set[str] = set()
        self._answerers: dict[str, list[Node]] = defaultdict(list)  # by the `identity` of the model call
        self._dispatching_functions: set[str] = set()  # by qualified name
        by_run = [_RunToolCalls(root) for root in runs]
        for run in by_run:
            self.asked += run.asked
            self._learn_dispatchers(run)
        for run in by_run:
            self._find_answerers(run)
        for run in by_run:
            self._judge(run)
        self._functions: dict[str, set[str]] = defaultdict(set)  # the tools' qualified names, by their names
        for node in self.tools:
            self._functions[node.name].add(qualified_name(node))

    def has_function_of(self, live: Node) -> bool:
        """Whether a live call below a root is of a function that the record has as a tool."""
        functions = self._functions.get(live.name, ())
        return live.parent is not None and any(is_same_qualified_name(qualified_name(live), name) for name in functions)

    def unseen_in(self, model_call: LLMCall) -> list[AskedTool]:
        """Return the tool calls of a saved reply that ran, or may have, with no call to stand for them."""
        return [asked for asked in self.unseen.values() if asked.model_call is model_call]

    def no_longer_decorated(self, model_call: LLMCall) -> list[Node]:
        """Return the saved calls that ran a reply's tools, and whose names no decorated function has now."""
        answerers = [node for node in self._answerers.get(identity(model_call), []) if not node.record.framework]
        is_in_tool_loop = model_call.source == "runtime" and model_call.turn > 0  # a `Runtime` decorates its own tools
        return [] if is_in_tool_loop else [node for node in answerers if not registry.is_decorated(node.name)]

    def _learn_dispatchers(self, run: "_RunToolCalls") -> None:
        """Note the functions that run a model's tool calls: what they returned is what the model was told."""
        for asked in run.asked:
            if asked.answerer is not None:
                continue
            for node in asked.dispatchers:
                if node.kind == "tool" or node.record.reused or run.has_reported_outcome(asked, node):
                    self._dispatching_functions.add(qualified_name(node))

    def _find_answerers(self, run: "_RunToolCalls") -> None:
        """Find the decorated call that stands for each tool call of one run, and count it as a tool."""
        self.tools.update(node for node in run.nodes if node.kind == "tool" or node.record.reused)
        for asked in run.asked:
            asked.answerer = asked.answerer or self._dispatcher_of(asked, run) or run.renamed_tool(asked)
            if asked.answerer is not None:
                if not asked.answerer.record.is_never_a_tool:
                    self.tools.add(asked.answerer)
                if asked.answerer in asked.dispatchers:
                    self.dispatchers.add(asked.answerer)
                self._answerers[identity(asked.model_call)].append(asked.answerer)
                run.tool_names.add(asked.call.name)
        self.tool_names |= run.tool_names

    def _dispatcher_of(self, asked: AskedTool, run: "_RunToolCalls") -> Node | None:
        """Return the call that ran a tool call, among the calls that were handed it."""
        latest_first = asked.dispatchers[::-1]  # a guard or a parser comes before the function that runs the tool
        for node in latest_first:
            if qualified_name(node) in self._dispatching_functions:
                return node
        if run.response_to(asked) is not None:
            return None
        # The run ended before the model was told, so only the look of the call can tell.
        return next((node for node in latest_first if _looks_like_dispatcher(asked, node)), None)

    def _judge(self, run: "_RunToolCalls") -> None:
        """Sort the tool calls of one run into answered, not run and unseen."""
        for asked in run.asked:
            if asked.answerer is not None:
                if asked.answerer.record.has_run or asked.answerer.record.reused:
                    self._answered.add(asked.id)
                    self.unseen.pop(asked.id, None)
                    self.not_run.pop(asked.id, None)
            elif run.is_without_effect(asked):
                self.harmless_names.add(asked.call.name)
            elif self._would_be_seen(asked, run):
                if asked.id not in self._answered and asked.id not in self.unseen:
                    self.not_run[asked.id] = asked
            elif asked.id not in self._answered or asked.id in self.unseen or run.response_to(asked):
                # Each run that was handed the reply may have run the tool once more.
                self.unseen[asked.id] = asked
                self.ever_unseen.append(asked)

    def _would_be_seen(self, asked: AskedTool, run: "_RunToolCalls") -> bool:
        """Whether running this tool request of a model would have left a node in the saved run."""
        model_call = asked.model_call
        if asked.call.name in run.tool_names or (model_call.source == "runtime" and model_call.turn > 0):
            return True
        is_in_framework = any(node.record.framework for node in (asked.caller, *asked.caller.ancestors()))
        if is_in_framework and asked.call.name in (model_call.framework_tools or ()):
            return True  # as when it awaits approval, or has been refused
        if run.nodes[0].status == "success" or run.response_to(asked) is not None:
            return False  # the program dealt with it somehow; a decorated function may merely share the name
        return asked.call.name in (model_call.decorated_tools or ())


class _RunToolCalls:
    """The tool calls of one saved run, each with the calls that may stand for it."""

    def __init__(self, root: Node) -> None:
        self.nodes = sorted(root.walk(), key=lambda node: node.number)
        callers = [(call, node) for node in self.nodes for call in node.llm_calls]
        callers.sort(key=lambda pair: pair[0].start_time)
        self._model_calls = [call for call, _ in callers]
        self._responses: dict[int, list[dict[str, Any]]] = {}
        self.asked = [
            AskedTool(tool_call, call, caller, place)
            for call, caller in callers
            if "output" in call.snapshots
            for place, tool_call in enumerate(tool_calls_in(call.output))
        ]
        self.tool_names: set[str] = set()
        """The names of the model's tools that a decorated call has stood for in this run."""
        self._taken: set[Node] = set()
        if self.asked:
            self._pair_by_name()
            self._list_dispatchers()

    def _pair_by_name(self) -> None:
        """Pair calls with tool calls: by the id that the run noted, else by name and arguments, else by name."""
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
                may_answer = node.record.tool_call_id or not node.record.is_never_a_tool
                if may_answer and node not in self._taken and waiting.get(node.name):
                    candidates = [asked for asked in waiting[node.name] if asked.answerer is None]
                    waiting[node.name] = candidates
                    given = _arguments(node) if with_arguments else {}
                    self._pair(node, [asked for asked in candidates if asked.call.agrees_with(given)])

    def _pair(self, node: Node, candidates: list[AskedTool]) -> None:
        """Pair a call with the first unanswered candidate of the latest reply that came before the call."""
        earlier = [asked for asked in candidates if asked.answerer is None and _may_answer(node, asked)]
        if earlier:
            latest = earlier[-1].model_call
            asked = next(candidate for candidate in earlier if candidate.model_call is latest)
            if node.record.tool_call_id or self._is_open_at(asked, node):
                asked.answerer = node
                self._taken.add(node)

    def _list_dispatchers(self) -> None:
        """Note, for each unanswered tool call, the decorated calls that were handed it."""
        unanswered = [asked for asked in self.asked if asked.answerer is None]
        if not unanswered:
            return
        for node in self.nodes:
            earlier = [asked for asked in unanswered if _may_answer(node, asked)][-_MAX_OPEN:]
            if not earlier or node in self._taken or node.record.is_never_a_tool:
                continue
            given = without_histories(_arguments(node))
            if not given:
                continue
            for asked in earlier:
                if asked.call.dispatch_in(given) and self._is_open_at(asked, node):
                    asked.dispatchers.append(node)

    def _is_open_at(self, asked: AskedTool, node: Node) -> bool:
        """Whether the model had not yet been told the tool's result when this call started."""
        found = self._response(asked)
        return found is None or node.start_time <= found[0].start_time

    def renamed_tool(self, asked: AskedTool) -> Node | None:
        """Return a tool that the model knows by another name: it got these arguments, and the model its result."""
        response = self.response_to(asked)
        if response is None:
            return None
        for node in self.nodes:
            if node.kind != "tool" or node in self._taken or not _may_answer(node, asked):
                continue
            given = _arguments(node)
            has_arguments = asked.call.named_arguments.keys() <= given.keys() and asked.call.agrees_with(given)
            if has_arguments and self._is_open_at(asked, node) and _outcome_words(node) == _words(response):
                self._taken.add(node)
                return node
        return None

    def has_reported_outcome(self, asked: AskedTool, node: Node) -> bool:
        """Whether the model was told this call's outcome as the tool's result, perhaps in part or with more."""
        response = self.response_to(asked)
        if response is None or node.status == "running":
            return False
        reported = _words(response)
        outcome = _outcome_words(node)
        if reported == outcome:
            return node.output is not None
        is_part = bool(reported) and (reported <= outcome or outcome <= reported)
        return is_part and bool((reported & outcome) - _words(_arguments(node))) and not _is_verdict(node)

    def response_to(self, asked: AskedTool) -> object:
        """Return what a later request gave the model as this tool's result. None if no request did."""
        found = self._response(asked)
        return None if found is None else found[1]

    def _response(self, asked: AskedTool) -> tuple[LLMCall, object] | None:
        """Return the first later request that has this tool call's result, with that result."""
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
        """Return the tool results that a saved request sends to the model: those after its last assistant message."""
        if id(call) not in self._responses:
            messages = call.messages if "messages" in call.snapshots else []
            found: list[dict[str, Any]] = []
            for message in reversed(messages):
                if isinstance(message, dict) and message.get("role") == "assistant" and found:
                    break
                found[:0] = filter(None, map(_as_response, parts_of(message)))
            self._responses[id(call)] = found
        return self._responses[id(call)]

    def is_without_effect(self, asked: AskedTool) -> bool:
        """Whether a tool call is only structured output, or hands the conversation to another agent."""
        name = asked.call.name
        if is_handoff(name, asked.model_call) or is_output_tool(name):
            return True
        if self.response_to(asked) is not None:
            return False
        if name[:1].isupper():
            return is_forced_schema(name, asked.model_call)
        is_named = encode(name) in _tool_choice(asked.model_call)
        # A run that was killed right here may have been about to send a result.
        return is_named and self._has_gone_on(asked) and not self._is_mentioned_next(asked)

    def _is_mentioned_next(self, asked: AskedTool) -> bool:
        """Whether the next request ends by speaking of the tool, as one does that reports its result in words."""
        following = next(self._later_model_calls(asked), None)
        return following is not None and asked.call.name.lower() in _words(following.messages[-1:])

    def _has_gone_on(self, asked: AskedTool) -> bool:
        """Whether the run carried on after the reply that has this tool call."""
        since = asked.model_call.start_time
        has_later_call = any(node.start_time > since for node in self.nodes) or any(self._later_model_calls(asked))
        return asked.caller.status == "success" or has_later_call


def is_output_tool(name: str) -> bool:
    """Whether a framework offers this tool only to get structured output."""
    return _OUTPUT_TOOLS.fullmatch(name) is not None


def is_handoff(name: str, request: LLMCall) -> bool:
    """Whether a request offers this tool only to hand the conversation to another agent."""
    offered = [tool for tool in request.tools if isinstance(tool, dict)]
    return any(tool.get("name") == name and _HANDOFF in str(tool.get("description")) for tool in offered)


def is_forced_schema(name: str, request: LLMCall) -> bool:
    """Whether a request makes the model call this tool, and the tool has a class's name, as a schema does."""
    if not name[:1].isupper():
        return False
    choice = _tool_choice(request)
    offered = [tool for tool in request.tools if isinstance(tool, dict)]
    is_only_choice = len(offered) == 1 and re.search(r'"(required|any)"', choice, re.IGNORECASE) is not None
    return is_only_choice or encode(name) in choice


def _may_answer(node: Node, asked: AskedTool) -> bool:
    """Whether a call started late enough to stand for this tool call."""
    return node.start_time > asked.model_call.start_time


def _arguments(node: Node) -> dict[str, Any]:
    arguments: dict[str, Any] = node.record.params.value()
    return arguments


def _as_response(part: dict[str, Any]) -> dict[str, Any] | None:
    """Return a message's part as a tool result, or None if it is something else."""
    if part.get("type") == "tool_call_response":
        return part
    item = part.get("value")
    if isinstance(item, dict) and str(item.get("type")).endswith("_output"):  # such as a `computer_call_output`
        return {"id": item.get("call_id"), "response": item.get("output")}
    return None


def _tool_choice(call: LLMCall) -> str:
    """Return, as JSON, the settings with which a request tells the model what tool to call."""
    names = re.compile(r"tool_?(choice|config)|function_call", re.IGNORECASE)
    return encode([value for name, value in call.settings.items() if names.fullmatch(name)])


def _looks_like_dispatcher(asked: AskedTool, node: Node) -> bool:
    """Whether a call that was handed a tool call seems to have run it.

    A function that checks, logs or parses a tool call returns nothing that the tool call doesn't have itself.
    """
    given = _arguments(node)
    if asked.call.dispatch_in(given) != "one":
        return False
    if node.status != "success":
        return True
    return not _is_verdict(node) and bool(_outcome_words(node) - _words(given))


def _is_verdict(node: Node) -> bool:
    """Whether a call returned only None or a bool, as a check does."""
    return node.status == "success" and (node.output is None or isinstance(node.output, bool))


def _outcome_words(node: Node) -> set[str]:
    return _words(node.output if node.status == "success" else node.error)


def _words(value: object) -> set[str]:
    """Return the words in a value. Each framework writes a result in its own way, but keeps its words."""
    text = value if isinstance(value, str) else encode(value)
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), _ESCAPE.sub(" ", text))
    return set(_WORD.findall(text.lower())) - {"null", "none"}
