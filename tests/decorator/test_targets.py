import asyncio
import copy
import functools
import inspect
import pickle
import sys
import types
import typing
from unittest import mock

import pytest
from opentelemetry.trace import StatusCode

import agentic
from agentic import agentic_function


def plain(a: int, /, b: str = "b", *rest, c, d=4, **more) -> "list[int]":
    """Plain."""


async def coroutine(a):
    return a


def generator(a):
    yield a


async def async_generator(a):
    yield a


class Tool:
    """A tool."""

    calls = 0

    def __call__(self, a):
        self.calls += 1
        return a


class AsyncTool:
    async def __call__(self, a):
        return a


class Agent:
    @agentic_function
    def method(self, a):
        return self, a

    @agentic_function
    @classmethod
    def class_outside(cls, a):
        return cls, a

    @classmethod
    @agentic_function
    def class_inside(cls, a):
        return cls, a

    @agentic_function
    @staticmethod
    def static_outside(a):
        return None, a

    @staticmethod
    @agentic_function
    def static_inside(a):
        return None, a


@agentic_function
def top_level(a):
    return a


TARGETS = [plain, coroutine, generator, async_generator, Tool(), AsyncTool(), Tool().__call__, len]
TARGETS += [functools.partial(fn, 1) for fn in (coroutine, generator, async_generator)]


@pytest.mark.parametrize("bare", TARGETS, ids=lambda fn: getattr(fn, "__name__", type(fn).__name__))
def test_inspect_gives_the_same_answers(bare):
    traced = agentic_function(bare)
    for ask in ("signature", "isfunction", "iscoroutinefunction", "isgeneratorfunction", "isasyncgenfunction"):
        assert getattr(inspect, ask)(traced) == getattr(inspect, ask)(bare), ask
    if isinstance(bare, Tool | AsyncTool):
        assert inspect.iscoroutinefunction(traced.__call__) == inspect.iscoroutinefunction(bare.__call__)
    assert pickle.loads(pickle.dumps(traced)).context is None


def test_a_function_keeps_its_looks_and_its_arguments_are_named():
    traced = agentic_function(plain)
    assert (traced.__name__, traced.__doc__, traced.__module__) == ("plain", "Plain.", __name__)
    assert typing.get_type_hints(traced) == typing.get_type_hints(plain)
    assert inspect.getsource(traced) == inspect.getsource(plain)
    traced(1, "x", 9, c=3, self=5)
    assert traced.context.params == {"a": 1, "b": "x", "rest": (9,), "c": 3, "d": 4, "more": {"self": 5}}


def test_it_pickles_and_copies_by_name():
    assert pickle.loads(pickle.dumps(top_level)) is top_level is copy.deepcopy(top_level)
    assert pickle.loads(pickle.dumps(Agent().method))(1)[1] == 1
    top_level(2)
    assert pickle.loads(pickle.dumps(top_level.context)).tree() == top_level.context.tree()


@pytest.mark.parametrize("name", ["method", "class_outside", "class_inside", "static_outside", "static_inside"])
def test_methods_bind_as_usual_and_self_is_not_recorded(name):
    agent = Agent()
    method = getattr(agent, name)
    assert method(1) == ({"m": agent, "c": Agent, "s": None}[name[0]], 1)
    assert (method.context.name, method.context.params) == (name, {"a": 1})
    with pytest.raises(TypeError):
        getattr(mock.create_autospec(Agent, instance=True), name)(1, 2)


def test_a_callable_object_keeps_its_state():
    tool = Tool()
    traced = agentic_function(tool)
    traced.calls = 10
    assert (traced(1), traced.calls, tool.calls) == (1, 11, 11)
    assert (traced.context.name, traced.context.prompt) == ("Tool", "A tool.")
    traced = agentic_function(AsyncTool())
    assert asyncio.run(traced(2)) == 2 == traced.context.output


@pytest.mark.parametrize("bare", [plain, coroutine, generator, async_generator])
def test_wrong_arguments_raise_the_same_error_at_the_same_time(bare):
    with pytest.raises(TypeError) as expected:
        bare()
    with pytest.raises(TypeError) as raised:
        agentic_function(bare)()
    assert (str(raised.value), raised.value.__context__) == (str(expected.value), None)


def test_what_it_returns_passes_for_the_real_thing():
    assert inspect.getgeneratorstate(agentic_function(generator)(1)) == "GEN_CREATED"
    assert inspect.isgenerator(agentic_function(generator)(1))
    assert inspect.isasyncgen(agentic_function(async_generator)(1))


def test_a_coroutine_behind_another_decorators_plain_wrapper_is_traced_to_its_end():
    async def body():
        await asyncio.sleep(0)
        return top_level(1)

    traced = agentic_function(functools.wraps(body)(lambda: body()))

    async def main():
        return await traced(), await asyncio.create_task(traced()), await agentic_function(old_style)()

    old_style = types.coroutine(lambda: (yield))
    assert asyncio.run(main()) == (1, 1, None)
    assert (traced.context.output, len(traced.context.children)) == (1, 1)


class Pause(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (KeyboardInterrupt(), "cancelled"),
        (asyncio.CancelledError(), "cancelled"),
        (Pause(), "cancelled"),
        (SystemExit(0), "success"),
        (SystemExit(), "success"),
        (SystemExit(2), "error"),
        (StopIteration(), "error"),
    ],
)
def test_the_same_exception_arrives_and_only_failures_are_errors(error, status, agentic_capture):
    agentic.configure(control_flow=[Pause])

    @agentic_function
    def stop():
        raise error

    with pytest.raises(type(error)) as raised:
        stop()
    assert (raised.value, stop.context.status) == (error, status)
    assert (agentic_capture.spans[0].status.status_code is StatusCode.ERROR) == (status == "error")


def test_a_timeout_cancels_a_call_and_nothing_stays_running():
    @agentic_function
    async def main():
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(agentic_function(asyncio.sleep)(60), 0.01)

    asyncio.run(main())
    assert [node.status for node in main.context.walk()] == ["success", "cancelled"]


def test_root_true_starts_a_linked_trace(agentic_capture):
    job = agentic_function(lambda: 1, root=True)
    agentic_function(lambda: job())()
    (inner, outer), (span, caller) = agentic_capture.runs, agentic_capture.spans
    assert inner is job.context and not outer.children and inner.trace_id != outer.trace_id
    assert span.parent is None and span.links[0].context.span_id == caller.context.span_id


def test_runaway_recursion_is_the_same_error_and_the_run_is_saved(logs):
    @agentic_function
    def forever(n):
        return forever(n + 1)

    with pytest.raises(RecursionError):
        forever(0)
    loaded = agentic.load(*logs.glob("*.jsonl"))
    assert len(loaded.tree().split("\n")) > sys.getrecursionlimit() // 5
    assert {node.status for node in loaded.walk()} == {"error"}


def test_cached_methods_and_implicit_class_methods_bind():
    class Base:
        @agentic_function
        def __init_subclass__(cls):
            cls.registered = True

        @agentic_function
        @functools.lru_cache  # noqa: B019
        def double(self, n):
            return 2 * n

    class Derived(Base):
        pass

    assert (Derived.registered, Derived().double(2), Derived.double.cache_info().misses) == (True, 4, 1)


def test_what_is_decorated_is_an_instance_of_the_decorator():
    decorated = [*map(agentic_function, TARGETS), Agent().method, Agent.class_outside, Agent.static_inside]
    assert [fn for fn in decorated if not isinstance(fn, agentic_function)] == []


def test_what_is_not_decorated_is_no_instance_of_the_decorator():
    bare = [*TARGETS, functools.wraps(top_level)(lambda: 1), None]
    assert [fn for fn in bare if isinstance(fn, agentic_function)] == []


def test_new_code_and_defaults_take_effect_as_on_a_bare_function():
    traced = agentic_function(lambda a: "old")
    traced.__code__, traced.__defaults__ = (lambda a, b: a + b).__code__, (2,)
    assert traced(1) == 3
    assert traced.context.params == {"a": 1, "b": 2}
