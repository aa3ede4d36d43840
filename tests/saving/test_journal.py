import contextvars
import json

import agentic
from agentic import agentic_function
from support import saved, wait_for


def test_the_journal_of_a_long_call_has_each_model_call_once(logs):
    runtime = agentic.Runtime(lambda blocks, **options: "reply")

    @agentic_function
    def main():
        for n in range(4):
            runtime.exec(f"question {n}")
            wait_for(lambda n=n: any(f"question {n}" in path.read_text() for path in saved(logs)))
        return saved(logs)[0].read_text(), agentic.load(*saved(logs))

    journal, loaded = main()
    assert [call.content[0]["text"] for call in loaded.llm_calls] == [f"question {n}" for n in range(4)]
    assert journal.count("question 0") <= 2


@agentic_function(kind="tool")
def commit():
    """A tool's start and end put all changes in the journal."""


def test_the_finished_file_has_a_child_that_started_after_its_parent_was_journalled(logs):
    @agentic_function
    def late():
        pass

    @agentic_function
    def parent():
        return contextvars.copy_context()

    @agentic_function
    def main():
        commit()
        inside_parent = parent()
        commit()
        inside_parent.run(late)

    main()
    lines = [json.loads(line) for line in saved(logs)[0].read_text().splitlines()]
    assert [line["children"] for line in lines if line["name"] == "parent"] == [["main/parent_0/late_0"]]


def test_the_finished_file_has_what_changed_in_a_model_call_after_it_was_journalled(logs):
    runtime = agentic.Runtime(lambda blocks, **options: "reply")

    @agentic_function
    def ask():
        runtime.exec("question")
        return [agentic.current()]

    @agentic_function
    def main():
        commit()
        [node] = ask()
        commit()
        node.llm_calls[0].response_id = "reported later"

    main()
    assert agentic.load(*saved(logs)).children[1].llm_calls[0].response_id == "reported later"


def test_the_finished_file_masks_a_late_secret_in_a_journalled_model_call(logs):
    runtime = agentic.Runtime(lambda blocks, **options: "it is plum-tree-42")

    @agentic_function
    def ask():
        runtime.exec("question " * 500)

    @agentic_function
    def log_in(password):
        pass

    @agentic_function
    def main():
        commit()
        ask()
        commit()
        log_in("plum-tree-42")

    main()
    assert "plum-tree-42" not in saved(logs)[0].read_text()
