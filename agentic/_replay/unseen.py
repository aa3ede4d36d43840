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
    """The unseen tool calls of a chain. Such a tool can't be skipped, so each check comes before its reply does."""

    def __init__(self, index: Index, choices: Choices, stopper: Stopper) -> None:
        self._history = index.history
        self._index = index
        self._choices = choices
        self._stopper = stopper
        self._unclaimed = list(index.history.unseen)

    def blocking(self) -> list[Unseen]:
        """Those that `rerun` doesn't name, and that aren't inside a call whose outcome has been given again."""
        return [
            each
            for each in list(self._unclaimed)
            if not self._choices.lets_run(each.asked.call.name, each.label)
            and not self._index.is_inside_skipped_call(each.asked.model_call)
        ]

    def claim(self, node: Node) -> Unseen | None:
        """Take the one that this call stands for, now that its tool is decorated, if the user has named it."""
        for each in self._unclaimed:
            is_named = each.label in self._choices.results or each.label in self._choices.rerun
            if is_named and each.asked.is_answered_by(node):
                self._unclaimed.remove(each)
                return each
        return None

    def check_before_running(self, tool: Node | None) -> None:
        """Stop before the code that ran them runs again: that of this recorded tool, or with None the root's."""
        wanted = tool and identity(tool)
        found = []
        for each in self.blocking():
            around = self._tool_around(each)
            if (around and identity(around)) == wanted and not self._is_inside_answered_runtime(each):
                found.append(each)
        self._stop_unless_given(found)

    def check_before_runtime(self, callers: Sequence[Node]) -> None:
        """Stop before the code of a `Runtime` runs again, if it ran tools in these recorded calls."""
        self._stop_unless_given([each for each in self.blocking() if each.asked.caller in callers])

    def check_are_decorated(self) -> None:
        """A result can be given only to a decorated function. Without one, the next reply would run the tool."""
        given = [each for each in list(self._unclaimed) if each.label in self._choices.results]
        self._stop_at([each for each in given if not _is_decorated(each)])

    def check_before_reply(self, recorded: LLMCall) -> None:
        """Stop if a tool that this reply led to has lost its decorator since."""
        for node in self._history.tool_use.no_longer_decorated(recorded):
            if not self._choices.lets_run(node.name):
                raise self._stopper.stop(stops.no_longer_decorated(node))

    def check_offered(self, path: str, names: Sequence[str], why: str) -> None:
        """Stop before a request that an earlier run may have made unrecorded, if its tools would be unseen too."""
        known = {*self._history.tool_use.tool_names, *self._choices.rerun}
        bare = [
            name for name in names if not (name in known or registry.is_only_decorated(name) or is_output_tool(name))
        ]
        if bare:
            raise self._stopper.stop(stops.unrecorded_tools(path, bare, why, self._choices.rerun))

    def _tool_around(self, unseen: Unseen) -> Node | None:
        caller = unseen.asked.caller
        return next((node for node in (caller, *caller.ancestors()) if node in self._history.tool_use.tools), None)

    def _is_inside_answered_runtime(self, unseen: Unseen) -> bool:
        within = unseen.asked.model_call.within
        outer = (call for call in unseen.asked.caller.llm_calls if call.span_id == within)
        return any(identity(call) in self._history.answers for call in outer)

    def _stop_unless_given(self, found: list[Unseen]) -> None:
        self._stop_at([each for each in found if each.label not in self._choices.results])

    def _stop_at(self, found: list[Unseen]) -> None:
        if found:
            calls = [(each.label, each.asked) for each in found]
            raise self._stopper.stop(stops.unseen(calls, self._choices.rerun))


def _is_decorated(unseen: Unseen) -> bool:
    """Whether the tool has a decorated function now, or a function that was handed its call has become a tool."""
    asked = unseen.asked
    dispatchers = (spec for node in asked.dispatchers for spec in registry.named(node.name))
    has_dispatcher = any(spec.options["kind"] == "tool" for spec in dispatchers)
    return has_dispatcher or registry.is_only_decorated(asked.call.name, asked.call.named_arguments)
