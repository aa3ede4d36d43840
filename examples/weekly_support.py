"""A support agent, and the check by which a weekly job judges a new prompt. Needs `openai-agents` and OPENAI_API_KEY.

Run it with questions as arguments to save some runs. Then edit the instructions, and try them on those runs:

    agentic eval --call weekly_support:support --check weekly_support:refunded --since 7d --jobs 16
"""

import os
import sys

from agents import Agent, Runner, function_tool

import agentic

INSTRUCTIONS = os.environ.get("SUPPORT_INSTRUCTIONS", "You are a shop's support agent. Refund what arrived broken.")


@function_tool
def refund(order_id: str) -> str:
    """Pay an order back."""
    with open("refunds.txt", "a") as ledger:
        ledger.write(f"{order_id}\n")
    return f"Refunded {order_id}."


agentic.instrument()
agent = Agent(name="support", model="gpt-5.4-mini", instructions=INSTRUCTIONS, tools=[refund])


def support(question: str) -> str:
    return Runner.run_sync(agent, question).final_output


def refunded(run: agentic.Context) -> bool:
    """Whether the order was paid back, and the customer was told so."""
    return any(call.name == "refund" for call in run.walk()) and "refund" in run.output.lower()


if __name__ == "__main__":
    for question in sys.argv[1:]:
        print(support(question))
