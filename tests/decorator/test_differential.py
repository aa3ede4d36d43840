"""Generated programs run bare and decorated, and must do the same things in the same order."""

import asyncio
import gc
import itertools
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

import agentic
from agentic import agentic_function
from agentic.testing import capture

KINDS = ("def", "generator", "async def", "async generator")
MOVES = st.lists(st.sampled_from(["next", "next", "next", "send", "throw", "close"]), max_size=5)
ACTS = st.sampled_from(["effect", "yield", "yield", "sleep", "raise", "return", "stubborn", "stop"])


def functions(acts):
    return st.tuples(
        st.sampled_from(KINDS), st.lists(acts, max_size=4), st.lists(acts, max_size=1), MOVES, st.integers(0, 5)
    )


PROGRAMS = st.recursive(functions(ACTS), lambda inner: functions(ACTS | inner), max_leaves=6)


class World:
    """Writes each function of a program as source, then drives it, and logs all that can be seen."""

    def __init__(self, decorate):
        self.decorate, self.log, self.parents = decorate, [], {}
        self.numbers = itertools.count()

    def define(self, function):
        kind, body, cleanup, _, _ = function
        is_async, yields = "async" in kind, "generator" in kind
        source = [f"{'async ' * is_async}def f(me):", " try:", "  if False: yield" if yields else "  pass"]
        for acts, name in ((body, "body"), (cleanup, "cleanup")):
            for index, act in enumerate(acts):
                call = f"{name}[{index}], me)"
                source.append("  " + {
                    "effect": "w.note(me, 'effect')",
                    "yield": "w.note(me, (yield me))" if yields and name == "body" else "pass",
                    "sleep": "await asyncio.sleep(0)" if is_async else "pass",
                    "raise": "raise KeyError(me)",
                    "stop": "raise StopAsyncIteration(me)" if is_async else "raise StopIteration(me)",
                    "return": "pass" if name == "cleanup" else "return" if is_async and yields else "return me",
                    "stubborn": "with suppress(ValueError): yield -me" if yields and name == "body" else "pass",
                    "call": f"await w.drive_async({call}" if is_async else f"w.drive({call}",
                }[act if isinstance(act, str) else "call"])  # fmt: skip
            if name == "body":
                source += [" finally:", "  w.note(me, 'cleanup')"]
        namespace = {"w": self, "asyncio": asyncio, "suppress": suppress, "body": body, "cleanup": cleanup}
        exec("\n".join(source), namespace)
        return self.decorate(namespace["f"])

    def note(self, me, what):
        node = agentic.current()
        assert node is None or node.params["me"] == me
        self.log.append((me, what))

    def outcome(self, me, action):
        try:
            self.log.append((me, "gave", action()))
        except Exception as error:
            self.failed(me, error)

    def failed(self, me, error):
        assert not isinstance(error, AssertionError)
        self.log.append((me, type(error), error.args, type(error.__cause__), type(error.__context__)))

    def start(self, function, caller):
        me = next(self.numbers)
        self.parents[me] = caller
        return me, self.define(function)

    def drive(self, function, caller):
        kind, _, _, moves, _ = function
        if "async" in kind:
            return
        me, fn = self.start(function, caller)
        if kind == "def":
            self.outcome(me, lambda: fn(me))
            return
        it = fn(me)
        actions = {"next": it.__next__, "send": lambda: it.send(7), "throw": lambda: it.throw(ValueError(me))}
        for move in [*moves, "close"]:
            self.outcome(me, actions.get(move, it.close))
            self.note(caller, "between")

    async def drive_async(self, function, caller):
        kind, _, _, moves, patience = function
        if "async" not in kind:
            return self.drive(function, caller)
        me, fn = self.start(function, caller)
        if kind == "async def":
            return await self.wait(me, fn(me), patience)
        it = fn(me)
        actions = {"next": it.__anext__, "send": lambda: it.asend(7), "throw": lambda: it.athrow(ValueError(me))}
        try:
            for move in moves:
                await self.wait(me, actions.get(move, it.aclose)(), patience + 1)
                self.note(caller, "between")
        finally:
            await self.wait(me, it.aclose(), 99)

    async def wait(self, me, awaitable, patience):
        """Each step is a task of its own, cancelled if it takes more than so many turns of the loop."""
        task = asyncio.ensure_future(awaitable)
        try:
            for _ in range(patience):
                if not task.done():
                    await asyncio.sleep(0)
        finally:
            task.cancel()
            while not task.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.sleep(0)
            self.outcome(me, lambda: "cancelled" if task.cancelled() else task.result())

    def run(self, program):
        async def main(me):
            await self.drive_async(program, me)

        asyncio.run(self.decorate(main)(-1))
        return self


@settings(max_examples=max(500, settings.default.max_examples))
@given(PROGRAMS)
def test_a_decorated_program_does_what_the_bare_one_does(program):
    bare = World(lambda fn: fn).run(program)
    with capture() as got:
        traced = World(agentic_function).run(program)
        if any(node.status == "running" for node in got.runs[0].walk()):
            gc.collect()
    assert traced.log == bare.log
    (root,) = got.runs
    nodes = list(root.walk())
    assert all(node.status != "running" for node in nodes)
    assert sorted(f"{span.context.span_id:016x}" for span in got.spans) == sorted(node.span_id for node in nodes)
    assert all(traced.parents[node.params["me"]] == node.parent.params["me"] for node in nodes[1:])
    assert {entry[0] for entry in traced.log if entry[1] == "cleanup"} <= {node.params["me"] for node in nodes}
