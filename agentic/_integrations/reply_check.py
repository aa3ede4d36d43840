"""`ReplyCheck`: shows a fork a live model's reply before the program gets it, so that the fork can refuse a tool."""

from collections.abc import Callable

from agentic._runtime.intercept import as_sdk_error
from agentic._tree.messages import Message
from agentic_exporters.support.interruptions import raise_if_interruption

_TRACER_FRAME = True
_EVENT_STARTS = (b"data:", b"event:", b":")
_SIGNS_OF_A_TOOL = (b'"name"', b'_call"')
_EVENT_ENDS = (b"\n\n", b"\n\r\n")


class ReplyCheck:
    """The check of one reply. `check_reply` is given the reply's messages so far, and raises to refuse them."""

    def __init__(self, check_reply: Callable[[list[Message]], None]) -> None:
        self._check_reply = check_reply
        self._is_plain_events: bool | None = None  # None until the first chunk
        self._open_event = b""

    def is_due(self, chunk: bytes) -> bool:
        """Whether this chunk may bring a tool call. To read a long stream again at every chunk would be slow."""
        if self._is_plain_events is None:
            self._is_plain_events = chunk.startswith(_EVENT_STARTS)
        if not self._is_plain_events:
            return True
        events = self._open_event + chunk
        self._open_event = events[max(0, *(events.rfind(end) for end in _EVENT_ENDS)) :]
        return any(sign in events for sign in _SIGNS_OF_A_TOOL)

    def check(self, output: list[Message]) -> None:
        """Raise if the reply is refused, in a form that the SDK won't catch and retry."""
        try:
            self._check_reply(output)
        except AssertionError as error:
            raise_if_interruption()
            raise as_sdk_error(error) from None
