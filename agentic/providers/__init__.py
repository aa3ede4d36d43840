"""Runtimes on the providers' official SDKs, which do the retrying. Each needs its extra."""

from agentic.providers.anthropic import AnthropicRuntime
from agentic.providers.base import RefusalError, UnusableReplyError
from agentic.providers.openai import OpenAIRuntime

__all__ = ["AnthropicRuntime", "OpenAIRuntime", "RefusalError", "UnusableReplyError"]
