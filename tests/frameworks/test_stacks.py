"""An agent on each framework, in a script that doesn't import `agentic`, is traced, replayed and recovered."""

import json
import os
import random
import re
import signal
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from frameworks.scripts.shop import ANSWER
from frameworks.stacks import SCRIPTS, STACKS, noted, outline, runs_in, start
from frameworks.stacks_model import INPUT_TOKENS, OUTPUT_TOKENS, Model

import agentic

pytestmark = pytest.mark.frameworks
KILLS = int(os.environ.get("KILLS", "2"))
SEED = int(os.environ.get("SEED", "1"))
_UNFINISHED = re.compile(r"(\S+) is in doubt: it had started and not ended\. The call was (\w+) (\{.*?\})\. Find out")


@dataclass
class Recorded:
    """One unbroken run of a script."""

    stack: object
    folder: Path
    requests: int

    @property
    def path(self):
        return runs_in(self.folder)[0]

    @property
    def root(self):
        return agentic.load(self.path)


@pytest.fixture(scope="module", params=STACKS, ids=str)
def recorded(request, tmp_path_factory, jaeger):
    folder = tmp_path_factory.mktemp(request.param.name)
    with closing(Model()) as server:
        done = start(request.param, folder, server, endpoint=jaeger.http, SHOP_KILL_AT="null")
    assert_answered(done)
    assert len(runs_in(folder)) == 1
    return Recorded(request.param, folder, len(server.requests))


def assert_answered(done):
    assert (done.returncode, done.stdout) == (0, f"{ANSWER}\n"), done.stderr
    assert "could not" not in done.stderr
    assert "can't be traced" not in done.stderr


def assert_counted_once(root, requests):
    assert sum(len(node.llm_calls) for node in root.walk()) == requests
    assert (root.usage.input_tokens, root.usage.output_tokens) == (INPUT_TOKENS * requests, OUTPUT_TOKENS * requests)


def test_the_tree_is_the_users_diagram(recorded):
    assert not re.search(r"(import|from) agentic", (SCRIPTS / f"{recorded.stack}.py").read_text())
    snapshot = Path(__file__).parent / "trees" / f"{recorded.stack}.txt"
    if os.environ.get("UPDATE_TREES"):
        snapshot.write_text(outline(recorded.root))
    assert outline(recorded.root) == snapshot.read_text()
    assert_counted_once(recorded.root, recorded.requests)


def test_jaeger_has_the_same_tree(recorded, jaeger):
    nodes = list(recorded.root.walk())
    calls = [(call, node) for node in nodes for call in node.llm_calls]
    ours = {node.span_id for node in nodes} | {call.span_id for call, _ in calls}
    spans = jaeger.trace(recorded.root.trace_id, len(ours))

    def our_parent(span_id):
        parent = spans[span_id].parent
        return parent if parent is None or parent in ours else our_parent(parent)

    for node in nodes:
        assert spans[node.span_id].name.endswith(node.name)
        assert our_parent(node.span_id) == (node.parent and node.parent.span_id)
        assert (spans[node.span_id].status.get("code") in (2, "STATUS_CODE_ERROR")) == (node.status == "error")
    for call, node in calls:
        assert our_parent(call.span_id) == node.span_id


def test_a_replay_makes_no_request_and_has_no_effect(recorded, model, tmp_path):
    assert_answered(start(recorded.stack, tmp_path, model, replay=recorded.path))
    assert model.requests == []
    assert noted(tmp_path, "paid") == noted(tmp_path, "checked") == []


def test_a_replay_notices_a_changed_prompt(recorded, model, tmp_path):
    done = start(recorded.stack, tmp_path, model, replay=recorded.path, SHOP_INSTRUCTIONS="You pay twice.")
    assert done.returncode != 0
    assert "the request differs from the recorded one" in done.stderr
    assert "You pay twice." in done.stderr
    assert model.requests == []
    assert noted(tmp_path, "paid") == []


def test_a_run_that_is_killed_at_random_points_pays_each_invoice_once(recorded, model, tmp_path):
    ((steps,),) = noted(recorded.folder, "steps")
    chance = random.Random(f"{SEED} {recorded.stack}")
    # The tools' steps are far fewer, and those around an effect matter most.
    points = [["tracer", chance.randrange(steps["tracer"] * 3 // 4)] for _ in range(KILLS - 1)]
    points.insert(0, ["tool", chance.randrange(steps["tool"])])
    choices = {"results": {}, "rerun": []}
    kills = 0
    while True:
        runs = runs_in(tmp_path)
        options = {"recover": runs[0], **choices} if runs else {}
        if kills < len(points):
            options["SHOP_KILL_AT"] = json.dumps(points[kills])
        done = start(recorded.stack, tmp_path, model, **options)
        if done.returncode == 0:
            break
        if done.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL):
            kills += 1
        else:
            deal_with_stop(done.stderr, tmp_path, **choices)
    assert kills > 0
    assert_answered(done)
    payments = noted(tmp_path, "paid")
    assert sorted(invoice for invoice, _ in payments) == [1, 2, 3]
    told = set(re.findall(r"receipt-\d+-\w+", json.dumps(model.requests)))
    assert told == {receipt for _, receipt in payments}
    assert len(model.requests) <= recorded.requests + kills  # a kill can cost the one reply that was on its way


def deal_with_stop(message, folder, results, rerun):
    """Do as a person would who knows only the message and the ledger. Only an unfinished tool may cause a stop."""
    stops = _UNFINISHED.findall(message)
    assert stops, f"a needless stop: {message}"
    path, _, arguments = stops[-1]
    assert path not in [*results, *rerun], f"{path} has been dealt with, yet: {message}"
    receipt = dict(noted(folder, "paid")).get(json.loads(arguments).get("invoice"))
    if receipt is None:
        rerun.append(path)
    else:
        results[path] = receipt


def test_other_instrumentation_changes_neither_the_tree_nor_the_tokens(recorded, tmp_path):
    assert recorded.stack.others
    for number, others in enumerate(recorded.stack.others):
        folder = tmp_path / str(number)
        folder.mkdir()
        with closing(Model()) as server:
            assert_answered(start(recorded.stack, folder, server, SHOP_OTHER_TRACERS=others))
        assert {library for (library,) in noted(folder, "span")} - {"agentic"}
        (path,) = runs_in(folder)
        assert outline(agentic.load(path)) == outline(recorded.root)
        assert_counted_once(agentic.load(path), recorded.requests)
