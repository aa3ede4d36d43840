"""Tells `pickle`, which sends a function's name, from cloudpickle, which may send its code.

Ray, Dask and joblib use cloudpickle or a copy of it. It takes apart whatever passes for a function, and has no
hook that comes before that, so a stand-in has to look at who is calling.
"""

import sys
from types import FrameType
from typing import Any

_FROM_THE_FUNCTION = ("__wrapped__", "__annotations__", "__annotate__", "__type_params__")


def is_asking(caller: FrameType | None) -> bool:
    """Whether this is cloudpickle, deciding how to send an object."""
    return caller is not None and caller.f_code.co_name == "reducer_override" and is_cloudpickle(caller)


def is_cloudpickle(caller: FrameType | None) -> bool:
    return caller is not None and "cloudpickle" in caller.f_globals.get("__name__", "")


def wants_code(caller: FrameType | None, module: str) -> bool:
    """Whether the caller sends the functions of this module by value, though they have names."""
    if caller is None or not is_cloudpickle(caller):
        return False
    registered = caller.f_globals.get("list_registry_pickle_by_value", tuple)()
    return module == "__main__" or any(f"{module}.".startswith(f"{package}.") for package in registered)


def is_found_by_name(stand_in: Any) -> bool:
    found: Any = sys.modules.get(stand_in.__module__)
    for part in stand_in.__dict__.get("__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is stand_in


def attributes(own: dict[str, Any]) -> dict[str, Any]:
    """Those of a stand-in's attributes that travel with it."""
    return {name: value for name, value in own.items() if name not in _FROM_THE_FUNCTION}
