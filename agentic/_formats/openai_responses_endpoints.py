"""Two more endpoints of OpenAI's Responses API: compacting a conversation, and fetching a response by its id."""

import re

from agentic._formats.base import Json
from agentic._formats.openai_responses import OpenAIResponses
from agentic._formats.reading import other_part
from agentic._tree.messages import Answer, Prompt
from agentic._tree.usage import Usage

_FETCH_PATH = re.compile(r"/responses/(resp_[^/]+)$")


class OpenAICompaction(OpenAIResponses):
    """The wire format of `/responses/compact`. Its reply has the items that replace the conversation."""

    name = "openai.responses.compact"

    def serves(self, path: str) -> bool:
        return path.endswith("/responses/compact")

    def read_response(self, body: Json) -> Answer:
        answer = super().read_response(body)
        # The items include the user's own messages, which mustn't be taken for the model's text.
        answer.output[0]["parts"] = [other_part(item) for item in body.get("output") or ()]
        return answer

    def write_response(self, answer: Answer, error: Json | None) -> Json:
        return {**super().write_response(answer, error), "object": "response.compaction"}


class OpenAIResponseFetch(OpenAIResponses):
    """The wire format of a GET of `/responses/{id}`, by which a program gets the answer of a background request."""

    name = "openai.responses.retrieve"

    def serves(self, path: str) -> bool:
        return _FETCH_PATH.search(path) is not None

    def read_request(self, path: str, body: Json) -> Prompt:
        """Return the prompt for a fetch. `body` has the fields of the URL's query."""
        settings: Json = {name: body[name] for name in ("starting_after", "include[]") if name in body}
        settings["response_id"] = path.rpartition("/")[2]
        return Prompt(settings=settings, is_stream=body.get("stream") == "true")

    def read_response(self, body: Json) -> Answer:
        answer = super().read_response(body)
        if not body.get("background"):  # its tokens came with the reply to its own request
            answer.usage = Usage()
            answer.billing = {}
        return answer
