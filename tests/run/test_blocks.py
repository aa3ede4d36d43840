"""`replay()`, `fork()` and `recover()` in Python, on a run that `agentic run` has saved."""

import asyncio
import runpy
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentic
from agentic.testing import ReplayError, fork, replay
from support import saved
from support.launching import PYTHON, launch, payments, write

PROGRAM = """
import httpx

def ask(question):
    body = {"model": "m", "messages": [{"role": "user", "content": question}]}
    return httpx.post(os.environ["MODEL"], json=body).json()["choices"][0]["message"]["content"]

@agentic_function
def settle(invoice):
    return ask(f"Pay {invoice}?"), pay(invoice)

def main(greeting="Hello?"):
    return ask(greeting), settle(1), settle(2)

if __name__ == "__main__":
    main()
"""
RESULT = ("Hello there", ("Hello there", "paid 1"), ("Hello there", "paid 2"))


@pytest.fixture
def app(logs, server, monkeypatch):
    monkeypatch.setenv("MODEL", f"{server.url}/v1/chat/completions")
    write(PROGRAM)
    return runpy.run_path("app.py")


@pytest.fixture
def file(app, logs):
    launch(PYTHON, "app.py", "--password", "q7Xw2Lp9Zr4Tn8Vb")
    return saved(logs)[0]


def test_a_replay_takes_the_place_of_the_process(app, file, server):
    async def in_task():
        return app["main"]()

    with replay(file):
        assert app["main"]() == RESULT
    with replay(file), ThreadPoolExecutor() as pool:
        assert pool.submit(app["main"]).result() == RESULT
    with replay(file):
        assert asyncio.run(in_task()) == RESULT
    assert app["settle"].context.path == "app.py/settle_1"
    with pytest.raises(ReplayError, match="the request differs"), replay(file):
        app["main"]("Good day?")
    assert agentic.current() is None
    assert (payments(), len(server.requests)) == (["1", "2"], 3)


def test_a_fork_pays_only_for_what_has_changed(app, file, server):
    with fork(file) as same:
        assert app["main"]() == RESULT
    with fork(file) as changed:
        app["main"]("Good day?")
    assert same.divergences == []
    assert list(map(str, changed.divergences)) == ["app.py, model call 1: new request"]
    assert [(run.name, run.status) for run in changed.runs] == [("app.py", "success")]
    assert (payments(), len(server.requests)) == (["1", "2"], 4)


def test_the_blocks_do_the_same_in_a_program_that_is_itself_traced(app, file, server):
    write(
        f"""
        import app
        from agentic.testing import fork, replay
        with replay({str(file)!r}):
            app.main()
        with fork({str(file)!r}) as forked:
            app.main()
        print(forked.divergences, [run.name for run in forked.runs])
    """,
        "check.py",
    )
    assert launch(PYTHON, "check.py").stdout == "[] ['app.py']\n"
    assert (payments(), len(server.requests)) == (["1", "2"], 3)


def test_a_fork_of_a_program_names_a_tool_whose_model_calls_it_did_not_try(app, logs):
    write("import app; agentic_function(app.settle.__wrapped__, kind='tool')(1)", "outer.py")
    launch(PYTHON, "outer.py")
    [file] = saved(logs)
    assert "inside settle weren't tried" in launch("--fork", file, PYTHON, "outer.py").stderr
    entered = launch("--fork", file, "--live", "settle", PYTHON, "outer.py").stderr
    assert ("made the same calls" in entered, "weren't tried" in entered, payments()) == (True, False, ["1"])


def test_a_recovery_names_the_command_and_runs_nothing(app, logs):
    launch(PYTHON, "app.py", code=-9, KILL_AT="2")
    with pytest.raises(agentic.RecoveryError, match="agentic run --recover"), agentic.recover(saved(logs)[0]):
        app["main"]()
    assert payments() == ["1", "2"]
