"""`agentic ui` as a server: its guards, and what it answers."""

import re
import signal
import socket
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

import agentic
from agentic import Context, agentic_function
from support import REPO, command, run, saved, wait_for

pytestmark = pytest.mark.slow


def record(name, value="private words"):
    function = agentic_function(lambda value: None, name=name)
    function(value)
    return function.context


def test_nothing_of_a_run_is_served_without_the_token(start_ui):
    id, ui = record("payroll").trace_id, start_ui()
    for path in ("/api/runs", "/api/overview", f"/api/run?id={id}", "/api/token"):
        assert ui.request(path).status == 200
        for wrong in ("", "Bearer ", "Bearer undefined", f"Bearer {ui.token[:-1]}", ui.token, "Bearer \xe9"):
            assert ui.request(path, Authorization=wrong).status == 403
    assert ui.request(f"/api/runs?token={ui.token}", Authorization="").status == 403
    for path in ("/", f"/run?id={id}"):
        page = ui.request(path, Authorization="").text
        assert [text for text in ("payroll", "private words", ui.token) if text in page] == []
    assert start_ui().token != ui.token


def test_it_answers_only_to_this_machines_names_and_lets_no_other_site_in(start_ui):
    ui = start_ui()
    assert ui.address.startswith("http://127.0.0.1:")
    for path in ("/", "/api/runs"):
        for host in ("evil.example", f"evil.example:{ui.port}", "127.0.0.1.evil.example", "www.localhost", ""):
            assert ui.request(path, Host=host).status == 400
        response = ui.request(path, Host="localhost:9", Origin="http://evil.example")
        assert response.status == 200
        assert response.getheader("Access-Control-Allow-Origin") is None
        assert "frame-ancestors 'none'" in response.getheader("Content-Security-Policy")
        assert response.getheader("Referrer-Policy") == "no-referrer"
        assert response.getheader("Cache-Control") == "no-store"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_listens_on_loopback_only(start_ui):
    port = start_ui().port
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [each[1] for each in sockets if each[1].endswith(f":{port:04X}") and each[3] == "0A"]
    assert listening == [f"0100007F:{port:04X}"]


def test_it_serves_nothing_outside_its_folders_and_changes_nothing(start_ui, logs, tmp_path):
    agentic.configure(log_dir=tmp_path / "elsewhere")
    outside, (file,) = record("outside"), saved(tmp_path / "elsewhere")
    agentic.configure(log_dir=logs)
    inside = record("inside")
    (logs / file.name).symlink_to(file)
    (logs / "link.jsonl").symlink_to(file)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    ui = start_ui()
    assert ui.names() == ["inside"]
    assert ui.names(text="private") == ["inside"]
    for id in (outside.trace_id, str(file), f"../../elsewhere/{file.name}", "link.jsonl", "\0"):
        assert ui.request(f"/api/run?id={quote(id)}").status == 404
    for path in (f"/../../elsewhere/{file.name}", f"/{file.name}", f"/%2e%2e/{file.name}", "/scripts/api.js"):
        assert ui.request(path).status == 404
    for method in ("POST", "PUT", "DELETE"):
        assert ui.request(f"/api/run?id={inside.trace_id}", method).status == 405
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_the_browser_gets_a_token_that_works_once_and_nothing_is_logged(start_ui, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1" > opening && mv opening opened\n')
    browser.chmod(0o700)
    id = record("job").trace_id
    ui = start_ui(id[:6], BROWSER=str(browser))
    wait_for(Path("opened").exists)
    address, _, ticket = Path("opened").read_text().strip().partition("#token=")
    assert address == f"{ui.origin}/run?id={id}"
    assert ticket != ui.token
    assert [ui.request("/api/token", Authorization=f"Bearer {ticket}").status for _ in "ab"] == [200, 403]
    ui.process.send_signal(signal.SIGINT)
    out, err = ui.process.communicate(timeout=60)
    assert (ui.process.returncode, out, err.count("\n")) == (0, "", 1)
    assert ui.token not in err


def test_the_list_takes_the_commands_filters_and_sees_later_changes(start_ui, logs):
    with agentic.session("s1", user="ann", tenant="Acme Ltd"):
        first = record("first", "C:\\Users")
    with agentic.session("s2", user="bob", tenant="other"):
        record("second")
    ui = start_ui()
    assert ui.names() == ["second", "first"]
    for asked in ({"user": "ann"}, {"session": "s1"}, {"name": "f*"}, {"where": 'tenant="Acme Ltd"'}):
        assert ui.names(**asked) == ["first"]
    assert ui.names(text="c:\\users") == ui.names(text=first.trace_id[:8]) == ["first"]
    assert ui.names(status="error") == ui.names(since=0) == ui.names(where="helpful<0.5") == []
    agentic.score("helpful", 0.2, trace_id=first.trace_id)
    assert ui.names(where="helpful<0.5 tenant!=other") == ["first"]
    saved(logs)[1].unlink()
    assert ui.names() == ["first"]
    for query, cause in [("where=tenant", "no condition"), ("limit=0", "limit"), ("where=a=%22b", "quotation")]:
        response = ui.request(f"/api/runs?{query}")
        assert (response.status, cause in response.text) == (400, True)


def test_a_search_goes_on_where_it_stopped(start_ui):
    for number in range(5):
        record(f"run{number}")
    ui = start_ui()
    first = ui.data("runs", text="private", limit=2)
    assert (first["searched"], first["to_search"]) == (2, 5)
    assert ui.names(text="private", limit=4) == ["run4", "run3", "run2", "run1"]


def test_a_damaged_file_is_named_and_the_others_still_open(start_ui, logs):
    cut, _ = record("cut"), record("whole")
    file = saved(logs)[0]
    file.write_bytes(file.read_bytes()[:-20])
    Context(name="by hand", status="success").save(logs / "made.jsonl")
    ui = start_ui()
    answer = ui.data("runs")
    assert file.name in answer["problems"][0]
    opened = [ui.data("run", id=group["runs"][0]["id"])["trace"]["name"] for group in answer["groups"]]
    assert opened == ["whole", "by hand"]
    response = ui.request(f"/api/run?id={cut.trace_id}")
    assert (response.status, "cut short" in response.text) == (422, True)


def test_a_damaged_file_is_listed_once_it_is_whole(start_ui, logs):
    record("copied")
    whole = (file := saved(logs)[0]).read_bytes()
    file.write_bytes(whole[:-20])
    ui = start_ui()
    assert ui.names() == ui.names() == []
    file.write_bytes(whole)
    assert ui.names() == ["copied"]


def test_damaged_files_that_are_not_named_are_counted(start_ui, logs):
    ui = start_ui()
    for number in range(8):
        (logs / f"{number}.jsonl").touch()
    assert ui.data("runs")["problems"][5:] == ["and 3 more"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_runs_that_it_has_opened_leave_its_memory(start_ui):
    def megabytes_after_opening(times):
        for _ in range(times):
            ui.data("run", id=large.context.trace_id)
        ui.data("token")
        return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{ui.process.pid}/status").read_text())[1]) >> 10

    step = agentic_function(lambda number: f"{number} " * 1000, name="step")
    large = agentic_function(lambda: len([step(number) for number in range(500)]))
    large()
    ui = start_ui()
    at_first = megabytes_after_opening(3)
    assert megabytes_after_opening(25) < at_first + 40


def test_a_run_that_is_a_file_brings_its_folder(start_ui):
    ui = start_ui(REPO / "tests/samples/format-1.jsonl")
    assert ui.data("run", id=ui.address.partition("id=")[2][:32])["trace"]["name"] == "support"


def test_what_keeps_it_from_starting_is_named(logs):
    assert "there is no folder" in command("ui", "3a39", "--no-browser", code=2).stderr
    record("job")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Name another --port" in command("ui", "--no-browser", "--port", taken.getsockname()[1], code=2).stderr
    done = run("""
        sys.modules["uvicorn"] = None
        from agentic.cli import main
        try:
            main(["ui", "--no-browser"])
        except SystemExit as end:
            print(end.code)
    """)
    assert (done.stdout, "agentic-trace[ui]" in done.stderr) == ("2\n", True)


def test_a_run_that_was_given_a_conversation_is_known_by_its_latest_question(start_ui):
    earlier = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    conversations = [
        [*earlier, {"role": "user", "content": [{"type": "text", "text": "Where?"}]}],
        {"messages": [("user", "Hi"), ("ai", "Hello"), ("human", "Where?")]},
        {"role": "user", "parts": [{"text": "Where?"}]},
    ]
    agent = agentic_function(lambda given: None, name="agent")
    for given in [*conversations, ["no", "conversation"]]:
        agent(given)
    previews = [group["runs"][0]["input"] for group in start_ui().data("runs")["groups"]]
    assert previews == ['["no","conversation"]', "Where?", "Where?", "Where?"]
