"""`make bench-conversations`: what a long conversation takes on disk and in memory, and the CPU that `instrument()`
adds to a call, beside other instrumentation. Linux only. It exits with 1 if a target is missed.

python conversations.py [size | cpu [ROUNDS]]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import conversation_model
import sink
from conversation_calls import CONTESTANTS, WORKLOADS
from conversation_loops import LOOPS

HERE = Path(__file__).resolve().parent
MAX_GROWTH, MAX_MB = 12, 200


def measure(script, *args, folder):
    command = [sys.executable, HERE / script, *map(str, args)]
    return json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, timeout=1800, check=True).stdout)


def run_and_load(loop, turns, model_url, sink_url):
    with tempfile.TemporaryDirectory() as folder:
        ran = measure("conversation_loops.py", "run", loop, turns, model_url, sink_url, folder=folder)
        (path,) = Path(folder).rglob("*.jsonl")
        loaded = measure("conversation_loops.py", "load", loop, path, folder=folder)
        sizes = {suffix: path.with_suffix(suffix).stat().st_size / 1e6 for suffix in (".jsonl", ".md")}
    spans, _ = sink.take_counts(sink_url)
    if not ran["flushed"] or spans <= turns:
        sys.exit(f"{loop}: {turns} turns were not all saved and exported; {spans} spans arrived")
    if loaded["turns"] != turns or loaded["findings"] < turns - 1:
        sys.exit(f"{loop}: the file of {turns} turns doesn't give the whole conversation back: {loaded}")
    return {**ran, **loaded, **sizes}


def size(model_url, sink_url):
    """Prints the table, and yields each target that was missed."""
    print("\n| loop, in MB | turns | .jsonl | .md | peak resident | `load()` | and reading every prompt |")
    print("|---|---|---|---|---|---|---|")
    for loop in LOOPS:
        short, long = (run_and_load(loop, turns, model_url, sink_url) for turns in (100, 1_000))
        for result in (short, long):
            files = " | ".join(f"{result[suffix]:.2f}" for suffix in (".jsonl", ".md"))
            memory = " | ".join(f"{result[key]:.0f}" for key in ("peak", "loaded", "read"))
            print(f"| {loop} | {result['turns']:,} | {files} | {memory} |")
        growth = {suffix: long[suffix] / short[suffix] for suffix in (".jsonl", ".md")}
        print(f"| {loop} | × 10 | × {growth['.jsonl']:.1f} | × {growth['.md']:.1f} | | | |", flush=True)
        if max(growth.values()) > MAX_GROWTH:
            yield f"{loop}: a file grew more than {MAX_GROWTH} times"
        if max(long["peak"], long["read"]) >= MAX_MB:
            yield f"{loop}: running or loading took {MAX_MB} MB or more"


def timed_pairs(model_url, sink_url, rounds):
    """By workload and contestant. The order of the contestants is reversed in every other round."""
    pairs = {workload: defaultdict(list) for workload in WORKLOADS}
    for number in range(rounds):
        for name in list(CONTESTANTS)[:: -1 if number % 2 else 1]:
            with tempfile.TemporaryDirectory() as folder:
                result = measure("conversation_calls.py", name, model_url, sink_url, folder=folder)
                if name == "agentic with files" and not any(Path(folder).rglob("*.jsonl")):
                    sys.exit(f"{name} saved no run")
            for workload in WORKLOADS:
                pairs[workload][name] += result[workload]
    return pairs


def cpu(model_url, sink_url, rounds="9"):
    """Prints the tables, and yields each target that was missed."""
    for workload, contestants in timed_pairs(model_url, sink_url, int(rounds)).items():
        print(f"\n| {workload}, µs a call | added, median | quartiles | the call untraced |\n|---|---|---|---|")
        added = {}
        for name, pairs in contestants.items():
            low, added[name], high = statistics.quantiles(pair["added"] for pair in pairs)
            bare = statistics.median(pair["bare"] for pair in pairs)
            print(f"| {name} | {added[name]:.0f} | {low:.0f}–{high:.0f} | {bare:.0f} |")
        has_target = workload != "200 messages, all new"
        if has_target and added["agentic"] >= min(added["official"], added["openinference"]):
            yield f"{workload}: instrument() doesn't add the least"


def main(part=None, *args):
    missed = []
    with conversation_model.running() as model_url, sink.running() as sink_url:
        for each in [{"size": size, "cpu": cpu}[part]] if part else [size, cpu]:
            missed += each(model_url, sink_url, *args)
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
