"""Runs a program of `programs.py` in a worker: bare, traced, replayed or recovered."""

import asyncio
import inspect
import logging.handlers
import os
from contextlib import closing, nullcontext
from dataclasses import dataclass

from frameworks.langchain_programs.model import reply
from frameworks.stacks_model import Model

import agentic
from agentic.testing import ReplayError, fork, replay

CUSTOMER = {"state": "ann", "context": "cy", "config": "di", "argument": "ed"}


class Crash(Exception):
    """Ends a run after its program, so that the run can be recovered."""


@dataclass
class Ran:
    """What one run of a program did."""

    result: object
    effects: list
    requests: int


def run(
    name, how="traced", *, is_root=False, log_dir=None, path=None, args=(), customer=(), invoices=(1, 2), exclude=()
):
    """`how` is "bare", "traced", "crashed", or with a `path` "replayed", "recovered" or "forked"."""
    from frameworks.langchain_programs import programs

    results = []

    def program():
        result = getattr(programs, name)(*args)
        results.append(asyncio.run(result) if inspect.iscoroutine(result) else result)
        if how == "crashed":
            raise Crash

    programs.EFFECTS.clear()
    programs.INVOICES[:] = invoices
    programs.CUSTOMER.update(CUSTOMER, **dict(customer))
    agentic.configure(log_dir=log_dir)
    warnings = logging.handlers.BufferingHandler(capacity=1000)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("agentic").addHandler(warnings)
    rerun = {"replayed": replay, "recovered": agentic.recover, "forked": fork}.get(how, nullcontext)
    with closing(Model(reply)) as model:
        os.environ.update(model.environment)
        try:
            with (
                nullcontext() if how == "bare" else agentic.instrument(exclude=exclude),
                rerun(path),
                nullcontext() if how == "bare" or is_root else agentic.step("main"),
            ):
                program()
        except Crash:
            pass
        except (ReplayError, agentic.RecoveryError) as stop:
            results = [stop]
        finally:
            logging.getLogger("agentic").removeHandler(warnings)
    assert [record.getMessage() for record in warnings.buffer] == []
    return Ran(results[0], sorted(programs.EFFECTS, key=str), len(model.requests))
