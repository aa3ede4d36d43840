"""The messages and `Command`s that a LangChain tool returns: whether they report a failure, and their use in a rerun.

The types are `Any` because they are those of libraries that we don't import.
"""

from collections import defaultdict
from typing import Any

from agentic._integrations.frameworks.classes import is_a
from agentic._integrations.frameworks.langchain_states import conversations_in, is_message, messages_in


def failure_in(result: object, call_id: str) -> str | None:
    """Return the text of the message by which a tool has answered its call with `status="error"`, if it has."""
    if not _is_own_answer(result):
        return None
    for conversation in conversations_in(result):
        for message in conversation:
            is_answer = message is result or _field(message, "tool_call_id") == call_id
            if is_answer and _field(message, "status") == "error":
                return str(message.text if is_message(message) else message["content"]) or "the tool failed"
    return None


def fit_to_live_run(restored: object, call_id: str, state: object) -> None:
    """Change a tool's restored result in place, to what the tool would have returned in this call and this state."""
    for command in _commands_in(restored):
        if command.graph == command.PARENT:  # LangGraph compares it with `is`
            object.__setattr__(command, "graph", command.PARENT)
    is_own_answer = _is_own_answer(restored)
    for conversation in conversations_in(restored):
        if is_own_answer and call_id:
            _answer_live_call(conversation, call_id, state)
        _adopt_ids(conversation, state)


def _commands_in(result: object) -> list[Any]:
    items = result if type(result) is list else [result]
    return [item for item in items if is_a(item, "langgraph.Command")]


def _is_own_answer(result: object) -> bool:
    """Whether a tool has written its own message. LangChain makes one of any other result."""
    return is_a(result, "langchain_core.ToolMessage") or bool(_commands_in(result))


def _answer_live_call(conversation: list[Any], call_id: str, state: object) -> None:
    """Make the messages answer the live tool call. A model that was asked again has given that another id."""
    answer = conversation[-1]
    saved_id = _field(answer, "tool_call_id")
    if not saved_id or any(_field(message, "tool_call_id") == call_id for message in conversation):
        return
    if is_message(answer):
        answer.tool_call_id = call_id
        answer.id = None  # or it would replace the saved call's message, if the state has that too
    else:
        answer["tool_call_id"] = call_id
    saved_place = _place_of_request(conversation, saved_id)
    if saved_place is None:
        return
    for live in conversations_in(state):
        live_place = _place_of_request(live, call_id)
        if live_place is None:
            continue
        if saved_place > 0:  # a handoff passes on either the whole conversation, or only the request
            conversation[: saved_place + 1] = live[: live_place + 1]
        else:
            conversation[0] = live[live_place]
        return


def _place_of_request(conversation: list[Any], call_id: str) -> int | None:
    """Return the index of the model's message that has this tool call."""
    return next((place for place, message in enumerate(conversation) if call_id in _call_ids(message)), None)


def _adopt_ids(conversation: list[Any], state: object) -> None:
    """Give restored messages the ids that the same messages have in the live state.

    A handoff returns the conversation, which LangGraph merges by id. With the saved run's ids, it would be doubled.
    """
    live_ids: dict[str, list[str]] = defaultdict(list)
    for message in messages_in(state):
        live_ids[_identity(message)].append(message.id)
    for message in filter(is_message, reversed(conversation)):
        same = live_ids[_identity(message)]
        if message.id and same:
            message.id = same.pop()


def _identity(message: Any) -> str:
    """Return a text that is equal for a message and its repeat in a rerun."""
    return repr((message.type, message.content, _call_ids(message), _field(message, "tool_call_id")))


def _call_ids(message: object) -> list[object]:
    return [call.get("id") for call in _field(message, "tool_calls") or ()]


def _field(message: Any, name: str) -> Any:
    """Return a field of a message, or of a dict that stands for one. None if it has no such field."""
    return message.get(name) if type(message) is dict else getattr(message, name, None)
