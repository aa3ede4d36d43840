from agentic import Runtime, agentic_function
from support.cli import data_in_process, in_process


def test_diff_ignores_times_and_puts_the_first_divergence_first(record):
    a, same, changed, longer, failed = (
        record(*orders).trace_id for orders in [(1, 2), (1, 2), (1, 3), (1, 2, 5), (1, -1)]
    )

    def changes(*runs):
        return [
            (each["path"].removeprefix("support/"), each["change"]) for each in data_in_process("diff", *runs, code=1)
        ][1:]

    assert in_process("diff", a, same).stdout == ""
    assert changes(a, changed) == [("look_up_1", "arguments"), ("look_up_1", "output"), ("answer_0", "prompt 1")]
    assert changes(a, longer) == [("look_up_2", "added"), ("answer_0", "prompt 1")]
    assert changes(a, failed)[1:5] == [
        ("look_up_1", "status"),
        ("look_up_1", "error"),
        ("answer_0", "gone"),
        ("support", "status"),
    ]
    assert '  - "order": 2\n  + "order": 3' in in_process("diff", a, changed, code=1).stdout


def test_diff_puts_a_reply_before_the_call_that_it_caused_and_sees_a_change_of_order(record):
    tools = {name: agentic_function(lambda: None, name=name) for name in "ab"}

    def agent_run(reply):
        model = Runtime(lambda blocks, **options: reply)
        agent = agentic_function(lambda: len([tools[name]() for name in model.exec("Which?")]) * 0)
        agent()
        return agent.context.trace_id

    for other, change in (("", "added"), ("ba", "order")):
        assert [each["change"] for each in data_in_process("diff", agent_run(other), agent_run("ab"), code=1)][:2] == [
            "reply 1",
            change,
        ]


def test_diff_says_which_values_it_could_not_compare():
    def job_run(amount, capture):
        pay = agentic_function(lambda amount: None, name="pay", capture=capture)
        job = agentic_function(lambda: pay(amount), name="job")
        job()
        return job.context.trace_id

    saved, same, withheld = job_run(1, True), job_run(1, True), job_run(2, False)
    assert in_process("diff", saved, same).stderr == ""
    for runs in ((saved, withheld), (withheld, saved), (withheld, withheld)):
        done = in_process("diff", *runs, "--json")
        assert done.stdout == "[]\n"
        assert done.stderr == "Warning: values that a run didn't capture weren't compared, in job/pay_0\n"


def test_diff_says_a_change_that_several_prompts_have_once(logs):
    runtime = Runtime(lambda blocks, **options: "Yes.")

    def agent_run(rule, last):
        ask = agentic_function(lambda: [runtime.exec(f"{rule}\n{end}", context="") for end in ("a", "b", last)])
        ask()
        return ask.context.trace_id

    text = in_process("diff", agent_run("Be kind.", "c"), agent_run("Be terse.", "d"), code=1).stdout
    assert [line.strip() for line in text.splitlines() if line.strip().startswith(("+", "-"))] == [
        "-Be kind.",
        "+Be terse.",
        "-c",
        "+d",
    ]
    assert "prompt 2 (as above)\n" in text
