import threading

import pytest

import agentic
from agentic import agentic_function
from support import saved


@pytest.mark.parametrize("outlives_root", [False, True])
def test_a_call_that_ends_during_a_summary_does_not_wait_for_the_thread_that_writes(outlives_root, logs):
    """The garbage collector can end a generator's call there, while a writer that evicts waits for the summary."""
    is_writing = threading.Event()
    has_summarized = threading.Event()
    waited_in_vain = []

    @agentic_function(kind="tool")
    def stream():
        yield 1

    @agentic_function
    def root():
        open_stream = stream()
        next(open_stream)
        if not outlives_root:
            close_during_summary(agentic.current(), open_stream)
        return [open_stream]

    def write(lock):
        with lock:
            is_writing.set()
            waited_in_vain.append(not has_summarized.wait(20))

    def close_during_summary(node, open_stream):
        writer = threading.Thread(target=write, args=[node.live.run.journal.files.lock])
        writer.start()
        is_writing.wait()
        closing.append(open_stream)
        node.summarize(max_tokens=1000)
        has_summarized.set()
        writer.join()

    def count_tokens(text):
        while closing:
            closing.pop().close()
        return len(text)

    closing = []
    agentic.configure(token_counter=count_tokens)
    (open_stream,) = root()
    if outlives_root:
        close_during_summary(root.context, open_stream)
    assert waited_in_vain == [False]
    assert agentic.flush()
    assert agentic.load(*saved(logs)).children[0].status == "success"
