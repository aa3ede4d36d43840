"""What a graph's node records of one of LangChain's messages."""

import pytest

from agentic._integrations.frameworks.langchain_states import StateRecorder

pytestmark = pytest.mark.frameworks


def test_a_role_is_found_in_a_field_an_extra_field_or_a_property():
    from langchain_core.messages import ChatMessage, HumanMessage

    class Critique(HumanMessage):
        @property
        def role(self):
            return "critic"

    messages = [HumanMessage("a"), ChatMessage("b", role="judge"), HumanMessage("c", role="guest"), Critique("d")]
    recorded = StateRecorder(is_whole=True).output(messages)
    assert [message["role"] for message in recorded] == ["human", "judge", "guest", "critic"]
