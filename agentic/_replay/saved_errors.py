"""Makes a recorded exception again from the name of its class and its message."""

import ast
import sys
from types import SimpleNamespace

from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._values.classes import class_member, compiled_base
from agentic._values.errors import recorded_name
from agentic._values.libraries import top_package
from agentic_exporters.support.interruptions import suppress

_HTTP_CLIENTS = ("httpx", "httpx2", "requests", "aiohttp")


def was_cancelled(saved: Node | LLMCall) -> bool:
    """Whether a saved call was cancelled by its event loop, as at a timeout. A rerun waits for that to recur."""
    return saved.status == "cancelled" and saved.error_type.endswith("CancelledError")


def rebuild(saved: Node | LLMCall) -> BaseException:
    """Return a saved call's exception, with its class and its message only. A `StandIn` restores attributes too."""
    status = saved.http_status if isinstance(saved, LLMCall) else None
    return with_message(saved.error_type, saved.error, status)


def with_message(error_type: str, message: str, status: int | None = None) -> BaseException:
    """Return an exception of the named class, or of a new class of that name. A file never causes an import."""
    kind = _in_modules(error_type) or _among_subclasses(error_type)
    if kind is not None and class_member(kind, "__del__") is None:
        with suppress(Exception):
            return _instance(kind, message, status)
    module, _, name = error_type.rpartition(".")
    substitute = type(name or "Error", (Exception,), {"__module__": module or "builtins"})
    return _instance(substitute, message, status)


def _in_modules(name: str) -> type[BaseException] | None:
    """Return the exception class with this dotted name, if a module that is already imported has it."""
    parts = name.split(".") if "." in name else ["builtins", name]
    for split in range(len(parts) - 1, 0, -1):
        found: object = sys.modules.get(".".join(parts[:split]))
        for part in parts[split:]:
            found = getattr(found, "__dict__", {}).get(part)
        if isinstance(found, type) and issubclass(found, BaseException):
            return found
    return None


def _among_subclasses(name: str) -> type[BaseException] | None:
    """Return the latest exception class of this name, such as one defined in a function or in a script."""
    pending: list[type[BaseException]] = [BaseException]
    while pending:
        kind = pending.pop()
        if name in (recorded_name(kind), f"{kind.__module__}.{kind.__qualname__}", f"__main__.{kind.__qualname__}"):
            return kind
        pending += type.__subclasses__(kind)
    return None


def _instance(kind: type[BaseException], message: str, status: int | None) -> BaseException:
    """Make an exception without its class's own `__new__` and, as a rule, `__init__`: their arguments are unknown."""
    if kind is KeyError:  # its message is its key's `repr`
        with suppress(ValueError, SyntaxError):
            return KeyError(ast.literal_eval(message))
    if kind.__str__ is not BaseException.__str__ and kind.__str__ is not OSError.__str__:
        members = {"__str__": BaseException.__str__, "__module__": kind.__module__, "__qualname__": kind.__qualname__}
        kind = type(kind.__name__, (kind,), members)
    error: BaseException = compiled_base(kind).__new__(kind)
    if top_package(kind.__module__) in _HTTP_CLIENTS:  # an SDK reads the attributes of its client's errors
        with suppress(Exception):
            kind.__init__(error, message)
    error.args = () if message == kind.__name__ else (message,)
    vars(error)["message"] = message
    if status is not None:
        response = SimpleNamespace(status_code=status, headers={}, text="")
        vars(error).update(status_code=status, response=response, body=None, code=None, request_id=None)
    return error
