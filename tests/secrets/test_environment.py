"""The secrets in the process's environment are masked wherever they turn up."""

import base64
import random
import string

import pytest

import agentic
from agentic import Runtime, agentic_function
from support import text_in
from support.secrets_corpus import RANDOM


@agentic_function
def echo(value):
    return value


def shown(value):
    echo(value)
    return echo.context.tree().partition("→ ")[2]


@pytest.mark.parametrize("name", ["ACME_API_KEY", "DB_PASSWORD", "GITHUB_TOKEN", "DEEPSEEK_KEY"])
def test_a_variables_value_is_masked_alone_and_in_an_error(name, monkeypatch, logs, collector):
    agentic.configure(endpoint=collector.url)
    monkeypatch.setenv(name, RANDOM)

    @agentic_function
    def call():
        echo(RANDOM)
        raise PermissionError(f"401: {RANDOM!r} is not valid")

    with pytest.raises(PermissionError):
        call()
    assert agentic.flush()
    assert call.context.error == "401: '[redacted]' is not valid"
    assert len(collector.spans) == 2
    assert RANDOM not in text_in(logs) + "".join(str(span.raw) for span in collector.spans)


def test_a_variable_counts_from_when_it_is_set_until_it_is_removed(monkeypatch):
    assert shown(RANDOM) == RANDOM
    monkeypatch.setenv("ACME_API_KEY", RANDOM)
    assert shown(RANDOM) == "[redacted]"
    monkeypatch.delenv("ACME_API_KEY")
    assert shown(RANDOM) == RANDOM


def test_a_variable_that_is_set_during_a_run_is_masked_in_it(monkeypatch, logs):
    @agentic_function
    def main():
        monkeypatch.setenv("ACME_API_KEY", RANDOM)
        echo(RANDOM)

    main()
    assert "[redacted]" in text_in(logs)
    assert RANDOM not in text_in(logs)


def test_a_message_that_an_earlier_run_found_harmless_is_masked_once_the_variable_is_set(monkeypatch):
    ask = agentic_function(lambda: Runtime(lambda blocks, **_: "ok").exec(f"use {RANDOM}"))
    ask()
    monkeypatch.setenv("ACME_API_KEY", RANDOM)
    ask()
    assert ask.context.llm_calls[0].content == [{"type": "text", "text": "use [redacted]"}]


def test_the_password_of_a_url_in_any_variable_is_masked(monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{RANDOM}@db/main")
    assert shown(f"db refused {RANDOM}") == "db refused [redacted]"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DB_PASSWORD", "postgres"),
        ("DB_PASSWORD", "/run/secrets/db"),
        ("API_KEY", "your-api-key-here"),
        ("BUILD_ID", RANDOM),
        ("PWD", f"/tmp/{RANDOM}"),
        ("SSH_KEY", "/home/me/.ssh/id_rsa"),
    ],
)
def test_a_value_that_is_no_credential_or_has_no_secret_name_stays(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert shown(value) == value


@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("OTEL_EXPORTER_OTLP_HEADERS", "api-key={}", RANDOM),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,Authorization=Bearer%20{}", RANDOM),
        ("API_KEYS", "a,{}", RANDOM),
        ("DB_CONN", "Server=a;Password={}", RANDOM),
        ("GOOGLE_CREDENTIALS", '{{"client_secret": "{}"}}', RANDOM),
        ("DB_PASSWORD", "{}", "wkqz htrm vbpa xcvd"),
        ("DB_PASSWORD", "{}", "correct-horse-battery-staple"),
    ],
)
def test_a_passphrase_or_a_secret_that_is_part_of_a_variable_is_masked(name, value, secret, monkeypatch):
    monkeypatch.setenv(name, value.format(secret))
    assert shown(f"401: {secret} refused") == "401: [redacted] refused"


def test_every_generated_password_with_punctuation_is_masked(monkeypatch):
    chance = random.Random(2)
    for _ in range(200):
        password = "".join(chance.choices(string.ascii_letters + string.digits + string.punctuation, k=20))
        monkeypatch.setenv("DB_PASSWORD", password)
        assert shown(f"401: {password} refused") == "401: [redacted] refused"


def test_a_variables_value_is_masked_as_base64(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", RANDOM)
    assert shown(f"got {base64.b64encode(RANDOM.encode()).decode()}") == "got [redacted]="


@pytest.mark.parametrize("settings", [{"redact": False}, {"allow_names": ["ACME_API_KEY"]}], ids=str)
def test_the_settings_apply_to_variables(settings, monkeypatch):
    monkeypatch.setenv("ACME_API_KEY", RANDOM)
    agentic.configure(**settings)
    assert shown(RANDOM) == RANDOM
