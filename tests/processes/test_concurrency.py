import asyncio
import gc
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentic
from agentic import Runtime, agentic_function
from support import lines, saved, wait_for

runtime = Runtime(lambda blocks, **options: blocks[0]["text"])


@agentic_function
def helper(value):
    return value


@agentic_function
async def step(user):
    await asyncio.sleep(0)
    return runtime.exec("go")


@agentic_function
async def request(user):
    return await asyncio.gather(step(user), step(user))


@pytest.mark.parametrize("threads", [False, True])
def test_200_interleaved_requests_never_see_each_other(threads, logs):
    users = [f"user-{n}" for n in range(200)]

    async def on_one_loop():
        await asyncio.gather(*map(request, users))

    if threads:
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda user: asyncio.run(request(user)), users))
    else:
        asyncio.run(on_one_loop())
    assert sorted(user for path in saved(logs) for user in set(re.findall(r"user-\d+", path.read_text()))) == sorted(
        users
    )


@pytest.mark.parametrize("how", ["bind", "by default"])
def test_a_pools_calls_are_all_children_with_unique_paths(how):
    agentic.configure(propagate_threads=False if how == "bind" else None)

    @agentic_function
    def main():
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(agentic.bind(helper) if how == "bind" else helper, range(500)))

    assert main() == list(range(500))
    assert [child.path for child in main.context.children] == [f"main/helper_{n}" for n in range(500)]


def test_a_call_that_outlives_its_root_is_saved_as_running_then_again(logs):
    @agentic_function
    async def background(go):
        await go.wait()
        return helper("late")

    @agentic_function
    async def handler(go):
        task = asyncio.create_task(background(go))
        await asyncio.sleep(0)
        return task

    async def main():
        task = await handler(go := asyncio.Event())
        assert [line["status"] for line in lines(*saved(logs))] == ["success", "running"]
        go.set()
        await task

    asyncio.run(main())
    assert [line["status"] for line in lines(*saved(logs))] == ["success"] * 3
    assert "helper ✓" in saved(logs)[0].with_suffix(".md").read_text(encoding="utf-8")


def test_a_call_after_all_its_ancestors_is_a_new_root_in_the_same_trace(agentic_capture):
    agentic_function(lambda: agentic.bind(helper))()("late")
    first, late = agentic_capture.runs
    assert (late.path, late.trace_id, late.parent_span_id) == ("helper", first.trace_id, first.span_id)


def test_a_large_run_under_an_event_loop_is_written_off_the_loop(logs, monkeypatch):
    import os

    writers, replace = set(), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: writers.add(threading.current_thread()) or replace(*paths))

    @agentic_function
    async def main():
        return len([helper(n) for n in range(1000)])

    asyncio.run(main())
    assert agentic.flush() and threading.main_thread() not in writers
    assert len(lines(*saved(logs))) == 1001


def test_finished_runs_are_not_kept(collector):
    agentic.configure(endpoint=collector.url)
    helper(1)
    first = weakref.ref(helper.context)
    helper(2)
    assert wait_for(lambda: gc.collect() >= 0 and first() is None)


@pytest.mark.parametrize("save", ["always", "errors", "never"])
def test_a_run_past_max_nodes_stays_small_in_memory_and_whole_on_disk(save, logs):
    agentic.configure(max_nodes=50, save=save)
    pair = agentic_function(lambda n: helper(n) + helper(n), name="pair")

    @agentic_function
    def main():
        for n in range(300):
            pair(n)
            assert len(list(agentic.current().walk())) <= 53

    main()
    assert "earlier calls have left memory" in main.context.tree()
    assert main.context.children[-1].path == "main/pair_299"
    if save != "always":
        assert not saved(logs)
        return
    main.context.save("copy.jsonl")
    for path in (*saved(logs), "copy.jsonl"):
        root = agentic.load(path)
        assert [line["path"] for line in lines(path)] == [node.path for node in root.walk()]
        assert [(child.output, len(child.children)) for child in root.children] == [(2 * n, 2) for n in range(300)]
        assert [line["children"] for line in lines(path)] == [[c.path for c in node.children] for node in root.walk()]
