"""Endless model calls, errors and streams stay bounded in memory, and the file stays whole."""

import gc
import json
import sys
import tracemalloc
import zlib
from contextlib import suppress

import pytest

import agentic
from agentic import Reply, Runtime, Usage, agentic_function
from agentic.testing import replay
from support import run, saved
from support.scripted import END, ScriptedServer, event, stream

runtime = Runtime(lambda blocks, **options: Reply("re: " + blocks[-1]["text"][-12:], Usage(input_tokens=1)))


@pytest.fixture(autouse=True)
def prices_are_loaded(logs):
    """The first model call loads them, which is slow while allocations are traced."""
    runtime.exec("warm")


def growth(step, count):
    """The bytes that the second half of so many steps adds to memory."""
    tracemalloc.start()
    try:
        sizes = []
        for half in range(2):
            for number in range(count // 2):
                step(half * count // 2 + number)
            gc.collect()
            with agentic.current().live.run.journal.files.lock:  # so that the journal's thread isn't writing
                sizes.append(tracemalloc.get_traced_memory()[0])
        return sizes[1] - sizes[0]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
@pytest.mark.parametrize("save", ["always", "never"])
@pytest.mark.parametrize("calls_a_node", [None, 10])
def test_model_calls_past_max_nodes_leave_memory(save, calls_a_node, logs):
    agentic.configure(max_nodes=50, save=save)

    @agentic_function
    def turn(number):
        for each in range(calls_a_node):
            runtime.exec(f"q{number}.{each}")

    @agentic_function
    def main():
        if calls_a_node:
            return growth(turn, 600 // calls_a_node)
        return growth(lambda number: runtime.exec(f"q{number}"), 600)

    assert main() < 100_000  # 300 calls are over 300 kB
    assert main.context.usage.input_tokens == 600
    for path in saved(logs):
        root = agentic.load(path)
        assert len({call.span_id for node in root.walk() for call in node.llm_calls}) == 600 == root.usage.input_tokens


@pytest.mark.parametrize("is_nested", [False, True])
def test_the_file_of_such_a_run_is_whole_masked_and_replayable(is_nested, logs, tmp_path):
    agentic.configure(max_nodes=10)
    secret = "Zq7mArKeR9xPlAnTeD4u"
    login = agentic_function(lambda password: None, name="login")

    def ask():
        return [runtime.exec(f"{secret} question {number}") for number in range(45)]

    @agentic_function
    def main():
        replies = agentic_function(ask)() if is_nested else ask()
        journalled.append(sum(len(node.llm_calls) for path in saved(logs) for node in agentic.load(path).walk()))
        for _ in range(30):
            login(secret)
        return replies

    journalled = []
    replies = main()
    (path,) = saved(logs)
    main.context.save(tmp_path / "copy.jsonl")
    assert journalled[0] >= 35
    for each in (path, tmp_path / "copy.jsonl"):
        assert [call.reply for node in agentic.load(each).walk() for call in node.llm_calls] == replies
        assert secret not in each.read_text()
        assert json.loads(each.read_text().partition("\n")[0])["status"] == "success"
    with replay(path):
        assert main() == replies


def test_errors_count_towards_max_run_bytes(logs):
    agentic.configure(max_run_bytes=200_000)

    @agentic_function
    def fail(number):
        raise ValueError(f"{number} " + "too bad " * 1500)

    def attempt(number):
        with suppress(ValueError):
            fail(number)

    assert agentic_function(lambda: growth(attempt, 200))() < 300_000  # 100 errors are over 1.2 MB
    assert [len(node.error) > 12_000 for node in agentic.load(*saved(logs)).children] == [True] * 200


READER = """
    import openai, resource
    agentic.instrument()
    client = openai.OpenAI(base_url=sys.argv[1], api_key="local")

    def peak():
        return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) >> 10

    @agentic_function
    def read():
        chunks = client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}], stream=True)
        return sum(len(choice.delta.content or "") for chunk in chunks for choice in chunk.choices)

    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (120, 120))
    read()
    before = peak()
    print(read(), peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("is_gzip", [False, True])
def test_a_stream_of_144_mb_is_bounded_and_keeps_its_usage(is_gzip, logs):
    usage = b'data: {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 9}}\n\n'
    script = stream(*[event({"delta": {"content": "some words, " * 4000}})] * 3000, usage, END)
    if is_gzip:
        packer = zlib.compressobj(1, wbits=31)
        script.pieces = [*filter(None, map(packer.compress, script.pieces)), packer.flush()]
        script.headers["Content-Encoding"] = "gzip"
    server = ScriptedServer()
    server.scripts += [stream("warm", END), script]
    try:
        length, megabytes = map(int, run(READER, server.url).stdout.split())
    finally:
        server.close()
    assert length == 144_000_000
    assert megabytes < 120
    (call,) = agentic.load(saved(logs)[-1]).llm_calls
    assert (call.usage.output_tokens, call.finish_reason) == (9, "stop")
    assert "only part of it is recorded" in call.error
