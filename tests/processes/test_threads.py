"""Threads and pools stay in the run and the session of the call that gave them work."""

import asyncio
import contextvars
import gc
import os
import queue
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest
from opentelemetry import baggage, context, trace

import agentic
from agentic import agentic_function
from support import run, saved, wait_for


@agentic_function
def where(_=None):
    node = agentic.current()
    return node.path, node.session and node.session["id"]


class Subclass(threading.Thread):
    def __init__(self, target):
        super().__init__()
        self.work = target

    def run(self):
        self.work()


THREADS = {
    "thread": lambda work: threading.Thread(target=work),
    "subclass": Subclass,
    "timer": lambda work: threading.Timer(0, work),
}


def on_thread(work, make=THREADS["thread"]):
    results = []
    thread = make(lambda: results.append(work()))
    thread.start()
    thread.join()
    return results[0]


class QueueWorker:
    """A thread that starts with its first job, and runs the jobs inside `around()`."""

    def __init__(self, around=lambda serve: serve()):
        self.jobs = queue.Queue()
        self.results = queue.Queue()
        self.thread = threading.Thread(target=around, args=(self.serve,), daemon=True)

    def serve(self):
        for job in iter(self.jobs.get, None):
            self.results.put(job())

    def do(self, job):
        if self.thread.ident is None:
            self.thread.start()
        self.jobs.put(job)
        return self.results.get(timeout=30)


@pytest.fixture
def new_worker():
    workers = []
    yield lambda *args: workers.append(QueueWorker(*args)) or workers[-1]
    for worker in workers:
        worker.jobs.put(None)
        worker.thread.join()


def in_request(work, session="alice"):
    with agentic.session(session):
        return agentic_function(lambda: work(), name="request")()


@pytest.mark.parametrize("kind", THREADS)
def test_a_thread_is_in_the_run_and_the_session_that_started_it(kind):
    assert in_request(lambda: on_thread(where, THREADS[kind])) == ("request/where_0", "alice")


@pytest.mark.parametrize(
    "give",
    [
        lambda pool: pool.apply(where),
        lambda pool: pool.apply_async(func=where).get(),
        lambda pool: pool.map(where, [0])[0],
        lambda pool: pool.map_async(where, [0]).get()[0],
        lambda pool: pool.starmap(where, [[0]])[0],
        lambda pool: pool.starmap_async(where, [[0]]).get()[0],
        lambda pool: next(pool.imap(where, [0], 2)),
        lambda pool: next(pool.imap_unordered(where, [0])),
    ],
)
def test_each_job_of_a_thread_pool_has_its_own_callers_run(give):
    with in_request(lambda: ThreadPool(1)) as pool:
        assert in_request(lambda: give(pool), "bob") == ("request/where_0", "bob")
        assert give(pool) == ("where", None)


def test_a_pools_thread_carries_nothing_even_while_the_call_that_started_it_runs(new_worker):
    outsider = new_worker()
    outsider.do(int)
    with ThreadPoolExecutor(1) as pool:

        def ask():
            return pool.submit(where).result()

        assert in_request(lambda: [ask(), outsider.do(ask)]) == [("request/where_0", "alice"), ("where", None)]


def test_run_in_executor_stays_in_the_run():
    async def ask():
        return await asyncio.get_running_loop().run_in_executor(None, where)

    assert in_request(lambda: asyncio.run(ask())) == ("request/where_0", "alice")


def test_pools_from_before_the_first_call_and_from_a_late_import_are_covered():
    done = run("""
        from concurrent.futures import ThreadPoolExecutor
        early = ThreadPoolExecutor(1)
        early.submit(int).result()
        path = agentic_function(lambda: agentic.current().path, name="path")

        @agentic_function
        def main():
            from multiprocessing.pool import ThreadPool
            with ThreadPool(1) as late:
                print(early.submit(path).result(), late.apply(path))
        main()
    """)
    assert done.stdout == "main/path_0 main/path_1\n"


def test_a_job_stays_in_the_run_after_the_call_that_submitted_it_has_returned():
    go = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        submit = agentic_function(lambda: pool.submit(lambda: go.wait() and where()), name="submit")

        def work():
            future = submit()
            go.set()
            return future.result()

        assert in_request(work) == ("request/submit_0/where_0", "alice")


def test_a_worker_that_outlives_its_call_carries_nothing_into_its_next_job(new_worker):
    worker = new_worker()
    assert in_request(lambda: worker.do(where)) == ("request/where_0", "alice")
    assert in_request(lambda: worker.do(where), "bob") == ("where", None)
    assert worker.do(where) == ("where", None)
    assert where.context.parent_span_id == ""
    assert worker.do(trace.get_current_span) is trace.INVALID_SPAN


def test_a_worker_with_a_context_of_its_own_keeps_only_that(new_worker):
    def with_baggage(serve):
        context.attach(baggage.set_baggage("worker", "one"))
        serve()

    worker = new_worker(with_baggage)
    assert in_request(lambda: worker.do(where)) == ("request/where_0", "alice")
    assert worker.do(where) == ("where", None)
    assert where.context.parent_span_id == ""
    assert worker.do(lambda: baggage.get_baggage("worker")) == "one"


def test_a_call_that_is_running_on_a_thread_finishes_in_its_run():
    has_begun, go, results = threading.Event(), threading.Event(), []

    @agentic_function
    def slow():
        has_begun.set()
        go.wait()
        return where()

    thread = threading.Thread(target=lambda: results.extend([slow(), where()]))
    in_request(lambda: (thread.start(), has_begun.wait()))
    go.set()
    thread.join()
    assert results == [("request/slow_0/where_0", "alice"), ("where", None)]


def test_a_bound_function_keeps_the_session_that_its_thread_has_lost(new_worker):
    worker = new_worker()
    bound = in_request(lambda: worker.do(lambda: agentic.bind(where)))
    assert bound() == ("where", "alice")


def test_a_thread_keeps_a_block_for_as_long_as_it_is_open(new_worker):
    worker = new_worker()
    with agentic.session("outer"):
        with agentic.session("inner"):
            assert worker.do(where) == ("where", "inner")
        assert worker.do(where) == ("where", "outer")
    assert worker.do(where) == ("where", None)


@pytest.mark.parametrize("give", ["ThreadPoolExecutor().submit(main).result()", "thread.start(); thread.join()"])
def test_a_root_that_is_given_to_a_thread_inside_recover_is_recovered(give, logs):
    program = """
        import threading
        from concurrent.futures import ThreadPoolExecutor
        pay = agentic_function(lambda: print("paid", flush=True), name="pay", kind="tool")

        @agentic_function
        def main():
            pay()
            if len(sys.argv) == 1:
                os._exit(0)
            print("finished")

        thread = threading.Thread(target=main)
        if len(sys.argv) == 1:
            main()
        with agentic.recover(sys.argv[1]):
            GIVE
    """.replace("GIVE", give)
    assert run(program).stdout == "paid\n"
    assert run(program, *saved(logs)).stdout == "finished\n"


def test_the_applications_context_variables_are_as_without_tracing():
    variable = contextvars.ContextVar("variable", default="unset")

    def read():
        variable.set("set")
        with ThreadPoolExecutor(1) as pool:
            return on_thread(variable.get), pool.submit(variable.get).result()

    assert in_request(read) == read()


def test_with_nothing_of_ours_current_no_context_is_carried():
    where()
    token = context.attach(baggage.set_baggage("theirs", "1"))
    try:
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(baggage.get_all).result() == {}
    finally:
        context.detach(token)


def test_it_can_be_turned_off():
    agentic.configure(propagate_threads=False)
    with ThreadPoolExecutor(1) as pool:
        assert in_request(lambda: [pool.submit(where).result(), on_thread(where)]) == [("where", None)] * 2


def test_a_thread_is_left_as_it_was_and_still_starts_only_once():
    thread = threading.Thread()
    before = set(vars(thread))

    def start_twice():
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError, match="only be started once"):
            thread.start()

    in_request(start_twice)
    assert set(vars(thread)) <= before


def test_a_live_worker_and_a_finished_future_keep_no_run_alive(new_worker):
    worker = new_worker()
    with ThreadPoolExecutor(1) as pool:
        kept = []

        def work():
            worker.do(int)
            kept.append(pool.submit(int))
            kept.append(weakref.ref(agentic.current()))

        agentic_function(work, kind="tool")()
        assert wait_for(lambda: gc.collect() >= 0 and kept[1]() is None)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_carries_its_own_runs():
    done = run("""
        from concurrent.futures import ThreadPoolExecutor
        path = agentic_function(lambda: agentic.current().path, name="path")
        child = agentic_function(lambda: ThreadPoolExecutor().submit(path).result(), name="child")

        @agentic_function
        def main():
            ThreadPoolExecutor().submit(path).result()
            if os.fork() == 0:
                print(child(), flush=True)
                os._exit(0)
            os.wait()
        main()
    """)
    assert done.stdout == "child/path_0\n"


OTHER_WRAPPERS = {
    "opentelemetry": """
        from opentelemetry.instrumentation.threading import ThreadingInstrumentor
        ThreadingInstrumentor().instrument()
    """,
    "sentry_sdk": """
        import sentry_sdk
        sentry_sdk.init(auto_enabling_integrations=False)  # with no DSN, it sends nothing
    """,
    "gevent": """
        from gevent import monkey
        monkey.patch_all()
    """,
}


@pytest.mark.parametrize("first", ["pass", "agentic.configure()"], ids=["theirs first", "ours first"])
@pytest.mark.parametrize("other", OTHER_WRAPPERS)
def test_it_works_beside_other_wrappers_of_threads(other, first):
    pytest.importorskip("opentelemetry.instrumentation.threading" if other == "opentelemetry" else other)
    program = f"""
        {first}
        {OTHER_WRAPPERS[other]}
        import queue, threading
        from concurrent.futures import ThreadPoolExecutor
        jobs, results, pool = queue.Queue(), queue.Queue(), ThreadPoolExecutor(1)

        @agentic_function
        def where():
            return agentic.current().path, agentic.current().session and agentic.current().session["id"]

        def serve():
            while jobs.get():
                results.put(where())

        def ask():
            jobs.put(True)
            print(*results.get(), *pool.submit(where).result())

        for thread in threading.Thread(target=serve), threading.Timer(0, serve):
            with agentic.session("alice"):
                agentic_function(lambda: (thread.start(), ask()), name="main")()
            ask()
            jobs.put(False)
            thread.join()
    """
    assert run(program, SENTRY_DSN="").stdout == "main/where_0 alice main/where_1 alice\nwhere None where None\n" * 2


def test_greenlets_stay_in_the_run_and_carry_nothing_past_it():
    pytest.importorskip("gevent")
    done = run("""
        import gevent, gevent.event, gevent.pool
        path = agentic_function(lambda _=0: agentic.current().path, name="path")
        session = agentic_function(lambda: agentic.current().session, name="session")
        go = gevent.event.Event()

        @agentic_function(kind="tool")
        def joined():
            pool = gevent.pool.Pool(2)
            print(gevent.spawn(path).get(), pool.spawn(path).get(), *pool.map(path, [0]))
            print(gevent.get_hub().threadpool.spawn(path).get())

        @agentic_function(kind="tool")
        def left():
            return gevent.spawn(lambda: go.wait() and session())

        with agentic.session("alice"):
            joined()
            late = left()
        go.set()
        print(late.get(), joined.context.record.left_running, left.context.record.left_running)
    """)
    assert done.stdout == "joined/path_0 joined/path_1 joined/path_2\njoined/path_3\nNone False True\n"


def test_a_thread_that_has_ended_is_freed_without_the_garbage_collector():
    @agentic_function
    def main():
        thread = threading.Thread(target=lambda: None)
        thread.start()
        thread.join()
        return weakref.ref(thread)

    gc.disable()
    try:
        reference = main()
        wait_for(lambda: reference() is None)
    finally:
        gc.enable()
