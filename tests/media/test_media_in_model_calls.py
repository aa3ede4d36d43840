"""Media in a model's requests and replies."""

import json
import threading

import pytest

import agentic
from agentic import agentic_function
from agentic.providers import OpenAIRuntime
from agentic.testing import ReplayError, replay
from support import saved
from support.pictures import data_url, digest, encoded, media_in, png
from support.scripted import Script, completion

SHOT = png()


def showing(*urls):
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}} for url in urls]}]


def record(logs, function):
    with agentic.instrument():
        result = function()
    agentic.flush()
    return result, saved(logs)[-1]


def test_screenshots_that_are_sent_again_and_again_take_their_own_size_and_replay(logs, client, scripted, collector):
    agentic.configure(endpoint=collector.url)
    shots = [png(seed, side=180) for seed in range(10)]

    @agentic_function(kind="tool")
    def screenshot(step):
        return shots[step]

    @agentic_function
    def agent():
        seen = []
        for step in range(10):
            seen.append(screenshot(step))
            client.chat.completions.create(model="m", messages=showing(*map(data_url, seen[-5:])))
        return seen

    _, path = record(logs, agent)
    assert media_in(logs) == set(shots)
    assert sum(file.stat().st_size for file in logs.rglob("*") if file.is_file()) < 1.1 * sum(map(len, shots))
    assert digest(shots[0]) in str(collector.spans)
    assert encoded(shots[0])[:40] not in str(collector.spans)
    expected = shots.copy()
    shots.clear()
    with replay(path):
        assert agent() == expected
    assert scripted.requests == 10


def test_a_requests_picture_is_kept_and_its_text_file_is_not(logs, client):
    notes = f"data:text/plain;base64,{encoded(b'password=Zk8vQ2mXp9Lw4Rt7')}"
    record(logs, lambda: client.chat.completions.create(model="m", messages=showing(data_url(SHOT), notes)))
    assert media_in(logs) == {SHOT}


def test_a_call_that_is_not_captured_keeps_no_picture_of_its_requests(logs, client):
    @agentic_function(capture=False)
    def ask():
        client.chat.completions.create(model="m", messages=showing(data_url(SHOT)))

    record(logs, ask)
    assert media_in(logs) == set()


def test_a_file_that_is_overwritten_at_each_step_is_kept_as_it_was(logs, tmp_path):
    screen = tmp_path / "screen.png"

    def model(content, model, response_format):
        screen.write_bytes(b"")
        return "ok"

    @agentic_function
    def agent():
        for seed in range(3):
            screen.write_bytes(png(seed))
            agentic.Runtime(call=model).exec([{"type": "image", "path": str(screen)}])

    record(logs, agent)
    assert media_in(logs) == {png(0), png(1), png(2)}


def test_two_runs_that_send_one_picture_at_once_each_keep_it(logs, tmp_path):
    (tmp_path / "logo.png").write_bytes(SHOT)
    both_have_read_it = threading.Barrier(2, timeout=30)

    def count_tokens(text):  # called for the summary, after the file is read and before the request is recorded
        if threading.current_thread() not in waited:
            waited.add(threading.current_thread())
            both_have_read_it.wait()
        return 1

    @agentic_function(summarize={"max_tokens": 100})
    def ask():
        agentic.Runtime(call=lambda content, **options: "ok").exec([{"type": "image", "path": "logo.png"}])

    waited = set()
    agentic.configure(token_counter=count_tokens)
    threads = [threading.Thread(target=ask) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    agentic.flush()
    assert len(waited) == 2
    assert [path.read_text().split() for path in logs.glob("media/runs/*")] == [[digest(SHOT)]] * 2


def test_a_runtimes_tool_loop_keeps_and_replays_a_tools_picture(logs, client, scripted):
    ran = []

    @agentic_function(kind="tool")
    def look() -> str:
        ran.append("look")
        return encoded(SHOT)

    @agentic_function
    def agent():
        return OpenAIRuntime(client=client, model="m", api="chat").exec("Look", tools=[look])

    call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    scripted.scripts.append(completion(None, tool_calls=[call]))
    live, path = record(logs, agent)
    assert media_in(logs) == {SHOT}
    assert encoded(SHOT)[:40] not in path.read_text()
    with replay(path):
        assert agent() == live
    assert (ran, scripted.requests) == (["look"], 2)


def response(*output):
    body = {"id": "resp_1", "object": "response", "model": "m", "status": "completed", "output": list(output)}
    return Script([json.dumps(body).encode()])


DRAWN = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": encoded(SHOT)}
PLOTTED = {
    "type": "code_interpreter_call",
    "id": "ci_1",
    "status": "completed",
    "code": "plot()",
    "container_id": "c_1",
    "outputs": [{"type": "image", "url": data_url(SHOT)}],
}


@pytest.mark.parametrize("item", [DRAWN, PLOTTED], ids=["generated", "plotted"])
def test_a_replys_picture_comes_back_and_a_replay_stops_without_it(logs, client, scripted, item):
    @agentic_function
    def draw():
        return client.responses.create(model="m", input="Draw").to_dict()

    scripted.scripts.append(response(item))
    live, path = record(logs, draw)
    assert live["output"] == [item]
    assert encoded(SHOT)[:40] not in path.read_text()
    with replay(path):
        assert draw() == live
    agentic.flush()
    (logs / "media" / digest(SHOT)).unlink()
    with pytest.raises(ReplayError, match=f"media/{digest(SHOT)}"), replay(path):
        draw()
    assert scripted.requests == 1


def test_a_recovery_gets_a_replys_sound_without_asking_again(logs, client, scripted):
    sound = b"RIFF\0\0\0\0WAVE" + bytes(range(256))
    heard = []

    @agentic_function
    def speak():
        reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Say it"}])
        heard.append(reply.choices[0].message.audio.data)
        if len(heard) == 1:
            raise OSError("no speaker")

    scripted.scripts.append(completion(None, audio={"id": "a", "data": encoded(sound), "transcript": "Hi"}))
    with pytest.raises(OSError, match="no speaker"):
        record(logs, speak)
    agentic.flush()
    with agentic.recover(saved(logs)[0]):
        speak()
    assert heard == [encoded(sound)] * 2
    assert scripted.requests == 1
