"""Where a request is marked for the provider's cache. A marked part has `"cache": True`."""

from agentic._tree.messages import Message, Part
from agentic.providers.content import Asked, split_context

_LOOKBACK = 20
_BREAKPOINTS = 64  # a request is matched on its latest 80


def for_anthropic(asked: Asked, marks: int) -> list[Message]:
    """An entry is written only at a mark, and found only within 20 blocks before one."""
    messages, stable = _copied(asked)
    ends = _prefix_ends(messages) if asked.is_conversation else []
    for part in [*ends, *stable[::-_LOOKBACK]][:marks]:
        part["cache"] = True
    return messages


def for_openai(asked: Asked) -> list[Message]:
    """The latest breakpoints are written, and any of them is matched."""
    messages, stable = _copied(asked)
    said = [message for message in messages if message["role"] != "assistant" and message["parts"]]
    ends = [message["parts"][-1] for message in said] if asked.is_conversation else []
    for part in [*stable, *ends][-_BREAKPOINTS:]:
        part["cache"] = True
    return messages


def _copied(asked: Asked) -> tuple[list[Message], list[Part]]:
    """Messages that may be marked, and the stable parts of the context. After an earlier question, it has none."""
    messages = [{**message, "parts": [dict(part) for part in message["parts"]]} for message in asked.messages]
    stable: list[Part] = []
    roles = [message["role"] for message in messages]
    if roles.count("user") == 1:
        question = roles.index("user")
        messages[question], stable = split_context(messages[question])
    return messages, stable


def _prefix_ends(messages: list[Message]) -> list[Part]:
    """The last part of each prefix that a conversation's requests share, the most useful first."""
    lengths = [len(messages)]
    if messages[-1]["role"] == "tool":
        lengths.append(len(messages) - 2)  # the request of the turn before
    # A question's context isn't sent again, so the next call shares only what comes before the question.
    questions = [number for number, message in enumerate(messages) if message["role"] == "user"]
    lengths += reversed(questions[-2:])
    ends = (_last_markable(messages[:length]) for length in dict.fromkeys(lengths))
    return [part for part in ends if part is not None]


def _last_markable(messages: list[Message]) -> Part | None:
    parts = (part for message in reversed(messages) for part in reversed(message["parts"]))
    return next((part for part in parts if _can_be_marked(part)), None)


def _can_be_marked(part: Part) -> bool:
    return bool(part["content"].strip()) if part["type"] == "text" else part["type"] not in ("reasoning", "other")
