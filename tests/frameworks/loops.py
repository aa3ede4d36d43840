"""One tool loop on each client. A turn takes the tool's result so far, and returns the reply's text and arguments."""

import asyncio
import functools
import json

import aiohttp
import httpx
import requests

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
QUESTION = "Refund order 7."
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "amazon.nova-lite-v1:0"


def bedrock(url, attempts=1):
    import boto3
    from botocore.config import Config

    config = Config(retries={"mode": "standard", "total_max_attempts": attempts})
    return boto3.Session().client("bedrock-runtime", endpoint_url=url, config=config)


def boto3_converse(url, result, is_stream):
    messages = [{"role": "user", "content": [{"text": QUESTION}]}]
    if result:
        call = {"toolUseId": "tooluse_1", "name": "refund", "input": {"order": 7}}
        answer = {"toolUseId": "tooluse_1", "content": [{"text": result}]}
        messages.append({"role": "assistant", "content": [{"toolUse": call}]})
        messages.append({"role": "user", "content": [{"toolResult": answer}]})
    tools = {"tools": [{"toolSpec": {"name": "refund", "inputSchema": {"json": SCHEMA}}}]}
    request = {"modelId": NOVA, "messages": messages, "toolConfig": tools}
    if not is_stream:
        (block,) = bedrock(url).converse(**request)["output"]["message"]["content"]
        return block.get("text"), block.get("toolUse", {}).get("input")
    events = bedrock(url).converse_stream(**request)["stream"]
    deltas = [event["contentBlockDelta"]["delta"] for event in events if "contentBlockDelta" in event]
    arguments = "".join(delta["toolUse"]["input"] for delta in deltas if "toolUse" in delta)
    return "".join(delta.get("text", "") for delta in deltas), json.loads(arguments or "null")


def anthropic_request(result):
    messages = [{"role": "user", "content": QUESTION}]
    if result:
        call = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"order": 7}}
        answer = {"type": "tool_result", "tool_use_id": "toolu_1", "content": result}
        messages += [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    return {"max_tokens": 100, "messages": messages, "tools": [{"name": "refund", "input_schema": SCHEMA}]}


def from_message(message):
    (block,) = message["content"]
    return block.get("text"), block.get("input")


def from_events(events):
    deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
    arguments = "".join(delta.get("partial_json", "") for delta in deltas)
    return "".join(delta.get("text", "") for delta in deltas), json.loads(arguments or "null")


def from_lines(lines):
    return from_events(json.loads(line[5:]) for line in lines if line.startswith(b"data:"))


def boto3_invoke(url, result, is_stream):
    body = json.dumps({"anthropic_version": "bedrock-2023-05-31", **anthropic_request(result)})
    if not is_stream:
        return from_message(json.load(bedrock(url).invoke_model(modelId=CLAUDE, body=body)["body"]))
    events = bedrock(url).invoke_model_with_response_stream(modelId=CLAUDE, body=body)["body"]
    return from_events(json.loads(event["chunk"]["bytes"]) for event in events)


def plain_request(result, is_stream):
    return {"model": "claude-sonnet-4-5", "stream": is_stream, **anthropic_request(result)}


def plain_httpx(url, result, is_stream):
    body = plain_request(result, is_stream)
    if not is_stream:
        return from_message(httpx.post(f"{url}/v1/messages", json=body).raise_for_status().json())
    with httpx.stream("POST", f"{url}/v1/messages", json=body) as response:
        return from_lines(line.encode() for line in response.iter_lines())


def plain_requests(url, result, is_stream):
    with requests.post(f"{url}/v1/messages", json=plain_request(result, is_stream), stream=is_stream) as response:
        response.raise_for_status()
        return from_lines(response.iter_lines()) if is_stream else from_message(response.json())


def plain_aiohttp(url, result, is_stream):
    async def post():
        body = plain_request(result, is_stream)
        async with aiohttp.ClientSession(url) as session, session.post("/v1/messages", json=body) as response:
            response.raise_for_status()
            if is_stream:
                return from_lines([line async for line in response.content])
            return from_message(await response.json())

    return asyncio.run(post())


def chat_request(result):
    messages = [{"role": "user", "content": QUESTION}]
    if result:
        call = {"id": "call_1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "call_1", "content": result})
    function = {"name": "refund", "description": "Pay back.", "parameters": SCHEMA}
    return {"messages": messages, "tools": [{"type": "function", "function": function}]}


def from_completion(completion):
    message = completion.choices[0].message
    return message.content, json.loads(message.tool_calls[0].function.arguments) if message.tool_calls else None


def on_litellm(model, is_async, url, result, is_stream):
    import litellm

    async def ask_async():
        reply = await litellm.acompletion(**request)
        return [chunk async for chunk in reply] if is_stream else reply

    key = {} if model.startswith("bedrock") else {"api_key": "dummy"}
    request = {"model": model, "api_base": url, "stream": is_stream, **key, **chat_request(result)}
    reply = asyncio.run(ask_async()) if is_async else litellm.completion(**request)
    return from_completion(litellm.stream_chunk_builder(list(reply)) if is_stream else reply)


def mistral(url, result, is_stream):
    from mistralai.client import Mistral

    return from_completion(Mistral(api_key="dummy", server_url=url).chat.complete(model="m", **chat_request(result)))


def litellm_route(model, is_async=False):
    return functools.partial(on_litellm, model, is_async)


# By a client's name: its turn, and the wire format that it speaks.
TURNS = {
    "boto3 converse": (boto3_converse, "bedrock.converse"),
    "boto3 invoke_model": (boto3_invoke, "anthropic.messages"),
    "litellm anthropic": (litellm_route("anthropic/claude-sonnet-4-5"), "anthropic.messages"),
    "litellm anthropic async": (litellm_route("anthropic/claude-sonnet-4-5", is_async=True), "anthropic.messages"),
    "litellm gemini": (litellm_route("gemini/gemini-2.5-flash"), "gemini"),
    "litellm bedrock": (litellm_route(f"bedrock/converse/{NOVA}"), "bedrock.converse"),
    "httpx": (plain_httpx, "anthropic.messages"),
    "requests": (plain_requests, "anthropic.messages"),
    "aiohttp": (plain_aiohttp, "anthropic.messages"),
    "mistralai": (mistral, "openai.chat"),
}
