"""`make bench`: agentic beside a hand-written floor and five peers. Draws docs/benchmark.svg.

python compare.py [ROUNDS [CONTESTANT…]]
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import sink

HERE = Path(__file__).resolve().parent
# The same OpenTelemetry for all, the newest that every peer takes.
OTEL = ["opentelemetry-sdk==1.45.2", "opentelemetry-exporter-otlp-proto-http==1.45.2"]
PACKAGES = {
    "floor": [],
    "agentic": ["--editable", HERE.parent],
    "traceloop": ["traceloop-sdk==0.62.4", "httpx", "opentelemetry-instrumentation==0.66b2"],
    "openinference": ["openinference-instrumentation==0.1.86"],
    "langfuse": ["langfuse==5.3.0"],
    "logfire": ["logfire==6.2.0"],
    "mlflow": ["mlflow-tracing==3.18.2"],
}
CONTESTANTS = ["floor", "floor_with_our_attributes", "agentic", "agentic_with_files", *list(PACKAGES)[2:]]


def python(contestant):
    name = contestant.partition("_")[0]
    return environment(name, PACKAGES[name])


def environment(name, packages):
    """The interpreter of an environment that has these packages. It is made if it isn't there."""
    folder = HERE.parent / ".venv-bench" / name
    done, wanted = folder / ".done", repr([*OTEL, *map(str, packages)])
    if not done.exists() or done.read_text() != wanted:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *OTEL, *packages], check=True)
        done.write_text(wanted)
    return folder / "bin/python"


def compile_ours(interpreter):
    """pip has compiled the others' source, and leaves that of an editable install."""
    folders = [HERE.parent / "agentic", HERE.parent / "exporters"]
    subprocess.run([interpreter, "-m", "compileall", "-q", *folders], check=True)


def turn(contestant, workload, url):
    with tempfile.TemporaryDirectory() as folder:
        command = [python(contestant), HERE / "contestants.py", contestant, workload, url]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        sys.exit(done.stderr)
    result = json.loads(done.stdout.splitlines()[-1])
    spans, size = sink.take_counts(url)
    if spans != result["spans"] or (workload != "small" and size < (spans - 1) * 97_000):
        sys.exit(f"{contestant} delivered {spans} of {result['spans']} spans, in {size} bytes")
    return result


def table(title, results, key):
    """Each round is set against that round's floor, which takes out the machine's slower drifts."""
    print(f"\n| {title} | median | range | × floor | calling thread |\n|---|---|---|---|---|")
    ratios = {}
    for name, runs in results.items():
        values = [run[key] for run in runs]
        ratios[name] = statistics.median(run[key] / base[key] for run, base in zip(runs, results["floor"], strict=True))
        thread = "" if key == "start" else round(statistics.median(run["thread"] for run in runs))
        spread = f"{statistics.median(values):.0f} | {min(values):.0f}–{max(values):.0f}"
        print(f"| {name.replace('_', ' ')} | {spread} | {ratios[name]:.2f} | {thread} |")
    return ratios


def chart(ratios):
    scale, height = 440 / max(ratios.values()), 26 * len(ratios) + 44
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="660" height="{height}" style="font: 13px sans-serif">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="10" y="20" font-weight="bold">Process CPU for a span, against the hand-written floor</text>',
    ]
    for row, (name, ratio) in enumerate(sorted(ratios.items(), key=lambda item: item[1])):
        y, colour = 36 + 26 * row, "#2563d6" if name.startswith("agentic") else "#aab2bd"
        parts += [
            f'<text x="140" y="{y + 14}" text-anchor="end">{name.replace("_", " ")}</text>',
            f'<rect x="150" y="{y}" width="{ratio * scale:.0f}" height="19" fill="{colour}"/>',
            f'<text x="{156 + ratio * scale:.0f}" y="{y + 14}">{ratio:.2f}×</text>',
        ]
    (HERE.parent / "docs/benchmark.svg").write_text("\n".join([*parts, "</svg>\n"]), encoding="utf-8")


def main(rounds="9", *names):
    contestants = ["floor", *names] if names else CONTESTANTS
    compile_ours(python("agentic"))
    results = {workload: defaultdict(list) for workload in ("small", "conversation", "large", "tool_output")}
    with sink.running() as url:
        for number in range(int(rounds)):
            for workload, runs in results.items():
                for name in contestants[:: -1 if number % 2 else 1]:
                    runs[name].append(turn(name, workload, url))
    ratios = table("small, µs a span", results["small"], "process")
    table("100 kB conversation, µs a span", results["conversation"], "process")
    table("100 kB all new, µs a span", results["large"], "process")
    table("100 kB tool output, µs a span", results["tool_output"], "process")
    table("start-up, ms", results["small"], "start")
    if not names:
        chart(ratios)


if __name__ == "__main__":
    main(*sys.argv[1:])
