"""The `with` blocks of a replay and of a fork: they hook the program's requests, and raise what the agent caught."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Protocol

from agentic._integrations.instrument import frameworks_as_saved, instrument, watch_requests
from agentic._replay.errors import ReplayError
from agentic._replay.fork import Fork, InputCheck
from agentic._replay.fork_options import ForkOptions
from agentic._replay.forked import Forked
from agentic._replay.processes import watch_processes
from agentic._runtime.intercept import Interceptor
from agentic._tracing.tracer import tracer
from agentic._values.left_out import NotRecorded
from agentic.context import Context
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.process import PATIENCE, process


class Policy(Interceptor, Protocol):
    """An interceptor that raises `ReplayError`."""

    @property
    def frameworks(self) -> frozenset[str]:
        """The frameworks that were traced in the saved run."""

    @property
    def mismatch(self) -> ReplayError | None:
        """The first error, in case the agent catches it."""


@contextmanager
def intercepted(policy: Policy) -> Iterator[None]:
    """Have a policy decide the calls in a block. If the block fails after the policy has, raise the policy's error."""
    try:
        with (
            instrument(),
            frameworks_as_saved(policy.frameworks),
            watch_requests(),
            watch_processes(),
            tracer.interceptors.enter(policy),
        ):
            yield
    except NotRecorded as error:
        raise ReplayError(str(error)).with_traceback(error.__traceback__) from None
    except Exception as error:
        raise_if_interruption()
        if policy.mismatch is None or error is policy.mismatch:
            raise
        raise policy.mismatch.with_traceback(error.__traceback__) from None


@contextmanager
def forking(
    saved: Context, options: ForkOptions, folder: str | None = None, check_input: InputCheck | None = None
) -> Iterator[Forked]:
    """The block of `fork()`. With a `folder`, the new runs are saved there, and give no spans or metrics."""
    policy = Fork(saved, options, check_input)
    try:
        with nullcontext() if folder is None else tracer.divert(folder), tracer.outlasting(policy), intercepted(policy):
            yield policy.result
    finally:
        policy.finish()
        process.flush(PATIENCE, [tracer.saver])
    if policy.mismatch is not None:
        raise policy.mismatch
    for message in policy.warnings:
        warnings.warn(f"agentic: {message}", stacklevel=5)
