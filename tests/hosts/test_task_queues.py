import subprocess
import sys
from pathlib import Path

import pytest

from support import run

pytestmark = pytest.mark.service

TASKS = """
import os
from celery import Celery
from agentic import agentic_function

for folder in ("queue", "results"):
    os.makedirs(folder, exist_ok=True)
app = Celery("tasks", broker="filesystem://", backend=f"file://{os.path.abspath('results')}")
app.conf.broker_transport_options = {"data_folder_in": "queue", "data_folder_out": "queue", "polling_interval": 0.05}
app.conf.worker_enable_remote_control = False

@agentic_function
def double(n):
    return 2 * n

@app.task
@agentic_function
def plain(n):
    return double(n)

@app.task(bind=True)
@agentic_function
def bound(self, n):
    return double(n + self.request.retries)
"""


@pytest.mark.parametrize("pool", [["--pool=prefork", "--max-tasks-per-child=1"], ["--pool=threads"]], ids=str)
def test_a_celery_worker_traces_its_tasks(pool, runs, traces):
    Path("tasks.py").write_text(TASKS)
    command = [sys.executable, "-m", "celery", "-A", "tasks", "worker", "--concurrency=1", *pool]
    with subprocess.Popen([*command, "--without-mingle", "--without-gossip", "--without-heartbeat"]) as worker:
        try:
            done = run("""
                from tasks import bound, plain
                print([result.get(60, interval=0.05) for result in (plain.delay(1), bound.delay(2))])
            """)
        finally:
            worker.terminate()
    assert (done.stdout, done.stderr) == ("[2, 4]\n", "")
    assert runs() == [[(name, n, "success"), ("double", n, "success")] for name, n in (("bound", 4), ("plain", 2))]
    assert traces(4) == [["bound", "double"], ["double", "plain"]]


@pytest.mark.parametrize(
    ("setup", "decorator", "named"),
    [
        ("import celery; app = celery.Celery(broker='memory://')", "app.task", "@app.task"),
        ("import celery", "celery.shared_task", "@app.task"),
        ("import huey; huey = huey.MemoryHuey()", "huey.task()", "@huey.task()"),
        ("import dramatiq.brokers.stub as s, dramatiq", "dramatiq.actor(broker=s.StubBroker())", "@dramatiq.actor"),
    ],
)
def test_the_decorator_above_a_queues_own_warns_and_names_the_right_order(setup, decorator, named):
    done = run(f"{setup}\n@agentic_function\n@{decorator}\ndef work(): pass")
    assert done.stderr.endswith(f"when a worker runs it. Put @agentic_function below {named}, not above.\n")
