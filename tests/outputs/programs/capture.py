"""One run with the given `capture` setting, or with `decorator` for `capture=False` on one function."""

import logging
import sys
from contextlib import suppress

import agentic
from agentic import Runtime, agentic_function

way, patient = sys.argv[1:]
agentic.configure(capture="all" if way == "decorator" else way)
log = logging.getLogger("clinic")
log.addHandler(agentic.LogHandler())


@agentic_function(kind="tool", capture=way != "decorator")
def diagnose(patient):
    """Read the chart."""
    agentic.annotate(ward="east")
    log.warning("reading the chart of %s", patient)
    reply = Runtime(lambda blocks, **options: "a cold").exec(f"What does {patient} have?")
    raise LookupError(f"no cure for {reply}")


@agentic_function(kind="agent")
def clinic(day):
    with suppress(LookupError):
        diagnose(patient)
    agentic.score("cured", False, "Try again.")
    return "closed"


with agentic.session("visit-1", user="ann", tenant="acme"):
    clinic("Monday")
print(clinic.context.tree(), clinic.context.traceback(), clinic.context.summarize(children=-1), sep="\n\n")
