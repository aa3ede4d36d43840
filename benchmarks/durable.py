"""What `durable=True` adds to a tool call, beside a hand-written span. Part of `make bench`."""

import functools
import statistics
import tempfile
import time

import contestants
import sink

import agentic


def microseconds(decorate_root, decorate_tool, flush, tools):
    """Process CPU for each tool call, in runs of so many."""
    tool = decorate_tool(lambda query, limit: {"hits": limit, "best": query})
    root = decorate_root(lambda: [tool("a question", limit) for limit in range(tools)] and None)
    start = time.process_time()
    for _ in range(2000 // tools):
        root()
    flush()
    return (time.process_time() - start) / 2000 * 1e6


def ours(is_durable, tools):
    agentic.configure(durable=is_durable)
    tool = functools.partial(agentic.agentic_function, kind="tool")
    return microseconds(agentic.agentic_function, tool, lambda: agentic.flush(60), tools)


if __name__ == "__main__":
    with sink.running() as url, tempfile.TemporaryDirectory() as folder:
        agentic.configure(endpoint=url, log_dir=folder)
        decorate, flush = contestants.floor(url)
        for tools in (10, 100):
            rounds = [
                (microseconds(decorate, decorate, flush, tools), ours(False, tools), ours(True, tools))
                for _ in range(15)
            ]
            floor, plain, durable = map(statistics.median, zip(*rounds, strict=True))
            added = statistics.median((each[2] - each[1]) / each[0] for each in rounds)
            times = f"floor {floor:.0f}, saved {plain:.0f}, durable {durable:.0f}"
            print(f"{tools} tools a run, µs each: {times}; durable adds {added:.2f} × floor")
