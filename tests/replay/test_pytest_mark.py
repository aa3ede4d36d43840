"""The `agentic_replay` mark, `--agentic-update` and `agentic export`, in a project of their own."""

import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import agentic
import support
from support import command, lines, run, saved, text_in
from support.launching import PYTHON, launch
from support.pictures import png
from support.tool_models import ToolModel, calls

pytestmark = pytest.mark.slow

APP = """
import os
from agentic import Runtime, agentic_function

def note(event):
    with open(os.environ["EVENTS"], "a") as file:
        file.write(event + "\\n")

def model(blocks, **options):
    note("asked " + blocks[-1]["text"])
    return "re: " + blocks[-1]["text"]

runtime = Runtime(model)
PROMPT = "Be brief."

@agentic_function(kind="tool")
def refund(order):
    note(f"paid {order}")
    return {"cents": 4900}

@agentic_function(kind="tool")
def read(path):
    note("read")
    return open(path, "rb").read()

@agentic_function
def support(order):
    runtime.exec("Plan.", context="")
    receipt = refund(order)
    return runtime.exec(PROMPT, context=""), receipt["cents"]

@agentic_function
def review(path):
    try:
        read(f"{path}.missing")
    except FileNotFoundError:
        return len(read(path))
"""


class Project:
    """A folder with `app.py` and `tests/`. Each method that runs it returns the model calls and effects it caused."""

    def __init__(self, folder, tests):
        self.folder = folder
        self.events = folder.parent / "events.txt"
        (folder / "tests").mkdir(parents=True)
        (folder / "pytest.ini").write_text("[pytest]\npythonpath = .\naddopts = --strict-markers\n")
        (folder / "app.py").write_text(APP)
        (folder / "tests/test_app.py").write_text(
            f"import pytest\nimport app\nmark = pytest.mark.agentic_replay\n{tests}"
        )

    def edit(self, old, new, file="app.py"):
        text = (self.folder / file).read_text()
        assert old in text
        (self.folder / file).write_text(text.replace(old, new))

    def pytest(self, outcome, *args, plugins=(), **env):
        self.events.write_text("")
        loaded = [f"-p{name}" for name in ("agentic._pytest_plugin", "no:cacheprovider", *plugins)]
        env |= {"EVENTS": str(self.events), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
        done = subprocess.run(
            [sys.executable, "-B", "-m", "pytest", "-q", "--tb=short", *loaded, *args],
            cwd=self.folder,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=300,
        )
        support.stderr_of_programs.append(done.stdout + done.stderr)
        self.output = done.stdout
        assert re.search(rf"^{outcome} in ", done.stdout, re.MULTILINE), done.stdout + done.stderr
        return self.events.read_text().splitlines()

    def recordings(self):
        runs = self.folder / "tests/runs"
        return {path.relative_to(runs).as_posix(): path.read_bytes() for path in runs.rglob("*") if path.is_file()}

    def unused(self):
        return re.findall(r"^unused: tests/runs/(.*)", self.output, re.MULTILINE)


def test_a_failed_production_run_becomes_a_passing_test_and_a_later_prompt_takes_one_flag(tmp_path, logs):
    test = '@mark("runs/bug.jsonl")\ndef test_bug():\n    assert app.support("A") == ("re: " + app.PROMPT, 4900)\n'
    project = Project(tmp_path / "shop", test)
    project.edit('receipt["cents"]', 'receipt["dollars"]')
    production = """
        sys.dont_write_bytecode = True
        sys.path.insert(0, "shop")
        import app
        try:
            app.support("A")
        except KeyError:
            agentic.score("thumbs", False, trace_id=app.support.context.trace_id)
    """
    resource = f"host.name={socket.gethostname()},process.pid=4242"
    run(production, EVENTS=str(project.events), OTEL_RESOURCE_ATTRIBUTES=resource)
    [failed] = saved(logs)
    recording = project.folder / "tests/runs/bug.jsonl"
    command("export", agentic.load(failed).trace_id[:8], "-o", recording)
    exported = agentic.load(recording)
    assert (exported.error_type, [score.name for score in exported.scores]) == ("KeyError", ["thumbs"])
    assert 'File "shop/app.py"' in lines(recording)[0]["stacktrace"]
    assert {"host", "pid", "resource"}.isdisjoint(lines(recording)[0]["run"])
    assert str(tmp_path) not in recording.read_text()

    project.edit('receipt["dollars"]', 'receipt["cents"]')
    project.edit("Be brief.", "Give cents.")
    assert project.pytest("1 failed") == []
    assert "+Give cents." in project.output and "--agentic-update" in project.output
    assert project.pytest("1 passed", "--agentic-update") == ["asked Give cents."]
    assert project.pytest("1 passed") == []

    project.edit("Give cents.", "Be kind.")
    assert project.pytest("1 passed", "--agentic-update") == ["asked Be kind."]
    summary = "updated tests/runs/bug.jsonl\n  support, model call 2: new request\n    -Give cents.\n    +Be kind.\n"
    assert summary in project.output
    assert project.pytest("1 passed") == []


SUITE = """
import asyncio, pathlib, unittest
from concurrent.futures import ThreadPoolExecutor

@pytest.fixture
def customer():
    yield app.support("before")
    app.support("after")

@pytest.fixture
def anyio_backend():
    return "asyncio"

@mark
def test_fixture(customer, agentic_capture):
    app.support("during")
    assert len(agentic_capture.runs) == 1

@mark
def test_several():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(app.support, ["one", "two", "three"]))

@mark
class TestOrders:
    @pytest.mark.parametrize("order", ["a", "A", "../x: y?", "z" * 300, "z" * 301])
    def test_order(self, order):
        app.support(order)

@mark
class TestOld(unittest.TestCase):
    def test_unittest(self):
        app.support("unittest")

@mark
@pytest.mark.anyio
async def test_anyio():
    await asyncio.to_thread(app.support, "anyio")

@mark
def test_files(tmp_path):
    picture = pathlib.Path(__file__).with_name("picture.png")
    (tmp_path / "copy").write_text("copy")
    assert app.review(picture) == picture.stat().st_size
    assert app.review(str(tmp_path / "copy")) == 4

@mark
@pytest.mark.skip
def test_skipped():
    app.support("skipped")
"""


def test_a_suite_is_recorded_under_xdist_and_replays_from_another_folder(tmp_path, collector):
    project = Project(tmp_path / "shop", SUITE)
    (project.folder / "tests/picture.png").write_bytes(png())
    plugins = ["xdist.plugin", "anyio.pytest_plugin"]
    options = {"plugins": plugins, "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
    assert project.pytest("9 failed, 1 skipped, 1 error", **options) == []
    assert "--agentic-update" in project.output and "REALLY RUNS THE TOOLS" in project.output
    assert project.recordings() == {}

    gone = project.folder / "tests/runs/test_app/test_gone.jsonl"
    gone.parent.mkdir(parents=True)
    gone.write_text("")
    events = project.pytest("10 passed, 1 skipped", "--agentic-update", "-n2", **options)
    recorded = project.recordings()
    assert sum(event.startswith("paid") for event in events) == 13
    assert len(re.findall("^recorded ", project.output, re.MULTILINE)) == 15
    assert "tools that really ran: refund" in project.output
    assert project.unused() == ["test_app/test_gone.jsonl"]
    assert len({name.lower() for name in recorded}) == len(recorded) == 18
    assert all(re.fullmatch(r"test_app/(media/)?[\w.-]{1,110}", name) for name in recorded)
    text = text_in(project.folder / "tests/runs")
    assert [word for word in (str(tmp_path), "/pytest-of-", sys.prefix, '"host"', '"pid"') if word in text] == []

    project.folder = Path(shutil.move(project.folder, tmp_path / "another checkout"))
    assert project.pytest("10 passed, 1 skipped", **options) == []
    assert project.pytest("10 passed, 1 skipped", "--agentic-update", **options) == []
    assert "no recording was changed" in project.output
    assert project.recordings() == recorded
    assert not (project.folder / "agentic").exists()
    assert collector.requests == []


def test_an_update_runs_no_tool_unasked_and_writes_only_for_a_test_that_passes(tmp_path):
    tests = """
ORDERS = ["A", "B"]

@mark
def test_refused():
    try:
        app.support(ORDERS[0])
    except Exception:
        pass

@mark(stubs={"refund": lambda order: {"cents": 1}})
def test_stubbed():
    assert app.support(ORDERS[0])[1] == 1

@mark(live=["refund"])
def test_fewer_runs():
    for order in ORDERS:
        app.support(order)

@mark
def test_failing():
    assert app.support("A")[0] == "re: Be brief."
"""
    project = Project(tmp_path / "shop", tests)
    assert project.pytest("4 passed", "--agentic-update").count("paid A") == 3
    before = project.recordings()
    project.edit('["A", "B"]', '["C"]', "tests/test_app.py")
    project.edit("Be brief.", "Be kind.")
    events = project.pytest("2 failed, 2 passed", "--agentic-update")
    assert [event for event in events if event != "asked Be kind."] == ["paid C"]
    after = project.recordings()
    changed = sorted(name.removeprefix("test_app/") for name in before if before[name] != after.get(name))
    assert changed == ["test_fewer_runs.2.jsonl", "test_fewer_runs.jsonl", "test_stubbed.jsonl"]
    assert "support/refund_0: ran live" in project.output and "removed the run of support" in project.output

    # The recordings of tests that weren't selected aren't unused.
    (project.folder / "tests/runs/loose.jsonl").write_text("")
    assert project.pytest("2 passed, 2 deselected", "-k", "stubbed or fewer") == []
    assert project.unused() == ["loose.jsonl"]
    project.pytest("1 passed", "tests/test_app.py::test_stubbed")
    assert project.unused() == []


LOOP = """
import json, os
import openai
import app

def main():
    client = openai.OpenAI(base_url=os.environ["MODEL_URL"], api_key="key")
    tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": "Refund A."}]
    reply = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
    [call] = reply.tool_calls
    receipt = app.refund(**json.loads(call.function.arguments))
    messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": f"{app.PROMPT} {receipt}"}]
    return client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message.content

if __name__ == "__main__":
    main()
"""


def test_a_loop_with_no_root_is_a_test_whether_the_mark_or_agentic_run_has_saved_it(tmp_path, server):
    tests = """
import loop

@mark
def test_own(): assert loop.main() == "Done."

@mark("runs/program.jsonl")
def test_program(): assert loop.main() == "Done."
"""
    project = Project(tmp_path / "shop", tests)
    (project.folder / "loop.py").write_text(LOOP)
    env = {"MODEL_URL": server.url}
    ToolModel(server, "chat").says(*[calls(("refund", {"order": "A"})), "Done."] * 2, "Done.", "Done.")
    launch("--", PYTHON, "-B", "shop/loop.py", "--fast", EVENTS=str(project.events), **env)
    command("export", "-o", project.folder / "tests/runs/program.jsonl")

    assert project.pytest("2 passed", "--agentic-update", **env) == ["paid A"]
    assert (len(server.requests), sorted(project.recordings())) == (4, ["program.jsonl", "test_app/test_own.jsonl"])
    assert "updated" not in project.output
    assert "127.0.0.1" not in text_in(project.folder / "tests/runs")

    project.edit("Be brief.", "Be kind.")
    assert project.pytest("2 passed", "--agentic-update", **env) == []
    assert project.pytest("2 passed", **env) == []
    assert len(server.requests) == 6


def test_a_run_or_a_tool_that_is_repeated_fails_and_an_update_pays_only_for_what_is_new(tmp_path):
    tests = """
TIMES = 1

@mark
def test_run():
    for _ in range(TIMES):
        app.support("A")

@mark
def test_tool():
    for _ in range(TIMES):
        app.refund("B")

@mark
def test_requests():
    for number in reversed(range(TIMES + 1)):
        app.runtime.exec(str(number))

@mark
def test_root():
    app.agentic_function(name=f"main{TIMES}")(lambda: [app.runtime.exec("Hi", context=""), app.refund("C")])()
"""
    project = Project(tmp_path / "shop", tests)
    project.pytest("4 passed", "--agentic-update")
    project.edit("TIMES = 1", "TIMES = 2", "tests/test_app.py")
    assert project.pytest("4 failed") == []
    assert project.pytest("4 passed", "--agentic-update") == ["asked 2"]
    assert project.pytest("4 passed") == []


def test_an_update_runs_no_tool_of_a_renamed_test_and_spares_a_shared_recording(tmp_path):
    tests = """
@mark
def test_old(): app.support("A")

@mark("runs/shared.jsonl")
def test_whole(): app.support("B")
"""
    more = """
@mark("runs/shared.jsonl", stubs={"refund": lambda order: {"cents": 1}})
def test_other(): app.support("C")

@mark("runs/shared.jsonl", partial=True)
def test_part(): app.agentic_function(name="support")(lambda order: app.runtime.exec("New.", context=""))("B")
"""
    project = Project(tmp_path / "shop", tests)
    project.pytest("2 passed", "--agentic-update")
    shared = project.recordings()["shared.jsonl"]
    project.edit("test_old", "test_new", "tests/test_app.py")
    project.edit('support("B")\n', f'support("B")\n{more}', "tests/test_app.py")
    assert project.pytest("3 passed, 1 deselected, 1 error", "--agentic-update", "-k", "not part") == []
    assert "answered from tests/runs/test_app/test_old.jsonl" in project.output
    assert "test_whole needs tests/runs/shared.jsonl as it is" in project.output
    project.pytest("1 passed, 3 deselected, 1 error", "--agentic-update", "-k", "part")
    assert "covers only a part" in project.output
    assert project.recordings()["shared.jsonl"] == shared


def test_a_renamed_test_that_is_updated_alone_runs_no_tool_and_a_difference_has_only_own_frames(tmp_path):
    tests = """
@mark
def test_old(): app.support("A")

class TestOther:
    @mark
    def test_kept(self): app.support("B")
"""
    project = Project(tmp_path / "shop", tests)
    project.pytest("2 passed", "--agentic-update")
    project.edit("test_old", "test_new", "tests/test_app.py")
    assert project.pytest("1 passed", "--agentic-update", "tests/test_app.py::test_new") == []
    assert project.unused() == ["test_app/test_old.jsonl"]

    project.edit('support("A")', 'support("C")', "tests/test_app.py")
    project.pytest("1 failed, 1 passed")
    assert set(re.findall(r"^(\S+):\d+: in ", project.output, re.MULTILINE)) - {"app.py"} == {"tests/test_app.py"}


def test_what_cannot_be_recorded_fails_and_says_why(tmp_path):
    tests = """
@pytest.fixture(scope="module")
def shared():
    app.support("shared")

@mark
def test_shared(shared): pass

@mark(ignroe=["id"])
def test_misspelt(): app.support("A")

@mark
def test_nothing(): pass

@mark(stubs={"refunds": lambda order: {"cents": 1}})
def test_misspelt_stub(): app.refund("A")

def test_unmarked(): app.refund("unmarked")
"""
    project = Project(tmp_path / "shop", tests)
    assert project.pytest("2 failed, 1 passed, 2 errors", "--agentic-update") == ["paid unmarked"]
    for words in ("The fixture shared", "ignroe", "nothing to record", "stubs names 'refunds'"):
        assert words in project.output
    assert project.recordings() == {}


def test_tests_of_pytest_asyncio_are_recorded_and_replayed(tmp_path):
    pytest.importorskip("pytest_asyncio")
    tests = """
import pytest_asyncio
pytestmark = [mark, pytest.mark.asyncio(loop_scope="module")]

@pytest_asyncio.fixture(loop_scope="module")
async def customer():
    return app.support("fixture")

@pytest.mark.parametrize("order", "ab")
async def test_async(customer, order):
    app.support(order)
"""
    project = Project(tmp_path / "shop", tests)
    assert len(project.pytest("2 passed", "--agentic-update", plugins=["pytest_asyncio.plugin"])) == 12
    assert project.pytest("2 passed", plugins=["pytest_asyncio.plugin"]) == []


def test_a_suite_without_the_mark_loads_nothing_of_replay(tmp_path):
    test = "import sys\ndef test_it(): assert not [name for name in sys.modules if '._replay' in name]\n"
    project = Project(tmp_path / "shop", test)
    project.pytest("1 passed")
    assert "agentic recordings" not in project.output


def test_export_takes_the_media_along_and_keeps_off_the_run_itself(logs, tmp_path):
    scan = agentic.agentic_function(kind="tool", name="scan")(png)
    main = agentic.agentic_function(name="main")(lambda: scan())
    main()
    agentic.flush()
    [file] = saved(logs)
    assert "is the run itself" in command("export", file, "-o", file, code=2).stderr
    command("export", file, "-o", "copy/run.jsonl")
    shutil.rmtree(logs)
    with agentic.testing.replay("copy/run.jsonl"):
        assert main() == png()


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_export_replays_after_git_has_checked_it_out_with_windows_line_endings(logs, tmp_path):
    pdf = b"%PDF-1.4\n" + b"1 0 obj\n<< >>\nendobj\n" * 2000 + b"%%EOF\n"
    scan = agentic.agentic_function(kind="tool", name="scan")(lambda: pdf)
    main = agentic.agentic_function(name="main")(lambda: scan())
    main()
    agentic.flush()
    command("export", "-o", "repository/run.jsonl")
    for arguments in (["init"], ["add", "."], ["checkout-index", "--all", "--prefix=../checkout/"]):
        git = ["git", "-c", "core.autocrlf=true", *arguments]
        subprocess.run(git, cwd="repository", check=True, capture_output=True)
    assert b"\r\n" in Path("checkout/run.jsonl").read_bytes()
    assert len(list(Path("checkout/media").glob("[0-9a-f]*"))) == 1
    with agentic.testing.replay("checkout/run.jsonl"):
        assert main() == pdf


def test_the_export_of_a_killed_run_is_not_taken_for_a_running_one(tmp_path):
    killed = shutil.copy(support.REPO / "tests/samples/format-2-reruns/killed.jsonl", tmp_path)
    os.utime(killed, (0, 0))
    command("export", killed, "-o", "copy/run.jsonl")
    assert "The process stopped" in command("show", "copy/run.jsonl").stdout
