"""The decorator."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, overload

from typing_extensions import Unpack

from agentic._tracing.spec import DECLARED, CallOptions, checked_options
from agentic._wrapping.wrappers import wrap

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, Any, Any]")


class agentic_function:
    """Gives each call of a function an OpenTelemetry span and a `Context` node. Use it bare or called.

    The decorated function behaves as the bare one does. Its `.context` is the tree of its last finished
    root call, or None.

    Args:
        render: what other calls see of this one in `summarize()`.
        summarize: the arguments for `Context.summarize()` when this function calls `Runtime.exec()`.
        compress: once the call has finished, no `summarize()` shows anything below it.
        name: in place of the function's name.
        kind: "agent" and "tool" give the GenAI conventions' `invoke_agent` and `execute_tool` spans.
        redact: more secret names, for this function's values. "return" is its result.
        capture: False keeps its values out of files and spans.
        root: start a new run and trace, linked to the caller's span.
    """

    _options: CallOptions

    @overload
    def __new__(cls, fn: F, **options: Unpack[CallOptions]) -> F: ...  # type: ignore[misc]
    @overload
    def __new__(cls, fn: None = None, **options: Unpack[CallOptions]) -> agentic_function: ...
    def __new__(cls, fn: Any = None, **options: Any) -> Any:
        self = super().__new__(cls)
        self._options = checked_options(options)
        return self if fn is None else self(fn)

    def __call__(self, fn: F) -> F:
        given: Any = fn
        if isinstance(given, classmethod | staticmethod):
            return type(given)(self(given.__func__))  # type: ignore[return-value]
        if not callable(given):
            raise TypeError(
                f"agentic_function takes a function, a method or another callable, not a {type(fn).__name__}. "
                f"Its options are given by name: {', '.join(DECLARED)}"
            )
        return wrap(given, self._options)  # type: ignore[no-any-return]


# So that `help()` and `inspect` list the options.
_P = inspect.Parameter
agentic_function.__new__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [_P("cls", _P.POSITIONAL_ONLY), _P("fn", _P.POSITIONAL_OR_KEYWORD, default=None)]
    + [_P(name, _P.KEYWORD_ONLY, default=default) for name, (default, _) in DECLARED.items()]
)
