"""The providers' wire formats, a file each. `instrument()` and our own runtimes both read through them."""

from agentic._formats.anthropic_messages import AnthropicMessages
from agentic._formats.base import Api
from agentic._formats.gemini import Gemini
from agentic._formats.gemini_interactions import GeminiInteractions
from agentic._formats.hosts import provider_of
from agentic._formats.openai_chat import OpenAIChat
from agentic._formats.openai_responses import OpenAIResponses

__all__ = ["APIS", "Api", "provider_of"]

APIS: tuple[Api, ...] = (OpenAIChat(), OpenAIResponses(), AnthropicMessages(), Gemini(), GeminiInteractions())
