"""Hooks on the ways to start concurrent work. They carry the context along, and note what a tool has started.

A hook is never removed, as another library may have wrapped it since. Outside our calls and blocks it does nothing.
"""

from agentic._tracing.concurrency import event_loops, greenlets, pools, servers, threads
from agentic._tracing.concurrency.patching import install, waiting

__all__ = ["install"]

waiting.update(
    {
        ("threading", "Thread"): threads.hook_threads,
        ("concurrent.futures.thread", "ThreadPoolExecutor"): pools.hook_thread_executor,
        ("concurrent.futures", "Future"): pools.hook_futures,
        ("concurrent.futures.process", "ProcessPoolExecutor"): pools.hook_process_executor,
        ("multiprocessing.pool", "Pool"): pools.hook_pool,  # before its subclass, whose hooks call these
        ("multiprocessing.pool", "ThreadPool"): pools.hook_thread_pool,
        ("multiprocessing.pool", "ApplyResult"): pools.hook_pool_result,
        ("multiprocessing.pool", "IMapIterator"): pools.hook_pool_iterator,
        ("asyncio.base_events", "BaseEventLoop"): event_loops.hook_asyncio,
        ("uvloop", "Loop"): event_loops.hook_uvloop,
        ("gevent.greenlet", "Greenlet"): greenlets.hook_greenlets,
        ("gevent.threadpool", "ThreadPool"): greenlets.hook_thread_pool,
        ("uvicorn.protocols.http.flow_control", "FlowControl"): servers.hook_flow_control,
    }
)
