"""What each wire format provides."""

from typing import Any, Protocol

from agentic._tree.messages import Answer, Prompt

Json = dict[str, Any]


class StreamReader(Protocol):
    """Puts one streamed reply together."""

    def feed(self, event: Json) -> str:
        """Take the JSON of one event, and return the text that it adds to the first choice."""

    def answer(self) -> Answer:
        """What has come so far. It may be asked at any point, and more than once."""


class Api(Protocol):
    """One wire format, translated into the form of `agentic._tree.messages`. It changes nothing that it is given."""

    name: str
    provider: str
    """Whose format it is, as the GenAI conventions name them."""

    def serves(self, path: str) -> bool:
        """Whether a POST to this path of a URL asks a model."""

    def read_request(self, path: str, body: Json) -> Prompt:
        """Raises `ValueError` if the body is no request of this format."""

    def read_response(self, body: Json) -> Answer:
        """Raises `ValueError` if the body is no reply of this format."""

    def stream_reader(self) -> StreamReader: ...
