from concurrent.futures import ThreadPoolExecutor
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


def test_blocks_that_overlap_on_two_threads_each_collect_their_own_and_leave_nothing_on(logs):
    first, second = capture(), capture()
    with ThreadPoolExecutor(1) as other:
        got_first = first.__enter__()
        agentic.configure(save="never")
        got_second = other.submit(second.__enter__).result()
        agentic_function(int)()
        first.__exit__(None, None, None)
        other.submit(agentic_function(str)).result()
        other.submit(second.__exit__, None, None, None).result()
    agentic_function(float)()
    assert [[run.name for run in got.runs] for got in (got_first, got_second)] == [["int"], ["str"]]
    assert agentic.load(*saved(logs)).name == "float"
