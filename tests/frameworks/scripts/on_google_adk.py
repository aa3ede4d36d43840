"""A triage agent on Google ADK transfers to an agent that pays."""

import asyncio

import shop
from google.adk import Agent
from google.adk.runners import InMemoryRunner
from google.genai import types


def tell_the_model(tool, args, tool_context, error):
    return {"error": str(error)}


payer = Agent(
    name="payer",
    model="gemini-3.8-flash",
    instruction=shop.INSTRUCTIONS,
    tools=[shop.check_stock, shop.pay],
    on_tool_error_callback=tell_the_model,
)
triage = Agent(name="triage", model="gemini-3.8-flash", instruction="Find who can help.", sub_agents=[payer])


async def answer():
    runner = InMemoryRunner(triage)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="ann")
    message = types.UserContent(shop.TASK)
    events = [event async for event in runner.run_async(user_id="ann", session_id=session.id, new_message=message)]
    return events[-1].content.parts[0].text


shop.main(lambda: asyncio.run(answer()))
