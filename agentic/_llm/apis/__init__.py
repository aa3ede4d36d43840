"""The providers' wire formats, a file each. `instrument()` and our own runtimes both read through them."""

from agentic._llm.apis.anthropic_messages import AnthropicMessages
from agentic._llm.apis.base import Api
from agentic._llm.apis.gemini import Gemini
from agentic._llm.apis.hosts import provider_of
from agentic._llm.apis.openai_chat import OpenAIChat
from agentic._llm.apis.openai_responses import OpenAIResponses

__all__ = ["APIS", "Api", "provider_of"]

APIS: tuple[Api, ...] = (OpenAIChat(), OpenAIResponses(), AnthropicMessages(), Gemini())
