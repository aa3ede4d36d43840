"""Agents on pydantic-ai that pay invoices."""

import asyncio

from frameworks.payers_on.common import TASK, Summary, new_tool
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentic import agentic_function, instrument
from support.kills.ledger import Receipt, make_payment

decorated = agentic_function(kind="tool")


def _run(url, tool, **options):
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="key"))
    agent = Agent(model, tools=[tool], deps_type=str, **options)
    return asyncio.run(agent.run(TASK, deps="shop")).output


def undecorated(url, as_tool):
    return _run(url, as_tool(new_tool()))


def excluded(url, as_tool):
    with instrument(exclude=["pydantic-ai"]):
        return undecorated(url, as_tool)


def with_context(url, as_tool):
    @decorated
    def pay(context: RunContext[str], invoice: int) -> Receipt:
        """Pay an invoice."""
        return make_payment(invoice, context.deps)

    return _run(url, pay)


def with_output_type(url, as_tool):
    return _run(url, decorated(new_tool()), output_type=Summary).text
