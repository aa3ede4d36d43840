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
