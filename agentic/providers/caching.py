"""Where a request is marked for the provider's cache. A marked part has `"cache": True`."""

from agentic._tree.messages import Message, Part
from agentic.providers.content import Asked, split_context

_LOOKBACK = 20
_BREAKPOINTS = 64  # a request is matched on its latest 80


def for_anthropic(asked: Asked, marks: int) -> list[Message]:
    """An entry is written only at a mark, and found only within 20 blocks before one."""
    messages, stable = _copied(asked)
    ends = []
    if asked.is_conversation:
        users = [number for number, message in enumerate(messages) if message["role"] == "user"]
        # The request's end, and that of the turn before it. Then what comes before the latest two questions: a
        # question's context isn't sent again, so the next call shares no more than that with this one.
        before = [len(messages), *([len(messages) - 2] if messages[-1]["role"] == "tool" else []), *users[:-3:-1]]
        ends = [part for end in dict.fromkeys(before) if (part := _last_markable(messages[:end])) is not None]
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
    """Messages that may be marked, and the stable parts of the context. After a history, it has none."""
    messages = [{**message, "parts": [dict(part) for part in message["parts"]]} for message in asked.messages]
    stable: list[Part] = []
    if [message["role"] for message in messages].count("user") == 1 and messages[0]["role"] == "user":
        messages[0], stable = split_context(messages[0])
    return messages, stable


def _last_markable(messages: list[Message]) -> Part | None:
    parts = (part for message in reversed(messages) for part in reversed(message["parts"]))
    return next((part for part in parts if _can_be_marked(part)), None)


def _can_be_marked(part: Part) -> bool:
    return bool(part["content"].strip()) if part["type"] == "text" else part["type"] not in ("reasoning", "other")
