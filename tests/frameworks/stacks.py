"""The plain agent scripts on which `test_stacks.py` runs its checks, and the starting of one.

To add a framework, write `scripts/NAME.py` on `scripts/shop.py`, and add a line to `STACKS`. Its tree is kept in
`trees/NAME.txt`: run the tests once with `UPDATE_TREES=1`, and read that file.
"""

import itertools
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from frameworks.worker import clean_environment

import agentic
import support
from support import REPO

SCRIPTS = Path(__file__).parent / "scripts"


@dataclass(frozen=True)
class Stack:
    """The script `scripts/{name}.py`. Each of `others` names functions of `other_tracers.py` that are on together."""

    name: str
    others: tuple = ()

    def __str__(self):
        return self.name


STACKS = [
    Stack("on_google_adk", others=("own_spans", "openinference_adk")),
    Stack("on_mcp", others=("own_spans", "openinference_mcp openinference_openai")),
    Stack("on_langchain", others=("openinference_langchain",)),
    Stack("on_langgraph", others=("openinference_langchain openinference_openai",)),
    Stack("on_openai_agents", others=("openinference_agents openinference_openai",)),
    Stack("on_pydantic_ai", others=("pydantic_ai_own openinference_openai",)),
]


def start(stack, folder, model, *, endpoint=None, replay=None, recover=None, results=None, rerun=(), **variables):
    """Run a script to its end with `agentic run`, in a folder that gets its ledger and its runs."""
    flags = [("--endpoint", endpoint), ("--replay", replay), ("--recover", recover)]
    flags += [("--result", f"{path}={json.dumps(result)}") for path, result in (results or {}).items()]
    flags += [("--rerun", name) for name in rerun]
    options = [f"{flag}={value}" for flag, value in flags if value is not None]
    command = [sys.executable, "-m", "agentic", "run", *options, "--", sys.executable, SCRIPTS / f"{stack.name}.py"]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(REPO / "tests")]))
    environment = {**clean_environment(), **model.environment, "PYTHONPATH": path, **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=280)
    support.stderr_of_programs.append(done.stderr)
    return done


def runs_in(folder):
    """The files of the runs that were made in a folder, oldest first."""
    return sorted(support.saved(folder / "agentic" / "logs"), key=lambda path: agentic.load(path).start_time)


def noted(folder, what):
    """The details of each entry of one sort in a folder's ledger."""
    ledger = folder / "ledger"
    entries = support.lines(ledger) if ledger.exists() else []
    return [entry[1:] for entry in entries if entry[0] == what]


def outline(root):
    """A whole tree as text, without what differs from run to run: ids, times and the order of parallel tools."""
    return _without_ids("".join(_lines(root, "")))


def _without_ids(text):
    return re.sub(r"(receipt-\d+)-\w+|(call)_[0-9a-f]{12}|\w{8}(-\w{4}){3}-\w{12}", r"\1\2", text)


def _lines(node, indent):
    record = node.record
    outcome = record.output.json() if node.status == "success" else f"{node.status} {node.error_type}: {node.error}"
    facts = [node.kind]
    if record.tool_call_id:
        facts.append("with a call id")
    if node.llm_calls:
        facts.append(f"model calls: {len(node.llm_calls)}")
    arguments = record.params.json() if node.parent is not None or record.framework else ""
    yield f"{indent}{node.name} [{', '.join(facts)}] {arguments} -> {outcome}\n"
    children = list(node.children)
    if all(child.kind == "tool" for child in children):
        children.sort(key=lambda child: (child.name, child.record.params.json()))
    for _, namesakes in itertools.groupby(children, key=lambda child: child.name):  # as a graph's parallel branches
        yield from sorted(_without_ids("".join(_lines(child, indent + "  "))) for child in namesakes)
