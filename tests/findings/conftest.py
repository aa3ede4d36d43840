"""Each rule is tried on model-labelled runs: a model, and no person, judged which are sound and which have trouble."""

import itertools
import json

import anthropic
import openai
import pytest

import agentic
from support.models import Verbatim, completion, message

KEY = "loopback7f3a9c1e5b2d"


class OpenAIChat:
    """A conversation through OpenAI's SDK, in which the test says what the model answers."""

    def __init__(self, server, client, ids):
        self.server = server
        self.client = client
        self.ids = ids
        self.messages = [{"role": "user", "content": "Find my order."}]

    def ask(self, *calls, text="Done.", tokens=100, cached=0, system=None, model="gpt-4o", **options):
        """Send the conversation. The model asks for `calls`, each a name and its arguments, or else answers."""
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls]
        self.asked = [{"id": f"call_{next(self.ids)}", "type": "function", "function": each} for each in functions]
        reply = {"tool_calls": self.asked} if calls else {"content": text}
        usage = {"prompt_tokens": tokens, "completion_tokens": 10}
        if cached is not None:
            usage["prompt_tokens_details"] = {"cached_tokens": cached}
        self.server.turns.append(
            Verbatim(completion(reply, "tool_calls" if calls else "stop", usage=usage, model=model))
        )
        opening = [{"role": "system", "content": system}] if system else []
        self.client.chat.completions.create(model=model, messages=opening + self.messages, **options)
        self.messages.append({"role": "assistant", **reply})

    def give(self, *results):
        for call, result in zip(self.asked, results, strict=True):
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def use(self, name, arguments, result, **options):
        """One turn in which the model asks for a tool that is not decorated."""
        self.ask((name, arguments), **options)
        self.give(result)

    def say(self, text):
        self.messages.append({"role": "user", "content": text})


class AnthropicChat(OpenAIChat):
    """The same through Anthropic's SDK."""

    def ask(self, *calls, text="Done.", tokens=100, cached=0, written=0, model="claude-sonnet-4-5", **options):
        self.asked = [
            {"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": name, "input": arguments}
            for name, arguments in calls
        ]
        content = self.asked or [{"type": "text", "text": text}]
        usage = {"input_tokens": tokens - cached - written, "output_tokens": 10}
        usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": written}
        self.server.turns.append(
            Verbatim(message(content, "tool_use" if calls else "end_turn", usage=usage, model=model))
        )
        self.client.messages.create(model=model, max_tokens=500, messages=self.messages, **options)
        self.messages.append({"role": "assistant", "content": content})

    def give(self, *results, **marks):
        pairs = zip(self.asked, results, strict=True)
        blocks = [{"type": "tool_result", "tool_use_id": call["id"], "content": text, **marks} for call, text in pairs]
        self.messages.append({"role": "user", "content": blocks})


@pytest.fixture
def gpt(server):
    """Starts a conversation with OpenAI's SDK."""
    ids = itertools.count()
    with openai.OpenAI(base_url=server.url, api_key=KEY) as client, agentic.instrument():
        yield lambda: OpenAIChat(server, client, ids)


@pytest.fixture
def claude(server):
    """Starts a conversation with Anthropic's SDK."""
    ids = itertools.count()
    with anthropic.Anthropic(base_url=server.url, api_key=KEY) as client, agentic.instrument():
        yield lambda: AnthropicChat(server, client, ids)


@pytest.fixture(params=["gpt", "claude"])
def new_chat(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def post(server):
    """Sends any request through `requests`, and has the server answer with this body."""
    import requests

    def send(path, request, body):
        server.turns.append(Verbatim(body))
        requests.post(server.url + path, json=request, timeout=60)

    with agentic.instrument():
        yield send
