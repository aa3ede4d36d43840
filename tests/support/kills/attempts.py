"""Runs an agent in a forked process, on default settings, and has that process kill itself at a chosen point.

An agent is a function of the model's URL and of `as_tool`, which it applies to a tool that starts out undecorated.
"""

import faulthandler
import itertools
import os
import random
import shutil
import signal
import sys
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, capture, replay
from support import saved
from support.kills import ledger
from support.kills.operator import Operator
from support.profiling import profile_every_thread

ENDED = 0
STOPPED = 3
KILLED = -signal.SIGKILL

_APPLICATION = ("support.kills.ledger", "support.kills.payers", "frameworks.payers_on")
# Most steps are in these, and a kill at any one of theirs is the same as at the next.
_WITHOUT_EFFECT = (
    "agentic._values",
    "agentic._secrets",
    "agentic._render",
    "agentic._formats",
    "agentic._replay.comparison",
)


@dataclass(frozen=True)
class Point:
    """A step of a process, counted from 0 among those of its sort.

    The sorts are "tracer" and "application", for each call and return in that code, "request", for each one that
    is sent to the model, and "end", for the last moment of the root.
    """

    sort: str
    number: int = 0


class _Steps:
    """Counts the steps of all threads, and kills the process at one."""

    def __init__(self, kill_at):
        self._kill_at = kill_at
        self._numbers = {sort: itertools.count() for sort in ("tracer", "application", "request", "end")}

    def watch(self):
        profile_every_thread(self._on_call_or_return)
        sys.addaudithook(lambda event, _: event == "socket.connect" and self.take("request"))

    def take(self, sort):
        number = next(self._numbers[sort])
        if self._kill_at and (sort, number) == (self._kill_at.sort, self._kill_at.number):
            os.kill(os.getpid(), signal.SIGKILL)

    def counts(self):
        return {sort: next(numbers) for sort, numbers in self._numbers.items()}

    def _on_call_or_return(self, frame, event, argument):
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(_APPLICATION):
            self.take("application")
        elif module.startswith("agentic") and not module.startswith(_WITHOUT_EFFECT):
            self.take("tracer")


def attempt(agent, url, operator=None, kill_at=None, is_replay=False):
    """The first attempt is a new run. A later one recovers it, or replays it. Returns the process's exit code."""
    pid = os.fork()
    if pid:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        faulthandler.dump_traceback_later(120, exit=True)
        _work(agent, url, operator or Operator(), _Steps(kill_at), is_replay)
        os._exit(ENDED)
    except (agentic.RecoveryError, ReplayError) as error:
        ledger.note("stop", str(error))
        os._exit(STOPPED)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)


def _work(agent, url, operator, steps, is_replay):
    random.seed()  # each attempt has its own order
    ledger.note("start", list(operator.results), operator.rerun, operator.has_decorated)
    agentic.instrument()
    as_tool = agentic_function(kind="tool") if operator.has_decorated else _as_it_is

    @agentic_function(kind="agent")
    def main():
        answer = agent(url, as_tool)
        steps.take("end")
        return answer

    runs = saved("agentic/logs")
    if not runs:
        block = nullcontext()
    elif is_replay:
        block = replay(runs[0])
    else:
        block = agentic.recover(runs[0], results=operator.results, rerun=operator.rerun)
    with block:
        steps.watch()
        answer = main()
    counts = steps.counts()
    assert agentic.flush(30)
    ledger.note("answer", answer, counts)


def _as_it_is(function):
    return function


def warm_up(agent, url):
    """Import and compile what a run needs, so that no fork has to."""
    with capture(), agentic.instrument():
        agentic_function(lambda: agent(url, _as_it_is))()
    assert agentic.recover
    start_afresh()


def start_afresh():
    Path("ledger").unlink(missing_ok=True)
    shutil.rmtree("agentic", ignore_errors=True)


def run_to_its_end(agent, url, points):
    """Kill an attempt at each of the points, and deal with each stop. Counts how the attempts ended."""
    operator = Operator()
    points = list(points)
    endings = Counter()
    while not endings[ENDED]:
        code = attempt(agent, url, operator, points[0] if points else None)
        assert code in (ENDED, STOPPED, KILLED), f"exit code {code}"
        endings[code] += 1
        if code == KILLED:
            del points[0]
        elif code == STOPPED:
            (message,) = ledger.noted("stop")[-1]
            operator.deal_with(message)
    return endings
