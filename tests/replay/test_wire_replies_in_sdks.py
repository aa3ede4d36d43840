"""The real SDKs read a written reply, and what they send back of it reads as the answer did."""

import json

import anthropic
import openai
import pydantic
import pytest
from google import genai
from replay import test_wire_replies as replies
from replay.test_wire_replies import ANTHROPIC, CHAT, GEMINI, INTERACTIONS, RESPONSES, RICH, TEXT, URL

from agentic._formats.registry import write_reply
from agentic._tree.messages import Answer, text_part
from support.scripted import Script, ScriptedServer

KEY = "loopback7f3a9c1e5b2d"
HI = {"role": "user", "content": "Hi"}
either_way = pytest.mark.parametrize("sizes", [None, [2, 5, 4]], ids=["whole", "streamed"])


class Order(pydantic.BaseModel):
    id: int


class Provider:
    """A server, and a client of each SDK whose requests are kept."""

    def __init__(self):
        self.server, self.requests = ScriptedServer(), []
        url, hooks = self.server.url, {"event_hooks": {"request": [self.requests.append]}}
        self.openai = openai.OpenAI(base_url=url, api_key=KEY, http_client=openai.DefaultHttpxClient(**hooks))
        self.anthropic = anthropic.Anthropic(
            base_url=url, api_key=KEY, http_client=anthropic.DefaultHttpxClient(**hooks)
        )
        self.gemini = genai.Client(api_key=KEY, http_options={"base_url": url, "client_args": hooks})

    def play(self, api, answer, sizes):
        """Answer the next two requests."""
        content_type, chunks = write_reply(api.name, URL, answer, sizes)
        self.server.scripts += [Script(chunks, headers={"Content-Type": content_type})] * 2

    def sent_back(self, api):
        """The model's parts in the last request."""
        request = self.requests[-1]
        messages = api.read_request(request.url.path, json.loads(request.content)).messages
        return [part for message in messages if message["role"] == "assistant" for part in message["parts"]]


@pytest.fixture
def provider():
    made = Provider()
    yield made
    for each in (made.openai, made.anthropic, made.gemini, made.server):
        each.close()


def ask_chat(provider, is_stream, *history, **options):
    completions, options = provider.openai.chat.completions, {"model": "m", "messages": [HI, *history], **options}
    if not is_stream:
        return [completions.parse(**options).choices[0].message]
    with completions.stream(**options) as stream:
        return [stream.get_final_completion().choices[0].message]


def ask_responses(provider, is_stream, *history, **options):
    options = {"model": "m", "input": [HI, *history], **options}
    if not is_stream:
        return provider.openai.responses.parse(**options).output
    with provider.openai.responses.stream(**options) as stream:
        list(stream)
        return stream.get_final_response().output


def ask_anthropic(provider, is_stream, *history, **options):
    options = {"model": "m", "max_tokens": 9, "messages": [HI, *history], **options}
    if not is_stream:
        return [{"role": "assistant", "content": provider.anthropic.messages.parse(**options).content}]
    with provider.anthropic.messages.stream(**options) as stream:
        return [{"role": "assistant", "content": stream.get_final_message().content}]


def ask_gemini(provider, is_stream, *history):
    chat = provider.gemini.chats.create(model="m", history=list(history))
    if is_stream:
        list(chat.send_message_stream("Hi"))
    else:
        chat.send_message("Hi")
    return chat.get_history(curated=True)


ASK = {CHAT: ask_chat, RESPONSES: ask_responses, ANTHROPIC: ask_anthropic, GEMINI: ask_gemini}


def name_of(each):
    return getattr(each, "name", None)


@either_way
@pytest.mark.parametrize("api", ASK, ids=name_of)
def test_a_reply_goes_back_as_it_was_recorded(provider, api, sizes):
    answer = api.read_response(RICH[api])
    provider.play(api, answer, sizes)
    ASK[api](provider, bool(sizes), *ASK[api](provider, bool(sizes)))
    assert provider.sent_back(api) == answer.output[0]["parts"]


def test_an_interaction_goes_back_as_it_was_recorded(provider):
    answer = INTERACTIONS.read_response(RICH[INTERACTIONS])
    provider.play(INTERACTIONS, answer, None)
    steps = provider.gemini.interactions.create(model="m", input="Hi").steps
    assert [len(step.content) for step in steps if step.type == "model_output"] == [3]
    provider.gemini.interactions.create(model="m", input=steps)
    assert provider.sent_back(INTERACTIONS) == answer.output[0]["parts"]


def test_the_sdk_knows_each_event_of_an_interaction(provider):
    answer = INTERACTIONS.read_response(RICH[INTERACTIONS])
    provider.play(INTERACTIONS, answer, [2, 5, 4])
    reader = INTERACTIONS.stream_reader()
    for event in provider.gemini.interactions.create(model="m", input="Hi", stream=True):
        assert "UNKNOWN" not in repr(event)
        reader.feed(event.model_dump(mode="json", exclude_none=True))
    assert reader.answer() == answer


def test_geminis_stream_has_the_pieces_and_then_the_calls_together(provider):
    provider.play(GEMINI, GEMINI.read_response(RICH[GEMINI]), [2, 5, 4])
    *chunks, last = provider.gemini.models.generate_content_stream(model="m", contents="Hi")
    assert [chunk.text for chunk in chunks if chunk.text] == [TEXT[:2], TEXT[2:7], TEXT[7:]]
    assert (len(last.function_calls), last.usage_metadata.total_token_count) == (2, 33)


@either_way
def test_the_helpers_parse_structured_output(provider, sizes):
    answer = Answer(output=[{"role": "assistant", "parts": [text_part('{"id": 7}')]}], finish_reason="stop")
    for api in (CHAT, RESPONSES, ANTHROPIC):
        provider.play(api, answer, sizes)
        provider.server.scripts.pop()
    assert ask_chat(provider, bool(sizes), response_format=Order)[0].parsed == Order(id=7)
    assert ask_responses(provider, bool(sizes), text_format=Order)[0].content[0].parsed == Order(id=7)
    assert ask_anthropic(provider, bool(sizes), output_format=Order)[0]["content"][0].parsed_output == Order(id=7)


def test_the_sdks_own_types_find_no_field_missing():
    whole = {CHAT: openai.types.chat.ChatCompletion, RESPONSES: openai.types.responses.Response}
    streamed = {CHAT: openai.types.chat.ChatCompletionChunk, RESPONSES: openai.types.responses.ResponseStreamEvent}
    for api in (CHAT, RESPONSES):
        answer, adapter = api.read_response(RICH[api]), pydantic.TypeAdapter(streamed[api])
        whole[api].model_validate_json(write_reply(api.name, URL, answer, None)[1][0])
        for event in replies.events_of(api, answer, [2, 5]):
            adapter.validate_python(event)


@pytest.mark.parametrize(
    ("api", "event", "error"),
    [
        (CHAT, {"error": {"code": "busy", "message": "Try later."}}, openai.APIError),
        (RESPONSES, {"type": "error", "error": {"code": "busy", "message": "Try later."}}, openai.APIError),
        (ANTHROPIC, {"type": "error", "error": {"type": "busy", "message": "Try later."}}, anthropic.APIStatusError),
        (GEMINI, {"error": {"code": 503, "message": "Try later."}}, genai.errors.ServerError),
    ],
    ids=name_of,
)
def test_an_error_in_a_stream_is_raised_again(provider, api, event, error):
    reader = api.stream_reader()
    for each in [*replies.events_of(api, api.read_response(RICH[api]), [])[:2], event]:
        reader.feed(each)
    assert replies.rewritten(api, reader.answer(), []) == reader.answer()
    provider.play(api, reader.answer(), [])
    with pytest.raises(error, match="Try later"):
        ASK[api](provider, True)


def test_an_error_that_the_sdk_did_not_raise_is_not_raised(provider):
    provider.play(GEMINI, GEMINI.read_response(replies.gemini(word="MALFORMED_FUNCTION_CALL")), [])
    (chunk,) = provider.gemini.models.generate_content_stream(model="m", contents="Hi")
    assert chunk.candidates[0].finish_reason == "MALFORMED_FUNCTION_CALL"
    provider.server.scripts.clear()
    provider.play(RESPONSES, RESPONSES.read_response(replies.responses(status="failed", error={"message": "No."})), [])
    *_, last = provider.openai.responses.create(model="m", input="Hi", stream=True)
    assert (last.type, last.response.error.message) == ("response.failed", "No.")
