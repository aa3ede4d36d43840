"""How long the pages take to open in Chromium: `make bench-viewer`. Medians of three, in seconds.

Each time is from asking for the address until the rows are drawn, on a server that has just started and read nothing.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import computer_use
from playwright.sync_api import sync_playwright

import agentic

COMMAND = [sys.executable, "-m", "agentic"]
model = agentic.Runtime(lambda blocks, **options: agentic.Reply("Done.", agentic.Usage(input_tokens=90)), "m")


@agentic.agentic_function
def step(number):
    return f"result {number}"


@agentic.agentic_function
def group(first, count):
    for number in range(first, first + count):
        step(number)
    return model.exec(f"Sum up from {first}.", context="")


@agentic.agentic_function
def large(calls):
    for first in range(0, calls, 100):
        group(first, 99)


def record(folder, calls, runs):
    agentic.configure(log_dir=folder / "large")
    large(calls)
    agentic.configure(log_dir=folder / "many")
    for number in range(runs):
        with agentic.session(
            f"chat-{number // 4}", user=f"user-{number % 50}", tenant=f"t{number % 7}", version=number * 3 // runs
        ):
            group(number * 10, 10)
    agentic.flush(120)


@contextmanager
def served(*args):
    """The address that `agentic ui` prints."""
    command = [*COMMAND, "ui", *args, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


class Stopwatch:
    def __init__(self, page):
        self._page, self._start = page, time.perf_counter()

    def until(self, selector):
        """The time until the page has drawn such an element."""
        self._page.evaluate(
            """async (selector) => {
                while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
                await new Promise(requestAnimationFrame);
            }""",
            selector,
        )
        return time.perf_counter() - self._start


def report_times(page, folder):
    watch = Stopwatch(page)
    page.goto((folder / "report.html").as_uri())
    yield "a report opens", watch.until("#rows .row")
    watch = Stopwatch(page)
    page.keyboard.press("s")
    yield "a ranking", watch.until('#calls[data-order="time"]')
    watch = Stopwatch(page)
    page.fill("#search", "result 9")
    yield "a search in it", watch.until("#pane mark")


def served_run_times(page, folder):
    with served(*(folder / "large").glob("*.jsonl")) as address:
        watch = Stopwatch(page)
        page.goto(address)
        yield "ui: the run's first calls are shown", watch.until("#rows .row")
        yield "ui: all its calls are there", watch.until("#notices:empty")


def list_times(page, folder):
    with served("--dir", folder / "many") as address:
        watch = Stopwatch(page)
        page.goto(address)
        yield "ui: the list opens", watch.until("#runs tr")
        watch = Stopwatch(page)
        page.fill("[name=text]", "Sum up from 0.")
        yield "ui: a search finds the oldest run", watch.until("#runs .hit")


def overview_times(page, folder):
    with served("--dir", folder / "many") as address:
        watch = Stopwatch(page)
        page.goto(address.replace("#", "?view=overview#"))
        yield "ui: the overview opens", watch.until("#tables td")
        watch = Stopwatch(page)
        page.select_option("#compare", "label:version")
        yield "ui: it compares two versions", watch.until("#tables .change")


def screenshot_times(page, folder):
    with served(*(folder / "screenshots").glob("*.jsonl")) as address:
        watch = Stopwatch(page)
        page.goto(address)
        yield f"ui: a run with {computer_use.STEPS} screenshots opens", watch.until("#pane img")
    watch = Stopwatch(page)
    page.goto((folder / "screenshots.html").as_uri(), wait_until="commit")
    yield "its report with --media opens", watch.until("#rows .row")
    yield "that report shows its latest screenshots", watch.until("#pane img")


def measure(folder):
    with_media = ["--dir", folder / "screenshots", "--media", "-o", folder / "screenshots.html"]
    subprocess.run([*COMMAND, "report", *with_media], check=True)
    subprocess.run([*COMMAND, "report", "--dir", folder / "large", "-o", folder / "report.html"], check=True)
    times = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for case in (report_times, served_run_times, list_times, overview_times, screenshot_times) * 3:
            with browser.new_page() as page:
                for name, seconds in case(page, folder):
                    times.setdefault(name, []).append(seconds)
    for name, seconds in times.items():
        print(f"{statistics.median(seconds):6.2f}  {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a folder for the recorded runs, which are used again if it has them")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        place = (options.keep or Path(temporary)).resolve()
        if not (place / "many").exists():
            record(place, options.calls, options.runs)
        if not (place / "screenshots").exists():
            computer_use.record(place / "screenshots")
        measure(place)
