"""Traced functions that tests of several areas call."""

from agentic import Reply, Runtime, Usage, agentic_function

counted = Runtime(lambda blocks, **options: Reply("ok", Usage(input_tokens=1000, output_tokens=100)), "mine")


@agentic_function
def ask(model=None):
    return counted.exec("Hi", model=model)


@agentic_function
def work(value="result"):
    return value
