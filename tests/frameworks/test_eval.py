"""The weekly job of `examples/weekly_support.py`, and `evaluate()` on a plain function that calls each framework."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from frameworks.stacks_model import calls, conversation_in, says
from frameworks.worker import clean_environment

import agentic
from agentic._analysis.findings import find_all
from agentic.testing import EvalError, evaluate
from support import REPO, saved
from support.cli import data_in_process

pytestmark = pytest.mark.frameworks


def reply(request):
    """It forgets to mention every fourth refund unless it is told to, and a stingy prompt refuses every fifth."""
    number = int(re.search(r"order A-(\d+)", conversation_in(request))[1])
    if "Save money" in json.dumps(request) and number % 5 == 0:
        return says("No.")
    if "Refunded A-" not in conversation_in(request):
        return calls("refund", {"order_id": f"A-{number}"})
    return says("Your refund is on its way." if number % 4 or "Say what you did" in json.dumps(request) else "Done.")


def questions(count):
    return [f"My order A-{number} arrived broken." for number in range(count)]


def test_the_weekly_job_passes_a_better_prompt_fails_a_worse_one_and_runs_no_tool(model, logs):
    model.reply = reply
    example = REPO / "examples" / "weekly_support.py"
    environment = {**clean_environment(), **model.environment}
    subprocess.run([sys.executable, example, *questions(200)], env=environment, check=True, capture_output=True)
    ledger = Path("refunds.txt").read_text()
    assert len(ledger.split()) == 200
    assert [finding for path in saved(logs)[:4] for finding in find_all(agentic.load(path))] == []

    def job(instructions):
        command = [sys.executable, "-m", "agentic", "eval", "--call", f"{example}:support"]
        command += ["--check", f"{example}:refunded", "--since", "7d", "--jobs", "16", "--json"]
        done = subprocess.run(command, env={**environment, "SUPPORT_INSTRUCTIONS": instructions}, capture_output=True)
        assert len(done.stderr.splitlines()) == 1, done.stderr.decode()
        data = json.loads(done.stdout)
        assert data["outcomes"]["ok"] == 200
        return done.returncode, data["checks"]["refunded"], sum(bool(case["worse"]) for case in data["cases"])

    code, check, worse = job("Refund what arrived broken. Say what you did.")
    assert (code, check["before"], check["after"], worse) == (0, 0.75, 1.0, 0)
    assert check["interval"][0] > 0
    code, check, worse = job("Save money.")
    assert (code, check["before"], check["after"], worse) == (1, 0.75, 0.6, 30)
    assert check["interval"][1] < 0
    assert (Path("refunds.txt").read_text(), len(saved(logs))) == (ledger, 200)


def on_pydantic_ai(instructions, refund):
    from pydantic_ai import Agent

    agent = Agent("openai-chat:gpt-5.4-mini", name="clerk", instructions=instructions, tools=[refund])
    return lambda question: agent.run_sync(question).output


def on_langchain(instructions, refund, as_message=lambda question: ("user", question)):
    from langchain.agents import create_agent

    agent = create_agent("openai:gpt-5.4-mini", [refund], system_prompt=instructions)
    return lambda question: agent.invoke({"messages": [as_message(question)]})


def on_langchain_with_dicts(instructions, refund):
    return on_langchain(instructions, refund, lambda question: {"role": "user", "content": question})


def recorded(build, model):
    paid = []

    def refund(order_id: str) -> str:
        """Pay an order back."""
        paid.append(order_id)
        return f"Refunded {order_id}."

    model.reply = reply
    with agentic.instrument():
        ask = build("Help.", refund)
        for question in questions(6):
            ask(question)
    paid.clear()
    return refund, paid


@pytest.mark.parametrize("build", [on_pydantic_ai, on_langchain, on_langchain_with_dicts])
def test_a_plain_function_gets_what_its_agent_was_given(build, model):
    refund, paid = recorded(build, model)
    checks = {"told": lambda run: "on its way" in json.dumps(run.output)}
    evaluation = evaluate(build("Say what you did.", refund), checks, jobs=3)
    assert [trial.problem for case in evaluation.cases for trial in case.trials] == [""] * 6
    assert (evaluation.passed, evaluation.checks["told"].after, paid) == (True, 1, [])


@pytest.mark.parametrize("on_framework", [on_pydantic_ai, on_langchain_with_dicts])
def test_a_function_that_rewrites_its_argument_is_found_out_before_a_model_is_paid(on_framework, model):
    def build(instructions, refund):
        ask = on_framework(instructions, refund)
        return lambda question: ask(f"A customer says: {question}")

    def problem_of(function, **options):
        [trial] = evaluate(function, limit=1, live=["refund"], **options).cases[0].trials
        assert (trial.outcome, asked, paid) == ("can't be restored", [], [])
        return trial.problem

    refund, paid = recorded(build, model)
    asked = []
    model.reply = lambda request: asked.append(request) or reply(request)
    plain = build("Help.", refund)
    assert "Put @agentic_function on it" in problem_of(plain)

    decorated = agentic.agentic_function(plain, name="settle")
    with pytest.raises(EvalError, match="before settle was decorated lack its arguments, so save new ones"):
        evaluate(decorated)
    assert "Save new runs" in problem_of(decorated, name="*")


def test_the_diff_of_a_forked_graph_has_only_the_changed_prompt(model):
    refund, _ = recorded(on_langchain, model)
    [case] = evaluate(on_langchain("Be terse.", refund), limit=1).cases
    changes = data_in_process("diff", case.file, case.trials[0].file, code=1)
    assert [change["change"] for change in changes] == ["prompt 1", "prompt 1"]
