"""Bounded load on default settings, each case in a fresh process: `make soak`. Linux only."""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import sink

import agentic


@agentic.agentic_function
def step(number, text="a short argument"):
    return {"number": number}


@agentic.agentic_function
def root(calls):
    for number in range(calls):
        step(number)


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def burst():
    root(99_999)
    return {"flushed": agentic.flush(120)}


def roots():
    sizes = []
    for count in (10_000, 90_000):
        for _ in range(count):
            root(1)
        agentic.flush(120)
        sizes.append(round(resident_mb(), 1))
    return {"MB at 10,000 and 100,000 roots": sizes, "growth %": round((sizes[1] / sizes[0] - 1) * 100, 1)}


def million():
    root(1_000_000)
    agentic.flush(300)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    with open(next(Path("agentic/logs").glob("*.jsonl")), "rb") as file:
        listed = len(json.loads(file.readline())["children"])
        in_order = sum(json.loads(line)["output"] == {"number": number} for number, line in enumerate(file))
    return {"peak MB": round(peak), "children listed": listed, "lines in order": in_order}


def large():
    """500 results of 2 MB, each different."""
    fetch = agentic.agentic_function(lambda number: f"line {number:04} of a page\n" * 100_000)
    agentic.agentic_function(lambda: sum(len(fetch(number)) for number in range(500)))()
    agentic.flush(300)
    return {"peak MB": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)}


def large_unsaved():
    agentic.configure(save="never")
    return large()


def calls():
    agentic.configure(save="never")
    times = []
    for _ in range(2_000):
        start = time.perf_counter()
        root(10)
        times.append((time.perf_counter() - start) / 11 * 1e6)
    return {"median µs a call": round(statistics.median(times), 1), "mean": round(statistics.mean(times), 1)}


def measure(case, *sink_args):
    with sink.running(*sink_args) as url, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).resolve(), case, url]
        result = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=900, check=True).stdout)
        result["exit s"] = round(time.time() - result.pop("ended"), 2)
        print(case, *sink_args, {**result, "spans arrived": sink.take_counts(url)[0]}, flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        agentic.configure(endpoint=sys.argv[2])
        print(json.dumps({**globals()[sys.argv[1]](), "ended": time.time()}))
    else:
        for case in (["burst"], ["roots"], ["million"], ["large"], ["large_unsaved"], ["calls"], ["calls", "hang"]):
            if sys.argv[1:] in ([], case[:1]):
                measure(*case)
        if sys.argv[1:] in ([], ["faults"]):
            subprocess.run([sys.executable, Path(__file__).with_name("soak_faults.py")], check=True)
        if sys.argv[1:] in ([], ["kills"]):
            tests = Path(__file__).resolve().parents[1] / "tests"
            subprocess.run([sys.executable, "-m", "support.killed", "50", "1"], cwd=tests, check=True)
