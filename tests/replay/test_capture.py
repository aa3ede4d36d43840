from pathlib import Path

import agentic
from agentic import agentic_function
from agentic.testing import capture
from support import finish, saved, start


def test_capture_collects_writes_nothing_and_restores(logs, collector):
    agentic.configure(endpoint=collector.url)
    job = agentic_function(lambda: 1, name="job")
    with capture() as got:
        agentic.configure(save="never", capture="none")
        job()
    assert (got.runs, [span.name for span in got.spans]) == ([job.context], ["job"])
    assert agentic.flush()
    assert not collector.spans
    assert not logs.exists()
    job()
    assert agentic.flush()
    assert "output.value" in collector.spans[0].attributes
    assert len(saved(logs)) == len(got.runs) == 1


def test_the_plugin_changes_nothing_in_a_suite_that_does_not_ask(logs):
    Path("test_theirs.py").write_text(
        "import agentic\ndef test_plain(): agentic.agentic_function(int)()\n"
        "def test_asking(agentic_capture): agentic.agentic_function(str)(); assert agentic_capture.runs\n"
    )
    finish(start("import pytest; sys.exit(pytest.main(['-q', 'test_theirs.py']))"))
    assert ["_int_" in path.name for path in saved(logs)] == [True]
