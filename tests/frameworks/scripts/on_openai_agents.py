"""A triage agent on the OpenAI Agents SDK hands over to an agent that pays."""

import shop
from agents import Agent, Runner, function_tool

tools = [function_tool(shop.check_stock), function_tool(shop.pay)]
payer = Agent(name="payer", model="m", instructions=shop.INSTRUCTIONS, tools=tools)
triage = Agent(name="triage", model="m", instructions="Find who can help.", handoffs=[payer])

shop.main(lambda: Runner.run_sync(triage, shop.TASK).final_output)
