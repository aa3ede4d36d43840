"""Keeps the tracer's own failures away from the application."""

import logging
import traceback

from agentic_exporters.support.interruptions import raise_if_interruption, suppress

logger = logging.getLogger("agentic")
_warned: set[str] = set()


def warn_once(kind: str, message: str) -> None:
    """Log `message`, unless something of this kind has been logged already."""
    if kind not in _warned:
        _warned.add(kind)
        with suppress(Exception):  # a broken handler, or no stack left
            logger.warning("agentic: %s", message)


def forget_warnings() -> None:
    """Let each kind of warning be logged again."""
    _warned.clear()


class Guard:
    """`with guard:` turns an exception in the tracer's own work into one warning.

    Never put it around the application's code. Interruptions pass, and so does any error that is no `Exception`.
    A guard keeps no state, so threads share one. `step` completes the sentence "could not …".
    """

    __slots__ = ("step",)

    def __init__(self, step: str) -> None:
        self.step = step

    __enter__ = type(None)  # there is nothing to do, and a builtin does it without a Python frame

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if error is None or not isinstance(error, Exception):
            return False
        try:
            raise_if_interruption(error)
            # Only the system's own messages are quoted: any other may hold a value that was being redacted.
            cause = str(error) if isinstance(error, OSError | ImportError) else type(error).__name__
            warn_once(self.step, f"could not {self.step} ({cause}). The application is not affected.")
            if logger.isEnabledFor(logging.DEBUG):
                where = "".join(traceback.format_tb(error.__traceback__))
                logger.debug("agentic: could not %s, because of %s at\n%s", self.step, type(error).__name__, where)
        except RecursionError:  # near the recursion limit, even a call fails
            pass
        except Exception:
            raise_if_interruption()
        finally:
            del error  # or an interruption's traceback would hold the interruption
        return True
