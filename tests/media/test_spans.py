import base64
import json
import random

import pytest
from opentelemetry.sdk.trace import TracerProvider

import agentic
from agentic import Runtime, agentic_function


def encoded(size, start=b"\x89PNG\r\n\x1a\n"):
    return base64.b64encode(start + random.Random(0).randbytes(size)).decode()


def exported(collector, text):
    """The spans of runs with the text as an argument, a result, a prompt, an error and another library's attribute."""
    provider = TracerProvider(shutdown_on_exit=False)
    agentic.configure(endpoint=collector.url, tracer_provider=provider)

    @agentic_function
    def look(page):
        provider.get_tracer("other").start_span("read", attributes={"input.value": page}).end()
        return Runtime(lambda blocks, **_: page).exec(page)

    @agentic_function
    def fail():
        raise ValueError(text)

    look(text)
    with pytest.raises(ValueError):
        fail()
    assert agentic.flush()
    return collector.spans


@pytest.mark.parametrize("size", [1000, 30_000, 2_000_000])
@pytest.mark.parametrize("around", ['{"url": "data:image/png;base64,%s", "width": 800}', "The screen:\n%s\nDone."])
def test_no_span_has_a_picture_that_is_inside_a_longer_text(around, size, collector):
    picture = encoded(size)
    spans = exported(collector, around % picture)
    for piece in (picture[40:80], picture[-80:-40]):
        assert [span.name for span in spans if piece in str(span.raw)] == []
    (look,) = [span for span in spans if span.name == "look"]
    assert json.loads(look.attributes["input.value"]) == {"page": around % "<image/png as base64, left out>"}


def test_base64_of_anything_else_stays_in_a_span(collector):
    text = f"data: {encoded(3000, start=b'plain')}"
    (look,) = [span for span in exported(collector, text) if span.name == "look"]
    assert json.loads(look.attributes["input.value"]) == {"page": text}
