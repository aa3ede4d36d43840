"""A request differs from the recorded one wherever the model would get something else, shown in the record or not."""

import base64
import gzip
import json
import pickle
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from google import genai

import agentic
from agentic import Runtime, agentic_function
from agentic._replay import index
from agentic._replay.requests import Requests
from agentic._store import keys
from agentic.testing import ReplayError, replay
from support import lines
from support.scripted import Script, completion

RED, BLUE = b"\x89PNG red", b"\x89PNG tan"
CANARY, OTHER_SECRET = "Zq8vT3mK1xWp9Lc4", "Hn5bR7dY2sFj6Ue0"
RUNTIME = Runtime(lambda blocks, **_: "ok")


def long_text(middle):
    return "Plain words. " * 1000 + middle + " More words." * 1000


def agent_of(send):
    """What it sends is no argument, so only the request can show a difference."""
    return agentic_function(lambda: send() and None, name="agent")


def chat(client, *messages):
    return client.chat.completions.create(model="m", messages=list(messages))


def user(content, **more):
    return {"role": "user", "content": content, **more}


def digests(path):
    return [call.get("hidden_digest", "") for line in lines(path) for call in line["llm_calls"]]


@pytest.fixture
def check(record):
    """Records `send(then)`, which must then replay, while `send(now)` must not. Returns the run's path."""

    def run(send, then, now, match="the request differs"):
        path = record(agent_of(lambda: send(then)))
        assert not hasattr(record, "error")
        with replay(path):
            agent_of(lambda: send(then))()
        with pytest.raises(ReplayError, match=match), replay(path):
            agent_of(lambda: send(now))()
        return path

    return run


@pytest.fixture(params=["sdk", "runtime", "context", "history"])
def say(request, client):
    """Sends a text to a model."""
    agentic.configure(max_value_bytes=4000)
    return {
        "sdk": lambda text: chat(client, user(text)),
        "runtime": RUNTIME.exec,
        "context": lambda text: RUNTIME.exec("Hi", context=text),
        "history": lambda text: RUNTIME.exec("Hi", history=[user(text)]),
    }[request.param]


@pytest.fixture
def with_key(monkeypatch):
    """A replay compares requests as a recovery does, which has the saved run's key."""
    monkeypatch.setenv("AGENTIC_DIGEST_KEY", "the key of every run")
    key = keys.from_environment()
    monkeypatch.setattr(index, "Requests", lambda pairs, comparer, _, *rest: Requests(pairs, comparer, key, *rest))


@pytest.mark.parametrize("history", [None, []], ids=["alone", "in a conversation"])
@pytest.mark.parametrize("kind", ["image", "audio", "file"])
def test_a_file_with_other_content_at_the_same_path_is_a_difference(kind, history, check):
    def send(content):
        Path("screen.png").write_bytes(content)
        RUNTIME.exec([{"type": kind, "path": "screen.png"}], history=None if history is None else [])
        Path("screen.png").write_bytes(b"overwritten afterwards")

    check(send, RED, BLUE)


def test_another_field_beside_a_pictures_bytes_is_a_difference(check):
    check(lambda detail: RUNTIME.exec([{"type": "image", "data": RED, "detail": detail}]), "low", "high")


def test_a_document_with_another_name_is_a_difference(check):
    def send(name):
        Path(name).write_bytes(b"%PDF-1")
        RUNTIME.exec([{"type": "file", "path": name}], history=[])

    check(send, "offer.pdf", "invoice.pdf")


def picture(data, **more):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}", **more},
    }


def drawing(path):
    return {"type": "image_url", "image_url": {"url": f"data:image/svg+xml,<svg><path d='{path}'/></svg>"}}


def results(first, second):
    calls = [{"id": id, "type": "function", "function": {"name": id, "arguments": "{}"}} for id in "ab"]
    answers = [{"role": "tool", "tool_call_id": id, "content": text} for id, text in ((first, "yes"), (second, "no"))]
    return [{"role": "assistant", "tool_calls": calls}, *answers]


def in_a_result(data):
    return [{"role": "tool", "tool_call_id": "a", "content": [picture(data)]}]


CONVERSATIONS = {
    "a picture": ([user([picture(RED)])], [user([picture(BLUE)])]),
    "a picture in a result": (in_a_result(RED), in_a_result(BLUE)),
    "a picture's detail": ([user([picture(RED, detail="low")])], [user([picture(RED, detail="high")])]),
    "a drawing": ([user([drawing("M1 23")])], [user([drawing("M12 3")])]),
    "a speaker": ([user("Hi", name="ann")], [user("Hi", name="bob")]),
    "which call has which result": (results("a", "b"), results("b", "a")),
}


@pytest.mark.parametrize(("then", "now"), CONVERSATIONS.values(), ids=CONVERSATIONS)
def test_an_sdks_request_differs_in(then, now, client, check):
    check(lambda messages: chat(client, *messages), then, now)


def test_a_result_that_is_now_an_error_is_a_difference(scripted, check):
    reply = {"id": "m", "type": "message", "role": "assistant", "content": [], "stop_reason": "end_turn"}
    scripted.scripts = [Script([json.dumps(reply).encode()])]
    claude = anthropic.Anthropic(base_url=scripted.url, api_key="key")

    def send(is_error):
        result = {"type": "tool_result", "tool_use_id": "a", "content": "7", "is_error": is_error}
        claude.messages.create(model="m", max_tokens=9, messages=[user([result])])

    check(send, False, True, match="is_error")


def test_a_picture_in_the_result_of_a_gemini_function_is_compared(scripted, check):
    reply = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Red"}]}, "finishReason": "STOP"}]}
    scripted.scripts = [Script([json.dumps(reply).encode()])]
    gemini = genai.Client(api_key="key", http_options={"base_url": scripted.url})

    def send(data):
        result = {"name": "look", "response": {}, "parts": [{"inline_data": {"mime_type": "image/png", "data": data}}]}
        gemini.models.generate_content(model="m", contents=[{"role": "user", "parts": [{"function_response": result}]}])

    check(send, RED, BLUE)


def test_the_options_of_a_runtime_that_calls_an_sdk_are_compared(client, check):
    def call(blocks, options, **_):
        return client.chat.completions.create(model="m", messages=[user("Hi")], **options).choices[0].message.content

    check(lambda degree: Runtime(call).exec("Hi", options={"temperature": degree}), 0, 1, match="temperature")


def test_a_request_whose_body_could_not_be_read_is_never_the_same(scripted, record):
    def compress(request):
        request.stream = httpx2.ByteStream(gzip.compress(request.content))
        request.headers["Content-Length"] = str(len(b"".join(request.stream)))
        return request

    class Compressing(httpx2.Client):
        def send(self, request, **options):
            return super().send(compress(request), **options)

    client = openai.OpenAI(base_url=scripted.url, api_key="key", http_client=Compressing())
    path = record(agent_of(lambda: chat(client, user("Pay Ann."))))
    with pytest.raises(ReplayError, match="compressed or streamed"), replay(path):
        agent_of(lambda: chat(client, user("Pay Bob.")))()


def test_a_run_of_format_2_replays_without_the_hashes_that_it_lacks(record):
    Path("a.png").write_bytes(RED)
    Path("b.png").write_bytes(RED)
    (line,) = lines(record(agent_of(lambda: RUNTIME.exec([{"type": "image", "path": "a.png"}]))))
    del line["llm_calls"][0]["content"][0]["sha256"]
    Path("old.jsonl").write_text(json.dumps({**line, "format": 2}))
    with replay("old.jsonl"):
        agent_of(lambda: RUNTIME.exec([{"type": "image", "path": "a.png"}]))()
    with pytest.raises(ReplayError, match=r"b\.png"), replay("old.jsonl"):
        agent_of(lambda: RUNTIME.exec([{"type": "image", "path": "b.png"}]))()


def test_a_request_that_is_recorded_whole_has_no_digest(say, record):
    assert digests(record(agent_of(lambda: say("Hi")))) == [""]


def test_a_change_in_a_part_that_was_cut_is_a_difference(say, check):
    path = check(say, long_text("Pay Ann."), long_text("Pay Bob."), match="a part that the record has cut")
    assert "Pay Ann" not in path.read_text()


def test_a_change_among_items_that_were_cut_is_a_difference(check):
    agentic.configure(max_value_items=50)
    check(lambda last: RUNTIME.exec("Hi", options={"stop": [*range(100), last]}), 1, 2, match="has cut")


def test_a_cut_part_is_compared_beside_a_secret_which_a_replay_does_not_compare(say, check):
    then = long_text(f"Pay Ann. password={CANARY}")
    path = check(say, then, then.replace("Ann", "Bob"), match="has cut")
    with replay(path):
        agent_of(lambda: say(then.replace(CANARY, OTHER_SECRET)))()


def test_ignore_excuses_a_cut_part_only_if_it_matches_there(say, record):
    path = record(agent_of(lambda: say(long_text("It is 10:15."))))
    later = agent_of(lambda: say(long_text("It is 10:16.")))
    with replay(path, ignore=[r"\d\d:\d\d"]):
        later()
    with pytest.raises(ReplayError, match="has cut"), replay(path, ignore=[r"order-\d+"]):
        later()


@pytest.mark.parametrize("wrap", [str, long_text], ids=["masked", "cut"])
def test_another_secret_is_a_difference_with_the_saved_runs_key(wrap, say, check, with_key):
    check(say, wrap(f"password={CANARY}"), wrap(f"password={OTHER_SECRET}"), match="a part that the record has masked")


def test_another_value_that_a_tool_redacts_is_a_difference_with_the_key(check, with_key):
    def send(pin):
        call = {"type": "tool_call", "id": "a", "name": "open", "arguments": {"code": pin}, "redact": ["code"]}
        result = {"type": "tool_call_response", "id": "a", "response": "ok"}
        RUNTIME.exec("Hi", history=[{"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [result]}])

    check(send, "1234", "4321", match="has masked")


@pytest.mark.parametrize("wrap", [str, long_text], ids=["masked", "cut"])
def test_no_saved_digest_tests_a_guess_at_a_secret(wrap, say, record):
    """One that did would be the same for the same secret, and another for another."""
    runs = [record(agent_of(lambda s=s: say(wrap(f"password={s}")))) for s in (CANARY, CANARY, OTHER_SECRET)]
    first, same, other = (set(digests(path)[0].split()) for path in runs)
    assert first != same
    assert first & same == first & other


def test_a_digest_is_sealed_once_a_secret_turns_out_to_be_in_the_cut_part(say, record):
    log_in = agentic_function(lambda password: None)
    unrelated = record(agent_of(lambda: [say(long_text("Hi")), log_in(CANARY)]))
    agent = agent_of(lambda: [say(long_text(CANARY)), log_in(CANARY)])
    path = record(agent)
    assert [digest.startswith("sealed:") for digest in digests(unrelated) + digests(path)] == [False, True]
    assert pickle.loads(pickle.dumps(agent.context)).llm_calls[0].hidden_digest == digests(path)[0]
    with replay(path):
        agent()


def test_no_digest_is_made_of_values_that_are_not_captured(say, record):
    agentic.configure(capture="none")
    agent = agent_of(lambda: say(long_text(f"password={CANARY}")))
    assert digests(record(agent)) == [""]
    assert agent.context.llm_calls[0].hidden_digest == ""


def test_a_masked_reply_that_is_sent_back_is_no_difference(client, scripted, record):
    agentic.configure(max_value_bytes=4000)
    scripted.scripts = [completion(f"Use password={CANARY}")]

    def talk():
        reply = chat(client, user(long_text("Hi"))).choices[0].message
        return chat(client, user(long_text("Hi")), reply, user(long_text("Go on")))

    with replay(record(agent_of(talk))):
        agent_of(talk)()
    assert scripted.requests == 2


def test_a_secret_that_only_a_recorded_tool_had_named_is_no_difference(client, record, with_key):
    log_in = agentic_function(lambda password: None, name="log_in")
    connect = agentic_function(lambda: log_in(CANARY), name="connect", kind="tool")
    agent = agent_of(lambda: [connect(), chat(client, user(f"Tell them {CANARY} now"))])
    path = record(agent)
    assert digests(path)[0].startswith("sealed:")
    with replay(path, tools="recorded"):
        agent()
