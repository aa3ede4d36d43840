import dataclasses
import json
import logging
import types
from contextlib import suppress
from urllib.parse import quote

import pydantic
import pytest

import agentic
from agentic import Runtime, agentic_function
from support import saved, text_in, wait_for

MARKER = "Zq7mArKeR9xPlAnTeD4u"


@dataclasses.dataclass
class Config:
    host: str
    api_key: str


class Settings(pydantic.BaseModel):
    signing: pydantic.SecretStr


class Opaque:
    def __repr__(self):
        return f"Opaque({MARKER})"


@agentic_function
def echo(value):
    return value


PLANTED = {
    "name": {"outer": [{"apiKey": MARKER}]},
    "config object": Config("h", MARKER),
    "namespace": types.SimpleNamespace(client_secret=MARKER),
    "SecretStr": Settings(signing=MARKER),
    "header pair": [(b"authorization", f"Bearer {MARKER}".encode())],
    "container": {"credentials": {"anything": [MARKER]}},
    "used before named": [f"see {MARKER}", {MARKER: 1}, {"password": MARKER}],
    "escaped": [{"password": f"{MARKER}/'\"\\ é"}, repr(f"{MARKER}/'\"\\ é"), quote(f"{MARKER}/'\"\\ é", "")],
    "provider key": f"use sk-proj-{MARKER}abcdef now",
    "github": f"ghp_{MARKER}0123456789abcdef",
    "bearer": f"sent Bearer {MARKER}",
    "jwt": f"eyJhbGciOiJIUzI1NiJ9.eyJ{MARKER}.c2ln",
    "private key": f"-----BEGIN RSA PRIVATE KEY-----\nMII{MARKER}\n-----END RSA PRIVATE KEY-----",
    "url": f"postgres://app:p@{MARKER}@db/main",
    "query": f"https://x.example/?access_token={MARKER}&page=2",
    "json text": f'{{"user": "a", "password": "two words {MARKER}"}}',
    "env file": f"HOST=x\nOPENAI_API_KEY={MARKER}\n",
    "header text": f"Authorization: Basic {MARKER}",
    "behind an escape": json.dumps({"out": f"key:\nsk-proj-{MARKER}\ntoken={MARKER[::-1]}{MARKER}\nok"}),
    "ini file": f"aws_secret_access_key  = {MARKER}",
    "source code": f"api_key: str = '{MARKER}a'\nos.environ['API_KEY'] = '{MARKER}b'\npassword=({MARKER[:3]})",
    "command line": f"mysql --password {MARKER} db",
    "name and value": [{"name": "STRIPE_KEY", "value": MARKER}, {"private_key_pem": MARKER + "x"}],
    "unknown object": Opaque(),
    "across a cut": [{"password": MARKER}, MARKER * 200_000],
}


@pytest.mark.parametrize("planted", PLANTED.values(), ids=PLANTED)
def test_a_planted_marker_is_found_nowhere(planted, logs, collector, caplog):
    caplog.set_level(logging.DEBUG, "agentic")
    agentic.configure(endpoint=collector.url)
    seen = []
    runtime = Runtime(lambda blocks, **options: seen.append(blocks[0]["text"]) or "ok")
    quoted = planted if isinstance(planted, str) else "" if isinstance(planted, Opaque) else MARKER
    if planted is PLANTED["escaped"]:
        quoted = planted[1]

    @agentic_function(render="detail")
    def fail():
        try:
            raise KeyError(f"refused {quoted}")
        except KeyError as error:
            raise RuntimeError(f"because of {error}") from error

    @agentic_function
    def main(value):
        echo(value)
        with suppress(RuntimeError):
            fail()
        agentic_function(lambda: runtime.exec(f"about {quoted}"))()
        if planted is PLANTED["name"]:
            seen.append(wait_for(lambda: saved(logs))[0].read_text())  # the journal

    main(planted)
    assert agentic.flush()
    root = main.context
    seen += [root.tree(), root.traceback(), root.children[-1].summarize(level="detail"), caplog.text]
    seen += [repr(node) + repr(node.llm_calls) + node.error for node in root.walk()]
    seen += [text_in(logs)] + [str(span.raw) for span in collector.spans]
    assert len(collector.spans) == 5
    assert not [text[:300] for text in seen if MARKER[:9] in text or MARKER[-9:] in text]


def test_a_secret_is_masked_in_the_files_even_before_it_was_named_and_only_in_its_own_run(logs):
    login = agentic_function(lambda password: "ok")
    agentic_function(lambda: login(echo(MARKER)))()
    assert MARKER not in text_in(logs)
    echo(MARKER)
    assert MARKER in echo.context.tree()


def test_a_long_conversation_that_was_harmless_is_checked_again_as_it_grows_and_as_secrets_become_known():
    messages = [f"turn {n} about {MARKER} " + "word " * 200 for n in range(10)]
    chat = agentic_function(lambda messages, password=None: None)
    for new, password, hidden in (([], None, False), ([], MARKER, True), ([f"password={MARKER}"], None, True)):
        chat(messages + new, password)
        assert (MARKER not in chat.context.summarize()) == hidden


def test_many_secrets_are_all_remembered():
    keys = [f"value-{n:04}" for n in range(1000)]
    many = agentic_function(lambda secrets: f"{secrets[0]} {secrets[-1]} value-x")
    many(keys)
    assert many.context.tree().endswith("[redacted] [redacted] value-x")


def test_a_secret_that_is_an_ordinary_word_does_not_damage_the_record(logs):
    agentic_function(lambda password, status: "success")("password", "success")
    agentic_function(lambda password: Runtime(lambda blocks, **options: "").exec("x"))("success")
    first, second = (agentic.load(path) for path in saved(logs))
    assert first.params == {"password": "[redacted]", "status": "success"} and second.status == "success"


def test_the_model_gets_what_was_passed_untouched():
    runtime = Runtime(lambda blocks, **options: blocks[-1]["text"])
    ask = agentic_function(lambda password: runtime.exec(password))
    assert ask(MARKER) == MARKER == ask.context.raw_reply
    assert ask.context.llm_calls[0].content == [{"type": "text", "text": "[redacted]"}]


HARMLESS_NAMES = """max_tokens author tokenizer token_count input_tokens maxTokens next_page_token eos_token key
    keys sort_key primary_key cache_key keyword monkey authority authors passenger compass
    secretary password_length secret_name token_type session_id public_key pass_rate bypass
    auth.py tokens""".split()
HARMLESS_TEXTS = [
    "Enter your password: it must be long.",
    "The bearer of bad news, and Bearer authentication in general",
    "task-1234567890abcdefghij and risk-assessment-framework-v2, sk-learn",
    "def login(password: str, token=None): token = reply.token; send(token=token, api_key=get_key())",
    "https://example.com:8080/a@b and mail@example.com, ssh://git@example.com/x",
    "max_tokens=1024, tokens: 5000, Unexpected token: identifier",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, 123e4567-e89b-12d3-a456-426614174000",
    "-----BEGIN PUBLIC KEY-----\nMIIB\n-----END PUBLIC KEY-----",
    "http://localhost:8080?email=a@b.com, f(password=None, token=tok). The secret: patience",
    "ASIAN markets, hf_hub_download, npm_config_cache",
]


def test_harmless_names_and_texts_stay(logs):
    value = {"names": dict.fromkeys(HARMLESS_NAMES, "visible"), "texts": HARMLESS_TEXTS, "api_key": None}
    echo(value)
    assert agentic.load(*saved(logs)).output == value


def test_words_that_only_describe_a_secret_are_not_masked_elsewhere():
    given = [{"password": {"type": "string"}}, {"token": " because", "logprob": -1}, {"PWD": "/home/me"}]
    reply = agentic_function(lambda given: "a string because /home/me")
    reply(given)
    assert reply.context.tree().endswith("a string because /home/me")


def test_a_key_on_self_is_masked_in_the_methods_error():
    class Client:
        @agentic_function
        def get(self):
            raise ValueError(f"bad key {self.api_key}")

    (client := Client()).api_key = MARKER
    with suppress(ValueError):
        client.get()
    assert client.get.context.error == "bad key [redacted]"


def test_a_secret_is_masked_in_calls_that_had_left_memory_when_it_was_named(logs):
    agentic.configure(max_nodes=10)
    agentic_function(lambda: len([echo(MARKER), *map(echo, range(50)), echo({"password": MARKER})]))()
    assert MARKER not in saved(logs)[0].read_text() and agentic.load(*saved(logs)).children[0].output == "[redacted]"


def test_rules_can_be_added_and_switched_off():
    def shown(value, **settings):
        agentic.configure(reset=True, save="never", **settings)
        echo(value)
        return echo.context.tree().partition("→ ")[2]

    assert shown({"userSsn": "1", "x": "a 123-45"}, redact_names=["ssn"], redact_patterns=[r"\d{3}-\d\d"]) == (
        '{"userSsn":"[redacted]","x":"a [redacted]"}'
    )
    assert shown(["a", "PIN1"], redact_patterns=[r"(?<!\S)PIN\d"]) == '["a","[redacted]"]'
    assert shown({"token": "the"}, allow_names=["token"]) == '{"token":"the"}'
    assert shown({"password": "a://b:c@d"}, redact=False) == '{"password":"a://b:c@d"}'
    vault = agentic_function(lambda pin, other: MARKER, redact=["pin", "return"])
    vault(1234, {"pin": 5678})
    assert not {"1234", "5678", MARKER} & set(vault.context.summarize().replace('"', " ").replace("=", " ").split())
    assert vault.context.tree().endswith("[redacted]")


@pytest.mark.parametrize(
    ("settings", "options", "in_files"),
    [({"capture": "files"}, {}, True), ({"capture": "none"}, {}, False), ({}, {"capture": False}, False)],
)
def test_capture_keeps_values_out_but_not_from_the_model(settings, options, in_files, logs, collector):
    agentic.configure(endpoint=collector.url, **settings)
    prompts = []
    runtime = Runtime(lambda blocks, **_: prompts.append(blocks[0]["text"]) or blocks[-1]["text"])

    @agentic_function(**options)
    def private(value):
        raise ValueError(runtime.exec(value))

    @agentic_function
    def main():
        with suppress(ValueError):
            private(MARKER)
        agentic_function(lambda: runtime.exec("next"))()

    main()
    assert agentic.flush() and MARKER in prompts[-1]
    assert not any(MARKER in str(span.raw) for span in collector.spans)
    assert [MARKER in path.read_text() for path in logs.glob("2*")] == [in_files] * 2
    assert agentic.load(*saved(logs)).children[0].error_type == "ValueError"


def test_the_standard_variable_keeps_content_out_of_spans(monkeypatch, agentic_capture):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "NO_CONTENT")
    agentic.configure()
    echo(1)
    assert not {"input.value", "output.value"} & set(agentic_capture.spans[0].attributes)
