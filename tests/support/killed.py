"""Kills agents at seeded random points, and recovers each until it ends. Its ledger is then checked.

In `tests/`: `python -m support.killed KILLS SEED [AGENT ...]`, for that many kills of each agent. An agent is named
as in `support.kills.payers:on_a_pool`. Without any, it takes those that need no framework.
"""

import json
import os
import pkgutil
import random
import sys
import tempfile
from collections import Counter

from support.kills import ledger, model
from support.kills.attempts import ENDED, KILLED, STOPPED, Point, attempt, run_to_its_end, start_afresh, warm_up

WITHOUT_FRAMEWORKS = [
    f"support.kills.payers:{name}" for name in ("on_a_pool", "on_asyncio", "on_objects", "on_objects_in_a_pool")
]


def kill_and_recover(agent, url, kills, chance):
    """Counts the kills, the stops and the trials. A trial is one run with up to four kills."""
    warm_up(agent, url)
    assert attempt(agent, url) == ENDED
    ((unbroken_answer, steps),) = ledger.noted("answer")
    ledger.check(unbroken_answer)
    endings = Counter()
    while endings[KILLED] < kills:
        start_afresh()
        # The application's steps are far fewer, and those around an effect matter most.
        sorts = chance.choices(["tracer", "application"], k=min(chance.randint(1, 4), kills - endings[KILLED]))
        points = [Point(sort, chance.randrange(steps[sort])) for sort in sorts]
        try:
            endings += run_to_its_end(agent, url, points)
            ledger.check(unbroken_answer)
        except AssertionError:
            print(points, *ledger.entries(), sep="\n", file=sys.stderr)
            raise
    return {"kills": endings[KILLED], "stops": endings[STOPPED], "trials": endings[ENDED]}


def main(kills, seed, names):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with model.serving() as url:
            for name in names:
                counts = kill_and_recover(pkgutil.resolve_name(name), url, kills, random.Random(seed))
                print(json.dumps({"agent": name, **counts}), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:] or WITHOUT_FRAMEWORKS)
