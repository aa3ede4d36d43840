"""A support agent on the OpenAI Agents SDK, with no tracing in it. Needs `openai-agents` and OPENAI_API_KEY.

Trace it with `agentic run -- python examples/support_openai_agents.py`.
"""

from agents import Agent, Runner, function_tool
from plain_shop import INSTRUCTIONS, QUESTION, look_up_order, refund

tools = [function_tool(look_up_order), function_tool(refund)]
agent = Agent(name="support", model="gpt-5.4-mini", instructions=INSTRUCTIONS, tools=tools)

if __name__ == "__main__":
    print(Runner.run_sync(agent, QUESTION).final_output)
