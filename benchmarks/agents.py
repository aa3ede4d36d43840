"""`make bench-agents`: the CPU that tracing adds to a whole LangGraph agent and a whole Agents SDK agent.

    python agents.py [SETS [FRAMEWORK…]]

It exits with 1 unless agentic adds less than each peer.
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import agents_model
import compare
import sink

HERE = Path(__file__).resolve().parent
FRAMEWORKS = ["langgraph", "openai_agents"]
# The same frameworks for all.
SHARED = [
    "langchain==1.7.1",
    "langchain-core==1.9.8",
    "langchain-openai==1.8.11",
    "langgraph==1.3.6",
    "openai==3.76.1",
    "openai-agents==0.30.0",
]
PACKAGES = {
    "agentic": compare.PACKAGES["agentic"],
    "openinference": [
        "openinference-instrumentation-langchain==0.1.90",
        "openinference-instrumentation-openai-agents==2.6.0",
    ],
    "traceloop": compare.PACKAGES["traceloop"],
}
OURS = ["agentic", "agentic_with_export"]
PEERS = ["openinference", "traceloop", "traceloop_framework_only"]
EXPORTING = ["agentic_with_export", *PEERS]
TEXTS = ["question", "find_orders", "track_parcel", "search_policies", "refund", "answer"]
MIN_SPANS = 9  # of a run: the agent, four model calls and four tools
ROUNDS = 10  # for each set of processes
RUNS = 10  # of the agent in a round
first_cases = itertools.count(100_000, RUNS)


def python(contestant):
    name = contestant.partition("_")[0] if contestant in PEERS else "agentic"
    return compare.environment(f"agents-{name}", [*SHARED, *PACKAGES[name]])


class Worker:
    """A process that runs the agent when it is asked to."""

    def __init__(self, framework, contestant, model_url, sink_url, stack):
        self.contestant = contestant
        self._sink_url = sink_url
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._files = set()
        self._seconds = 0
        command = [python(contestant), "-I", HERE / "agents_worker.py", framework, contestant, model_url, sink_url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(subprocess.Popen(command, cwd=self._folder, text=True, **pipes))

    def round(self):
        """The milliseconds of CPU, the spans and the kB sent, each for one run. CPU between two rounds counts too."""
        first = next(first_cases)
        print(first, RUNS, file=self._process.stdin, flush=True)
        line = next((line for line in self._process.stdout if line.startswith("CPU ")), None)
        if line is None:
            sys.exit(f"{self.contestant} has failed")
        before = self._seconds
        self._seconds = float(line.split()[1])
        spans, size = sink.take_counts(self._sink_url)
        self._check(range(first, first + RUNS), spans)
        return {"ms": (self._seconds - before) / RUNS * 1e3, "spans": spans / RUNS, "kB": size / RUNS / 1e3}

    def _check(self, cases, spans):
        """The end of each question, result and answer must be in the spans, and in the files that agentic writes."""
        wanted = {f"{text} {case}" for text in TEXTS for case in cases}
        missing = wanted - sink.take_marks(self._sink_url)
        if self.contestant in EXPORTING and (missing or spans < MIN_SPANS * RUNS):
            sys.exit(f"{self.contestant} delivered {spans} spans for {RUNS} runs, without {sorted(missing)}")
        if self.contestant in OURS:
            files = set(self._folder.rglob("*.jsonl")) - self._files
            self._files |= files
            missing = wanted - sink.marks_in(b"".join(path.read_bytes() for path in files))
            if missing or len(files) != RUNS:
                sys.exit(f"{self.contestant} saved {len(files)} files for {RUNS} runs, without {sorted(missing)}")


def timed_rounds(framework, model_url, sink_url, sets):
    """By contestant. The order of the contestants is reversed in every other round."""
    rounds = defaultdict(list)
    for _ in range(sets):
        with ExitStack() as stack:
            workers = [Worker(framework, name, model_url, sink_url, stack) for name in ["untraced", *OURS, *PEERS]]
            for worker in workers * 2:  # to warm up
                worker.round()
            for number in range(ROUNDS):
                for worker in workers[:: -1 if number % 2 else 1]:
                    rounds[worker.contestant].append(worker.round())
    return rounds


def table(framework, rounds):
    """Prints what each contestant adds to the untraced agent of the same round, and returns the medians."""
    bare = [each["ms"] for each in rounds.pop("untraced")]
    print(f"\n| {framework}, {statistics.median(bare):.1f} ms untraced | added, ms | quartiles | spans | kB sent |")
    print("|---|---|---|---|---|")
    added = {}
    for name, results in rounds.items():
        low, added[name], high = statistics.quantiles(each["ms"] - ms for each, ms in zip(results, bare, strict=True))
        sent = " | ".join(f"{statistics.median(each[key] for each in results):.0f}" for key in ("spans", "kB"))
        print(f"| {name.replace('_', ' ')} | {added[name]:.1f} | {low:.1f}–{high:.1f} | {sent} |", flush=True)
    return added


def main(sets="5", *frameworks):
    compare.compile_ours(python("agentic"))
    missed = []
    with agents_model.running() as model_url, sink.running("marks") as sink_url:
        for framework in frameworks or FRAMEWORKS:
            added = table(framework, timed_rounds(framework, model_url, sink_url, int(sets)))
            for ours, peer in itertools.product(OURS, PEERS):
                if added[ours] >= added[peer]:
                    missed.append(f"{framework}: {ours.replace('_', ' ')} doesn't add less than {peer}")
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main(*sys.argv[1:])
