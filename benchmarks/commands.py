"""How the commands scale: `make bench-cli`. Medians of three, in seconds."""

import json
import logging
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import agentic


@agentic.agentic_function
def step(number):
    return f"result {number}"


@agentic.agentic_function
def group(first, count):
    for number in range(first, first + count):
        step(number)


runtime = agentic.Runtime(
    lambda blocks, **options: agentic.Reply("It ships today. " * 20, agentic.Usage(input_tokens=500, output_tokens=80))
)
log = logging.Logger("shop")
log.addHandler(agentic.LogHandler())
COMMANDS = (
    "ls",
    "ls --user u7",
    "ls --where helpful<0.5 --where tenant=t3",
    "stats",
    "stats --by model",
    "grep order-777.",  # in one run
    "grep -i ORDER-777.",
    "grep ships",  # in every run
    "grep result",  # in nearly every call
    "show",
)


ON_CONVERSATIONS = (
    "stats",
    "stats --by model",
    "grep order-777.",
    "grep -i ORDER-777.",
    "grep refund",  # in what every turn of every run repeats
)


def request(number):
    """A run of 11 calls and two model calls, with a session and marks. One in ten is scored again later."""
    with agentic.session(number, user=f"u{number % 100}", tenant=f"t{number % 10}"), agentic.step("request") as root:
        agentic.annotate(order=number)
        log.warning("looking for order-%d.", number)
        group(0, 9)
        for model in ("small", "large"):
            runtime.exec("Where is my order? " * 20, model=model)
        agentic.score("helpful", number % 7 / 7)
    if number % 10 == 0:
        agentic.score("helpful", 0, "too slow", trace_id=root.trace_id)


@agentic.agentic_function
def turn(messages):
    """Answer the customer."""
    return runtime.exec("\n".join(message["content"] for message in messages), model="small")


def conversation(number):
    """Five turns. Each has the whole conversation in its arguments and its prompt, and the earlier turns as context."""
    with agentic.session(number, user=f"u{number % 100}", tenant=f"t{number % 10}"), agentic.step("chat"):
        messages = [{"role": "system", "content": "Be polite, and quote the refund policy.\n" * 30}]
        for count in range(5):
            question = f"Question {count} about order-{number}. " + "Where is it now? " * 20
            messages.append({"role": "user", "content": question})
            messages.append({"role": "assistant", "content": turn(messages)})
        agentic.score("helpful", number % 7 / 7)


@agentic.agentic_function
def large(calls):
    for first in range(0, calls, 100):
        group(first, 99)


@agentic.agentic_function(kind="tool")
def read_page(page: int):
    return f"Page {page}. " + "It is about refunds. " * 20


@agentic.agentic_function
def long_conversation(turns):
    """A tool loop in which each request repeats all the earlier turns."""

    def model(blocks, messages, **options):
        page = len(messages) // 2
        calls = [{"id": f"call_{page}", "name": "read_page", "arguments": {"page": page}}] if page < turns else []
        usage = agentic.Usage(input_tokens=500 + 120 * page, output_tokens=20, cache_read_tokens=120 * page)
        return agentic.Reply("" if calls else "Done.", usage, tool_calls=calls)

    return agentic.Runtime(model).exec("Read the manual.", tools=[read_page], max_turns=turns + 1)


def seconds(action):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return round(statistics.median(times), 3)


def command(*args):
    return seconds(
        lambda: subprocess.run([sys.executable, "-m", "agentic", *args], stdout=subprocess.DEVNULL, check=True)
    )


def add_older_runs(folder, count):
    """Add runs from the year 2020, each with both its files. They are copies of one run, as making each is slow."""
    model = min(Path(folder).glob("*.jsonl"))
    trace_id = model.stem.split("_")[-2]
    text = model.read_text(encoding="utf-8")
    start_time = str(json.loads(text.partition("\n")[0])["start_time"])
    for number in range(count):
        new_id = secrets.token_hex(16)
        started = 1_600_000_000 + number
        name = f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime(started))}.000000Z_step_{new_id}_{new_id[:8]}"
        copy = text.replace(trace_id, new_id).replace(start_time, f"{started}.0")
        Path(folder, f"{name}.jsonl").write_text(copy, encoding="utf-8")
        Path(folder, f"{name}.md").touch()


def newest_of_many():
    """Print how long the newest runs take to list and to show, among 1,000 and among 100,000."""
    times = {"ls -n 20": [], "show": []}
    for count in (1_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            agentic.configure(log_dir=folder)
            step(0)
            add_older_runs(folder, count - 100)
            for number in range(99):
                request(number)
            for each, taken in times.items():
                taken.append(command(*each.split(), "--dir", folder))
    for each, (few, many) in times.items():
        print(f"{each}: {few} among 1,000 runs, {many} among 100,000, which is {many / few:.2f} times as long")


if __name__ == "__main__":
    print("start-up", command("--help"))
    newest_of_many()
    for make, count, commands in (
        (request, 1_000, COMMANDS),
        (request, 10_000, COMMANDS),
        (conversation, 10_000, ON_CONVERSATIONS),
    ):
        with tempfile.TemporaryDirectory() as folder:
            agentic.configure(log_dir=folder)
            for number in range(count):
                make(number)
            print(f"{count} {make.__name__}s", {each: command(*each.split(), "--dir", folder) for each in commands})
    for count in (10_000, 100_000):
        with tempfile.TemporaryDirectory() as folder:
            agentic.configure(log_dir=folder)
            large(count)
            (run,), file = Path(folder).glob("*.jsonl"), Path(folder, "report.html")
            times = {"show": command("show", run), "report": command("report", run, "-o", file)}
            print(f"{count} calls", {**times, "explain": command("explain", run), "diff": command("diff", run, run)})
    with tempfile.TemporaryDirectory() as folder:
        agentic.configure(log_dir=folder)
        long_conversation(1_000)
        print("1000 turns", {each: command(each, "--dir", folder) for each in ("show", "explain")})
