"""What really happened, as the agent, its tools and the model note it in the working directory. It survives a kill."""

import json
import os
import uuid
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

TURNS = 3
PAYMENTS_A_TURN = 3


@dataclass
class Receipt:
    account: str
    invoice: int
    cents: int
    id: str


def note(what, *details):
    descriptor = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps([what, *details]).encode() + b"\n")
    os.close(descriptor)


def entries():
    return [json.loads(line) for line in Path("ledger").read_text().splitlines()]


def noted(what):
    """The details of each entry of one sort."""
    return [entry[1:] for entry in entries() if entry[0] == what]


def make_payment(invoice, account="shop"):
    """The effect. No two have the same receipt."""
    receipt = Receipt(account, invoice, invoice * 100, uuid.uuid4().hex)
    note("effect", vars(receipt))
    return receipt


def payments():
    return [Receipt(**fields) for (fields,) in noted("effect")]


def check(expected_answer):
    """Each payment was made once, no reply was bought twice, and the agent ended with the right answer."""
    times_paid = Counter((receipt.account, receipt.invoice) for receipt in payments())
    assert list(times_paid.values()) == [1] * (TURNS * PAYMENTS_A_TURN), times_paid
    for (fields,) in noted("has receipt"):
        assert Receipt(**fields) in payments(), f"no payment gave {fields}"
    replies = set()
    for what, subject, *_ in entries():
        if what == "has reply":
            replies.add(subject)
        elif what == "model asked":
            assert subject not in replies, f"the reply of turn {subject} was bought again"
    assert entries()[-1][:2] == ["answer", expected_answer]
