"""A support agent on the google-genai SDK, which runs the tool loop. Needs `google-genai` and GOOGLE_API_KEY."""

from google import genai
from shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
client = genai.Client()
config = genai.types.GenerateContentConfig(system_instruction=INSTRUCTIONS, tools=[look_up_order, refund])


@agentic.agentic_function(kind="agent")
def support(question: str) -> str:
    """Answer a customer."""
    chat = client.chats.create(model="gemini-3.8-flash", config=config)
    return chat.send_message(question).text


if __name__ == "__main__":
    print(support(QUESTION))
