import pytest

from support import lines, saved, wait_for


@pytest.fixture(autouse=True)
def endpoint(logs, collector, monkeypatch):
    """Each host that a test starts sends its spans to the test's collector."""
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)


@pytest.fixture
def runs(logs):
    """A function that lists the saved runs, each as the name, output and status of its calls."""
    return lambda: sorted([(c["name"], c["output"], c["status"]) for c in lines(path)] for path in saved(logs))


@pytest.fixture
def traces(collector):
    """A function that waits for a number of spans, and lists the traces, each as its spans' names."""

    def names(count):
        wait_for(lambda: len(collector.spans) >= count)
        found = {}
        for span in collector.spans:
            found.setdefault(span.trace_id, []).append(span.name)
        return sorted(map(sorted, found.values()))

    return names
