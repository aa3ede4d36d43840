import pytest

import agentic
from support import run, saved
from support.agents import work


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"save": "sometimes"}, "'always', 'errors', 'never'"),
        ({"capture": True}, "'all', 'files', 'none'"),
        ({"protocol": "udp"}, "'grpc'"),
        ({"endpoint": "ftp://x"}, "http://host:port"),
        ({"endpoint": "localhost:port"}, "http://host:port"),
        ({"max_nodes": 0}, "from 1"),
        ({"redact_patterns": ["("]}, "regular expression"),
        ({"prices": {"m": {"input": 1}}}, "output"),
        ({"logdir": "x"}, "log_dir"),
    ],
)
def test_a_bad_setting_raises_and_changes_nothing(options, named, logs):
    with pytest.raises((TypeError, ValueError), match=named):
        agentic.configure(**{"save": "never", **options})
    work()
    assert len(saved(logs)) == 1


def test_a_bad_variable_warns_once_and_an_argument_beats_a_good_one(logs):
    program = 'agentic_function(print)(); agentic.configure(log_dir="argument"); agentic_function(print)()'
    done = run(program, AGENTIC_SAVE="maybe", AGENTIC_LOG_DIR="variable")
    assert done.stderr.count("\n") == 1
    assert "always, errors, never" in done.stderr
    assert (len(saved("variable")), len(saved("argument"))) == (1, 1)


def test_the_standard_variables_are_enough_and_exit_flushes(collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_EXPORTER_OTLP_HEADERS": "a=b"}
    run("agentic_function(print)()", OTEL_TRACES_EXPORTER="none", **variables)
    assert not collector.requests
    run("agentic_function(print)()", OTEL_SERVICE_NAME="env", **variables)
    assert [(span.name, span.service) for span in collector.spans] == [("print", "env")]
    assert (collector.requests[0].path, collector.requests[0].headers["a"]) == ("/v1/traces", "b")


def test_a_bad_sdk_limit_is_named_and_spans_still_go_out(collector):
    done = run("agentic_function(int)()", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, OTEL_ATTRIBUTE_COUNT_LIMIT="abc")
    assert "OTEL_ATTRIBUTE_COUNT_LIMIT" in done.stderr
    assert collector.names() == ["int"]


def test_save_never_conflicts_only_with_a_durable_that_was_asked_for(monkeypatch, warnings):
    agentic.configure(save="never")
    monkeypatch.setenv("AGENTIC_SAVE", "never")
    agentic.configure(save=None)
    assert warnings() == []
    agentic.configure(durable=True)
    assert warnings() == ["agentic: durable=True does nothing while AGENTIC_SAVE is never"]
    with pytest.raises(ValueError, match="needs a journal"):
        agentic.configure(save="never")
