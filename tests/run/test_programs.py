"""`agentic run` on scripts: one run a process, and the program's own arguments, output, exit code and signals."""

import os
import pty
import re
import signal
import subprocess
import venv
from pathlib import Path

import pytest

import agentic
from support import finish, lines, saved, text_in
from support.cli import in_process
from support.launching import PYTHON, launch, payments, roots, start, trees, write

pytestmark = pytest.mark.slow


def test_a_program_with_no_line_of_ours_is_one_run_and_one_trace(logs, server, collector):
    source = """
    import os, sys, httpx
    os.mkdir("elsewhere")
    os.chdir("elsewhere")
    for word in sys.stdin.read().split():
        body = {"model": "m", "messages": [{"role": "user", "content": word}]}
        print(httpx.post(os.environ["MODEL"], json=body).json()["choices"][0]["message"]["content"])
    print(os.getpid(), __name__, sys.argv, file=sys.stderr)
    """
    write(source, prelude="")
    Path("words").write_text("a b")
    arguments = ["--split", "--api-key", "hunter2hunter2", "two words"]
    with open("words") as words:
        model = f"{server.url}/v1/chat/completions"
        process = start("--endpoint", collector.url, "--", PYTHON, "app.py", *arguments, stdin=words, MODEL=model)
    done = finish(process)

    [file] = saved(logs)
    [root] = lines(file)
    short = root["trace_id"][:8]
    assert done.stdout == "Hello there\nHello there\n"
    assert done.stderr.splitlines() == [
        f"{process.pid} __main__ {['app.py', *arguments]}",
        f"agentic: the run is in agentic/logs/{file.name}",
        f"agentic: open it with `agentic show {short}` or `agentic ui {short}`",
    ]
    assert (root["name"], root["status"], len(root["llm_calls"])) == ("app.py", "success", 2)
    assert root["params"] == {"arguments": ["--split", "--api-key", "[redacted]", "two words"]}
    assert "hunter2" not in text_in(logs)
    assert collector.names() == ["app.py", "chat m", "chat m"]
    assert len({span.trace_id for span in collector.spans}) == 1


def test_a_process_that_traces_nothing_saves_and_sends_nothing(collector):
    done = launch("--endpoint", collector.url, PYTHON, "-c", "import sys; sys.exit(5)", code=5)
    assert done.stderr == "agentic: nothing was traced, so no run was saved\n"
    assert (os.listdir(), collector.requests) == ([], [])


def test_threads_pools_tasks_and_exit_handlers_are_in_the_run(logs, collector):
    write("""
    import _thread, asyncio, atexit, threading
    from concurrent.futures import ThreadPoolExecutor

    def after_main():
        threading.main_thread().join()
        pay("late thread")

    async def task():
        pay("task")

    atexit.register(pay, "exit handler")
    done = threading.Event()
    _thread.start_new_thread(lambda: (pay("raw thread"), done.set()), ())
    done.wait()
    ThreadPoolExecutor().submit(pay, "pool").result()
    asyncio.run(task())
    threading.Thread(target=after_main).start()
    """)
    launch(PYTHON, "-m", "app", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert trees(logs) == [["app", *(f"app/pay_{number}" for number in range(5))]]
    assert collector.names() == ["app", *["execute_tool pay"] * 5]


ENDINGS = {
    "sys.exit(0)": (0, "success", ""),
    "sys.exit(3)": (3, "error", "SystemExit"),
    "try: sys.exit(3)\nexcept SystemExit: pass": (0, "success", ""),
    "raise SystemExit(6)": (6, "error", "SystemExit"),
    "raise SystemExit(0)": (0, "success", ""),
    "try: exit(3)\nexcept SystemExit as error: error.code += 1; assert error.code == 4": (0, "success", ""),
    "os._exit(4)": (4, "error", "SystemExit"),
    "os.kill(os.getpid(), 2); __import__('time').sleep(30)": (-signal.SIGINT, "cancelled", "KeyboardInterrupt"),
    "os.kill(os.getpid(), 15)": (-signal.SIGTERM, "running", ""),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_exit_code_is_the_programs_own_and_gives_the_status(ending, logs):
    code, status, error_type = ENDINGS[ending]
    write(f"pay(1)\n{ending}")
    launch(PYTHON, "app.py", code=code)
    root = agentic.load(saved(logs)[0])
    assert (root.status, root.error_type, len(root.children)) == (status, error_type, 1)


def test_an_uncaught_exception_fails_the_run_and_is_printed_as_without_us(logs):
    write("pay(1)\ndef divide(): 1 / 0\ndivide()")
    plain = subprocess.run(
        [PYTHON, "app.py"], capture_output=True, text=True, env={**os.environ, "AGENTIC_SAVE": "never"}
    )
    done = launch(PYTHON, "app.py", code=1, AGENTIC_SAVE="errors")
    assert re.sub(r"(?m)^agentic: .*\n", "", done.stderr) == plain.stderr
    [root] = roots(logs)
    assert root["error_type"] == "ZeroDivisionError"
    assert "in divide" in root["stacktrace"]


def test_a_program_that_uses_agentic_keeps_its_settings_prompts_and_blocks():
    write("""
    import agentic.testing

    agentic.configure(log_dir="own logs")
    agentic.instrument()
    model = agentic.Runtime(call=lambda content, **options: print(content) or "yes")

    @agentic_function(summarize={"exclude": ["main/pay_1"]})
    def decide():
        return model.exec("Go on?")

    @agentic_function
    def main():
        pay(1), pay(2)
        return decide()

    print(agentic.current())
    pay(0)
    main()
    print(main.context.output, model.exec("Alone"))
    with agentic.testing.capture() as got:
        main()
    got.runs[0].save("captured.jsonl")
    with agentic.testing.replay("captured.jsonl"):
        main()
    """)
    plain = subprocess.run([PYTHON, "app.py"], capture_output=True, text=True, check=True)
    os.rename("own logs", "earlier")
    done = launch(PYTHON, "app.py")
    assert re.sub(r"\d+ms", "", done.stdout) == re.sub(r"\d+ms", "", plain.stdout)
    assert [tree[:3] for tree in trees("own logs")] == [
        ["app.py", "app.py/pay_0", "app.py/main_0"],
        ["main", "main/pay_0", "main/pay_1"],
    ]
    assert done.stderr.splitlines() == [
        "agentic: 2 runs are in own logs",
        "agentic: list them with `agentic ls --dir 'own logs'` or `agentic ui --dir 'own logs'`",
    ]


def test_the_programs_own_provider_gets_the_root_before_it_shuts_down(logs):
    write("""
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + "\\n")))
    trace.set_tracer_provider(provider)
    pay(1)
    sys.exit(3)
    """)
    assert launch(PYTHON, "app.py", code=3).stdout == "execute_tool pay\napp.py\n"
    assert [root["status"] for root in roots(logs)] == ["error"]


def test_child_processes_join_the_trace_and_only_the_first_process_speaks(logs, tmp_path):
    write("pay('child')", "child.py")
    write("""
    import multiprocessing, subprocess

    def child(*arguments):
        done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        assert done.stderr == b""

    @agentic_function
    def delegate():
        child("child.py")

    if __name__ == "__main__":
        child("-c", "pass")
        for method in ("fork", "spawn"):
            worker = multiprocessing.get_context(method).Process(target=pay, args=(method,))
            worker.start()
            worker.join()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(pay, ("pool",))
        delegate()
    """)
    Path("tmp").mkdir()
    done = launch("sh", "-c", f"{PYTHON} app.py; true", TMPDIR=str(tmp_path / "tmp"))
    assert done.stderr.splitlines()[0] == "agentic: 5 runs are in agentic/logs"
    assert os.listdir("tmp") == []
    assert {root["status"] for root in roots(logs)} == {"success"}
    shown = in_process("show", roots(logs)[0]["trace_id"], "--json").stdout
    assert sorted(re.findall(r'"path": "(.*?)"', shown)) == [
        "app.py",
        "app.py/delegate_0",
        "app.py/delegate_0/child.py_0",
        "app.py/delegate_0/child.py_0/pay_0",
        "app.py/pay_0",
        "app.py/worker_0",
        "app.py/worker_0/pay_0",
        "app.py/worker_1",
        "app.py/worker_1/pay_0",
    ]


def test_split_makes_each_outermost_call_a_run_and_another_sitecustomize_still_runs(tmp_path):
    write("MARK = 'theirs'", "site/sitecustomize.py", prelude="")
    write("import sitecustomize; print(sitecustomize.MARK); pay(1); pay(2)")
    path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    assert launch("--split", "--dir", "runs", PYTHON, "app.py", PYTHONPATH=path).stdout == "theirs\n"
    assert trees("runs") == [["pay"], ["pay"]]
    assert len({root["trace_id"] for root in roots("runs")}) == 2


def test_pytest_has_no_warning_about_our_early_import():
    write("def test_paying():\n    pay(1)", "test_app.py")
    out = launch(PYTHON, "-m", "pytest", "-p", "no:inline-snapshot", "test_app.py").stdout
    assert ("1 passed" in out, "already imported" in out) == (True, False)


def test_a_console_script_on_a_terminal_keeps_the_terminal(logs):
    write("def test_paying():\n    assert pay(os.isatty(0)) == 'paid True'", "test_app.py")
    ours, theirs = pty.openpty()
    finish(start(Path(PYTHON).with_name("pytest"), "-s", "-p", "no:inline-snapshot", "test_app.py", stdin=theirs))
    os.close(ours)
    os.close(theirs)
    assert trees(logs) == [["pytest", "pytest/pay_0"]]


def test_export_if_is_asked_about_the_run_of_the_process(collector):
    write("agentic.configure(export_if=lambda root: root.status == 'error'); pay(1); sys.exit(3)")
    launch("--endpoint", collector.url, PYTHON, "app.py", code=3)
    assert collector.names() == ["app.py", "execute_tool pay"]


def test_an_interpreter_without_agentic_runs_untraced_but_reruns_nothing(logs):
    venv.create("bare", symlinks=True)
    with agentic.step("earlier"):
        pass
    command = ["env", "PYTHONPATH=" + str(Path(agentic.__file__).parent / "_launch" / "boot"), "bare/bin/python"]
    done = launch(*command, "-c", "print('ran')")
    assert done.stdout == "ran\n"
    assert re.fullmatch(r"agentic: \S+ can't import agentic \(.*\), so it runs untraced\. Install .*\n", done.stderr)
    assert launch("--replay", saved(logs)[0], *command, "-c", "print('ran')", code=2).stdout == ""


def test_max_cost_stops_the_program_even_if_it_catches_the_error(server, logs):
    write(
        """
    import httpx
    for turn in range(3):
        try:
            httpx.post(os.environ["MODEL"], json={"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi"}]})
        except BaseException:
            pass
    left_open = open("ledger", "w")
    left_open.write("kept")
    """,
        prelude="import os\n",
    )
    done = launch("--max-cost", "0.0001", PYTHON, "app.py", code=1, MODEL=f"{server.url}/v1/chat/completions")
    assert payments() == ["kept"]
    assert len(server.requests) == 1
    assert re.match(r"agentic: .*the budget of \$0\.0001 is used up", done.stderr)
    assert [root["error_type"] for root in roots(logs)] == ["agentic.BudgetError"]


ASKING = """
import httpx, multiprocessing, subprocess
from opentelemetry import context

def ask(text):
    httpx.post(os.environ["MODEL"], json={"model": "gpt-4o", "messages": [{"role": "user", "content": text}]})
"""


@pytest.mark.parametrize(
    "main",
    [
        "context.attach(context.Context()); ask('a'); ask('b')",
        "multiprocessing.Pool(1, maxtasksperchild=1).map_async(ask, 'abc', 1).get(60)",
        "subprocess.run([sys.executable, '-c', 'import app; app.ask(\"a\")']); ask('b')",
    ],
    ids=["an empty context", "a pool", "a child"],
)
def test_max_cost_is_one_budget_for_all_the_code_of_all_processes(main, server, tmp_path):
    write(f"{ASKING}\nif __name__ == '__main__': {main}")
    model = f"{server.url}/v1/chat/completions"
    done = launch("--max-cost", "0.0001", PYTHON, "app.py", code=1, MODEL=model, TMPDIR=str(tmp_path))
    assert len(server.requests) == 1
    assert "agentic: the budget of $0.0001 is used up" in done.stderr
    assert "TimeoutError" not in done.stderr
    assert not list(tmp_path.glob("agentic-*"))


def test_a_program_that_max_cost_has_stopped_is_recovered_with_nothing_paid_twice(server, logs):
    write(f"{ASKING}\nfor text in 'ab': ask(text); pay(text)")
    model = f"{server.url}/v1/chat/completions"
    launch("--max-cost", "0.0001", PYTHON, "app.py", code=1, MODEL=model)
    launch("--max-cost", "0.0001", "--recover", saved(logs)[0], PYTHON, "app.py", MODEL=model)
    assert (len(server.requests), payments()) == (2, ["a", "b"])


def test_a_shell_script_needs_no_first_line(logs):
    write("pay(sys.argv[1]); sys.exit(3)")
    write(f'"{PYTHON}" app.py "$1"', "my start.sh", prelude="")
    os.chmod("my start.sh", 0o700)
    launch("./my start.sh", "7", code=3)
    assert (payments(), len(saved(logs))) == (["7"], 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--partial", "python"], "--partial needs --replay"),
        (["--replay", "a", "--recover", "b", "python"], "can't be used together"),
        (["--replay", "missing.jsonl", "python"], "neither a file nor the start of a trace id"),
        (["--endpoint", "ftp://127.0.0.1", "python"], "--endpoint"),
        (["--max-cost", "nan", "python"], "--max-cost must be a number"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_runs(arguments, message):
    assert message in in_process("run", *arguments[:-1], "no-such-command", code=2).stderr
    assert payments() == []


def test_a_script_in_place_of_a_command_gets_advice():
    assert "agentic run -- python app.py" in in_process("run", "app.py", code=127).stderr
