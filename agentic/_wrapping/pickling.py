"""Helps to pickle a wrapper: `pickle` sends a function's name, while cloudpickle may send its code.

Ray, Dask and joblib use cloudpickle or a copy of it. It takes apart whatever passes for a function, and has no
hook that comes before that, so a wrapper has to look at who is calling.
"""

import sys
from types import FrameType
from typing import Any

_COPIED_FROM_FUNCTION = ("__wrapped__", "__annotations__", "__annotate__", "__type_params__")


def is_choosing_reducer(caller: FrameType | None) -> bool:
    """Whether the calling frame is cloudpickle's `reducer_override`, which decides how to send an object."""
    return caller is not None and caller.f_code.co_name == "reducer_override" and is_cloudpickle(caller)


def is_cloudpickle(caller: FrameType | None) -> bool:
    """Whether the calling frame belongs to cloudpickle, or to a library's copy of it."""
    return caller is not None and "cloudpickle" in caller.f_globals.get("__name__", "")


def wants_code(caller: FrameType | None, module: str) -> bool:
    """Whether the caller pickles this module's functions by value, though they could be imported by name."""
    if caller is None or not is_cloudpickle(caller):
        return False
    registered = caller.f_globals.get("list_registry_pickle_by_value", tuple)()
    return module == "__main__" or any(f"{module}.".startswith(f"{package}.") for package in registered)


def is_found_by_name(wrapper: Any) -> bool:
    """Whether looking up the wrapper's module and qualified name gives the wrapper itself."""
    found: Any = sys.modules.get(wrapper.__module__)
    for part in wrapper.__dict__.get("__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is wrapper


def picklable_attributes(own: dict[str, Any]) -> dict[str, Any]:
    """Return the entries of a wrapper's `__dict__` to pickle. The others are copied from the function again."""
    return {name: value for name, value in own.items() if name not in _COPIED_FROM_FUNCTION}
