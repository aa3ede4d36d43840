"""How the costs of the tree and of a tool loop grow, and how long saving stalls an event loop. Part of `make bench`."""

import asyncio
import itertools
import statistics
import tempfile
import time
import timeit

import sink
from contestants import WORDS

import agentic

topics = itertools.count()


@agentic.agentic_function
def step(number):
    """Take a step."""
    return f"result {number}"


@agentic.agentic_function
def look(measure):
    return measure(agentic.current())


@agentic.agentic_function
def root(calls, measure):
    for number in range(calls):
        step(number)
    return look(measure)


def microseconds(action, number):
    return min(timeit.repeat(action, number=number, repeat=5)) / number * 1e6


def costs(calls):
    """In µs. Saving is the time from the end of the root's body to its return."""

    def measure(node):
        summary, path = microseconds(lambda: node.summarize(siblings=3), 100), microseconds(lambda: node.path, 5000)
        return summary, path, time.perf_counter()

    summary, path, ended = root(calls, measure)
    return {"summarize(siblings=3)": summary, "path": path, "saving": (time.perf_counter() - ended) * 1e6 / calls}


def against_join(node):
    """Each sibling is rendered once, by the first summary that shows it. In a loop, that is one a turn."""
    first = timeit.timeit(node.summarize, number=1) * 1e6
    lines = node.summarize().split("\n")
    join = microseconds(lambda: "\n".join(lines), 50)
    return microseconds(node.summarize, 50) / join, first / join


@agentic.agentic_function(kind="tool")
def search(topic: int):
    """Search the notes."""
    return f"Finding {topic}. {WORDS * 5}"[:500]


@agentic.agentic_function
def tool_loop(turns, has_history):
    numbers = itertools.count(1)

    def model(blocks, **options):
        if next(numbers) == turns:
            return "Done."
        return agentic.Reply("", tool_calls=[{"name": "search", "arguments": {"topic": next(topics)}}])

    history = [] if has_history else None
    return agentic.Runtime(model).exec("Read all the notes.", tools=[search], history=history, max_turns=turns)


def microseconds_a_turn(turns, runs=1, has_history=False):
    """The process's CPU, with saving, for a model that costs nothing."""
    start = time.process_time()
    for _ in range(runs):
        tool_loop(turns, has_history)
    agentic.flush(60)
    return (time.process_time() - start) / (turns * runs) * 1e6


def show_tool_loop(title, has_history=False):
    microseconds_a_turn(100)  # to warm up
    rounds = [(microseconds_a_turn(100, 4, has_history), microseconds_a_turn(1_600, 1, has_history)) for _ in range(5)]
    show(f"{title}, µs at 100 turns", [short for short, _ in rounds])
    show(f"{title}, 1,600 turns against 100", [long / short for short, long in rounds])


def show(name, values):
    print(f"{name}: {statistics.median(values):.2f} ({min(values):.2f}–{max(values):.2f})")


async def longest_stall():
    @agentic.agentic_function
    async def large():
        for number in range(10_000):
            step(number)
        return time.perf_counter()

    last, gaps = await large(), []
    flushing = asyncio.ensure_future(asyncio.to_thread(agentic.flush, 60))
    while not flushing.done():
        await asyncio.sleep(0)
        gaps.append(time.perf_counter() - last)
        last += gaps[-1]
    return max(gaps) * 1000


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        agentic.configure(log_dir=folder)
        rounds = [(costs(2_000), costs(20_000)) for _ in range(9)]
        for name in rounds[0][0]:
            show(f"{name}, µs at 2,000 calls", [short[name] for short, _ in rounds])
            show(f"{name}, 20,000 calls against 2,000", [long[name] / short[name] for short, long in rounds])
        again, first = zip(*(root(1_000, against_join) for _ in range(9)), strict=True)
        show("summarize() over 1,000 siblings against a join", again)
        show("the same, with none of them rendered before", first)
        show("longest stall of the loop, ms", [asyncio.run(longest_stall()) for _ in range(9)])
        show_tool_loop("a turn of a tool loop")
        show_tool_loop("with a history", has_history=True)
        with sink.running() as url:
            agentic.configure(endpoint=url)
            show_tool_loop("with export")
