"""A support agent on Google ADK. Needs `google-adk` and GOOGLE_API_KEY."""

from google.adk import Agent, Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types
from plain_shop import INSTRUCTIONS, QUESTION, look_up_order, refund

import agentic

agentic.instrument()
support = Agent(name="support", model="gemini-3.8-flash", instruction=INSTRUCTIONS, tools=[look_up_order, refund])
runner = Runner(app_name="shop", agent=support, session_service=InMemorySessionService(), auto_create_session=True)

if __name__ == "__main__":
    for event in runner.run(user_id="ann", session_id="ticket-1", new_message=types.UserContent(QUESTION)):
        if event.is_final_response():
            print(event.content.parts[0].text)
