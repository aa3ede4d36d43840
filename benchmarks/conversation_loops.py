"""One long agent loop, or the loading of its file, in a process of its own. Part of `conversations.py`.

python conversation_loops.py run LOOP TURNS MODEL_URL SINK_URL
python conversation_loops.py load LOOP FILE
"""

import itertools
import json
import re
import sys
from pathlib import Path

import agentic

MODEL = "gpt-5.4-mini"
WORDS = "The quick review: we compared well-known options, e.g. caching at 42 ms (see notes_v2), and kept it. "
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Search the notes.", "parameters": SCHEMA}}]
numbers = itertools.count()


def new_text():
    """500 characters that no earlier text had."""
    return f"Finding {next(numbers)}. {WORDS * 5}"[:500]


def opening():
    return [{"role": "system", "content": new_text()}, {"role": "user", "content": new_text()}]


def exec_loop(turns, model_url):
    runtime = agentic.Runtime(lambda blocks, **options: new_text())

    @agentic.agentic_function
    def step(number):
        """Take the next step."""
        return runtime.exec("What next?")

    for number in range(turns):
        step(number)


def argument_loop(turns, model_url):
    @agentic.agentic_function
    def step(messages):
        """Take the next step."""
        return new_text()

    messages = opening()
    for _ in range(turns):
        messages += [{"role": "assistant", "content": step(messages)}, {"role": "user", "content": "Go on."}]


def sdk_loop(turns, model_url):
    import openai

    @agentic.agentic_function(kind="tool")
    def search(query):
        """Search the notes."""
        return new_text()

    agentic.instrument()
    client, messages = openai.OpenAI(base_url=model_url, api_key="none"), opening()
    for _ in range(turns):
        reply = client.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
        (call,) = reply.tool_calls
        result = search(**json.loads(call.function.arguments))
        messages += [reply.to_dict(), {"role": "tool", "tool_call_id": call.id, "content": result}]


LOOPS = {"exec": exec_loop, "argument": argument_loop, "sdk": sdk_loop}
PROMPTS = {
    "exec": lambda root: (step.llm_calls[0].context for step in root.children),
    "argument": lambda root: (step.params["messages"] for step in root.children),
    "sdk": lambda root: (call.messages for call in root.llm_calls),
}


def peak_mb():
    """`getrusage` would count the parent's memory at the time of the fork too."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def run(loop, turns, model_url, sink_url):
    agentic.configure(endpoint=sink_url)
    agentic.agentic_function(LOOPS[loop], name="main")(int(turns), model_url)
    return {"flushed": agentic.flush(300), "peak": peak_mb()}


def load(loop, path):
    """Loads the run, and then reads each turn's whole prompt in order."""
    root = agentic.load(path)
    loaded = peak_mb()
    findings = [str(prompt).count("Finding ") for prompt in PROMPTS[loop](root)]
    return {"loaded": loaded, "read": peak_mb(), "turns": len(findings), "findings": findings[-1]}


if __name__ == "__main__":
    print(json.dumps({"run": run, "load": load}[sys.argv[1]](*sys.argv[2:])))
