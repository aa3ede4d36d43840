"""What a `Worker` does for the tests of replay and recovery: it forks once for each attempt at a run."""

import os
import pkgutil

import agentic
from support.kills import model
from support.kills.attempts import attempt, warm_up


def attempts(name, folder, each_options):
    """The exit code of each attempt. The ledger and the runs are left in the folder."""
    os.chdir(folder)
    agentic.configure(log_dir=os.path.join(folder, "agentic", "logs"))  # the default of a process started there
    agent = pkgutil.resolve_name(name)
    with model.serving() as url:
        warm_up(agent, url)
        return [attempt(agent, url, **options) for options in each_options]
