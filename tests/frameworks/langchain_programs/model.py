"""A loopback model that does as the user's message says."""

import json
import zlib

from frameworks.stacks_model import says


def task(*turns):
    """A user's message. Each turn is a list of `(tool, arguments)`, which the model asks for in one reply."""
    return json.dumps(turns)


def reply(request):
    """Ask for the next turn's tools. After the last turn, say what the tools have answered."""
    messages = request["messages"]
    start = max(place for place, message in enumerate(messages) if message["role"] == "user")
    text = messages[start]["content"]
    if not text.startswith("["):
        return says(f"Heard {text}")
    turns = json.loads(text)
    done = sum(message["role"] == "assistant" for message in messages[start:])
    if done >= len(turns):
        return says(" | ".join(message["content"] for message in messages if message["role"] == "tool"))
    stem = zlib.crc32(f"{messages[0]['content']}{text}".encode())  # another system prompt gives other ids
    return [
        {"type": "tool_call", "id": f"c{stem}_{done}_{place}", "name": name, "arguments": given}
        for place, (name, given) in enumerate(turns[done])
    ]
