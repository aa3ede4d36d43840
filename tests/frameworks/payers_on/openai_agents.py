"""Agents on the OpenAI Agents SDK that pay invoices."""

import asyncio

import openai
from agents import Agent, OpenAIResponsesModel, RunContextWrapper, Runner, function_tool, set_tracing_disabled
from frameworks.payers_on.common import TASK, Summary, new_tool

from agentic import agentic_function, instrument
from support.kills.ledger import Receipt, make_payment

set_tracing_disabled(True)
decorated = agentic_function(kind="tool")


def _payer(url, tool, **options):
    model = OpenAIResponsesModel("m", openai.AsyncOpenAI(base_url=url, api_key="key"))
    return Agent(name="payer", model=model, tools=[function_tool(tool)], **options)


def _run(agent, **options):
    return asyncio.run(Runner.run(agent, TASK, **options)).final_output


def undecorated(url, as_tool):
    return _run(_payer(url, as_tool(new_tool())))


def excluded(url, as_tool):
    with instrument(exclude=["openai-agents"]):
        return undecorated(url, as_tool)


def with_context(url, as_tool):
    @decorated
    async def pay(wrapper: RunContextWrapper[dict], invoice: int) -> Receipt:
        """Pay an invoice."""
        return make_payment(invoice, wrapper.context["account"])

    return _run(_payer(url, pay), context={"account": "shop"})


def with_output_type(url, as_tool):
    return _run(_payer(url, decorated(new_tool()), output_type=Summary)).text


def with_a_handoff(url, as_tool):
    payer = _payer(url, decorated(new_tool()))
    return _run(Agent(name="triage", model=payer.model, handoffs=[payer]))
