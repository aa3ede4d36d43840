"""The ways in which the support agent is written, and the other instrumentation that may watch it.

This file imports none of their packages. Only a `Worker`'s process does.
"""

from dataclasses import dataclass

GPT, CLAUDE, GEMINI = "gpt-5.4-mini", "claude-sonnet-5", "gemini-3.8-flash"
_SUPPORT = "ticket/support_0"


@dataclass(frozen=True)
class Agent:
    """The function `function(system, question)` in `agents_on/{module}.py`."""

    module: str
    function: str
    api: str
    model: str
    setting: tuple = ("temperature", 0.5)
    """One setting of its requests."""
    callers: tuple = (_SUPPORT,) * 3
    """The path of the node that makes each model call."""
    framework_node: str = ""
    """The node that `instrument()` adds below the support agent, and that then has all of that agent's calls."""
    tools: tuple = ("look_up_order_0", "refund_0", "refund_1")
    """The path of each tool below that node."""

    @property
    def instrumented_callers(self):
        return tuple(caller.replace(_SUPPORT, self._instrumented_agent) for caller in self.callers)

    @property
    def instrumented_tools(self):
        return [f"{self._instrumented_agent}/{tool}" for tool in self.tools]

    @property
    def _instrumented_agent(self):
        return f"{_SUPPORT}/{self.framework_node}".rstrip("/")

    def __str__(self):
        return f"{self.module}.{self.function}"


def _agents(module, functions, *args, **kwargs):
    return [Agent(module, function, *args, **kwargs) for function in functions]


_EVERY_WAY = ("plain", "streamed", "async_plain", "async_streamed")
_MAX_TOKENS = ("max_tokens", 900)
_GRAPH_NODES = tuple(f"ticket/support_0/call_model_{number}" for number in range(3))
_GRAPH_TOOLS = ("tools_0/look_up_order_0", "tools_1/refund_0", "tools_1/refund_1")

ON_CHAT = _agents("openai_chat", _EVERY_WAY, "openai.chat", GPT)
ON_RESPONSES = _agents("openai_responses", _EVERY_WAY, "openai.responses", GPT)
ON_ANTHROPIC = _agents("anthropic_messages", _EVERY_WAY, "anthropic.messages", CLAUDE, _MAX_TOKENS)
ON_GEMINI = _agents("gemini", (*_EVERY_WAY, "async_streamed_on_httpx"), "gemini", GEMINI)
ON_AGENTS_SDK = _agents(
    "openai_agents", ("async_plain", "async_streamed"), "openai.responses", GPT, framework_node="Support_0"
)
ON_LANGGRAPH = _agents(
    "langgraph", _EVERY_WAY, "openai.chat", GPT, _MAX_TOKENS, _GRAPH_NODES, "LangGraph_0", _GRAPH_TOOLS
)
ON_PYDANTIC_AI = [
    *_agents(
        "pydantic_ai",
        ("openai_plain", "openai_streamed"),
        "openai.responses",
        GPT,
        _MAX_TOKENS,
        framework_node="agent_0",
    ),
    *_agents(
        "pydantic_ai",
        ("anthropic_plain", "anthropic_streamed"),
        "anthropic.messages",
        CLAUDE,
        _MAX_TOKENS,
        framework_node="agent_0",
    ),
]
AGENTS = [*ON_CHAT, *ON_RESPONSES, *ON_ANTHROPIC, *ON_GEMINI, *ON_AGENTS_SDK, *ON_LANGGRAPH, *ON_PYDANTIC_AI]


@dataclass(frozen=True)
class Case:
    """One agent, and the names in `other_tracers.py` of what else traces it."""

    agent: Agent
    others: tuple = ()

    def __str__(self):
        return "+".join([str(self.agent), *self.others])


def _beside(others, agents):
    return [Case(agent, tuple(others.split())) for agent in agents]


ALONE = [Case(agent) for agent in AGENTS]
BESIDE_OTHERS = [
    *_beside("official", [*ON_CHAT, *ON_RESPONSES, *ON_AGENTS_SDK, *ON_LANGGRAPH]),
    *_beside("openinference_openai", [*ON_CHAT, *ON_RESPONSES, *ON_AGENTS_SDK]),
    *_beside("openinference_langchain", ON_LANGGRAPH),
    *_beside("openinference_langchain openinference_openai", ON_LANGGRAPH),
    *_beside("official openinference_openai", [*ON_CHAT, *ON_RESPONSES]),
    *_beside("anthropic_own", ON_ANTHROPIC),
    *_beside("anthropic_own_with_content", ON_ANTHROPIC),
    *_beside("traceloop", ON_ANTHROPIC),
    *_beside("traceloop anthropic_own", ON_ANTHROPIC),
    *_beside("pydantic_ai_own", ON_PYDANTIC_AI),
    *_beside("pydantic_ai_own anthropic_own official", ON_PYDANTIC_AI),
]
