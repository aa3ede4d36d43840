"""Secrets in the journal of a killed run, and in a tree that was built by hand."""

import signal

import pytest

import agentic
from agentic import Context, LLMCall
from support import finish, saved, start, text_in, wait_for

CANARY = "correct-horse-7"
PROGRAM = f"""
    import signal
    agentic.configure(max_nodes=int(sys.argv[3]))
    fetch = agentic_function(lambda number: f"{{os.urandom(int(sys.argv[2])).hex()}} {CANARY}", kind="tool")
    log_in = agentic_function(lambda password: None, kind=sys.argv[1])

    @agentic_function
    def main():
        log_in([fetch(number) for number in range(30)][0].split()[1])
        print("named", flush=True)
        os.kill(os.getpid(), signal.SIGKILL) if sys.argv[4:] else time.sleep(300)

    main()
"""


def test_a_secret_that_a_tool_names_is_out_of_the_journal_before_the_tool_runs(logs):
    finish(start(PROGRAM, "tool", 4, 1000, "kill"), -signal.SIGKILL)
    assert CANARY not in text_in(logs)
    assert len(agentic.load(*saved(logs)).children) == 31


@pytest.mark.parametrize(("size", "max_nodes"), [(4, 1000), (40_000, 1000), (4, 5)], ids=["small", "large", "evicted"])
def test_a_journal_is_rewritten_when_its_run_learns_a_secret_that_it_holds(logs, size, max_nodes):
    process = start(PROGRAM, "function", size, max_nodes)
    try:
        assert process.stdout.readline() == "named\n"
        wait_for(lambda: CANARY.encode() not in saved(logs)[0].read_bytes())
    finally:
        process.kill()
    finish(process, -signal.SIGKILL)
    fetched = agentic.load(*saved(logs)).children[:30]
    assert [child.output.split()[1] for child in fetched] == ["[redacted]"] * 30


def by_hand():
    root = Context(name="root", params={"city": "Oslo", "password": CANARY}, output="Bergen", status="success")
    root.llm_calls.append(LLMCall(context=f"Tromsø {CANARY}", reply="Bodø"))
    root.children.append(Context(name="child", parent=root, error="no Narvik", status="error"))
    return root


@pytest.mark.parametrize("name", ["tree.jsonl", "tree.md"])
def test_a_tree_that_was_built_by_hand_is_saved_without_values_under_capture_none(tmp_path, name):
    agentic.configure(capture="none")
    by_hand().save(tmp_path / "out" / name)
    text = text_in(tmp_path / "out")
    assert "child" in text
    assert [city for city in ("Oslo", "Bergen", "Tromsø", "Bodø", "Narvik") if city in text] == []
    assert "Bergen" in by_hand().tree()


def test_the_model_calls_of_a_tree_that_was_built_by_hand_are_masked():
    by_hand().save("tree.jsonl")
    assert agentic.load("tree.jsonl").llm_calls[0].context == "Tromsø [redacted]"
