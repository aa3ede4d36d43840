"""What redaction costs: `python benchmarks/redaction.py [loops] [conversation] [spans] [texts] [hostile] [binary]`.

Times are the process's CPU time, and each is the least of a few rounds. It fails if a loop that meets a new token each
turn costs more than 3 times the same loop without, or if a hostile text costs more than its length explains,
or more than 20 times as much as ordinary JSON that every rule reads.
"""

import hashlib
import json
import random
import sys
import tempfile
import time
from unittest import mock

import contestants
import conversation_model
import openai
import sink
from opentelemetry import trace

import agentic
from agentic import Runtime, agentic_function
from agentic._secrets import sieve
from agentic._settings import configuration

MAX_RATIO = 3
MAX_GROWTH = 8  # for 4 times the text; a quadratic pattern gives 16
MAX_AGAINST_JSON = 20
MEGABYTE = 1_000_000
PAGE = "The order was shipped on Monday and should arrive within three days. "
HOSTILE = [
    *("sk-", "sk-a", "xoxb-", "ghp_", "github_pat_", "AKIA", "AIza", "eyJ", "eyJaaaaaaa.", "Bearer ", "Bearer a", "a"),
    *("@://", "://a:", "@ ://a:a/", "://a:b@", "hooks.slack.com/services/", "/api/webhooks/1", "/api/webhooks/1/"),
    *("-----BEGIN ", "-----BEGIN PRIVATE KEY-----", "-----BEGIN PRIVATE KEY-----AAAAAAAAAAAAAAAAA ", "-----END "),
    *(":", "=", " =", "password", "password=", "password: ", 'password="', "password=\\", "password=(", "password={{"),
    *("token=", "token=${", "token='a\\", "?key=", "&sig=a", ";pwd=", "Cookie: a=", "Authorization: ", "a_key=a"),
    *("--password ", "--token a", "--", " -p", "mysql -p ", "curl -u ", "ENV ", "ENV API_KEY ", "password: a"),
    *("token:{", ";password=x", "password ", "key ", "pw", "API key a1 ", "password a1b2c3d4 ", "password x(Y;z!a9 "),
    *("password is aB ", "a1b2c3d4 is password ", "password,a\n", "a,password\n1,aaaaaaaa\n", "password) VALUES ("),
    *("kind: Secret\ndata:\n a: b\n", "kind: Secret data:{", "Secret kind\n---", "a:b@tcp(", "@tcp(", "://a:a"),
    *("sk-aaaaaaaaaaaaaaaaaaaa ", "://aaaaaaaaaaaaaaaaaa@", "password" + "-" * 100 + "a1", "é密password：a1 "),
    *("Cookie: a=abcdefgh; ", "Authorization: x a=abcdefgh ", "密码 ", "пароль a1b2c3d4 ", "a,пароль\n"),
    *("\\", "\\u5bc6", "\\u5bc6\\u7801", "%E5%AF%86%E7%A0%81=a1 ", "a:5432:a:a:a ", "password: «", ". Mi a senha "),
]
# Each piece is new, so that nothing can be answered from memory.
VARIED = [
    *("password={} ", "token={},", "{}_key=a ", "password {} ", "password in {} ", "{} is the password\n", "--{} "),
    *("{}pass ", "password={}(;x ", "Bearer {} ", "{}:", "a://b:{}@c ", "{} key ", "password,a\n{},{}\n"),
    'token="a=' + "abcdefgh " * 25 + '" {} ',
]
# Ordinary lines with a secret name on each.
LOGS = ["{} fix api key check\n", "WARN invalid API key, customer {}\n", "{} | ann | password changed | ok\n"]


def cpu_time(work, rounds=3):
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        agentic.flush(60)
        times.append(time.process_time() - start)
    return min(times)


def token(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:32]


def compare(label, work, rounds=3):
    """`work` takes the name that each token stands under. Under `cursor` it is no secret."""
    plain, masked = (cpu_time(lambda name=name: work(name), rounds) for name in ("cursor", "token"))
    print(f"{label:46} {plain * 1e3:9.1f} ms without {masked * 1e3:9.1f} ms with   {masked / plain:4.1f} times")
    return masked / plain <= MAX_RATIO


@agentic_function
def fetch(name, number):
    """Fetch a page."""
    return {name: token(number), "text": PAGE * 3}


def tool_loop(name, turns):
    agentic_function(lambda: sum(len(fetch(name, turn)) for turn in range(turns)), name="agent")()


def exec_loop(name, turns):
    runtime = Runtime(lambda blocks, **options: "go on")
    think = agentic_function(lambda: runtime.exec("What next?"), name="think")
    agentic_function(lambda: len([(fetch(name, turn), think()) for turn in range(turns)]), name="agent")()


def loops():
    """Loops whose tool returns a new token each turn, with their files saved."""
    return [
        compare(f"{loop.__name__}, {turns} turns", lambda name, loop=loop, turns=turns: loop(name, turns), rounds)
        for loop in (tool_loop, exec_loop)
        for turns, rounds in ((200, 3), (2000, 1))
    ]


def conversation():
    """Requests that `instrument()` records, whose history holds 150 tokens."""

    def talk(name):
        results = [json.dumps({name: token(number), "text": PAGE * 10}) for number in range(150)]
        messages = [{"role": "user", "content": result} for result in results]
        for turn in range(40):
            messages.append({"role": "user", "content": f"turn {turn}"})
            client.post("/chat/completions", body={"model": "any", "messages": messages}, cast_to=object)

    with conversation_model.running() as url, agentic.instrument():
        client = openai.OpenAI(base_url=url, api_key="none")
        # Each run must learn the history's tokens for itself, so the first has no limit.
        compare("40 requests, each a run of its own", talk)
        return [compare("40 requests in one run", agentic_function(talk))]


def spans():
    """Another library's spans, and new roots, below a run that knows 2,000 tokens."""

    @agentic_function
    def agent(name, work):
        fetch_all = agentic_function(lambda: [{name: token(number)} for number in range(2000)])
        fetch_all()
        for _ in range(2000):
            work()

    def other_span():
        trace.get_tracer("other").start_span("chat", attributes={"gen_ai.operation.name": "chat"}).end()

    new_root = agentic_function(lambda: PAGE, root=True)
    with sink.running() as url:
        agentic.configure(save="never", endpoint=url, set_global=True)
        passed = [compare("2,000 spans of another library", lambda name: agent(name, other_span))]
        arrived, _ = sink.take_counts(url)
        if arrived < 2000:
            sys.exit(f"Only {arrived} spans arrived, so the other library's were not measured.")
        return [*passed, compare("2,000 calls with root=True", lambda name: agent(name, new_root))]


def texts():
    """The snapshot of 100 kB of new text, beside `json.dumps` of it."""
    for workload in (contestants.large, contestants.tool_output):
        values = [{"messages": call.args[0]} for call in workload(lambda function: function)[0]]
        ours = cpu_time(
            lambda values=values: [configuration.settings.new_snapshotter().arguments(v) for v in values], 1
        )
        dumps = cpu_time(lambda values=values: [json.dumps(value) for value in values], 1)
        print(
            f"{workload.__name__:46} {ours / len(values) * 1e6:9.0f} µs, json.dumps {dumps / len(values) * 1e6:.0f} µs"
        )
    return []


def hostile():
    """Texts that repeat the start of each pattern, at 20 kB and at 80 kB."""
    results = []
    for piece in HOSTILE:
        small, large = (min(scan_time(piece, size + extra) for extra in (0, 50, 100)) for size in (20_000, 80_000))
        results.append((large / small, large, piece))
    growth, _, piece = max(results)
    print(f"steepest: {piece!r} takes {growth:.1f} times as long for 4 times the text")
    _, seconds, piece = max(results, key=lambda result: result[1])
    print(f"slowest: {piece!r} takes {seconds / 80_000 * 1e6:.1f} µs a character")
    return [growth <= MAX_GROWTH, megabytes()]


def megabytes():
    """A megabyte of each hostile text, beside a megabyte of ordinary JSON."""
    rows = (
        {"id": token(number), "customer": f"user{number}@example.com", "total": number * 1.5, "note": PAGE}
        for number in range(8000)
    )
    text = json.dumps(list(rows))
    print(f"a megabyte of ordinary JSON takes {megabyte_time(text[1:]) * 1e3:.0f} ms")
    with mock.patch.object(sieve, "has_clue", return_value=True):
        ordinary = megabyte_time(text)
    times = {piece: megabyte_time(piece * (MEGABYTE // len(piece) + 1)) for piece in HOSTILE}
    for piece in VARIED + LOGS:
        times[piece] = megabyte_time("".join(piece.replace("{}", token(number)[:12]) for number in range(80_000)))
    print(f"with every rule reading it, {ordinary * 1e3:.0f} ms")
    for piece in sorted(times, key=times.get, reverse=True)[:8]:
        print(f"  of {piece[:40]!r:44} {times[piece] * 1e3:5.0f} ms {times[piece] / ordinary:5.1f} times")
    for piece in LOGS:
        print(f"  of the log {piece!r:44} {times[piece] * 1e3:5.0f} ms {times[piece] / ordinary:5.1f} times")
    return max(times.values()) <= MAX_AGAINST_JSON * ordinary


def megabyte_time(text):
    """Each round has a text of another length, which the rules can't remember."""
    lengths = iter(range(MEGABYTE, 0, -1))
    return cpu_time(lambda: configuration.settings.new_snapshotter().value(text[: next(lengths)]))


def binary():
    """A tool that returns 2 MB of random bytes, as a screenshot is."""
    images = [random.Random(seed).randbytes(2 * MEGABYTE) for seed in range(3)]
    screenshot = agentic_function(lambda: images.pop(), name="screenshot", kind="tool")
    seconds = cpu_time(agentic_function(lambda: len(screenshot()), name="agent"))
    print(f"2 MB of binary data takes {seconds * 1e3:.0f} ms")
    return []


def scan_time(piece, size):
    text = piece * (size // len(piece))
    start = time.process_time()
    configuration.settings.new_snapshotter().value(text)
    return time.process_time() - start


def main(parts):
    passed = []
    for part in (loops, conversation, spans, texts, hostile, binary):
        if not parts or part.__name__ in parts:
            with tempfile.TemporaryDirectory() as folder:
                agentic.configure(reset=True, log_dir=folder)
                passed += part()
                agentic.flush(60)
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
