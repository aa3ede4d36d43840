"""Tells the application's interruptions from the tracer's own failures.

An interruption is an exception that comes from outside the code that was running: a signal handler raised it, or
another thread set it with `PyThreadState_SetAsyncExc`. It can be of any class, so it is known by its traceback.
Every clause that swallows an error asks here first, and `tests/processes/test_interruptions.py` checks that.
"""

import dis
import functools
import inspect
import signal
import sys
from types import CodeType, FrameType, TracebackType

_OWN_PACKAGES = ("agentic", "agentic_exporters")
_RAISING = (dis.opmap["RAISE_VARARGS"], dis.opmap["RERAISE"])
_RAISED_WITHOUT_MESSAGE = (MemoryError, StopIteration, StopAsyncIteration)  # by the interpreter itself
_SIGNALS = tuple(signal.valid_signals())


def raise_if_interruption(error: BaseException | None = None) -> None:
    """Raise the error again if it is an interruption. By default, it is the error that is being handled."""
    if error is None:
        error = sys.exc_info()[1]
    try:
        interruption = interruption_in(error)
    except RecursionError:  # there is no stack left to look with
        return
    if interruption is not None:
        try:
            raise interruption
        finally:
            del error, interruption  # or its traceback would hold it, and so its frames, until a collection


class suppress:
    """A context manager like `contextlib.suppress`, except that interruptions pass."""

    __slots__ = ("_kinds",)

    def __init__(self, *kinds: type[BaseException]) -> None:
        self._kinds = kinds

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if error is None or not isinstance(error, self._kinds):
            return False
        try:
            raise_if_interruption(error)
        finally:
            del error
        return True


def interruption_in(error: BaseException | None) -> BaseException | None:
    """Return the error if it is an interruption, or the interruption that a library has turned into this error."""
    seen: list[BaseException] = []
    while isinstance(error, Exception) and not any(error is earlier for earlier in seen):
        seen.append(error)
        entries = _entries(error.__traceback__)
        frames = [entry.tb_frame for entry in entries]
        if any(map(_is_signal_handler, frames[1:], frames)) or (entries and _was_set_by_thread(error, entries[-1])):
            return error
        error = error.__cause__ or error.__context__
        # A cause that was caught further out is already on its way to the application.
        if error is None or error.__traceback__ is None or error.__traceback__.tb_frame not in frames:
            return None
    return None


def _entries(traceback: TracebackType | None) -> list[TracebackType]:
    entries = []
    while traceback is not None:
        entries.append(traceback)
        traceback = traceback.tb_next
    return entries


def _is_signal_handler(frame: FrameType, caller: FrameType) -> bool:
    """Whether a frame is a signal handler's.

    Python passes a handler the frame that it interrupts, and that still shows once the handler is uninstalled.
    """
    if str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES:
        return False
    code = frame.f_code
    has_star_args = bool(code.co_flags & inspect.CO_VARARGS)
    if code.co_argcount < 2 and not has_star_args:
        return False
    names = list(code.co_varnames[: code.co_argcount])
    if has_star_args:
        names.append(code.co_varnames[code.co_argcount + code.co_kwonlyargcount])
    variables = frame.f_locals
    for name in names:
        if name not in variables and "frame" in name:  # `del signum, frame` is a common way to mark them as unused
            return True
        value = variables.get(name)
        arguments = value[-2:] if type(value) is tuple else (value,)
        for argument in arguments:
            if type(argument) is FrameType and argument in (caller, frame.f_back, caller.f_back):
                return True
    return any(_code_of(signal.getsignal(number)) is code for number in _SIGNALS)


def _code_of(handler: object) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if not callable(handler):
        return None
    function = handler if inspect.isroutine(handler) else type(handler).__call__
    return getattr(function, "__code__", None)


def _was_set_by_thread(error: Exception, innermost: TracebackType) -> bool:
    """Whether another thread set this error.

    A thread can set only a class, so such an error was made with no arguments, and no `raise` statement raised it.
    """
    kind = type(error)
    if isinstance(error, _RAISED_WITHOUT_MESSAGE) or (error.args and not inspect.isfunction(kind.__init__)):
        return False
    if innermost.tb_frame.f_code.co_code[innermost.tb_lasti] in _RAISING:
        return False
    try:
        return kind().args == error.args
    except Exception:  # the class needs arguments
        return False
