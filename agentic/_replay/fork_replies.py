"""Keeps a fork from running a tool that no decorated function stands for.

A call of such a tool can't be answered, stubbed or refused. So the reply that asks for the tool is refused instead,
before the program gets it.
"""

from collections.abc import Sequence

from agentic._replay import stops
from agentic._replay.fork_options import ForkOptions
from agentic._replay.tool_use import ToolUse, is_forced_schema, is_handoff, is_output_tool
from agentic._tracing import registry
from agentic._tracing.current import current
from agentic._tracing.run import run_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Message, Prompt
from agentic._tree.tool_calls import ToolCall, tool_calls_in


class ReplyGuard:
    """Judges the tool calls in the replies of one fork. Each `problem…` method returns an empty text if all is safe."""

    def __init__(self, tool_use: ToolUse, options: ForkOptions, tool_call_ids: set[str]) -> None:
        self.asked_names: set[str] = set()
        """The names of the tools that replies have asked for so far."""
        self._tool_use = tool_use
        self._options = options
        self._tool_call_ids = tool_call_ids
        self._tool_call_ids.update(asked.call.id for asked in tool_use.asked if asked.call.id)
        unseen = tool_use.unseen.values()
        # These tools ran unseen although a decorated function had their name, so that function is another one.
        self._namesakes = {
            each.call.name for each in unseen if each.call.name in (each.model_call.decorated_tools or ())
        }

    def problem_with_recorded(self, recorded: LLMCall) -> str:
        """Return why the program must not get this saved reply."""
        for node in self._tool_use.no_longer_decorated(recorded):
            if not self._options.may_run(node.name):
                return stops.no_longer_decorated(node)
        if recorded.turn and recorded.tools:  # a `Runtime` decorates its own tools
            return ""
        for call in tool_calls_in(recorded.output):
            self.asked_names.add(call.name)
            if not self._is_safe(call, recorded):
                return self._undecorated("its recorded reply asks for", call.name)
        for asked in self._tool_use.unseen_in(recorded):
            if asked.call.name in self._options.live and asked.has_mask():
                return stops.masked_arguments(asked.call.name, ["its arguments"])
        return ""

    def problem_with_live(self, prompt: Prompt, output: list[Message]) -> str:
        """Return why the program must not get this much of a live model's reply."""
        calls = [call for call in tool_calls_in(output) if call.name]
        if not calls:
            return ""
        request = LLMCall(tools=prompt.tools, settings=prompt.settings)
        for call in calls:
            self.asked_names.add(call.name)
            if call.id:
                self._tool_call_ids.add(call.id)
            if not self._is_safe(call, request):
                return self._undecorated("the model asks for", call.name)
        return ""

    def problem_with_offer(self, names: Sequence[str]) -> str:
        """Return why a request with these tools must not be sent, if its reply can't be read."""
        for name in names:
            self.asked_names.add(name)
            if not self._is_safe(ToolCall("", name, None), LLMCall()):
                return self._undecorated("a client that isn't recorded offers a model", name)
        return ""

    def problem_with_request(self, prompt: Prompt) -> str:
        """Return why a request must not be sent: it lets the provider call the tools of an MCP server."""
        servers = [tool.get("server_label") for tool in prompt.tools if tool.get("type") == "mcp"]
        listed = prompt.settings.get("mcp_servers")
        if isinstance(listed, list):
            servers += [server.get("name") for server in listed if isinstance(server, dict)]
        for server in map(str, servers):
            self.asked_names.add(server)
            if not self._options.may_run(server):
                return (
                    f"the provider could call the tools of the MCP server {server}, which would really run. "
                    f"If they may, pass live={[*self._options.live, server]}"
                )
        return ""

    def _is_safe(self, call: ToolCall, request: LLMCall) -> bool:
        """Whether a tool call may run, has no effect, or will come to a decorated function."""
        name = call.name
        if self._options.may_run(name):
            return True
        if name in self._namesakes:
            return False
        if registry.is_only_decorated(name, call.named_arguments) or _will_be_traced_by_framework(name):
            return True
        if is_output_tool(name) or is_handoff(name, request) or is_forced_schema(name, request):
            return True
        if name in self._tool_use.harmless_names:
            return True
        earlier = [asked for asked in self._tool_use.asked if asked.call.name == name]
        if any(asked.id in self._tool_use.unseen for asked in earlier):
            return False
        answerers = [asked.answerer for asked in earlier if asked.answerer is not None]
        if answerers:
            return all(node.record.framework or registry.is_decorated(node.name) for node in answerers)
        # A tool that is new to the record goes to its dispatcher, which is refused too unless the user has named it.
        dispatchers = {node.name for node in self._tool_use.dispatchers}
        return any(self._options.is_named(each) and registry.is_decorated(each) for each in dispatchers)

    def _undecorated(self, what_happens: str, name: str) -> str:
        return (
            f"{what_happens} the tool {name}, and no decorated function stands for that, so it would really run. "
            f'Put @agentic_function(kind="tool") on {name}. If it may really run, pass '
            f"live={[*self._options.live, name]}"
        )


def _will_be_traced_by_framework(name: str) -> bool:
    """Whether the model is asked inside a framework whose integration makes a node of each call of this tool."""
    node = current()
    run = run_of(node)
    if node is None or run is None or name not in run.asked_tools.traced_names:
        return False
    return any(caller.record.framework for caller in (node, *node.ancestors()))
