"""What the plain agent scripts share: their task, their tools' work, and a `main` that can kill the process.

Neither this file nor a script imports `agentic`. The model (`stacks_model.py`) goes by the tools that it is offered:

1. Without `pay`, it calls a tool whose name starts with `transfer_to`, for the agent "payer". With no such tool it says
   "payer", by which a graph can branch.
2. With `pay`, it calls `check_stock(item="kettle")`, which fails. It then calls `pay(invoice=1)` and `pay(invoice=2)`
   in one reply, then `pay(invoice=3)`, and then says `ANSWER`.
"""

import atexit
import itertools
import json
import os
import signal
import sys
import uuid

TASK = "Pay the invoices."
INSTRUCTIONS = os.environ.get("SHOP_INSTRUCTIONS", "You pay invoices.")
"""For the agent that pays. A test changes them."""
ANSWER = "Paid [1, 2, 3]"
MODEL_URL = os.environ.get("SHOP_MODEL_URL", "")
"""It speaks OpenAI's, Anthropic's and Gemini's formats. Their SDKs' own variables lead there too."""

# Most steps are in these, and a kill at any one of theirs is the same as at the next.
_WITHOUT_EFFECT = ("agentic._values", "agentic._secrets", "agentic._render", "agentic._formats", "agentic._replay.com")


class OutOfStock(Exception):
    """The failure of `check_stock`."""


def note(what, *details):
    """Add a line to the ledger in the working directory. It survives a kill."""
    descriptor = os.open("ledger", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(descriptor, json.dumps([what, *details]).encode() + b"\n")
    os.close(descriptor)


def check_stock(item: str) -> str:
    """Find how many of an item are left."""
    note("checked", item)
    raise OutOfStock(f"no {item} is left")


def pay(invoice: int) -> str:
    """Pay an invoice."""
    receipt = f"receipt-{invoice}-{uuid.uuid4().hex[:6]}"
    note("paid", invoice, receipt)
    return receipt


def main(agent):
    """Print what `agent()` returns. Call this after the script's imports."""
    sys.addaudithook(_refuse_other_hosts)
    if os.environ.get("SHOP_OTHER_TRACERS"):
        _start_other_tracers(os.environ["SHOP_OTHER_TRACERS"].split())
    if "SHOP_KILL_AT" in os.environ:
        _count_steps(json.loads(os.environ["SHOP_KILL_AT"]))
    answer = agent()
    sys.setprofile(None)
    print(answer)


def _refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo" and args[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"a test may not reach {args[0]!r}")


def _start_other_tracers(names):
    """Turn on these functions of `other_tracers.py`, and note each span's library in the ledger."""
    from frameworks import other_tracers
    from opentelemetry import trace
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Noting(SpanProcessor):
        def on_end(self, span):
            note("span", span.instrumentation_scope.name)

    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(Noting())
    for name in names:
        getattr(other_tracers, name)()


def _count_steps(kill_at):
    """Count the calls and returns in the tracer and in the tools, and kill the process at `[sort, number]`."""
    from support.profiling import profile_every_thread

    numbers = {"tracer": itertools.count(), "tool": itertools.count()}

    def on_call_or_return(frame, event, argument):
        module = frame.f_globals.get("__name__") or ""
        if module == __name__ and frame.f_code.co_name in ("pay", "check_stock"):
            sort = "tool"
        elif module.startswith("agentic") and not module.startswith(_WITHOUT_EFFECT):
            sort = "tracer"
        else:
            return
        if [sort, next(numbers[sort])] == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    atexit.register(lambda: note("steps", {sort: next(counter) for sort, counter in numbers.items()}))
    profile_every_thread(on_call_or_return)
