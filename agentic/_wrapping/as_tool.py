"""Makes a tool of any callable, so that each of its calls is one node."""

import functools
import types
from collections.abc import Callable
from typing import Any

from agentic._tracing.spec import CallSpec, checked_options
from agentic._wrapping import reloading
from agentic._wrapping.target import unpartial
from agentic._wrapping.wrappers import Function, wrap


def as_tool(fn: Callable[..., Any]) -> tuple[Callable[..., Any], CallSpec]:
    """Return `fn` traced as a tool, and its `CallSpec`. A decorated function keeps all its options except `kind`."""
    if type(fn) is types.MethodType and _is_decorated(fn.__func__):
        tool, spec = as_tool(fn.__func__)
        return types.MethodType(tool, fn.__self__), spec
    if type(fn) is functools.partial and _is_decorated(fn.func):
        tool, spec = as_tool(fn.func)
        return functools.partial(tool, *fn.args, **fn.keywords), spec
    if isinstance(fn, Function):
        bare, spec = fn.agentic_parts()
        if spec.options["kind"] == "tool":
            return fn, spec
        options = spec.options
    else:  # another decorator may stand above ours, and has copied its attributes
        bare = fn
        options = getattr(unpartial(fn), "__dict__", {}).get(reloading.OPTIONS, {})
    wrapped: Function = wrap(bare, checked_options({**options, "kind": "tool"}))
    return wrapped, wrapped.agentic_parts()[1]


def _is_decorated(fn: object) -> bool:
    return isinstance(fn.__func__ if type(fn) is types.MethodType else fn, Function)
