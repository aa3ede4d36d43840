"""An agent on a `Runtime`, with a tool loop, a stream, a session, marks and a chained error."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

import agentic
from agentic import Reply, Runtime, Usage, agentic_function

agentic.configure(prices={"local": {"input": 2.0, "output": 8.0, "cache_read": 0.5}})
log = logging.getLogger("shop")
log.addHandler(agentic.LogHandler())


def model(blocks, model, response_format, messages=(), tools=()):
    usage = Usage(input_tokens=1000, cache_read_tokens=800, output_tokens=50)
    if tools and messages[-1]["role"] != "tool":
        return Reply("", usage, tool_calls=[{"id": "call_1", "name": "find_order", "arguments": {"number": 7}}])
    return Reply("It has shipped.", usage, model="local-1", finish_reason="stop", id="reply_1")


runtime = Runtime(model, model="local")


@dataclass
class Order:
    number: int
    items: tuple


def find_order(number: int):
    """Look an order up.

    Args:
        number: the one on the receipt.
    """
    log.warning("the cache is cold")
    return Order(number, ("tea", "crème"))


@agentic_function(render="detail", compress=True)
def research(question):
    """Find the facts."""
    return runtime.exec(question, tools=[find_order])


@agentic_function
def write(tone="warm"):
    """Write the answer."""
    yield from runtime.stream("Answer the customer.")


@agentic_function(kind="tool")
def notify(channel):
    raise ConnectionError(f"{channel} is down")


@agentic_function
def notify_all():
    try:
        notify("mail")
    except ConnectionError as error:
        raise RuntimeError("nobody was told") from error


@agentic_function(render="silent")
async def wait():
    raise asyncio.CancelledError


@agentic_function(root=True)
def audit():
    return True


@agentic_function(kind="agent")
def support(question):
    """Help the customer."""
    agentic.annotate(topic="delivery")
    research(question)
    answer = "".join(write())
    with agentic.step("review", {"answer": answer}) as review:
        review.output = "fine"
        print(review.summarize(), end="\n\n")
    with suppress(asyncio.CancelledError):
        asyncio.run(wait())
    audit()
    agentic.score("grounded", True, "It used the tool.")
    notify_all()


with suppress(RuntimeError), agentic.session("chat-1", user="ann", tenant="acme"):
    support("Where is order 7?")

root = support.context
agentic.score("helpful", 0.2, trace_id=root.trace_id)
print(root.tree(), root.traceback(), root.summarize(children=-1, level="detail"), sep="\n\n")
