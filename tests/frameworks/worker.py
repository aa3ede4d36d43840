"""Runs agents in another process. Importing a framework is slow and instrumenting one is for good, so a process
serves all the agents that have the same other instrumentation.
"""

import asyncio
import importlib
import inspect
import logging.handlers
import multiprocessing
import os
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

from frameworks import other_tracers
from frameworks.agents_on import tools

import agentic
from support.support_server import QUESTION, SYSTEM

OWN_TELEMETRY_OFF = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
}
PRICES = {"input": 2.0, "cache_read": 0.5, "output": 8.0}
_SETTINGS = ("OTEL_", "AGENTIC_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "LANGCHAIN_", "LANGSMITH_")


def clean_environment():
    """This process's variables, less those that could send a request or a span anywhere."""
    names = [name for name in os.environ if not name.startswith(_SETTINGS) and not name.lower().endswith("_proxy")]
    return {**{name: os.environ[name] for name in names}, **OWN_TELEMETRY_OFF}


class Worker:
    """A process in which `others`, which are names in `other_tracers.py`, are on."""

    def __init__(self, others):
        self.others = others
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.call(_set_up, others)

    def call(self, function, *args):
        return self._pool.submit(function, *args).result()

    def close(self):
        self._pool.shutdown()


def _set_up(others):
    environment = clean_environment()
    os.environ.clear()
    os.environ.update(environment)
    sys.addaudithook(_refuse_other_hosts)
    for name in others:
        getattr(other_tracers, name)()
    if others:
        agentic.configure(set_global=True)


def _refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"a test may not reach {args[0]!r}")


def handle_ticket(agent, system=SYSTEM):
    """Run the agent as the node `ticket/support_0`, and return its answer."""
    function = getattr(importlib.import_module(f"frameworks.agents_on.{agent.module}"), agent.function)
    support = agentic.agentic_function(function, name="support", kind="agent")

    @agentic.agentic_function
    def ticket():
        answer = support(system, QUESTION)
        return asyncio.run(answer) if inspect.iscoroutine(answer) else answer

    return ticket()


def record(agent, is_instrumented, environment, log_dir, endpoint):
    """Save and export one run of the agent. Returns its answer, and the warnings that we logged."""
    os.environ.update(environment)
    agentic.configure(log_dir=log_dir, endpoint=endpoint, prices={agent.model: PRICES})
    handler = logging.handlers.BufferingHandler(capacity=1000)
    handler.setLevel(logging.WARNING)
    logging.getLogger("agentic").addHandler(handler)
    try:
        with agentic.instrument() if is_instrumented else nullcontext():
            answer = handle_ticket(agent)
        assert agentic.flush(30)
    finally:
        logging.getLogger("agentic").removeHandler(handler)
    return answer, [record.getMessage() for record in handler.buffer]


def replay(agent, environment, path, system):
    """Replay a saved run of the agent. Returns its answer, the tools whose bodies ran, and our warnings."""
    os.environ.update(environment)
    tools.RUN.clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with agentic.testing.capture() as got, agentic.testing.replay(path, tools="recorded"):
            answer = handle_ticket(agent, system)
    assert {call.status for node in got.runs[0].walk() for call in node.llm_calls} == {"success"}
    return answer, tools.RUN, [str(each.message) for each in caught if str(each.message).startswith("agentic")]
