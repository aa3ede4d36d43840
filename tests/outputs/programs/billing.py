"""A durable run, which is `killed` after its first payment, runs `whole`, or does a `recover` or `replay` of a file."""

import os
import signal
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from decimal import Decimal

import agentic
from agentic import Runtime, agentic_function
from agentic.testing import replay

way, *file = sys.argv[1:]


@dataclass
class Invoice:
    number: int
    amount: Decimal


def model(blocks, **options):
    print("asking the model", flush=True)
    return "Pay both."


@agentic_function(kind="tool")
def pay(invoice, password):
    print("paying", invoice.number, flush=True)
    return invoice.number, invoice.amount


@agentic_function(kind="agent")
def billing(numbers):
    Runtime(model).exec("Which are due?")
    receipts = []
    for number in numbers:
        receipts.append(pay(Invoice(number, Decimal("9.50")), "hunter22"))
        if way == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
    return receipts


rerun = {"recover": agentic.recover, "replay": replay}.get(way, nullcontext)
with rerun(*file):
    print(billing([1, 2]))
print(billing.context.tree())
