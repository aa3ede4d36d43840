"""Traced functions that tests of several areas call."""

from agentic import agentic_function


@agentic_function
def work(value="result"):
    return value
