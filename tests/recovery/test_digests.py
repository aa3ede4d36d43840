"""The digests of secrets: they tell calls apart while a run may be recovered, and are useless afterwards."""

from dataclasses import dataclass, field

import pytest

import agentic
from agentic import RecoveryError, agentic_function, recover
from support import command, lines, saved
from support.effects import EFFECTS, effect, kill

CANARY = "hunter-22"


@agentic_function(kind="tool")
def log_in(password):
    return effect("log in")


@agentic_function(kind="tool")
def send(thing):
    return effect("send")


class Shop:
    def __init__(self, password):
        self.password = password

    @agentic_function(kind="tool")
    def sell(self):
        return effect("sell")


@dataclass
class Vault:
    word: str = field(repr=False)

    @agentic_function(kind="tool")
    def open(self):
        return effect("open")


class Note:
    def __init__(self, text):
        self.text = text

    @agentic_function(kind="tool")
    def post(self):
        return effect("post")


USES = {
    "argument": log_in,
    "attribute": lambda secret: Shop(secret).sell(),
    "attribute of an argument": lambda secret: send([Shop(secret)]),
    "hidden field": lambda secret: Vault(secret).open(),
    "bytes": lambda secret: send(f'{{"password": "{secret}"}}'.encode()),
    "argument named later": lambda secret: (send(secret), log_in(secret)),
    "long attribute named later": lambda secret: (Note(f"{'word ' * 400}{secret}").post(), log_in(secret)),
    "attribute named later": lambda secret: (Note(secret).post(), log_in(secret)),
}


def digests(path):
    return [line["digests"] for line in lines(path)]


def keys(logs):
    return list(logs.glob("recovery/*key"))


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_run_that_has_succeeded_lets_nobody_test_a_guess(logs, use):
    """Two runs with one password must have no more in common than two with different ones."""
    for secret in (CANARY, CANARY, "letmein-9"):
        agentic_function(lambda: use(secret), name="main")()  # noqa: B023
    first, same, other = ([*(each.items() for each in digests(path))] for path in saved(logs))

    def shared(one, another):
        return [a & b for a, b in zip(one, another, strict=True)]

    assert shared(first, same) == shared(first, other)
    assert keys(logs) == []


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_killed_run_tells_secrets_apart_until_it_has_been_recovered(killed, logs, impatient, use):
    def main_with(secret):
        return agentic_function(lambda: (use(secret), kill()), name="main")

    path = killed(main_with(CANARY))
    count = len(EFFECTS)
    with pytest.raises(RecoveryError, match="other values"), recover(path):
        main_with("letmein-9")()
    assert keys(logs)
    with recover(path):
        main_with(CANARY)()
    assert (len(EFFECTS), keys(logs)) == (count, [])


def test_a_run_that_has_succeeded_gives_its_result_again_but_runs_nothing_new(record):
    path = record(agentic_function(lambda: log_in(CANARY), name="main"))
    with recover(path):
        assert agentic_function(lambda: log_in(CANARY), name="main")() == "receipt 1"
    with pytest.raises(RecoveryError, match="has succeeded"), recover(path):
        agentic_function(lambda: [log_in("letmein-9"), log_in(CANARY)], name="main")()
    assert EFFECTS == ["log in"]


def test_without_its_key_a_killed_run_proves_nothing_of_a_secret(killed, logs):
    main = agentic_function(lambda: (log_in(CANARY), kill()))
    path = killed(main)
    keys(logs)[0].unlink()
    with pytest.raises(RecoveryError, match="no digest shows"), recover(path):
        main()


def test_a_shared_key_is_never_written(killed, logs, monkeypatch):
    monkeypatch.setenv("AGENTIC_DIGEST_KEY", "known to all workers")
    main = agentic_function(lambda: (log_in(CANARY), kill())[0])
    path = killed(main)
    assert keys(logs) == []
    with recover(path):
        assert main() == "receipt 1"


def test_no_report_or_span_has_a_digest(record, collector):
    agentic.configure(endpoint=collector.url)
    path = record(agentic_function(lambda: (log_in(CANARY), 1 / 0)))
    sealed = digests(path)[1]["password"].removeprefix("sealed:")
    command("report", path, "-o", "report.html")
    with open("report.html", encoding="utf-8") as report:
        assert sealed not in report.read() + command("show", path).stdout
    assert collector.spans
    assert not any(sealed.encode() in span.raw.SerializeToString() for span in collector.spans)


def test_the_attributes_of_an_owner_are_compared_but_not_saved(record):
    assert "a private remark" not in record(agentic_function(lambda: Note("a private remark").post())).read_text()
