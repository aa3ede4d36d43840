import openai
import pytest

from support.scripted import ScriptedServer


@pytest.fixture
def scripted():
    server = ScriptedServer()
    yield server
    server.close()


@pytest.fixture
def client(scripted):
    with openai.OpenAI(base_url=scripted.url, api_key="key") as made:
        yield made
