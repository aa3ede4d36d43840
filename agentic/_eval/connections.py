"""Keeps the event loops of an evaluation from sharing the connections of an async HTTP client.

A function such as `agent.run_sync()` has an event loop for each thread, while the framework has one client for all.
A connection belongs to the loop that opened it, and a request that takes it from another loop fails or hangs.
"""

import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType, ModuleType

from agentic._integrations.patching import Patch

_TRACER_FRAME = True
_STATE = ("_connections", "_requests", "_max_keepalive_connections")


async def _send(module: ModuleType, pool: object, send: Callable[..., Awaitable[object]], /, request: object) -> object:
    """Send a request through an empty copy of its pool, which closes the connection when the response is closed."""
    if not isinstance(send, MethodType) or not all(name in vars(pool) for name in _STATE):
        return await send(request)
    own = copy.copy(pool)
    vars(own).update(_connections=[], _requests=[], _max_keepalive_connections=0)
    return await send.__func__(own, request)


_PATCHES = [Patch(name, "AsyncConnectionPool", "handle_async_request", _send) for name in ("httpcore", "httpcore2")]


@contextmanager
def unshared_connections() -> Iterator[None]:
    """Inside a `with` block, give each async request of `httpx` a connection of its own."""
    with ExitStack() as stack:
        for patch in _PATCHES:
            patch.hold()
            stack.callback(patch.release)
        yield
