"""Agents on the openai SDK that pay invoices with decorated tools."""

import asyncio
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass

import openai

from agentic import agentic_function
from support.kills.ledger import TURNS, Receipt, make_payment, note

BANK_KEY = "k3y-0f-the-b4nk"
TASK = {"role": "user", "content": "Pay the invoices."}
TOOLS = [{"type": "function", "function": {"name": "pay", "strict": True, "parameters": {"type": "object"}}}]


@agentic_function(kind="tool")
def pay(invoice, api_key) -> Receipt:
    receipt = make_payment(invoice)
    time.sleep(random.random() / 100)
    return receipt


@agentic_function(kind="tool", name="pay")
async def async_pay(invoice, api_key) -> Receipt:
    receipt = make_payment(invoice)
    await asyncio.sleep(random.random() / 100)
    return receipt


@dataclass
class Account:
    owner: str

    @agentic_function(kind="tool")
    def pay(self, invoice) -> Receipt:
        return make_payment(invoice, self.owner)


def _arguments(call):
    return {**json.loads(call.function.arguments), "api_key": BANK_KEY}


def _result_message(call, receipt):
    return {"role": "tool", "tool_call_id": call.id, "content": json.dumps(vars(receipt))}


def on_a_pool(url, as_tool):
    """A tool loop that gives its tools to a plain thread pool, in any order."""
    client = openai.OpenAI(base_url=url, api_key="key")
    messages = [TASK]
    for turn in range(TURNS + 1):
        reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
        note("has reply", turn)
        if not reply.tool_calls:
            break
        messages.append(reply.to_dict())
        shuffled = random.sample(reply.tool_calls, len(reply.tool_calls))
        with ThreadPoolExecutor(2) as pool:
            calls = {pool.submit(pay, **_arguments(call)): call for call in shuffled}
            done = [_result_message(calls[future], future.result()) for future in as_completed(calls)]
        messages += sorted(done, key=str)  # of two threads that end together, either may be first, as when bare
    return reply.content


def on_asyncio(url, as_tool):
    """A tool loop with streams, whose next request has the results in the order in which they came."""
    return asyncio.run(_stream_and_pay(openai.AsyncOpenAI(base_url=url, api_key="key")))


async def _stream_and_pay(client):
    async def answer(call):
        return _result_message(call, await async_pay(**_arguments(call)))

    messages = [TASK]
    for turn in range(TURNS + 1):
        async with client.chat.completions.stream(model="m", messages=messages, tools=TOOLS) as stream:
            async for event in stream:
                if event.type == "chunk" and any(choice.finish_reason for choice in event.chunk.choices):
                    note("has reply", turn)  # before the stream is over
            reply = (await stream.get_final_completion()).choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply.to_dict())
        for finished in asyncio.as_completed([asyncio.create_task(answer(call)) for call in reply.tool_calls]):
            messages.append(await finished)
    return reply.content


def on_objects(url, as_tool):
    """Three accounts pay each invoice, in an order that changes. Their calls differ only in `self`."""
    accounts = [Account("alice"), Account("bob"), Account("carol")]
    receipts = []
    for invoice in range(TURNS):
        random.shuffle(accounts)
        for account in accounts:
            receipts.append(_checked(account, account.pay(invoice)))
    return _sum_up(url, receipts)


def on_objects_in_a_pool(url, as_tool):
    """As `on_objects`, with the accounts paying side by side."""
    accounts = [Account("alice"), Account("bob"), Account("carol")]
    receipts = []
    with ThreadPoolExecutor(2) as pool:
        for invoice in range(TURNS):
            random.shuffle(accounts)
            futures = [pool.submit(account.pay, invoice) for account in accounts]
            receipts += map(_checked, accounts, [future.result() for future in futures])
    return _sum_up(url, receipts)


def _checked(account, receipt):
    assert receipt.account == account.owner, f"{account} was given {receipt}"
    return receipt


def _sum_up(url, receipts):
    content = json.dumps([vars(receipt) for receipt in sorted(receipts, key=str)])
    client = openai.OpenAI(base_url=url, api_key="key")
    completion = client.chat.completions.create(model="m", messages=[{"role": "user", "content": content}])
    note("has reply", TURNS)
    return completion.choices[0].message.content
