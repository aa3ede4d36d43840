import openai
import pytest


@pytest.fixture
def client(scripted):
    with openai.OpenAI(base_url=scripted.url, api_key="key") as made:
        yield made
