"""`agentic prune` with the filters of `ls`."""

import json
import signal
from contextlib import suppress

import pytest

import agentic
from agentic import agentic_function
from support import command, finish, free_port, run, saved, start, text_in, wait_for


@agentic_function(kind="tool")
def look_up(note, password="hunter-22"):
    return note


@agentic_function
def serve(note, then=lambda: None):
    return look_up(note), then()


def as_user(user, *args, **metadata):
    with agentic.session(f"chat of {user}", user=user, **metadata), suppress(ZeroDivisionError):
        serve(*args)
    return serve.context


def pruned(*options, code=0):
    return json.loads(command("prune", *options, "--json", code=code).stdout)


def files(logs):
    return sorted(path.name for path in logs.rglob("*") if path.is_file() and path.name != ".gitignore")


@pytest.mark.parametrize("by", [["--user", "ann"], ["--session", "chat of ann"], ["--where", "tenant=acme"]])
def test_a_users_runs_go_with_all_that_belongs_to_them(logs, by):
    bobs = as_user("bob", "of bob", tenant="other")
    agentic.score("helpful", 1, "of bob", trace_id=bobs.trace_id)
    kept = files(logs)

    carriers = []
    anns = as_user("ann", "private", lambda: carriers.append(agentic.inject()), tenant="acme")
    with agentic.resume(carriers[0]):  # as another process would, which knows no session
        serve("private")
    agentic.score("helpful", 0, "private", trace_id=anns.trace_id)

    is_failing = [True]

    def fail():
        return 1 / (not is_failing)

    as_user("ann", "private", fail, tenant="acme")
    is_failing.clear()
    with agentic.recover(saved(logs)[-1], ignore=["then"]), suppress(KeyError):
        serve("private", lambda: {}[0])  # a recovery outside the session, which fails too and so keeps the keys
    saved(logs)[-1].with_suffix(".jsonl.7-0.tmp").write_text("private")
    assert {".key", ".txt", ".tmp"} <= {path.suffix for path in logs.rglob("*")}

    assert pruned(*by, "--dry-run")["runs"] == 4
    assert "private" in text_in(logs)
    report = pruned(*by)
    assert files(logs) == kept
    assert anns.trace_id in report["trace_ids"]


def test_a_run_that_a_users_run_started_apart_goes_too(logs):
    apart = agentic_function(lambda note: note, root=True)

    @agentic_function
    def handle():
        with agentic.session("chat", user="ann"):
            look_up("private")
        apart("private")

    handle()
    assert (len(saved(logs)), pruned("--user", "ann")["runs"], files(logs)) == (2, 2, [])


def test_another_users_part_of_the_same_trace_stays(logs):
    carrier = {"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    with agentic.resume(carrier):
        as_user("ann", "private"), as_user("bob", "of bob")
    bobs = saved(logs)[1]
    assert pruned("--user", "ann")["of_others"] == [str(bobs)]
    assert saved(logs) == [bobs]


def test_a_filter_that_is_not_about_an_owner_removes_only_the_runs_that_it_picks(logs):
    with agentic.resume({"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}):
        as_user("ann", "fine"), as_user("ann", "broken", lambda: 1 / 0)
    failed = saved(logs)[1]
    command("prune", "--status", "success")
    assert saved(logs) == [failed]


def test_an_age_narrows_what_a_filter_picks(logs):
    as_user("ann", "private")
    assert (pruned("--user", "ann", "--older-than", "1d")["runs"], len(saved(logs))) == (0, 1)


def test_a_session_is_found_among_more_than_a_first_line_lists(logs):
    @agentic_function
    def batch():
        for number in range(60):
            with agentic.session(number):
                look_up(number)

    batch()
    assert pruned("--session", "59")["runs"] == 1


def test_it_says_what_it_could_not_reach(logs):
    program = """
        with agentic.session("chat", user="ann"):
            agentic_function(lambda: time.sleep(float(sys.argv[1])), name="job")()
    """
    run(program, 0, OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}")
    as_user("ann", "private").save(logs / "copy.jsonl")
    alive = start(program, 300)
    try:
        wait_for(lambda: len(saved(logs)) == 4)
        printed = command("prune", "--user", "ann", "--dry-run", code=1).stdout
        report = pruned("--user", "ann", code=1)
    finally:
        alive.kill()
    finish(alive, -signal.SIGKILL)
    assert (report["runs"], len(report["unsent"]), len(report["trace_ids"])) == (2, 1, 3)
    assert report["live"] + report["copies"] == list(map(str, saved(logs)))
    assert all(each in printed for name in ("live", "copies", "unsent", "trace_ids") for each in report[name])


def test_with_no_option_nothing_is_removed(logs):
    as_user("ann", "private")
    assert "or a filter such as --user" in command("prune", code=2).stderr
    assert len(saved(logs)) == 1
