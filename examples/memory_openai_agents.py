"""An agent on the OpenAI Agents SDK whose memory is the tree. Needs `openai-agents` and OPENAI_API_KEY."""

from agents import Agent, Runner

import agentic

agentic.instrument()


def instructions(context, agent) -> str:
    return f"You are a shop's support agent. The conversation so far:\n{agentic.current().summarize()}"


support = Agent(name="support", model="gpt-5.4-mini", instructions=instructions)

with agentic.step("conversation"):
    for question in ("My order is A-1042.", "Which order did I name?"):
        print(Runner.run_sync(support, question).final_output)
