import json

import pytest
from opentelemetry import trace

import agentic
from agentic import agentic_function
from support import lines, run, saved
from support.agents import ask


@pytest.mark.parametrize("env", [{}, {"OTEL_SDK_DISABLED": "true"}])
def test_another_process_continues_the_trace_and_saves_its_own_part(env, logs):
    program = "import json\nwith agentic.resume(json.loads(sys.argv[1])): agentic_function(int)()"
    main = agentic_function(lambda: run(program, json.dumps(agentic.inject()), **env).stderr)
    assert main() == ""
    here, there = (lines(path)[0] for path in saved(logs))
    assert (there["trace_id"], there["parent_span_id"]) == (here["trace_id"], here["span_id"])


@pytest.mark.parametrize("carrier", [{}, {"traceparent": "nonsense"}, None])
@pytest.mark.guard_warns("read a carrier")
def test_a_carrier_with_no_trace_changes_nothing(carrier):
    @agentic_function
    def main():
        with agentic.resume(carrier):
            assert trace.get_current_span().is_recording()
            ask()

    main()
    assert len(main.context.children) == 1
