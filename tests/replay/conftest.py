import openai
import pytest

import agentic
from support import saved


@pytest.fixture
def client(scripted):
    with openai.OpenAI(base_url=scripted.url, api_key="key") as made:
        yield made


@pytest.fixture
def record(logs):
    """Calls a function with `instrument()` on, lets it fail if it will, and returns the path of its run."""

    def call(function, *args):
        with agentic.instrument():
            try:
                function(*args)
            except Exception as error:
                call.error = error
        agentic.flush()
        return saved(logs)[-1]

    return call
