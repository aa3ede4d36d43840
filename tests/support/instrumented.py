"""Reads what `instrument()` has recorded."""

import agentic
from agentic import agentic_function
from support import saved, text_in


def recorded(logs, work, **options):
    """The model calls that are saved for a decorated function."""
    agentic_function(lambda: work() and None, name="work", **options)()
    return agentic.load(saved(logs)[-1]).llm_calls


def everything(logs, collector):
    assert agentic.flush()
    return text_in(logs) + str([span.raw for span in collector.spans])
