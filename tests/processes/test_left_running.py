"""A tool's record says whether the tool ended while work that it had started went on."""

import asyncio
import importlib
import multiprocessing
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import agentic
from agentic import agentic_function
from support import lines, run, saved

LIBRARY = """
import asyncio, threading

async def keep_alive():
    await asyncio.sleep(100)

def connect(stop):
    threading.Thread(target=stop.wait, daemon=True).start()

def async_connect():
    asyncio.get_running_loop().call_later(100, connect, None)
    return asyncio.create_task(keep_alive())

def in_background(coroutine):
    return asyncio.create_task(asyncio.wait_for(coroutine, 100))
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages" / "installed_client.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    yield importlib.import_module("installed_client")
    del sys.modules["installed_client"]


@pytest.fixture
def stop():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture(params=["asyncio", "uvloop"])
def run_loop(request):
    return pytest.importorskip(request.param).run


@pytest.fixture
def leaves_work(logs):
    """A function that calls `work` below a tool, and tells what the tool's saved line says."""

    def call(work, run_loop=None):
        if run_loop is None:
            agentic_function(lambda: agentic_function(lambda: work())(), kind="tool")()
        else:
            run_loop(agentic_function(work, kind="tool")())
        assert agentic.flush()
        roots = [lines(path)[0] for path in saved(logs)]
        return [root for root in roots if root["kind"] == "tool"][-1].get("left_running", False)

    return call


async def refund():
    await asyncio.sleep(100)


@pytest.mark.parametrize("is_carried", [True, False])
@pytest.mark.parametrize("daemon", [True, False])
def test_a_thread_counts_until_it_has_ended(daemon, is_carried, stop, leaves_work):
    agentic.configure(propagate_threads=is_carried)
    assert leaves_work(threading.Thread(target=lambda: stop.wait(), daemon=daemon).start)
    joined = threading.Thread(target=lambda: None, daemon=daemon)
    assert not leaves_work(lambda: (joined.start(), joined.join()))


def test_an_executors_job_counts_until_it_is_done_or_cancelled(stop, leaves_work):
    pool = ThreadPoolExecutor(1)
    assert not any(leaves_work(lambda: pool.submit(int).result()) for _ in range(30))
    assert leaves_work(lambda: pool.submit(stop.wait))
    assert leaves_work(lambda: pool.submit(int))
    assert not leaves_work(lambda: pool.submit(int).cancel())
    pool.shutdown(wait=False)


def test_one_running_job_among_many_finished_ones_counts(stop, leaves_work):
    pool = ThreadPoolExecutor(2)
    assert leaves_work(lambda: [pool.submit(stop.wait), *pool.map(int, range(500))])
    pool.shutdown(wait=False)


def test_a_thread_pools_job_counts_and_its_idle_threads_dont(stop, leaves_work):
    pools = []
    assert not leaves_work(lambda: pools.append(ThreadPool(2)))
    with pools[0] as pool:
        assert not leaves_work(lambda: [pool.map(int, []), pool.map(int, "12"), list(pool.imap(int, "123", 2))])
        assert leaves_work(lambda: pool.apply_async(stop.wait) and None)
        assert leaves_work(lambda: pool.imap(stop.wait, [None]) and None)


def test_a_process_pools_job_counts_and_its_own_threads_dont(leaves_work):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert not leaves_work(lambda: pool.submit(int).result())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        agentic.configure(save="never")
        tool = agentic_function(lambda: pool.submit(time.sleep, 1), kind="tool")
        tool()
        assert tool.context.record.left_running


def test_an_open_call_far_below_counts(leaves_work):
    @agentic_function
    def words():
        yield "one"

    opened = []
    assert leaves_work(lambda: opened.append(words()))
    assert not leaves_work(lambda: list(words()))
    opened[0].close()


def test_a_siblings_work_doesnt_count(stop):
    starter = agentic_function(lambda: threading.Thread(target=stop.wait).start(), kind="tool")
    idle = agentic_function(lambda: agentic_function(int)(), kind="tool")
    main = agentic_function(lambda: [starter(), idle()])
    main()
    assert [child.record.left_running for child in main.context.children] == [True, False]


@pytest.mark.parametrize(
    "begin",
    [
        lambda library: asyncio.create_task(refund()),
        lambda library: asyncio.gather(refund()),
        lambda library: asyncio.create_task(library.keep_alive()),
        lambda library: asyncio.get_running_loop().call_later(100, lambda: None),
        lambda library: asyncio.get_running_loop().call_at(time.monotonic() + 100, lambda: None),
    ],
)
def test_a_task_or_a_timer_that_the_application_starts_counts(begin, library, run_loop, leaves_work):
    async def tool():
        return begin(library)

    assert leaves_work(tool, run_loop)


def test_the_applications_coroutine_counts_when_a_library_starts_it(library, run_loop, leaves_work):
    async def tool():
        task = library.in_background(refund())
        await asyncio.sleep(0)
        return task

    assert leaves_work(tool, run_loop)


def test_what_has_been_awaited_or_cancelled_doesnt_count(run_loop, leaves_work):
    async def tool():
        loop = asyncio.get_running_loop()
        await asyncio.gather(asyncio.sleep(0.001), asyncio.to_thread(int), asyncio.wait_for(asyncio.sleep(0), 100))
        loop.call_later(100, lambda: None).cancel()
        fired = loop.create_future()
        loop.call_later(0.001, lambda value: fired.set_result(value), 1)
        assert await fired == 1

    assert not leaves_work(tool, run_loop)


def test_a_coroutine_that_is_sent_to_a_loop_counts_before_its_task_exists(leaves_work):
    async def nothing():
        pass

    loop = asyncio.new_event_loop()
    assert leaves_work(lambda: asyncio.run_coroutine_threadsafe(nothing(), loop))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        assert not leaves_work(lambda: asyncio.run_coroutine_threadsafe(nothing(), loop).result())
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def test_a_librarys_housekeeping_doesnt_count(library, stop, run_loop, leaves_work):
    async def tool():
        library.connect(stop)
        return library.async_connect()

    assert not leaves_work(tool, run_loop)


def test_anyios_idle_worker_doesnt_count(leaves_work):
    to_thread = pytest.importorskip("anyio.to_thread")

    async def tool():
        await to_thread.run_sync(lambda: None)

    assert not leaves_work(tool, asyncio.run)


def test_a_task_counts_when_the_run_itself_has_imported_asyncio():
    done = run("""
        @agentic_function
        def main():
            import asyncio

            @agentic_function(kind="tool")
            async def tool():
                return asyncio.create_task(asyncio.sleep(100))

            asyncio.run(tool())

        main()
        print(main.context.children[0].record.left_running)
    """)
    assert done.stdout == "True\n"
