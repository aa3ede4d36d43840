"""Finds the provider that runs a server, by its host. The names are those of the GenAI conventions."""

import functools
import re

from agentic._formats.base import WireFormat

# Each pattern matches a host, or a domain that the host is in.
_PROVIDERS = {
    r"openai\.com": "openai",
    r"anthropic\.com": "anthropic",
    r"(openai|cognitiveservices)\.azure\.(com|us|cn)": "azure.ai.openai",
    r"(services|models|inference)\.ai\.azure\.com": "azure.ai.inference",
    r"generativelanguage\.googleapis\.com": "gcp.gemini",
    r"([\w-]+-)?aiplatform(\.\w+\.rep|\.mtls)?\.googleapis\.com": "gcp.vertex_ai",
    r"bedrock-[\w-]+\.[\w-]+\.((vpce\.)?amazonaws\.com|api\.aws)": "aws.bedrock",
    r"cohere\.(ai|com)": "cohere",
    r"deepseek\.com": "deepseek",
    r"groq\.com": "groq",
    r"mistral\.ai": "mistral_ai",
    r"perplexity\.ai": "perplexity",
    r"x\.ai": "x_ai",
}


def provider_of(api: WireFormat, host: str) -> str:
    """Return the provider to record for a request: who runs the host if that is known, else the host itself.

    Gateways and local servers speak the providers' formats too, so the format decides only where there is no host.
    """
    return known_provider(host) or host or api.provider


@functools.lru_cache(maxsize=256)
def known_provider(host: str) -> str | None:
    """Return the provider that runs this host, or None if the host is unknown."""
    for pattern, provider in _PROVIDERS.items():
        if re.search(rf"(^|\.){pattern}$", host, re.IGNORECASE):
            return provider
    return None
