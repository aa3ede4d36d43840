"""Each function turns one other library's tracing on, for the rest of the process, on the global provider."""

import os


def official():
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor

    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "span_only"
    OpenAIInstrumentor().instrument()


def openinference_openai():
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()


def openinference_langchain():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument()


def openinference_agents():
    from agents import set_tracing_disabled
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    OpenAIAgentsInstrumentor().instrument()  # in place of the SDK's processor, which uploads
    set_tracing_disabled(False)


def openinference_adk():
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()


def openinference_mcp():
    from openinference.instrumentation.mcp import MCPInstrumentor

    MCPInstrumentor().instrument()


def own_spans():
    """ADK and `mcp` make their spans as soon as there is a global provider."""


def anthropic_own():
    os.environ["ANTHROPIC_OPEN_TELEMETRY"] = "true"


def anthropic_own_with_content():
    anthropic_own()
    os.environ["ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"] = "content"


def traceloop():
    from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

    AnthropicInstrumentor().instrument()


def pydantic_ai_own():
    from pydantic_ai import Agent

    Agent.instrument_all()
