"""Runtimes on the providers' official SDKs, which do the retrying. Each needs its extra."""

from .anthropic import AnthropicRuntime
from .base import RefusalError
from .openai import OpenAIRuntime

__all__ = ["AnthropicRuntime", "OpenAIRuntime", "RefusalError"]
