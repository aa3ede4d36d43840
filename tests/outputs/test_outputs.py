"""Compares whole outputs with the text files in `snapshots/`: saved runs, spans, prompts and what commands print.

The programs in `programs/` use only the public API, and each runs in a process of its own.
After a change that is meant to alter an output, update the snapshots, and read their diff:

    pytest tests/outputs --inline-snapshot=create,fix

That run reports each snapshot that it writes as an error, and can't use `--numprocesses`.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from inline_snapshot import external_file
from outputs.transcript import (
    DURATION_IN_TEXT,
    PROGRAMS,
    TIMES,
    Transcript,
    laid_out,
    numbered_ids,
    sorted_keys,
    without_machine,
)

import agentic
from support import REPO, finish, lines, saved
from support.cli import in_process
from support.tool_models import WIRE_FORMATS, Said, ToolModel

SAMPLES = REPO / "tests" / "samples"
SECONDS_BEFORE_THE_TIMER = 0.35


def frozen(name):
    return external_file(f"snapshots/{name}.txt")


def run_program(name, *args, code=0, **env):
    """What a program prints."""
    command = [sys.executable, PROGRAMS / f"{name}.py", *args]
    env = {**os.environ, "PYTHONUTF8": "1", **env}
    pipe = subprocess.PIPE
    done = finish(subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, encoding="utf-8"), code)
    return done.stdout + (f"--- on stderr\n{done.stderr}" if done.stderr else "")


@pytest.fixture
def outputs_of(logs, collector):
    """A function that runs a program, and gives a transcript of what it printed, saved and exported."""

    def run(name, *args):
        transcript = Transcript()
        transcript.add_text("printed", run_program(name, *args, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url))
        transcript.add_folder(logs)
        transcript.add_spans(collector.spans)
        return transcript

    return run


@pytest.mark.parametrize("program", ["nested", "conversation", "other_library", "by_hand"])
def test_run(program, outputs_of):
    assert outputs_of(program).text() == frozen(program)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="exception groups came with Python 3.11")
def test_exception_group(outputs_of):
    assert outputs_of("exception_group").text() == frozen("exception_group")


def test_secrets(outputs_of):
    assert outputs_of("masking").text() == frozen("masking")


@pytest.mark.parametrize("way", ["files", "none", "decorator"])
def test_capture(way, outputs_of):
    assert outputs_of("capture", way, "Ada").text() == frozen(f"capture_{way}")


def kill_a_run(logs):
    """Leave a journal that has only the durable lines, and give what the program printed.

    A timer adds lines to the journal of a slow run. So on a busy machine, a run that took that long is made again.
    """
    for _ in range(30):
        printed = run_program("billing", "killed", code=-signal.SIGKILL)
        [journal] = saved(logs)
        if journal.stat().st_mtime - lines(journal)[0]["start_time"] < SECONDS_BEFORE_THE_TIMER:
            return printed
        shutil.rmtree(logs)
    pytest.fail("every run was slow enough for the timer to write to its journal")


def test_journal(logs):
    transcript = Transcript()
    transcript.add_text("printed", kill_a_run(logs))
    transcript.add_folder(logs)
    assert transcript.text() == frozen("journal")


def test_recovery(logs, outputs_of):
    kill_a_run(logs)
    assert outputs_of("billing", "recover", *saved(logs)).text() == frozen("recovery")


def test_replay(logs, outputs_of):
    run_program("billing", "whole")
    assert outputs_of("billing", "replay", *saved(logs)).text() == frozen("replay")


def with_openai_usage(answer):
    """Add token counts to the whole replies of OpenAI's two formats, which `ToolModel` gives none."""
    cached, reasoning = {"cached_tokens": 60}, {"reasoning_tokens": 3}
    usage = {
        "/chat/completions": {
            "prompt_tokens": 100,
            "prompt_tokens_details": cached,
            "completion_tokens": 7,
            "completion_tokens_details": reasoning,
        },
        "/responses": {
            "input_tokens": 100,
            "input_tokens_details": cached,
            "output_tokens": 7,
            "output_tokens_details": reasoning,
        },
    }

    def answer_with_usage(path, turn, request):
        body = answer(path, turn, request)
        return {**body, "usage": usage[path]} if isinstance(body, dict) and path in usage else body

    return answer_with_usage


def test_sdks(server, outputs_of):
    asks = Said("Let me look.", calls=[("call_1", "find_order", {"number": 7})], reasoning="I need the order.")
    answers = Said("It has shipped.")
    ToolModel(server, "chat").says(*[asks, answers] * 2 * len(WIRE_FORMATS))
    server.answer = with_openai_usage(server.answer)
    transcript = outputs_of("sdks", server.url)
    # Of each four requests, the first two are the program's own. The order of a request's keys is the SDK's.
    of_runtimes = [request for number, request in enumerate(server.requests) if number % 4 >= 2]
    transcript.add_json("requests of the runtimes", [dict(sorted(request.items())) for request in of_runtimes])
    assert transcript.text() == frozen("sdks")


@pytest.mark.parametrize("sample", sorted(SAMPLES.rglob("*.jsonl")), ids=lambda path: path.stem)
def test_sample_saved_again(sample):
    run = agentic.load(sample)
    run.save("again.jsonl")
    run.save("again.md")
    records = [laid_out(sorted_keys(record)) for record in lines("again.jsonl")]
    assert "\n".join([Path("again.md").read_text("utf-8"), *records, ""]) == frozen(f"sample_{sample.stem}")


def make_repeatable(logs):
    """Rewrite a log folder with fixed ids and times, as the commands' columns and order depend on them.

    The times keep their order, and are 10 ms apart.
    """
    files = {str(path.relative_to(logs)): lines(path) for path in sorted(logs.rglob("*.jsonl"))}
    text = json.dumps(list(files.items()))
    times = sorted({float(time) for key in TIMES for time in re.findall(rf'"{key}": ([\d.]+)', text)} - {0})
    fixed = {0: 0.0} | {time: 1_700_000_000 + number / 100 for number, time in enumerate(times)}

    def with_fixed_times(record):
        record |= {key: fixed[record[key]] for key in TIMES & record.keys()}
        if record.get("duration_ms"):
            record["duration_ms"] = round((record["end_time"] - record["start_time"]) * 1000, 3)
        if record.get("first_chunk_ms"):
            record["first_chunk_ms"] = 1.0
        return record

    text = numbered_ids(text, lambda id, number: f"{'a' if len(id) == 32 else 'b'}{number:03}".ljust(len(id), "0"))
    text = DURATION_IN_TEXT.sub("1ms", text)
    shutil.rmtree(logs)
    for name, records in json.loads(text, object_hook=with_fixed_times):
        for record in records:
            record |= without_machine({key: record[key] for key in ("code", "stacktrace") if key in record})
            if "run" in record:
                record["run"] |= {"host": "host", "pid": 1}
                record["run"].pop("figures", None)  # they have the real times, and a reader works them out again
        path = logs / re.sub(r"^\d{8}T[\d.]+Z", "20231114T221320.000000Z", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")


COMMANDS = [
    "ls",
    "ls --json",
    "ls --status error --where tenant=acme",
    "show a001",
    "show a001 --traceback",
    "show a001 --path support/research_0",
    "show a001 --path support/notify_all_0",
    "show a003 --json",
    "grep shipped",
    "grep cold --json",
    "diff a003 a004",
    "diff a003 a004 --json",
    "stats",
    "stats --json",
    "stats --by model",
]


def test_commands(logs, monkeypatch):
    run_program("nested")
    run_program("capture", "all", "Ada")
    run_program("capture", "all", "Bo")
    make_repeatable(logs)
    monkeypatch.setenv("COLUMNS", "120")

    sections = []
    for command in COMMANDS:
        printed = in_process(*command.split(), "--dir", logs, code=1 if command.startswith("diff") else 0).output
        if "--json" in command:
            data = json.loads(printed.replace(str(logs), "<logs>"))
            if command.startswith("show"):  # it prints the lines of the file
                data["calls"] = [sorted_keys(record) for record in data["calls"]]
            printed = laid_out(data) + "\n"
        sections.append(f"===== agentic {command}\n{printed}")

    page = in_process("report", "a001", "--dir", logs, "--output", "-").stdout
    [data] = re.findall(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)
    sections.append(f"===== the data in the page of agentic report a001\n{laid_out(json.loads(data))}\n")

    text = "\n".join(sections).replace(str(logs), "<logs>")
    assert re.sub(r"2023-11-1\d \d\d:\d\d", "<date and time> ", text) == frozen("commands")
