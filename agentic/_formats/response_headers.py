"""The few headers of a model's response that are recorded: those that steer a program and hold no secret."""

from collections.abc import Mapping

_NAMES = frozenset(
    {
        "retry-after",
        "retry-after-ms",
        "x-should-retry",
        "request-id",
        "x-request-id",
        "apim-request-id",
        "x-amzn-requestid",
        "x-amzn-errortype",
        "x-amzn-bedrock-input-token-count",
        "x-amzn-bedrock-output-token-count",
    }
)
_PREFIXES = ("ratelimit", "x-ratelimit-", "anthropic-ratelimit-")


def recordable(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers that are recorded, with their names in lower case."""
    lowercase = {name.lower(): value for name, value in headers.items()}
    return {name: value for name, value in lowercase.items() if name in _NAMES or name.startswith(_PREFIXES)}
