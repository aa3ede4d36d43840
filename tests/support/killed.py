"""Kills durable agents at random points, and recovers each until it ends: `python killed.py KILLS SEED`.

The agent is a tool loop on the openai SDK with concurrent tools: by turns on threads, and on asyncio with streams.
It, its tools and the model server each note what they do in a ledger, which is then checked.
"""

import asyncio
import itertools
import json
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai

import agentic
from agentic import agentic_function

TURNS, TOOLS_A_TURN = 3, 3
ENDED, IN_DOUBT = 0, 3
# Most steps are in these, and a kill at any one of theirs is the same as at the next.
WITHOUT_EFFECT = ("agentic._snapshot", "agentic._render", "agentic._llm.apis", "agentic._replay.alike")


def note(*words, folder="."):
    descriptor = os.open(Path(folder, "ledger"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps(words).encode() + b"\n")
    os.close(descriptor)


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        note("paid", turn, folder=self.headers["folder"])
        results = sorted(json.loads(each["content"])["cents"] for each in request["messages"] if each["role"] == "tool")
        message = {"role": "assistant", "content": f"Paid {results}"}
        if turn < TURNS:
            functions = [{"name": "pay", "arguments": f'{{"invoice": {turn * 10 + n}}}'} for n in range(TOOLS_A_TURN)]
            calls = [
                {"index": n, "id": uuid.uuid4().hex, "type": "function", "function": each}
                for n, each in enumerate(functions)
            ]
            message = {"role": "assistant", "tool_calls": calls}
        choice = {
            "index": 0,
            "message": message,
            "delta": message,
            "finish_reason": "tool_calls" if turn < TURNS else "stop",
        }
        kind = "chat.completion.chunk" if request.get("stream") else "chat.completion"
        body = json.dumps({"id": "chat", "object": kind, "model": "m", "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.get("stream") else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode())

    def log_message(self, *args):
        pass


@dataclass
class Receipt:
    invoice: int
    cents: int
    id: str


@agentic_function(kind="tool")
def pay(invoice, api_key) -> Receipt:
    note("effect", invoice)
    time.sleep(random.random() / 100)
    return Receipt(invoice, invoice * 100, uuid.uuid4().hex)


@agentic_function(kind="tool", name="pay")
async def async_pay(invoice, api_key) -> Receipt:
    note("effect", invoice)
    await asyncio.sleep(random.random() / 100)
    return Receipt(invoice, invoice * 100, uuid.uuid4().hex)


def arguments(call):
    return {**json.loads(call.function.arguments), "api_key": "k3y-0f-the-b4nk"}


def result_message(receipt):
    note("has result", receipt.invoice)
    return {"role": "tool", "tool_call_id": str(receipt.invoice), "content": json.dumps(vars(receipt))}


@agentic_function(kind="agent", name="agent")
def on_threads(client):
    messages = [{"role": "user", "content": "Pay the invoices."}]
    for turn in range(TURNS + 1):
        reply = client.chat.completions.create(model="m", messages=messages).choices[0].message
        note("has reply", turn)
        if not reply.tool_calls:
            break
        messages.append(reply.to_dict())
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit(agentic.bind(pay), **arguments(call)) for call in reply.tool_calls]
            done = [result_message(future.result()) for future in as_completed(futures)]
        messages += sorted(done, key=str)  # of two threads that end together, either may be first, as when bare
    return reply.content


@agentic_function(kind="agent", name="agent")
async def on_asyncio(client):
    messages = [{"role": "user", "content": "Pay the invoices."}]
    for turn in range(TURNS + 1):
        async with client.chat.completions.stream(model="m", messages=messages) as stream:
            async for event in stream:
                if event.type == "chunk" and any(choice.finish_reason for choice in event.chunk.choices):
                    note("has reply", turn)  # before the stream is over
            reply = (await stream.get_final_completion()).choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply.to_dict())
        tasks = [asyncio.create_task(async_pay(**arguments(call))) for call in reply.tool_calls]
        for finished in asyncio.as_completed(tasks):  # the next request has them in this order
            messages.append(result_message(await finished))
    return reply.content


def work(url, is_async, rerun, count_step):
    """What a supervisor starts, always with the first run's path."""
    agentic.configure(durable=True, log_dir="logs")
    agentic.instrument()
    options = {"base_url": url, "api_key": "key", "default_headers": {"folder": os.getcwd()}}
    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)

    def main():
        threading.setprofile(count_step)
        sys.setprofile(count_step)
        return asyncio.run(on_asyncio(client)) if is_async else on_threads(client)

    if not (runs := sorted(Path("logs").glob("*.jsonl"))):
        return main()
    with agentic.recover(runs[0], rerun=rerun):
        return main()


def in_process(url, is_async, rerun=(), kill_at=None):
    """Its exit code. It kills itself at the given step of our code or the tracer's, inside a write as well."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    steps = itertools.count()

    def count_step(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        is_counted = module.startswith(("agentic", "__main__")) and not module.startswith(WITHOUT_EFFECT)
        if is_counted and next(steps) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        random.seed()
        note("start", rerun)
        result = work(url, is_async, rerun, count_step)
        note("result", result, next(steps))
        os._exit(ENDED)
    except agentic.RecoveryError as error:
        note("doubt", str(error))
        os._exit(IN_DOUBT)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def ledger():
    return [json.loads(line) for line in Path("ledger").read_text().splitlines()]


def check(entries, expected):
    had, done, rerun = set(), set(), []
    for what, subject, *_ in entries:
        if what == "start":
            rerun = subject
        elif what.startswith("has"):
            had.add((what, subject))
        elif what == "paid":
            assert ("has reply", subject) not in had, f"turn {subject} was paid for again"
        elif what == "effect":
            assert ("has result", subject) not in had, f"invoice {subject} was paid again after it had finished"
            assert subject not in done or "pay" in rerun, f"invoice {subject} was paid again, unasked"
            done.add(subject)
        elif what == "doubt":
            assert re.match(r"agent/pay_\d+ is in doubt: it had started and not ended", subject), subject
    assert len(done) == TURNS * TOOLS_A_TURN
    assert entries[-1][:2] == ["result", expected]


def warm_up(url):
    """Import and compile what a run needs before the forks, so that kills land in its work. It starts no thread."""
    with agentic.testing.capture(), agentic.instrument(), tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        options = {"base_url": url, "api_key": "key", "default_headers": {"folder": folder}}
        on_threads(openai.OpenAI(**options))
        asyncio.run(on_asyncio(openai.AsyncOpenAI(**options)))
    assert agentic.recover


def main(kills, seed):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    server.handle_error = lambda *args: None
    if not (serving := os.fork()):
        server.serve_forever()
    url, chance, counts, unbroken = f"http://127.0.0.1:{server.server_port}", random.Random(seed), Counter(), {}
    warm_up(url)
    try:
        while counts["kills"] < kills:
            is_async, code = counts["agents"] % 2, None
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                if is_async not in unbroken:
                    assert in_process(url, is_async) == ENDED
                    unbroken[is_async] = ledger()[-1][1:]
                    continue
                expected, steps = unbroken[is_async]
                last_kill = min(counts["kills"] + chance.randint(1, 4), kills)
                while code != ENDED:
                    kill_at = chance.randrange(steps) if counts["kills"] < last_kill else None
                    code = in_process(url, is_async, ["pay"] if code == IN_DOUBT else [], kill_at)
                    assert code in (ENDED, IN_DOUBT, -signal.SIGKILL), ledger()
                    counts[{ENDED: "agents", IN_DOUBT: "stops in doubt"}.get(code, "kills")] += 1
                try:
                    check(ledger(), expected)
                except AssertionError:
                    print(*ledger(), sep="\n", file=sys.stderr)
                    raise
    finally:
        os.kill(serving, signal.SIGKILL)
    print(json.dumps(counts))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
