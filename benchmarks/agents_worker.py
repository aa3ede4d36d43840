"""One support agent under one tracer, in a process of its own. Part of `agents.py`.

    python -I agents_worker.py FRAMEWORK CONTESTANT MODEL_URL SINK_URL

Each line of input names a first case and a count. The agent handles those cases, the tracer is flushed, and the
process prints the CPU seconds that it has used since it started. Without `-I`, `agents.py` would hide the Agents SDK.
"""

import hashlib
import json
import os
import sys
import time
import uuid

MODEL = "gpt-5.4-mini"
INSTRUCTIONS = """You are the support agent of a shop that sells kitchen goods. Be brief, warm and exact.

Begin by finding the customer's orders. Never guess an order's number, a price or a date: look it up. If a parcel is
late or damaged, track it, and search our policies before you promise anything. You may refund up to 200 EUR without
asking a colleague. Above that, or if the customer has had three refunds this year, say that a colleague will write
within one working day.

When you refund, give the reason in one sentence, and tell the customer when the money will arrive. Don't ask for
goods back if they cost less than 60 EUR. Never show one customer's data to another, and never ask for a card's
number. If you can't help, say so plainly, and say who can. Answer in the customer's language."""
POLICY = (
    "Goods that are damaged in transit are replaced or refunded in full, as the customer prefers. The customer should "
    "tell us within 14 days of delivery (30 days for members), and a photograph helps but isn't needed. We claim from "
    "the carrier ourselves, e.g. under section 4.2 of its terms. Refunds go to the original means of payment. "
)


def new_uuid():
    return str(uuid.uuid4())


def find_orders(email: str) -> str:
    """Find a customer's latest orders by their email address."""
    case = int("".join(filter(str.isdigit, email)))
    orders = [
        {
            "order": case - number,
            "id": new_uuid(),
            "placed": f"2026-11-{20 - number}T09:30:00Z",
            "status": "delivered",
            "items": [{"sku": f"KT-{case % 900 + number}", "name": "Steel kettle, 1.7 l", "price": 49.9, "count": 1}],
            "url": f"https://shop.example.com/orders/{case - number}?tab=items",
        }
        for number in range(5)
    ]
    return json.dumps({"customer": email, "orders": orders, "note": f"[[find_orders {case}]]"})


def track_parcel(order: int) -> str:
    """List the carrier's scans of an order's parcel."""
    parcel = hashlib.sha256(str(order).encode()).hexdigest()[:12].upper()
    scans = [f"2026-11-2{day} 08:15 parcel {parcel} scanned at depot {day}, on time" for day in range(1, 7)]
    return "\n".join([*scans, f"[[track_parcel {order}]]"])


def search_policies(order: int, query: str) -> str:
    """Search the policies that apply to an order."""
    passages = [f"Passage {order}.{number}, on '{query}': {POLICY}" for number in range(6)]
    return "\n\n".join([*passages, f"[[search_policies {order}]]"])


def refund(order: int, amount: float, reason: str) -> str:
    """Refund an amount in EUR to the card that paid for an order."""
    return json.dumps({"refund": new_uuid(), "amount": amount, "status": "sent", "note": f"[[refund {order}]]"})


TOOLS = [find_orders, track_parcel, search_policies, refund]


def question(case):
    return f"My kettle came with a cracked lid. Can you refund it? I am customer{case}@example.com. [[question {case}]]"


# Each framework gives a function from a question to the agent's answer.


def langgraph():
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model=MODEL), TOOLS, system_prompt=INSTRUCTIONS, name="support")
    return lambda text: agent.invoke({"messages": [{"role": "user", "content": text}]})["messages"][-1].text


def openai_agents():
    from agents import Agent, Runner, function_tool

    agent = Agent(name="support", model=MODEL, instructions=INSTRUCTIONS, tools=[*map(function_tool, TOOLS)])
    return lambda text: Runner.run_sync(agent, text).final_output


# Each contestant turns its tracing on, and gives a flush.


def untraced(framework, sink_url):
    return lambda: None


def agentic(framework, sink_url):
    import agentic

    agentic.instrument()
    return lambda: agentic.flush(60)


def agentic_with_export(framework, sink_url):
    import agentic as package

    package.configure(endpoint=sink_url)
    return agentic(framework, sink_url)


def openinference(framework, sink_url):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    if framework == "langgraph":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor as Instrumentor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sink_url}/v1/traces")))
    Instrumentor().instrument(tracer_provider=provider)
    return provider.force_flush


def traceloop(framework, sink_url, instruments=None):
    """By default it instruments every library that is installed, and so OpenAI's client too."""
    os.environ["TRACELOOP_METRICS_ENABLED"] = "false"
    from opentelemetry import trace
    from traceloop.sdk import Traceloop

    off = {"telemetry_enabled": False, "traceloop_sync_enabled": False}
    Traceloop.init("bench", api_endpoint=sink_url, instruments=instruments, **off)
    return trace.get_tracer_provider().force_flush


def traceloop_framework_only(framework, sink_url):
    from traceloop.sdk import Instruments

    instrument = Instruments.LANGCHAIN if framework == "langgraph" else Instruments.OPENAI_AGENTS
    return traceloop(framework, sink_url, {instrument})


def set_up(framework, contestant, model_url, sink_url):
    """Gives a function that has the agent handle some cases, and then flushes the tracer."""
    os.environ.update(OPENAI_BASE_URL=f"{model_url}/v1", LANGSMITH_TRACING="false")
    os.environ["OPENAI_API_KEY"] = f"sk-proj-{uuid.uuid4().hex}"  # so that there is a key to search every text for
    if framework == "openai_agents":
        import agents

        agents.set_trace_processors([])  # the peers need the SDK's tracing on, and it must upload nothing
    flush = globals()[contestant](framework, sink_url)
    ask = globals()[framework]()

    def handle(cases):
        for case in cases:
            if not ask(question(case)).endswith(f"[[answer {case}]]"):
                sys.exit(f"{contestant}: the agent didn't finish case {case}")
        flush()

    return handle


def main(*args):
    handle = set_up(*args)
    for line in sys.stdin:
        first, count = map(int, line.split())
        handle(range(first, first + count))
        print("CPU", time.process_time(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
