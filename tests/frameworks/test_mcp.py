"""The calls of an `mcp` client are recorded, replayed and recovered, against real servers."""

import asyncio
import json
import os
import socket
import sys
from contextlib import asynccontextmanager, closing
from pathlib import Path

import pytest
from frameworks.stacks_model import Model, calls, conversation_in, says

import agentic
import support
from agentic import agentic_function
from agentic.testing import ReplayError, replay

pytestmark = pytest.mark.frameworks
SERVER = str(Path(__file__).with_name("mcp_shop.py"))


@pytest.fixture(autouse=True)
def instrumented(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with agentic.instrument():
        yield


def payments():
    return Path("payments").read_text().splitlines()


def in_memory(name="shop", **options):
    from frameworks.mcp_shop import shop_server
    from mcp import Client

    return Client(shop_server(name), **options)


@asynccontextmanager
async def over_stdio(*command):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=sys.executable, args=[*command, SERVER, "shop"], env=dict(os.environ))
    async with stdio_client(server, errlog=sys.__stderr__) as streams, ClientSession(*streams) as session:
        await session.initialize()
        yield session


@asynccontextmanager
async def over_http():
    import uvicorn
    from frameworks.mcp_shop import shop_server
    from mcp import Client

    server = uvicorn.Server(uvicorn.Config(shop_server("shop").streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            async with Client(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as client:
                yield client
        finally:
            server.should_exit = True
            await serving


CONNECTIONS = {
    "in memory": in_memory,
    "in memory with the old handshake": lambda: in_memory(mode="legacy"),
    "stdio": over_stdio,
    "http": over_http,
}


@pytest.mark.parametrize("connection", CONNECTIONS)
def test_results_failures_and_images_come_back_the_same(connection, logs):
    from mcp import MCPError

    results = []

    @agentic_function
    async def errand(client):
        with pytest.raises(MCPError) as refusal:
            await client.call_tool("refuse")
        asked = [("pay", {"invoice": 1}), ("check_stock", {"item": "mug"}), ("photo", None)]
        answers = [await client.call_tool(name, arguments) for name, arguments in asked]
        results.append([refusal.value.error, *answers, [answer.model_fields_set for answer in answers]])
        if len(results) < 3:
            raise TimeoutError

    async def main():
        async with CONNECTIONS[connection]() as client:
            with pytest.raises(TimeoutError):
                await errand(client)
            (path,) = support.saved(logs)
            with replay(path), pytest.raises(TimeoutError):
                await errand(client)
            with agentic.recover(path):
                await errand(client)
        return agentic.load(path)

    root = asyncio.run(main())
    assert results[0] == results[1] == results[2]
    assert results[0][2].is_error
    assert payments() == ["shop 1"]
    assert [(node.name, node.kind, node.status) for node in root.walk()][1:] == [
        ("refuse", "tool", "error"),
        ("pay", "tool", "success"),
        ("check_stock", "tool", "error"),
        ("photo", "tool", "success"),
    ]
    _, pay, check_stock, _ = root.children
    assert pay.params == {"invoice": 1}
    assert pay.output["structured_content"] == {"shop": "shop", "invoice": 1}
    assert "no mug is left" in check_stock.error


def test_two_servers_with_a_tool_of_one_name_are_told_apart(logs):
    order = ["north", "south"]
    is_broken = [True]

    @agentic_function
    async def errand():
        receipts = {}
        for name in order:
            async with in_memory(name) as client:
                receipts[name] = (await client.call_tool("pay", {"invoice": 1})).structured_content["shop"]
        assert not is_broken
        return receipts

    with pytest.raises(AssertionError):
        asyncio.run(errand())
    (path,) = support.saved(logs)
    is_broken.clear()
    order[:] = ["north", "east"]
    with pytest.raises(ReplayError, match="server"), replay(path):
        asyncio.run(errand())
    order[:] = ["south", "north"]
    with agentic.recover(path):
        assert asyncio.run(errand()) == {"north": "north", "south": "south"}
    assert payments() == ["north 1", "south 1"]


def test_a_result_that_the_user_gives_in_a_recovery_comes_as_a_servers_would(logs):
    @agentic_function
    async def errand():
        async with in_memory() as client:
            result = await client.call_tool("check_stock", {"item": "mug"})
        assert not result.is_error
        return result.content[0].text, result.structured_content

    with pytest.raises(AssertionError):
        asyncio.run(errand())
    (path,) = support.saved(logs)
    with agentic.recover(path, results={"errand/check_stock_0": "3 left"}):
        assert asyncio.run(errand()) == ("3 left", {"result": "3 left"})


def test_a_decorated_tool_of_a_server_in_memory_is_one_node(logs):
    from mcp import Client
    from mcp.server import MCPServer

    server = MCPServer("shop")

    @server.tool()
    @agentic_function(kind="tool")
    def double(number: int) -> int:
        return number * 2

    async def main():
        async with Client(server) as client:
            return await client.call_tool("double", {"number": 2})

    assert asyncio.run(main()).structured_content == {"result": 4}
    (path,) = support.saved(logs)
    assert [node.name for node in agentic.load(path).walk()] == ["double"]


def test_a_server_under_agentic_run_writes_only_the_protocol_to_stdout(caplog):
    async def main():
        async with over_stdio("-m", "agentic", "run", "--", sys.executable) as session:
            return await session.call_tool("pay", {"invoice": 1})

    assert asyncio.run(main()).structured_content == {"shop": "shop", "invoice": 1}
    assert [record.message for record in caplog.records if record.name.startswith("mcp")] == []


def test_an_mcp_tool_of_the_agents_sdk_is_one_node(logs, monkeypatch):
    from agents import Agent, RunConfig, Runner
    from agents.mcp import MCPServerStdio

    def reply(request):
        conversation = conversation_in(request)
        if "mug" in conversation:
            return says("Done.")
        return calls("pay", {"invoice": 1}) + calls("check_stock", {"item": "mug"})

    async def main():
        parameters = {"command": sys.executable, "args": [SERVER, "shop"]}
        async with MCPServerStdio(parameters, client_session_timeout_seconds=120) as server:
            agent = Agent(name="payer", model="m", mcp_servers=[server])
            await Runner.run(agent, "Pay.", run_config=RunConfig(tracing_disabled=True))
            (path,) = support.saved(logs)
            with replay(path):
                await Runner.run(agent, "Pay.", run_config=RunConfig(tracing_disabled=True))
        return agentic.load(path)

    with closing(Model(reply)) as model:
        for name, value in model.environment.items():
            monkeypatch.setenv(name, value)
        root = asyncio.run(main())
    assert [(node.name, node.status) for node in root.walk()] == [
        ("payer", "success"),
        ("pay", "success"),
        ("check_stock", "error"),
    ]
    assert (payments(), len(model.requests)) == (["shop 1"], 2)
    assert "no mug is left" in json.dumps(model.requests[1])
