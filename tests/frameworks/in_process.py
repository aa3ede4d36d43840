"""Helpers for the tests that run a framework in the test's own process, against `stacks_model.Model`."""

from frameworks.stacks_model import says

import agentic
from agentic.testing import replay
from support import saved


def in_turn(*replies):
    """A model that gives these replies, one after another. A string is a text."""
    pending = list(replies)

    def reply(request):
        parts = pending.pop(0)
        return says(parts) if isinstance(parts, str) else parts

    return reply


def record(program, logs, **options):
    """Run a program that makes one run under `instrument()`. Returns its answer and the run's file."""
    before = set(saved(logs))
    with agentic.instrument(**options):
        answer = program()
    assert agentic.flush(30)
    (path,) = set(saved(logs)) - before
    return answer, path


def replayed(program, path, model):
    """The program's answer in a replay, which must not have asked the model."""
    asked = len(model.requests)
    try:
        with replay(path):
            return program()
    finally:
        assert len(model.requests) == asked


def shape(path):
    """Each node of a saved run as its path, its kind, its status and the number of its model calls."""
    return [(node.path, node.kind, node.status, len(node.llm_calls)) for node in agentic.load(path).walk()]
