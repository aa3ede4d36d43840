import openai
import pytest

import agentic


@pytest.fixture
def client(scripted):
    """A client that was made before `instrument()`, which is on for the test."""
    with openai.OpenAI(base_url=scripted.url, api_key="loopback7f3a9c1e5b2d") as made, agentic.instrument():
        yield made


@pytest.fixture
def ask(client):
    """Asks the model one question."""

    def create(question="Hi", **options):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": question}], **options)

    return create
