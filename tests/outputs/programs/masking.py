"""A run with secrets: known by name, by shape, by `redact=`, and one that is learnt late."""

import logging
from contextlib import suppress

import agentic
from agentic import Runtime, agentic_function

log = logging.getLogger("bank")
log.addHandler(agentic.LogHandler())
LATE = "plum-Tree-4821-late"


def model(blocks, model, response_format):
    print("the model is sent:", *(block["text"] for block in blocks), sep="\n", end="\n\n")
    return f"The note says {LATE}."


@agentic_function(kind="tool")
def read_note():
    agentic.annotate(note=LATE)
    log.warning("read %s", LATE)
    return f"use {LATE} with Bearer abcDEF123456ghiJKL789 at postgres://ann:s3cretPass9@db/shop"


@agentic_function
def explain(note):
    return Runtime(model).exec(f"Explain: {note}")


@agentic_function(kind="tool", redact=["iban"])
def pay(iban, password):
    raise PermissionError(f"{password} may not pay {iban}")


@agentic_function(kind="agent")
def bank(settings):
    note = read_note()
    explain(note)
    with suppress(PermissionError):
        pay("NO9386011117947", password=LATE)
    return Runtime(model).exec("Sum up.", context=agentic.current().summarize(children=-1))


bank({"region": "north", "api_key": "9f3c1e7a5b2d"})
print(bank.context.tree(), bank.context.traceback(), sep="\n\n")
