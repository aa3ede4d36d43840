"""Runtimes that call a model through its provider's official SDK, which does the retrying. Each needs its extra."""

from agentic.providers.anthropic import AnthropicRuntime
from agentic.providers.base import RefusalError, UnusableReplyError
from agentic.providers.openai import OpenAIRuntime

__all__ = ["AnthropicRuntime", "OpenAIRuntime", "RefusalError", "UnusableReplyError"]
