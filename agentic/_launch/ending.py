"""Finds out when and how the process ends, without a signal handler or a change to what Python prints."""

import atexit
import dis
import functools
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import NoReturn

from agentic_exporters.support.interruptions import suppress

_TRACER_FRAME = True
_FATAL_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MONITORING_IDS = (4, 3)  # those that Python sets aside for no kind of tool

Finish = Callable[[BaseException | None], bool]
"""Ends the tracing. It is given the exception that ends the program, and returns whether the exit code must be 1."""


class Terminated(KeyboardInterrupt):
    """The process has sent itself a signal that ends it. This is recorded, and never raised."""

    __module__ = "builtins"


class Ending:
    """Calls `finish` as the process ends: after its threads and `atexit` handlers, or at `os._exit`."""

    def __init__(self, finish: Finish) -> None:
        self._finish = finish
        self._exit_at_once = os._exit
        self._exit: tuple[SystemExit, FrameType] | None = None  # the latest one, and the main thread's outermost frame
        self._final_exit: SystemExit | None = None  # one that is known to end the process

    def watch(self) -> None:
        """Install the hooks. The `atexit` handler is the first to be registered, so it is the last to run."""
        atexit.register(self._at_exit)
        self._watch_system_exit()
        self._wrap_os_exit()
        self._wrap_raise_signal()

    def error(self) -> BaseException | None:
        """Return the exception that has ended the main thread, if one has."""
        error: BaseException | None = getattr(sys, "last_value", None)
        frames = None if error is None else error.__traceback__
        is_interactive = hasattr(sys, "ps1")
        if frames is not None and frames.tb_frame.f_back is None and not is_interactive:
            return error
        if self._final_exit is not None:
            return self._final_exit
        if self._exit is not None and not _has_returned(self._exit[1]):
            return self._exit[0]
        return None

    def _at_exit(self) -> None:
        error = self.error()
        self._exit = None  # its frame would keep the program's files from being closed in the usual order
        if self._finish(error) and is_success(error):
            self._fail()

    def _fail(self) -> None:
        """Make the exit code 1, which Python offers an `atexit` handler no way to do.

        C's exit handlers run after Python has closed the files that the program left open. So one of those sets it.
        """
        with suppress(ImportError, AttributeError, OSError, TypeError):  # no `ctypes`, or no such C library
            import ctypes

            library = ctypes.CDLL(None)
            if library["__cxa_atexit"](library["_exit"], ctypes.c_void_p(1), None) == 0:
                return
        for stream in (sys.stdout, sys.stderr):
            if stream is not None and not stream.closed:
                stream.flush()
        self._exit_at_once(1)

    def _watch_system_exit(self) -> None:
        """Python tells no hook of a `SystemExit`, and before 3.12 it has no `sys.monitoring`."""
        if sys.version_info >= (3, 12):
            for tool in _MONITORING_IDS:
                if sys.monitoring.get_tool(tool) is None:
                    sys.monitoring.use_tool_id(tool, "agentic")
                    sys.monitoring.register_callback(tool, sys.monitoring.events.PY_UNWIND, self._on_unwind)
                    sys.monitoring.set_events(tool, sys.monitoring.events.PY_UNWIND)
                    atexit.register(sys.monitoring.set_events, tool, 0)
                    return

        @functools.wraps(sys.exit)
        def exit(status: object = None, /) -> NoReturn:
            self._note_exit(status)
            original(status)  # type: ignore[arg-type]

        original = sys.exit
        sys.exit = exit
        with suppress(ImportError, AttributeError):  # an interpreter with no `ctypes`, or no C API
            self._watch_exit_code()

    def _watch_exit_code(self) -> None:
        """See a `raise SystemExit(3)`: the interpreter reads its `code`, from no frame, to get the exit code."""
        import ctypes

        forget_lookups = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyType_Modified", ctypes.pythonapi))
        [members] = gc.get_referents(vars(SystemExit))  # a built-in class can't be changed by assignment
        field = members["code"]

        def read(error: SystemExit) -> object:
            code = field.__get__(error)
            if sys._getframe().f_back is None and threading.current_thread() is threading.main_thread():  # noqa: SLF001
                self._final_exit = SystemExit(code)
            return code

        members["code"] = property(read, field.__set__, field.__delete__, field.__doc__)
        forget_lookups(SystemExit)

    def _on_unwind(self, code: CodeType, offset: int, error: BaseException) -> None:
        if isinstance(error, SystemExit):
            self._note_exit(error.code)

    def _note_exit(self, status: object) -> None:
        """Keep a copy of a `SystemExit`. The exception itself would keep the program's objects alive."""
        if threading.current_thread() is not threading.main_thread() or not threading.main_thread().is_alive():
            return
        frame = sys._getframe()  # noqa: SLF001
        while frame.f_back is not None:
            frame = frame.f_back
        self._exit = (SystemExit(status), frame)

    def _wrap_os_exit(self) -> None:
        @functools.wraps(os._exit)
        def exit_at_once(status: int) -> NoReturn:
            try:
                if self._finish(SystemExit(status)):
                    status = status or 1
            finally:
                self._exit_at_once(status)

        os._exit = exit_at_once

    def _wrap_raise_signal(self) -> None:
        """Uvicorn, for one, shuts down on SIGTERM, and then raises that signal again with no handler for it."""
        original = signal.raise_signal

        @functools.wraps(original)
        def raise_signal(number: int, /) -> None:
            try:
                if number in _FATAL_SIGNALS and signal.getsignal(number) == signal.SIG_DFL:
                    self._finish(Terminated(signal.Signals(number).name))
            finally:
                original(number)

        signal.raise_signal = raise_signal


def _has_returned(frame: FrameType) -> bool:
    """Whether a frame that is over came to its end, and wasn't left by an exception."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")


def is_success(error: BaseException | None) -> bool:
    """Whether a process that ends with this exception has the exit code 0."""
    return error is None or (isinstance(error, SystemExit) and error.code in (None, 0))
