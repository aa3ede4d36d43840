"""Keeps a recovery from repeating the tools that no decorated function stands for."""

from collections.abc import Sequence

from agentic._replay import stops
from agentic._replay.history import Unseen
from agentic._replay.identity import identity
from agentic._replay.index import Index
from agentic._replay.stops import Choices, Stopper
from agentic._replay.tool_use import is_output_tool
from agentic._tracing import registry
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node


class UnseenTools:
    """Stops a recovery before it could repeat an *unseen* tool call: one that no decorated function stands for.

    Such a tool can't be skipped, so each check comes before the reply that asks for the tool.
    """

    def __init__(self, index: Index, choices: Choices, stopper: Stopper) -> None:
        self._history = index.history
        self._index = index
        self._choices = choices
        self._stopper = stopper
        self._unclaimed = list(index.history.unseen)

    def blocking(self) -> list[Unseen]:
        """Return the unseen tool calls that `rerun` doesn't name, and that aren't inside a skipped call."""
        return [
            unseen
            for unseen in list(self._unclaimed)
            if not self._choices.lets_run(unseen.asked.call.name, unseen.label)
            and not self._index.is_inside_skipped_call(unseen.asked.model_call)
        ]

    def claim(self, node: Node) -> Unseen | None:
        """Take the unseen call that a live one stands for, now that its tool is decorated, if the user has named it."""
        for unseen in self._unclaimed:
            is_named = unseen.label in self._choices.results or unseen.label in self._choices.rerun
            if is_named and unseen.asked.is_answered_by(node):
                self._unclaimed.remove(unseen)
                return unseen
        return None

    def check_before_running(self, tool: Node | None) -> None:
        """Stop before this recorded tool runs again, or with None the root, if its code ran unseen tools."""
        wanted = None if tool is None else identity(tool)
        found = []
        for unseen in self.blocking():
            around = self._tool_around(unseen)
            around_id = None if around is None else identity(around)
            if around_id == wanted and not self._is_inside_answered_runtime(unseen):
                found.append(unseen)
        self._stop_unless_given(found)

    def check_before_runtime(self, callers: Sequence[Node]) -> None:
        """Stop before the code of a `Runtime` runs again, if it ran tools in these recorded calls."""
        self._stop_unless_given([unseen for unseen in self.blocking() if unseen.asked.caller in callers])

    def check_are_decorated(self) -> None:
        """Stop if a tool would run unseen: its framework isn't traced now, or `results` names it undecorated."""
        self.check_frameworks()
        given = [unseen for unseen in list(self._unclaimed) if unseen.label in self._choices.results]
        self._stop_at([unseen for unseen in given if not _is_decorated(unseen)])

    def check_frameworks(self) -> None:
        """Stop if the record has the nodes of a framework that isn't traced now."""
        for name in self._history.untraced_frameworks():
            raise self._stopper.stop(stops.untraced_framework(name))

    def check_before_reply(self, recorded: LLMCall) -> None:
        """Stop if a tool that this reply led to has lost its decorator since."""
        for node in self._history.tool_use.no_longer_decorated(recorded):
            if not self._choices.lets_run(node.name):
                raise self._stopper.stop(stops.no_longer_decorated(node))

    def check_offered(self, path: str, names: Sequence[str], why: str) -> None:
        """Stop before a request that an earlier run may have made unrecorded, if its tools would be unseen too."""
        known = {*self._history.tool_use.tool_names, *self._choices.rerun}
        undecorated = [
            name for name in names if not (name in known or registry.is_only_decorated(name) or is_output_tool(name))
        ]
        if undecorated:
            raise self._stopper.stop(stops.unrecorded_tools(path, undecorated, why, self._choices.rerun))

    def _tool_around(self, unseen: Unseen) -> Node | None:
        """Return the innermost saved tool in which an unseen call was asked for."""
        caller = unseen.asked.caller
        return next((node for node in (caller, *caller.ancestors()) if node in self._history.tool_use.tools), None)

    def _is_inside_answered_runtime(self, unseen: Unseen) -> bool:
        """Whether an unseen call was asked for inside a `Runtime` call that the record will answer."""
        within = unseen.asked.model_call.within
        outer = (call for call in unseen.asked.caller.llm_calls if call.span_id == within)
        return any(identity(call) in self._history.answers for call in outer)

    def _stop_unless_given(self, found: list[Unseen]) -> None:
        self._stop_at([unseen for unseen in found if unseen.label not in self._choices.results])

    def _stop_at(self, found: list[Unseen]) -> None:
        if found:
            calls = [(unseen.label, unseen.asked) for unseen in found]
            raise self._stopper.stop(stops.unseen(calls, self._choices.rerun))


def _is_decorated(unseen: Unseen) -> bool:
    """Whether the tool has a decorated function now, or a function that was handed its call has become a tool."""
    asked = unseen.asked
    dispatchers = (spec for node in asked.dispatchers for spec in registry.named(node.name))
    has_dispatcher = any(spec.options["kind"] == "tool" for spec in dispatchers)
    return has_dispatcher or registry.is_only_decorated(asked.call.name, asked.call.named_arguments)
