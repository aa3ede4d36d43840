"""The support agent on google-genai, which runs the tool loop itself."""

import aiohttp  # noqa: F401  (where it is installed, the SDK sends async requests with it)
import httpx
from frameworks.agents_on.tools import TOOLS
from frameworks.cases import GEMINI
from google import genai


def _chat(client, system):
    config = {"system_instruction": system, "tools": list(TOOLS.values()), "temperature": 0.5}
    return client.chats.create(model=GEMINI, config=config)


def _text(chunk):
    return "".join(part.text or "" for part in chunk.parts)


def plain(system, question):
    with genai.Client() as client:
        return _text(_chat(client, system).send_message(question))


def streamed(system, question):
    with genai.Client() as client:
        return "".join(map(_text, _chat(client, system).send_message_stream(question)))


async def async_plain(system, question):
    async with genai.Client().aio as client:
        return _text(await _chat(client, system).send_message(question))


async def async_streamed(system, question, http_options=None):
    async with genai.Client(http_options=http_options).aio as client:
        return "".join([_text(chunk) async for chunk in await _chat(client, system).send_message_stream(question)])


async def async_streamed_on_httpx(system, question):
    async with httpx.AsyncClient() as http:
        return await async_streamed(system, question, {"httpx_async_client": http})
