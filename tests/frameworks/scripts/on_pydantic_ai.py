"""A triage agent on pydantic-ai picks the agent that takes the task."""

import shop
from pydantic_ai import Agent, ModelRetry

triage = Agent("openai-chat:m", instructions="Name who can help.")
payer = Agent("openai-chat:m", instructions=shop.INSTRUCTIONS, tools=[shop.pay])


@payer.tool_plain
def check_stock(item: str) -> str:
    """Find how many of an item are left."""
    try:
        return shop.check_stock(item)
    except shop.OutOfStock as error:
        raise ModelRetry(str(error)) from error


def main():
    if triage.run_sync(shop.TASK).output == "payer":
        return payer.run_sync(shop.TASK).output
    return "Nobody can help."


shop.main(main)
