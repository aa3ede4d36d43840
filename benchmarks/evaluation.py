"""How `agentic eval` scales: with `--jobs` against a model that takes 200 ms, and in memory with the number of runs.

It prints both, and exits with 1 if a target is missed. Each run asks the model twice, through OpenAI's SDK
over loopback, and calls one tool. The times are those of `evaluate()`, without the start of Python and the imports.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LEAST_SPEEDUP = 10
MOST_GROWTH = 1.1  # of the peak memory, for ten times the runs


class Model(BaseHTTPRequestHandler):
    """Answers after as many milliseconds as the URL's first part says."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(int(self.path.split("/")[1]) / 1000)
        choice = {"index": 0, "message": {"role": "assistant", "content": "Yes. " * 200}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": 200}
        body = json.dumps({"id": "1", "model": "gpt-5.4-mini", "choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def child(url, runs, jobs):
    """Save so many runs if `jobs` is 0. Otherwise evaluate them, and print the seconds, peak MB and CPU seconds."""
    import openai

    import agentic
    from agentic.testing import evaluate

    agentic.instrument()
    completions = openai.OpenAI(base_url=url, api_key="none").chat.completions
    prompt = "Be kind." if jobs else "Be brief."

    def ask(text):
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
        return completions.create(model="gpt-5.4-mini", messages=messages).choices[0].message.content

    @agentic.agentic_function(kind="tool")
    def look_up(order):
        return f"Order {order} has shipped. " * 100

    @agentic.agentic_function
    def support(order):
        return ask(ask(f"Where is order {order}?") + look_up(order))

    if not jobs:
        for order in range(runs):
            support(order)
        return
    started = time.perf_counter()
    processor_before = time.process_time()
    evaluation = evaluate(support, {"agrees": lambda run: "Yes" in run.output}, jobs=jobs)
    seconds = time.perf_counter() - started
    assert evaluation.passed and evaluation.paid.total_tokens == runs * 600, evaluation
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3), time.process_time() - processor_before)


def measure(port, runs, milliseconds, each_jobs):
    """Return what `child` prints for an evaluation of so many runs, for each number of jobs."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "AGENTIC_"))}
        variables |= {"AGENTIC_LOG_DIR": folder, "no_proxy": "127.0.0.1"}

        def run(delay, jobs):
            command = [sys.executable, __file__, "--child", f"http://127.0.0.1:{port}/{delay}/v1", str(runs), str(jobs)]
            return [float(word) for word in subprocess.check_output(command, env=variables).split()]

        run(0, 0)
        return [run(milliseconds, jobs) for jobs in each_jobs]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", choices=["jobs", "memory"])
    parser.add_argument("--child", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        return child(options.child[0], *map(int, options.child[1:]))
    server = Server(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    is_missed = False
    if options.only != "memory":
        (one, _, _), (sixteen, _, busy) = measure(server.server_port, options.runs, 200, [1, 16])
        print(f"{options.runs} runs: {one:.1f} s with 1 job, {sixteen:.1f} s with 16, which use {busy:.1f} s of CPU")
        print(f"16 jobs are {one / sixteen:.1f} times as fast")
        is_missed |= one / sixteen < LEAST_SPEEDUP
    if options.only != "jobs":
        few, many = (measure(server.server_port, runs, 0, [16])[0][1] for runs in (options.runs, 10 * options.runs))
        print(f"peak memory: {few:.0f} MB for {options.runs} runs, {many:.0f} MB for {10 * options.runs}")
        is_missed |= many / few > MOST_GROWTH
    return int(is_missed)


if __name__ == "__main__":
    sys.exit(main())
