"""An exception from a signal handler or another thread always reaches the application, and leaves a sound tree."""

import ast
import asyncio
import collections
import ctypes
import functools
import gc
import json
import os
import random
import runpy
import shutil
import signal
import sys
import threading
import types
import weakref
from pathlib import Path

import httpx
import pytest
from opentelemetry import context
from starlette.responses import StreamingResponse

import agentic
from agentic import Runtime, agentic_function
from agentic._wrapping import proxies
from agentic_exporters.support import disk, locks
from support import run, saved
from support.models import completion, completion_chunks

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs SIGUSR1")
swallowing = runpy.run_path(str(Path(__file__).with_name("swallowing.py")))
CLASSES = [TimeoutError, ValueError, KeyError, RuntimeError, TypeError, AttributeError, Exception, KeyboardInterrupt]
USUAL_CLASSES = [TimeoutError, KeyboardInterrupt]  # any library takes a `KeyError`, say, for a missing key


def function(error):
    def handler(signum, frame):
        raise error

    return handler


def resetting(error):
    def handler(*_):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise error

    return handler


def deleting(error):
    def handler(signum, frame):
        del signum, frame
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise error

    return handler


class Alarm:
    def __init__(self, error):
        self.error = error

    def __call__(self, signum, frame):
        self.ring()

    def ring(self, *_):
        raise self.error


HANDLERS = [
    function,
    resetting,
    deleting,
    Alarm,
    lambda error: Alarm(error).ring,
    lambda error: lambda _, __: Alarm(error).ring(),
    lambda error: functools.partial(Alarm.__call__, Alarm(error)),
]


@pytest.fixture(autouse=True)
def usual_handler():
    earlier = signal.getsignal(signal.SIGUSR1)
    yield
    signal.signal(signal.SIGUSR1, earlier)


class Points:
    """Counts where Python may run a handler, which is as a function starts or a builtin returns, and signals at one."""

    def __init__(self, chosen, in_libraries):
        self.chosen = chosen
        self.in_libraries = in_libraries
        self.count = 0
        self.numbers_by_place = collections.defaultdict(list)
        self.where = ""

    def __call__(self, frame, event, builtin):
        if event not in ("call", "c_return"):
            return
        if not (is_in_library_for_us(frame) if self.in_libraries else is_ours(frame)):
            return
        if event == "c_return" and builtin.__name__ == "__enter__" and sys.version_info >= (3, 15):
            return  # a profiler sees `with` enter, but no handler runs there
        if is_unraisable(frame) or (event == "call" and frame.f_code.co_flags & GENERATOR):
            return
        self.count += 1
        place = f"{frame.f_code.co_filename}:{frame.f_lineno} {event}"
        self.numbers_by_place[place].append(self.count)
        if self.count == self.chosen:
            self.where = place
            signal.raise_signal(signal.SIGUSR1)

    def during(self, work):
        gc.disable()  # a collection would run the callbacks of other tests' garbage, at no fixed point
        sys.setprofile(self)
        try:
            work()
        finally:
            sys.setprofile(None)
            gc.enable()


GENERATOR = 0x20  # Python drops an exception that comes while it closes an abandoned one


def is_ours(frame):
    return frame.f_globals.get("__name__", "").startswith("agentic")


def is_in_library_for_us(frame):
    """Whether the frame is the SDK's or the standard library's, and the tracer has called it."""
    caller = frame
    while not is_ours(caller) and caller.f_globals is not globals():
        caller = caller.f_back
    return caller is not frame and is_ours(caller)


def is_unraisable(frame):
    """Python itself drops what is raised in a finalizer."""
    while frame is not None:
        if frame.f_code.co_name == "__del__":
            return True
        frame = frame.f_back
    return False


paid = []
runtime = Runtime(lambda blocks, **options: "reply")


@agentic_function(kind="tool")
def pay(rows):
    paid.append(len(rows))
    return {"paid": rows}


@agentic_function
def failing():
    raise LookupError("no")


@agentic_function
async def later():
    return pay([1])


@agentic_function
def pieces():
    yield 1
    yield 2


def a_tool():
    pay([{"id": 1, "tags": {"a"}, "file": b"\xff"}])


def a_failure():
    try:
        failing()
    except LookupError as error:
        if type(error) is not LookupError:
            raise


def a_coroutine():
    for _ in later().__await__():
        pass


def answer(request):
    if not json.loads(request.content)["stream"]:
        return httpx.Response(200, content=iter([json.dumps(completion({"content": "Hello"})).encode()]))
    events = [f"data: {json.dumps(event)}\n\n".encode() for event in completion_chunks([{"content": "Hello"}])]
    return httpx.Response(200, content=iter(events), headers={"content-type": "text/event-stream"})


client = httpx.Client(transport=httpx.MockTransport(answer), base_url="http://127.0.0.1")


def a_request(stream=False):
    body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": stream}
    return client.post("/v1/chat/completions", json=body)


def a_stream():
    a_request(stream=True)


def sweep(trial, chance):
    """Run a trial at each place that it passes: once, or under the long profile each time that it is passed."""
    trial(-2)
    places = trial(-1).numbers_by_place
    assert len(places) > 20
    every_time = os.environ.get("HYPOTHESIS_PROFILE") == "long"
    for numbers in places.values():
        for chosen in numbers if every_time else [chance.choice(numbers)]:
            trial(chosen)


def nodes_in(folder):
    return [node for path in saved(folder) for node in agentic.load(path).walk()]


def statuses(nodes):
    return [each.status for node in nodes for each in (node, *node.llm_calls)]


@pytest.fixture
def instrumented():
    with agentic.instrument():
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("instrumented")
@pytest.mark.parametrize("in_libraries", [False, True], ids=["in our code", "in libraries"])
@pytest.mark.parametrize("is_root", [False, True], ids=["child", "root"])
@pytest.mark.parametrize(
    "work",
    [a_tool, a_failure, a_coroutine, lambda: list(pieces()), lambda: runtime.exec("go"), a_request, a_stream],
    ids=lambda f: f.__name__,
)
def test_a_handlers_exception_arrives_from_any_point_and_the_run_is_sound(work, is_root, in_libraries, tmp_path):
    chance = random.Random(19)
    classes = USUAL_CLASSES if in_libraries else CLASSES
    outer = context.get_current()

    def attempt(points, error):
        try:
            points.during(work)
        except BaseException as caught:
            assert caught is error, points.where
            caught.__traceback__ = None
            return True
        return False

    @agentic_function
    def main(points, error):
        inner = context.get_current()
        has_arrived = attempt(points, error)
        assert context.get_current() is inner, points.where
        return has_arrived

    def trial(chosen):
        folder = tmp_path / str(chosen)
        agentic.configure(log_dir=folder, durable=True)
        error = chance.choice(classes)("time is up")
        signal.signal(signal.SIGUSR1, chance.choice(HANDLERS)(error))
        paid.clear()
        points = Points(chosen, in_libraries)
        has_arrived = (attempt if is_root else main)(points, error)
        assert has_arrived == bool(points.where), (points.where, error)
        assert context.get_current() is outer, points.where
        del error
        nodes = nodes_in(folder)
        if work in (a_request, a_stream) and "running" in statuses(nodes):
            gc.collect()  # a response that never reached the program ends when it is collected
            nodes = nodes_in(folder)
        assert nodes or (is_root and not paid), points.where
        assert "running" not in statuses(nodes), points.where
        if paid:
            assert [node.record.has_run for node in nodes if node.name == "pay"] == [True], points.where
        return points

    sweep(trial, chance)


@pytest.mark.slow
def test_a_handlers_exception_arrives_from_any_point_of_a_recovered_run(tmp_path):
    chance = random.Random(19)
    is_broken = True

    @agentic_function
    def main():
        pay([1])
        if is_broken:
            raise LookupError("no")

    agentic.configure(log_dir=tmp_path / "failed")
    with pytest.raises(LookupError):
        main()
    is_broken = False

    def trial(chosen):
        folder = shutil.copytree(tmp_path / "failed", tmp_path / str(chosen))
        agentic.configure(log_dir=folder)
        error = chance.choice(USUAL_CLASSES)("time is up")
        signal.signal(signal.SIGUSR1, function(error))
        paid.clear()
        points = Points(chosen, in_libraries=False)
        arrived = None
        try:
            with agentic.recover(*saved(folder)):
                points.during(main)
        except BaseException as caught:
            arrived = caught
        assert arrived is (error if points.where else None), points.where
        assert "running" not in statuses(nodes_in(folder)), points.where
        assert not paid, points.where
        return points

    sweep(trial, chance)


def test_a_real_timeout_never_leaves_a_lock_held():
    program = """
        import signal
        from agentic_exporters.support.locks import new_lock

        def ring(signum, frame):
            raise TimeoutError

        def spin(lock):
            signal.setitimer(signal.ITIMER_REAL, 0.0005)
            while True:
                with lock:
                    pass

        signal.signal(signal.SIGALRM, ring)
        locks = [new_lock() for _ in range(200)]
        for lock in locks:
            try:
                spin(lock)
            except TimeoutError:
                pass
        print(sum(lock._is_owned() for lock in locks))
    """
    assert run(program).stdout == "0\n"


@pytest.mark.parametrize("kind", [threading.Lock, threading.RLock])
def test_a_span_is_protected_whichever_lock_the_sdk_gives_its_attributes(kind, monkeypatch):
    monkeypatch.setattr(locks, "_WITH_LEAKS_LOCKS", True)
    attributes = types.SimpleNamespace(_lock=kind())
    locks.protect_span(types.SimpleNamespace(_attributes=attributes))
    assert type(vars(attributes)["_lock"]) is type(locks.new_lock())


@pytest.mark.parametrize("path", ["a", "a/b/", "a//b//", "a/.", "a/../b", "link/a", "link/../a/b", "./a/b", "."])
def test_the_stand_ins_for_makedirs_and_realpath_do_as_those_do(path, tmp_path, monkeypatch):
    def outcome(name, make_folder, real_path):
        top = (tmp_path / name).resolve()
        (top / "far/away").mkdir(parents=True)
        (top / "link").symlink_to("far/away")
        monkeypatch.chdir(top)
        before = real_path(path)
        make_folder(path)
        return [Path(each).relative_to(top) for each in (before, real_path(path), *sorted(top.rglob("*")))]

    expected = outcome("theirs", functools.partial(os.makedirs, exist_ok=True), os.path.realpath)
    assert outcome("ours", disk.make_folder, disk.real_path) == expected


def test_an_interruption_as_a_block_takes_its_context_leaves_the_outer_one():
    def signal_after_attaching(frame, event, _):
        if event == "return" and frame.f_code is context.attach.__code__:
            signal.raise_signal(signal.SIGUSR1)

    outer = context.get_current()
    signal.signal(signal.SIGUSR1, function(TimeoutError))
    sys.setprofile(signal_after_attaching)
    try:
        with pytest.raises(TimeoutError), agentic.session("one"):
            pass
    finally:
        sys.setprofile(None)
    assert context.get_current() is outer


def python_calls_while_collecting(holder):
    """The Python functions that run while the only item of a list is freed. A handler could run in any of them."""
    reference = weakref.ref(holder[0])
    calls = []

    def note(frame, event, _):
        if event == "call":
            calls.append(f"{frame.f_code.co_filename}: {frame.f_code.co_name}")

    gc.collect()
    callbacks = gc.callbacks.copy()  # Hypothesis leaves one there
    gc.callbacks.clear()
    sys.setprofile(note)
    try:
        holder.clear()
        gc.collect()
    finally:
        sys.setprofile(None)
        gc.callbacks.extend(callbacks)
    assert reference() is None
    return calls


def drive(awaitable):
    for _ in awaitable.__await__():
        pass


async def read_all(iterable):
    async for _ in iterable:
        pass


async def async_pieces():
    yield "a"
    yield "b"


class Pieces:
    """An async iterable that is no generator."""

    def __aiter__(self):
        return async_pieces()


@types.coroutine
def pause():
    yield


@agentic_function
def response_with(body):
    return StreamingResponse(body())


def unsent_body(body):
    return response_with(body).body_iterator


def started(generator):
    next(generator)
    return generator


def throw_into(proxy):
    with pytest.raises(LookupError):
        proxy.throw(LookupError)


def throw_into_async(proxy):
    with pytest.raises(LookupError):
        drive(proxy.athrow(LookupError))


returning_coroutine = agentic_function(lambda: asyncio.sleep(0))
traced_async_pieces = agentic_function(async_pieces)
traced_pause = agentic_function(pause)
ENDINGS = {
    "generator exhausted": (pieces, list),
    "generator closed": (lambda: started(pieces()), lambda proxy: proxy.close()),
    "generator failed": (lambda: started(pieces()), throw_into),
    "generator coroutine awaited": (traced_pause, drive),
    "coroutine awaited": (returning_coroutine, drive),
    "coroutine closed": (returning_coroutine, lambda proxy: proxy.close()),
    "coroutine failed": (returning_coroutine, throw_into),
    "async generator exhausted": (traced_async_pieces, lambda proxy: drive(read_all(proxy))),
    "async generator closed": (traced_async_pieces, lambda proxy: drive(proxy.aclose())),
    "async generator failed": (traced_async_pieces, throw_into_async),
    "async iterator exhausted": (lambda: unsent_body(Pieces), lambda proxy: drive(read_all(proxy))),
    "model stream exhausted": (lambda: runtime.stream("go"), list),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_python_code_runs_when_an_ended_generator_or_coroutine_is_collected(ending):
    make, end = ENDINGS[ending]

    @agentic_function
    def main():
        holder = [make()]
        assert type(holder[0]).__module__.startswith("agentic.")
        end(holder[0])
        return python_calls_while_collecting(holder)

    assert main() == []


@pytest.mark.usefixtures("instrumented")
@pytest.mark.parametrize("stream", [False, True])
def test_no_python_code_runs_when_a_response_that_was_read_is_collected(stream):
    assert python_calls_while_collecting([a_request(stream)]) == []


def test_no_python_code_runs_when_the_calls_of_an_open_budget_are_collected():
    @agentic_function
    def main():
        runtime.exec("go")
        pay([1])

    with agentic.budget(calls=5):
        main()
        holder = [main.context]
        main()
        assert python_calls_while_collecting(holder) == []


@pytest.mark.parametrize("body", [async_pieces, Pieces])
def test_no_python_code_runs_when_the_body_of_a_response_whose_client_left_is_collected(body):
    async def send(message):
        if message.get("body"):
            raise OSError("gone")

    @agentic_function
    def main():
        response = response_with(body)
        with pytest.raises(OSError, match="gone"):
            drive(response.stream_response(send))
        holder = [response.body_iterator]
        del response
        return python_calls_while_collecting(holder)

    # Python itself resumes the application's unfinished generator, to close it.
    assert [call for call in main() if not call.endswith(": async_pieces")] == []


@pytest.mark.parametrize("max_run_bytes", [1 << 20, 1], ids=["in memory", "spilled"])
def test_no_python_code_runs_when_a_finished_run_is_collected(max_run_bytes):
    agentic.configure(max_run_bytes=max_run_bytes)

    @agentic_function
    def main():
        list(pieces())
        runtime.exec("go")
        for number in range(3):
            pay([f"row {number}" * 1000])

    main()
    holder = [main.context]
    main()  # the function keeps only its last run
    assert python_calls_while_collecting(holder) == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("make", [pieces, returning_coroutine, traced_async_pieces, lambda: unsent_body(Pieces)])
def test_an_interruption_while_a_generator_or_coroutine_is_wrapped_prints_no_error(make, monkeypatch):
    def signal_at_wrapping(frame, event, _):
        if event == "call" and frame.f_code is proxies.Generator.__init__.__code__:
            signal.raise_signal(signal.SIGUSR1)

    printed = []
    monkeypatch.setattr(sys, "unraisablehook", printed.append)
    signal.signal(signal.SIGUSR1, function(TimeoutError))
    sys.setprofile(signal_at_wrapping)
    try:
        with pytest.raises(TimeoutError):
            make()
    finally:
        sys.setprofile(None)
    gc.collect()
    assert printed == []


def test_no_timeout_is_swallowed_while_calls_take_a_large_argument():
    program = """
        import signal
        agentic.configure(save="never")
        rows = [{"id": n, "name": f"row {n}"} for n in range(2000)]
        count = agentic_function(lambda rows: len(rows))

        def ring(signum, frame):
            global has_rung
            has_rung = True
            raise TimeoutError

        signal.signal(signal.SIGALRM, ring)
        count(rows)
        caught = 0
        for number in range(20):
            has_rung = False
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.01 + number / 1000)
                while not has_rung:
                    count(rows)
            except TimeoutError:
                caught += 1
        print(caught, agentic.current())
    """
    assert run(program).stdout == "20 None\n"


class TimeLimit(Exception):
    def __init__(self, message="too long"):
        super().__init__(message)


@pytest.mark.parametrize("kind", [TimeoutError, ValueError, TimeLimit])
def test_an_exception_that_a_thread_sets_arrives(kind, logs):
    class Slow:
        pass

    def encode(value):
        arguments = (ctypes.c_ulong(threading.get_ident()), ctypes.py_object(kind))
        threading.Thread(target=ctypes.pythonapi.PyThreadState_SetAsyncExc, args=arguments).start()
        for _ in range(10**8):
            pass

    agentic.configure(encoders={Slow: encode})
    with pytest.raises(kind):
        pay([Slow()])
    assert agentic.load(*saved(logs)).status == "error"


def test_an_encoders_own_error_is_still_kept_from_the_application():
    class Odd:
        pass

    def encode(value):
        raise TimeoutError

    agentic.configure(encoders={Odd: encode})
    assert asyncio.run(agentic_function(asyncio.sleep)(0, Odd())) is not None


def test_every_clause_that_swallows_an_error_lets_interruptions_pass():
    """Start such a clause with `raise_if_interruption()`, and take `suppress` from the same module."""
    modules = {path: ast.parse(path.read_text(encoding="utf-8")) for path in swallowing["sources"]()}
    assert len(modules) > 100
    found = [(str(path), each.lineno) for path in modules for each in swallowing["unchecked_clauses"](modules[path])]
    assert found == []
    assert [path for path in modules if swallowing["uses_plain_suppress"](modules[path])] == []
    assert {path: names for path in modules if (names := swallowing["swallowers_in"](path, modules[path]))} == {}
