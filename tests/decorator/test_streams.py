import asyncio
import gc
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI
from fastapi.responses import StreamingResponse

import agentic
from agentic import agentic_function
from support import lines, saved, wait_for


@agentic_function
def note(text):
    return text


@agentic_function
async def source():
    try:
        for word in ("a", "b", "c"):
            await asyncio.sleep(0)
            yield word
    finally:
        await asyncio.sleep(0)
        note("cleanup")


@agentic_function
def numbers(count=3):
    try:
        yield from range(count)
        return "done"
    finally:
        note("cleanup")


def test_a_relay_nests_and_the_consumers_calls_are_its_own():
    @agentic_function
    async def relay():
        async for word in source():
            yield word.upper()

    @agentic_function
    async def consume():
        return [note(word) async for word in relay()]

    assert asyncio.run(consume()) == ["A", "B", "C"]
    outer, *notes = consume.context.children
    (inner,) = outer.children
    assert (outer.output, inner.output, len(notes)) == ("ABC", "abc", 3)
    assert outer.start_time <= notes[0].start_time <= notes[-1].end_time <= inner.end_time


def test_a_generator_belongs_to_its_caller_not_its_consumer():
    @agentic_function
    def drain(items):
        return (yield from items)

    @agentic_function
    def main():
        return list(drain(agentic_function(lambda: numbers(), name="make")()))

    assert main() == [0, 1, 2]
    assert "main/make_0/numbers_0/note_0" in [node.path for node in main.context.walk()]


@pytest.mark.parametrize("ending", ["closed in another task", "dropped", "in a cycle", "left to the loop"])
def test_an_async_generator_that_is_not_finished_ends_once_with_what_it_yielded(ending, agentic_capture, warnings):
    kept = []

    async def main():
        stream = source()
        assert [await asyncio.ensure_future(anext(stream)) for _ in range(2)] == ["a", "b"]
        if ending == "closed in another task":
            await asyncio.ensure_future(stream.aclose())
        elif ending == "in a cycle":
            cycle = [stream]
            cycle.append(cycle)
            del cycle
        elif ending == "left to the loop":
            kept.append(stream)
        del stream
        gc.collect()
        await asyncio.sleep(0.01)

    asyncio.run(main())
    (run,) = agentic_capture.runs
    assert (run.status, run.output, [child.output for child in run.children]) == ("success", "ab", ["cleanup"])
    assert len(agentic_capture.spans) == 2 and not warnings()


def test_generators_that_are_dropped_end_started_or_not(agentic_capture):
    started = numbers()
    next(started), next(started)
    del started
    numbers(), source()
    assert [(run.status, run.output) for run in agentic_capture.runs] == [
        ("success", items) for items in ([0, 1], [], [])
    ]


def test_an_abandoned_task_is_cancelled_without_a_detach_error(agentic_capture, warnings):
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda loop, context: None)

    @agentic_function
    async def wait():
        await loop.create_future()

    loop.create_task(wait())  # noqa: RUF006
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    gc.collect()
    assert [run.status for run in agentic_capture.runs] == ["cancelled"] and not warnings()


def test_a_generators_output_is_bounded_and_a_secret_split_over_chunks_is_masked():
    list(numbers(50_000))
    assert len(numbers.context.output) == 10_000
    agentic.configure(max_value_bytes=20_000)
    chunks = agentic_function(lambda password, count: (yield from ["hunt", "er22", *["x" * 100] * count]))
    for count, mark in ((0, ""), (5000, "…[cut: 500008 chars]")):
        list(chunks("hunter22", count))
        assert "→ [redacted]" in chunks.context.tree() and mark in chunks.context.tree()
        assert len(chunks.context.output) < 40_000


@pytest.fixture
@agentic_function
def resource():
    yield "ready"


def test_it_works_as_a_fixture_and_under_contextmanager(resource):
    @contextmanager
    @agentic_function
    def forgiving():
        try:
            yield resource
        except KeyError:
            return

    @asynccontextmanager
    @agentic_function
    async def strict():
        yield

    async def main():
        async with strict():
            raise error

    error = ValueError()
    with forgiving() as value:
        assert (value, agentic.current()) == ("ready", None)
        raise KeyError
    with pytest.raises(ValueError) as raised:
        asyncio.run(main())
    assert raised.value is error


def make_app(decorate, events):
    app = FastAPI()

    @decorate
    def sync_database():
        yield "sync"
        events.append("sync closed")

    @decorate
    async def async_database():
        yield "async"
        events.append("async closed")

    @app.get("/items/{number}")
    @decorate
    def item(number: int, a: Annotated[str, Depends(sync_database)], b: Annotated[str, Depends(async_database)]):
        """One item."""
        return [number, a, b]

    @app.get("/stream")
    @decorate
    async def stream(repeat: int = 1):
        return StreamingResponse(source())

    return app


def fetch(app, path):
    async def get():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            return await client.get(path)

    return asyncio.run(get())


def test_fastapi_routes_and_dependencies_work_as_when_bare(warnings):
    events = [], []
    bare, traced = make_app(lambda fn: fn, events[0]), make_app(agentic_function, events[1])
    assert traced.openapi() == bare.openapi()
    for path in ("/items/3", "/items/x"):
        assert fetch(traced, path).text == fetch(bare, path).text
    assert events[0] == events[1] != [] and not warnings()


def test_a_response_that_streams_after_its_handler_ends_up_in_the_saved_run(logs):
    assert fetch(make_app(agentic_function, []), "/stream").text == "abc"
    records = lines(*saved(logs))
    assert [(line["name"], line["status"]) for line in records] == [
        (n, "success") for n in ("stream", "source", "note")
    ]
    assert records[1]["output"] == "abc" and len({line["trace_id"] for line in records}) == 1


def test_the_tree_does_not_keep_a_generator_or_a_file_from_closing(agentic_capture):
    first = agentic_function(lambda items: next(items))
    make = agentic_function(lambda: numbers())

    @agentic_function
    def main():
        stream = make()
        assert first(stream) == 0 and agentic.current().children[0].output is stream
        del stream
        return [node.status for node in agentic.current().walk()]

    assert main() == ["running", "success", "success", "success", "success"]
    assert main.context.children[1].params == {"items": None}


def test_a_run_that_holds_its_own_abandoned_generator_is_collected_and_saved(logs):
    respond = agentic_function(lambda: {"body": numbers()})
    next(respond()["body"])
    list(respond()["body"])
    assert wait_for(lambda: gc.collect() >= 0 and {line["status"] for line in lines(saved(logs)[0])} == {"success"})
