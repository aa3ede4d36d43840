"""`agentic prune` with the filters of `ls`."""

import json
import signal
from contextlib import suppress

import pytest

import agentic
from agentic import agentic_function
from support import finish, free_port, run, saved, start, text_in, wait_for
from support.cli import in_process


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
    return json.loads(in_process("prune", *options, "--json", code=code).stdout)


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
    in_process("prune", "--status", "success")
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
        printed = in_process("prune", "--user", "ann", "--dry-run", code=1).stdout
        report = pruned("--user", "ann", code=1)
    finally:
        alive.kill()
    finish(alive, -signal.SIGKILL)
    assert (report["runs"], len(report["unsent"]), len(report["trace_ids"])) == (2, 1, 3)
    assert report["live"] + report["copies"] == list(map(str, saved(logs)))
    assert all(each in printed for name in ("live", "copies", "unsent", "trace_ids") for each in report[name])


def test_with_no_option_nothing_is_removed(logs):
    as_user("ann", "private")
    assert "or a filter such as --user" in in_process("prune", code=2).stderr
    assert len(saved(logs)) == 1


def in_one_trace():
    return agentic.resume({"traceparent": f"00-{'a' * 32}-{'b' * 16}-01"})


def mark_as_test():
    agentic.annotate(test=True)


@pytest.mark.parametrize(
    "by", [["--where", "test=true"], ["--where", "tenant=acme"], ["--session", "chat of ann"], ["--user", "ann"]]
)
def test_other_users_runs_in_the_trace_stay_whatever_the_filter(logs, by):
    with in_one_trace():
        as_user("ann", "private", mark_as_test, tenant="acme"), as_user("bob", "of bob"), as_user("cat", "of cat")
    others = saved(logs)[1:]
    assert pruned(*by)["of_others"] == list(map(str, others))
    assert saved(logs) == others


@pytest.mark.parametrize(("session", "tenant"), [("another", "acme"), ("chat", "other")])
def test_a_related_run_with_another_session_or_metadata_stays_and_is_named(logs, session, tenant):
    with in_one_trace():
        with agentic.session("chat", tenant="acme"):
            serve("a test", mark_as_test)
        with agentic.session(session, tenant=tenant):
            serve("real")
    real = saved(logs)[1]
    assert pruned("--where", "test=true", code=1)["undecided"] == [str(real)]
    assert saved(logs) == [real]


def test_a_picked_run_of_several_users_takes_none_of_their_other_runs(logs):
    @agentic_function
    def batch():
        mark_as_test()
        as_user("ann", "a test"), as_user("bob", "a test")

    with in_one_trace():
        batch()
        as_user("bob", "real")
    real = saved(logs)[1]
    assert pruned("--where", "test=true")["of_others"] == [str(real)]
    assert saved(logs) == [real]


def test_in_a_shared_trace_a_run_with_no_session_goes_only_if_an_erased_run_started_it(logs):
    carriers = {}

    def hand_on(name):
        return lambda: carriers.update({name: {"traceparent": agentic.inject()["traceparent"]}})

    serve("the batch", hand_on("batch"))
    with agentic.resume(carriers["batch"]):
        as_user("ann", "private", hand_on("ann")), as_user("bob", "of bob", hand_on("bob"))
    with agentic.resume(carriers["bob"]):
        serve("for bob")
    batch, _, bobs, for_bob = saved(logs)
    with agentic.resume(carriers["ann"]):
        serve("private", hand_on("worker"))
    with agentic.resume(carriers["worker"]):
        serve("private")

    report = pruned("--user", "ann", code=1)
    assert (report["of_others"], report["undecided"]) == ([str(bobs)], [str(batch), str(for_bob)])
    assert saved(logs) == [batch, bobs, for_bob]
    assert "private" not in text_in(logs)


def test_the_scores_of_a_shared_trace_stay_and_are_named(logs):
    with in_one_trace():
        as_user("ann", "private"), as_user("bob", "of bob")
    agentic.score("helpful", 0, "perhaps ann's", trace_id="a" * 32)
    (scores,) = (logs / "scores").glob("*.jsonl")
    assert pruned("--user", "ann", "--dry-run", code=1)["shared_scores"] == [str(scores)]
    assert str(scores) in in_process("prune", "--user", "ann", code=1).stdout
    assert scores.exists()


def test_a_run_from_before_the_login_goes_with_the_users_session(logs):
    with agentic.session("another chat"):
        serve("of a visitor")
    kept = files(logs)
    with agentic.session("chat of ann"):
        serve("private")
    agentic.score("helpful", 0, "private", trace_id=serve.context.trace_id)
    as_user("ann", "private")
    assert pruned("--user", "ann", "--older-than", "1d")["runs"] == 0
    assert pruned("--user", "ann", "--status", "error")["runs"] == 0
    assert pruned("--user", "ann")["runs"] == 2
    assert files(logs) == kept


def test_a_run_with_no_user_in_a_session_of_several_users_stays_and_is_named(logs):
    for user in (None, "bob", "ann"):
        with agentic.session("kiosk", user=user):
            serve(user)
    anonymous, bobs, _ = saved(logs)
    assert pruned("--user", "ann", code=1)["undecided"] == [str(anonymous)]
    assert saved(logs) == [anonymous, bobs]


def test_only_her_own_sessions_count_in_a_run_that_has_several(logs):
    with agentic.session("chat of bob"):
        serve("bob before his login")
    bobs = saved(logs)
    serve("the batch", lambda: [as_user(user, "note") and None for user in ("ann", "bob")])
    assert pruned("--user", "ann")["runs"] == 1
    assert saved(logs) == bobs


def test_a_damaged_file_goes_if_its_first_line_shows_it_to_be_the_users(logs):
    as_user("ann", "private"), as_user("bob", "of bob")
    anns, bobs = saved(logs)
    for file in (anns, bobs):
        file.write_bytes(file.read_bytes()[:-20])
    done = in_process("prune", "--user", "ann", code=1)
    assert str(bobs) in done.stderr
    assert str(anns) not in done.stderr
    assert files(logs) == [bobs.name, bobs.with_suffix(".md").name]
    assert pruned("--user", "bob")["runs"] == 1
