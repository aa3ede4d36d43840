"""The interface of a wire format."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol
from urllib.parse import SplitResult

from agentic._tree.messages import Answer, Message, Prompt

Json = dict[str, Any]


class StreamReader(Protocol):
    """Assembles one streamed reply from its events."""

    def feed(self, event: Json) -> str:
        """Add one event, and return the text that the event adds to the first choice."""

    def answer(self) -> Answer:
        """Return the answer so far. This may be called at any point, and more than once."""


class ReplyBytes(NamedTuple):
    """The body of an HTTP reply, in the chunks in which a server sends it."""

    content_type: str
    chunks: list[bytes]


class WireFormat(Protocol):
    """One wire format: a reader of its requests and replies, and a writer of its replies for replay.

    No method changes its arguments.
    """

    name: str
    """The format's name in saved runs."""
    provider: str
    """The provider that defines the format, as the GenAI conventions name it."""
    end_of_stream: re.Pattern[bytes]
    """Matches the raw bytes of an event that has a finish reason. A false match costs only time."""

    def serves(self, path: str) -> bool:
        """Whether a POST to this URL path is a model request in this format."""

    def read_request(self, path: str, body: Json) -> Prompt:
        """Return the prompt in a request's body. Raise `ValueError` if the body is not in this format."""

    def read_response(self, body: Json) -> Answer:
        """Return the answer in an unstreamed reply. Raise `ValueError` if the body is not in this format."""

    def stream_reader(self) -> StreamReader:
        """Return a new reader for one streamed reply."""

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        """Return the unstreamed reply that a server would have sent.

        `error` has the `code` and `message` of an error that the server reports beside the output.
        """

    def write_stream(self, answer: Answer, error: Json | None, sizes: list[int], url: SplitResult) -> ReplyBytes:
        """Return the stream that the server at `url` would have sent, with a chunk for each event.

        `sizes` are the lengths of the pieces of the first choice's text.
        If the answer has no finish reason, the stream breaks off.
        """


@dataclass(kw_only=True)
class ModelRequest:
    """A request of a `Runtime`, before it is put in a wire format."""

    model: str
    options: Json
    """The runtime's options and the call's, merged."""
    messages: list[Message] = field(default_factory=list)
    tools: list[Json] = field(default_factory=list)
    response_format: object = None
    is_conversation: bool = False
    """Whether a later request is likely to begin with all of this one."""
    is_stream: bool = False
    marks_cache: bool = False
    """Whether to mark the prefixes that the provider should cache."""


class RuntimeFormat(WireFormat, Protocol):
    """A wire format in which a `Runtime` can send requests."""

    def build_request(self, request: ModelRequest) -> Json:
        """Return the keyword arguments of the SDK's `create`."""
