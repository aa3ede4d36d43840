"""A text that would take too much work is masked from there on. Ordinary text never is."""

import base64
import hashlib
import json
import random
import string
import subprocess
import sys

import pytest

import agentic
from agentic import agentic_function
from agentic._secrets import Rules, SecretNames, heuristics
from agentic._secrets.work import BASE_STEPS, CHARACTERS_PER_STEP, JUDGE, Work
from support.secrets_corpus import RANDOM

SIZE = 900_000
CAPPED = """
import resource, sys
import agentic

resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
agentic.configure(save="never", max_value_bytes=16 << 20)
read = agentic.agentic_function(lambda: sys.argv[1] * (4_000_000 // len(sys.argv[1])))
read()
read.context.save("run.jsonl")
print(agentic.load("run.jsonl").output[-10:])
"""


def recorded(value):
    agentic.configure(save="never")
    read = agentic_function(lambda: value)
    read()
    read.context.save("run.jsonl")
    return agentic.load("run.jsonl").output


def digest(number):
    return hashlib.sha256(str(number).encode()).hexdigest()[:32]


def request_id(number):
    return "".join(random.Random(number).choices(string.ascii_letters + string.digits, k=16))


@pytest.mark.parametrize("piece", ["token:{", ";password=x", "password a1b2c3d4 ", "mysql -p "])
def test_the_rest_of_a_text_past_the_limit_is_masked_and_its_start_is_read_by_every_rule(piece):
    text = f"start <password>{RANDOM}</password>\n{'plain words ' * 50}{piece * (SIZE // len(piece))} the end"
    masked = recorded(text)
    assert masked.startswith("start <password>[redacted]</password>\nplain words")
    assert masked.endswith("[redacted]")
    assert len(masked) < SIZE // 2


@pytest.mark.parametrize("piece", ["Cookie: a=abcdefgh; ", f'token="a={"abcdefgh " * 25}" '], ids=["header", "list"])
def test_each_word_that_is_judged_counts_towards_the_limit(piece, monkeypatch):
    judged = []
    is_random = heuristics.is_random
    monkeypatch.setattr(heuristics, "is_random", lambda value: judged.append(value) or is_random(value))
    text = piece * (200_000 // len(piece))
    Rules().scan(text, SecretNames((), (), True), Work(len(text)))
    assert 0 < len(judged) * JUDGE < 1.5 * (BASE_STEPS + len(text) / CHARACTERS_PER_STEP)


def test_a_long_log_of_cookies_keeps_all_but_the_cookies():
    lines = [f"GET /{number}\nCookie: theme=dark; session={digest(number)}; lang=en\n" for number in range(400)]
    assert recorded("".join(lines)) == "".join(f"GET /{number}\nCookie: [redacted]\n" for number in range(400))


def test_what_was_checked_before_the_limit_is_kept():
    log = "".join(f"{digest(number)[:10]} fix api key check\n" for number in range(3000))
    masked = recorded(f"{log}<password>{RANDOM}</password>\n{'plain words ' * 50}{'token:{' * 100_000}")
    is_kept = masked.startswith(f"{log}<password>[redacted]</password>\nplain words")
    assert is_kept
    assert masked.endswith("[redacted]")


def test_many_short_texts_share_one_limit():
    masked = recorded([f"{number} {'token:{' * 100}" for number in range(1000)])
    assert masked[0].startswith("0 token:{")
    assert masked[-1] == "[redacted]"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("piece", ["token:{", "password a1b2c3d4 "])
def test_a_text_far_past_the_limit_is_recorded_under_a_cap_on_memory_and_time(piece):
    done = subprocess.run([sys.executable, "-c", CAPPED, piece], capture_output=True, text=True, check=True)
    assert done.stdout == "[redacted]\n"


ORDINARY = {
    "log probabilities": lambda n: json.dumps({"token": " the", "logprob": -n / 7}),
    "keys and values": lambda n: json.dumps({"key": digest(n), "value": n}),
    "usage": lambda n: json.dumps({"id": digest(n), "input_tokens": n, "output_tokens": n, "max_tokens": 9}),
    "logfmt": lambda n: f"2026-01-02 10:00:01 WARN wrong password request_id={digest(n)[:12]} user=u{n}",
    "users": lambda n: json.dumps({"id": digest(n), "email": f"user{n}@example.com", "password": None, "age": n}),
    "sshd": lambda n: f"Jan 1 10:00:00 web sshd[{n}]: Failed password for root from 10.0.0.{n % 250} port {n} ssh2",
    "requests": lambda n: f"2026-01-01T10:00:00Z INFO password changed for ann request_id={digest(n)}",
    "access log": lambda n: f'10.0.0.{n % 250} - - "POST /password/reset HTTP/1.1" 200 512 {request_id(n)}',
    "customers": lambda n: f"WARN invalid API key, customer cus_{request_id(n)}",
    "customers with plain ids": lambda n: f"WARN invalid API key, customer {request_id(n)}",
    "git log": lambda n: f"{digest(n)[:10]} fix api key check",
    "threads": lambda n: f"10:00:{n % 60:02} WARN [{request_id(n)}] invalid password for user u{n}",
    "audit": lambda n: f"{request_id(n)} | ann | password changed | ok",
    "events": lambda n: json.dumps({"event": "password changed", "card": f"ic_{request_id(n)}"}),
    "tests": lambda n: f"tests/test_login.py::test_password_{n} PASSED",
    "code": lambda n: f"def login{n}(user, password):\n    return client.post(url, user=user, password=password)\n",
}


@pytest.mark.slow
@pytest.mark.parametrize("line", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_text_that_is_dense_with_secret_names_stays_whole(line):
    text = "\n".join(map(line, range(40_000)))[:800_000].rpartition("\n")[0]
    is_whole = recorded(text) == text
    assert is_whole


def test_a_long_help_text_in_chinese_stays_whole():
    text = "如果您忘记密码，请点击忘记密码链接。输入新密码并确认密码。\n" * 8000
    is_whole = recorded(text) == text
    assert is_whole


def test_a_long_table_of_passwords_keeps_its_other_columns():
    rows = [f"{number},user{number}@example.com,{digest(number)}" for number in range(15_000)]
    masked = recorded("\n".join(["id,email,password", *rows]))
    assert masked.count("@example.com,[redacted]") == 15_000
    assert masked.endswith("14999,user14999@example.com,[redacted]")


def test_a_long_list_of_accounts_keeps_all_but_their_keys():
    rows = [{"id": number, "email": f"user{number}@example.com", "api_key": digest(number)} for number in range(1000)]
    assert json.loads(recorded(json.dumps(rows))) == [row | {"api_key": "[redacted]"} for row in rows]


@pytest.mark.parametrize("seed", range(3))
def test_a_screenshot_as_base64_stays(seed):
    text = base64.b64encode(random.Random(seed).randbytes(600_000)).decode()
    is_whole = recorded(text) == text
    assert is_whole
