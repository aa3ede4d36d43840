"""A model that calls tools, in each of the three wire formats, behind the real SDKs."""

import asyncio
import json
from dataclasses import dataclass

from agentic.providers import AnthropicRuntime, OpenAIRuntime
from support.models import Verbatim, completion, completion_chunks, message, message_events

WIRE_FORMATS = ("chat", "responses", "anthropic")
WAYS = ("exec", "async_exec", "stream", "async_stream")


@dataclass
class Said:
    """One reply. A call is an id, a name and arguments, which go as they are if they are a string."""

    text: str = ""
    calls: tuple = ()
    reasoning: str = ""
    is_cut: bool = False
    status, ending, pause = 200, "stop", 0.0


def calls(*asked, text="", **more):
    """A reply with these calls, each a name and its arguments. Their ids are unique in the process."""
    return Said(text, tuple((f"id_{next(_numbers)}", *each) for each in asked), **more)


_numbers = iter(range(10**9))


class ToolModel:
    """Answers with the `Said`s among its server's turns."""

    def __init__(self, server, api, **arguments):
        self.server, self.api = server, api
        if api == "anthropic":
            self.runtime = AnthropicRuntime("m", api_key="key", base_url=server.url, **arguments)
        else:
            self.runtime = OpenAIRuntime("m", api_key="key", base_url=server.url, api=api, **arguments)
        server.answer = _answer

    def says(self, *turns):
        self.server.turns += [Said(turn) if isinstance(turn, str) else turn for turn in turns]

    def ask(self, way, *args, **kwargs):
        """The whole text, by any of the four ways."""
        method = getattr(self.runtime, way)

        async def pieces():
            return "".join([piece async for piece in method(*args, **kwargs)])

        if way.startswith("async"):
            return asyncio.run(pieces() if way == "async_stream" else method(*args, **kwargs))
        return "".join(method(*args, **kwargs))

    def results(self, number=-1):
        """The tools' results in a request, by the ids of their calls. Each call must have one."""
        request = self.server.requests[number]
        items = request.get("input") or request["messages"]
        items = [
            *items,
            *(block for each in items if isinstance(each.get("content"), list) for block in each["content"]),
        ]
        asked = [call["id"] for each in items for call in each.get("tool_calls", ())]
        asked += [
            each.get("call_id") or each["id"] for each in items if each.get("type") in ("function_call", "tool_use")
        ]
        found = {each["tool_call_id"]: each["content"] for each in items if each.get("role") == "tool"}
        found |= {each["call_id"]: each["output"] for each in items if each.get("type") == "function_call_output"}
        found |= {each["tool_use_id"]: each["content"] for each in items if each.get("type") == "tool_result"}
        assert list(found) == asked
        return found


def _answer(path, said, request):
    if isinstance(said, Verbatim):
        return said.encoded()
    if said.status != 200:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": "no"}}
    write = _anthropic if path.endswith("/messages") else _responses if path.endswith("/responses") else _chat
    return Verbatim(write(said, request.get("stream"))).encoded()


def _json(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(said, is_stream):
    reason = "length" if said.is_cut else "tool_calls" if said.calls else "stop"
    asked = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": _json(arguments)}}
        for id, name, arguments in said.calls
    ]
    fields = {"content": said.text or None, **({"reasoning_content": said.reasoning} if said.reasoning else {})}
    if not is_stream:
        return completion({**fields, "tool_calls": asked or None}, reason)
    deltas = [{"role": "assistant", **fields}]
    for index, call in enumerate(asked):
        name, text = call["function"].values()
        deltas.append({"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": text[:3]}}]})
        deltas.append({"tool_calls": [{"index": index, "function": {"arguments": text[3:]}}]})
    return completion_chunks(deltas, reason)


def _responses(said, is_stream):
    output = []
    if said.reasoning:
        summary = [{"type": "summary_text", "text": said.reasoning}]
        output.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
    if said.text:
        content = [{"type": "output_text", "text": said.text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "content": content, "phase": "commentary"}
        )
    for id, name, arguments in said.calls:
        call = {"call_id": id, "name": name, "arguments": _json(arguments)}
        output.append({"type": "function_call", "id": f"fc_{id}", "status": "completed", **call})
    status = "incomplete" if said.is_cut else "completed"
    body = {"id": "resp_1", "object": "response", "model": "m", "status": status, "output": output}
    body["incomplete_details"] = {"reason": "max_output_tokens"} if said.is_cut else None
    if not is_stream:
        return body
    return [
        {"type": "response.created", "response": {**body, "status": "in_progress", "output": []}},
        {"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": said.text},
        {"type": f"response.{status}", "response": body},
    ]


def _anthropic(said, is_stream):
    content = [{"type": "thinking", "thinking": said.reasoning, "signature": "sealed"}] if said.reasoning else []
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [{"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in said.calls]
    body = message(content, "max_tokens" if said.is_cut else "tool_use" if said.calls else "end_turn")
    return message_events(body) if is_stream else body
