"""How the tree's own costs grow, and how long saving stalls an event loop. Part of `make bench`."""

import asyncio
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import agentic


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
    return min(timeit.repeat(action, number=number, repeat=3)) / number * 1e6


def costs(node):
    calls = len(node.parent.children)
    return {
        "summarize(siblings=3)": microseconds(lambda: node.summarize(siblings=3), 200),
        "path": microseconds(lambda: node.path, 10_000),
        "saving, a call": microseconds(lambda: [node.parent.save(Path(FOLDER, n)) for n in ("a.jsonl", "a.md")], 1)
        / calls,
    }


def against_join(node):
    lines = node.summarize().split("\n")
    return microseconds(node.summarize, 100), microseconds(lambda: "\n".join(lines), 100)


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
    with tempfile.TemporaryDirectory() as FOLDER:
        agentic.configure(log_dir=FOLDER, save="never")
        rounds = [(root(5_000, costs), root(50_000, costs)) for _ in range(5)]
        short, long = ({name: min(run[name] for run in runs) for name in runs[0]} for runs in zip(*rounds, strict=True))
        for name in short:
            print(
                f"{name}: {short[name]:.2f} µs at 5,000 calls, then {long[name]:.2f}: {long[name] / short[name]:.2f}×"
            )
        ours, join = root(1_000, against_join)
        print(f"summarize() over 1,000 siblings: {ours:.0f} µs, join {join:.0f} µs: {ours / join:.1f}×")
        agentic.configure(save="always")
        stalls = [asyncio.run(longest_stall()) for _ in range(9)]
        print(f"longest stall of the loop: median {statistics.median(stalls):.1f} ms, worst {max(stalls):.1f} ms")
