"""`agentic_function`, the decorator that traces a function's calls."""

from __future__ import annotations

import types
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, ParamSpec, TypeVar, overload

from typing_extensions import Unpack

from agentic._tracing.spec import DECLARED, CallOptions, checked_options
from agentic._wrapping.static import AnyFunction, AnyMethod, NoMethod, TracedFunction, TracedMethod
from agentic._wrapping.wrappers import Function, wrap

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")
F = TypeVar("F", bound=AnyFunction)
N = TypeVar("N", bound=NoMethod)
C = TypeVar("C", bound="Callable[..., Any] | classmethod[Any, Any, Any]")


class _Decorator(type):
    """The metaclass that makes `isinstance(f, agentic_function)` true for decorated functions and methods."""

    def __instancecheck__(cls, instance: object) -> bool:
        if type(instance) in (types.MethodType, classmethod, staticmethod):
            instance = instance.__func__  # type: ignore[attr-defined]
        is_decorated = cls is agentic_function and issubclass(type(instance), Function)
        return is_decorated or super().__instancecheck__(instance)


class agentic_function(metaclass=_Decorator):
    """Gives each call of a function an OpenTelemetry span and a `Context` node. Use it bare or called.

    The decorated function behaves as the bare one does. Its `.context` is the tree of its last finished
    root call, or None.

    Args:
        render: what other calls see of this one in `summarize()`.
        summarize: the arguments for `Context.summarize()` when this function calls `Runtime.exec()`.
        compress: once the call has finished, no `summarize()` shows anything below it.
        name: in place of the function's name.
        kind: "agent", "tool" and "retriever" give the GenAI conventions' `invoke_agent`, `execute_tool` and
            `retrieval` spans.
        redact: more secret names, for this function's values. "return" is its result.
        capture: False keeps its values out of files and spans.
        root: start a new run and trace, linked to the caller's span.
    """

    _options: CallOptions

    @overload
    def __new__(cls, fn: N, **options: Unpack[CallOptions]) -> TracedFunction[N]: ...  # type: ignore[misc]
    @overload
    def __new__(cls, fn: AnyMethod[S, P, R], **options: Unpack[CallOptions]) -> TracedMethod[S, P, R]: ...  # type: ignore[misc]
    @overload
    def __new__(cls, fn: F, **options: Unpack[CallOptions]) -> TracedFunction[F]: ...  # type: ignore[misc]
    @overload
    def __new__(cls, fn: C, **options: Unpack[CallOptions]) -> C: ...  # type: ignore[misc]
    @overload
    def __new__(cls, fn: None = None, **options: Unpack[CallOptions]) -> agentic_function: ...
    def __new__(cls, fn: Any = None, **options: Any) -> Any:
        self = super().__new__(cls)
        self._options = checked_options(options)
        return self if fn is None else self(fn)

    @overload
    def __call__(self, fn: N) -> TracedFunction[N]: ...
    @overload
    def __call__(self, fn: AnyMethod[S, P, R]) -> TracedMethod[S, P, R]: ...
    @overload
    def __call__(self, fn: F) -> TracedFunction[F]: ...  # type: ignore[overload-cannot-match]
    @overload
    def __call__(self, fn: C) -> C: ...
    def __call__(self, fn: Any) -> Any:
        if isinstance(fn, classmethod | staticmethod):
            return type(fn)(self(fn.__func__))
        if not callable(fn):
            raise TypeError(
                f"agentic_function takes a function, a method or another callable, not a {type(fn).__name__}. "
                f"Its options are given by name: {', '.join(DECLARED)}"
            )
        return wrap(fn, self._options)


def _signature() -> Signature:
    """Return the decorator's signature with each option spelled out, for `help()` and `inspect`."""
    parameters = [
        Parameter("cls", Parameter.POSITIONAL_ONLY),
        Parameter("fn", Parameter.POSITIONAL_OR_KEYWORD, default=None),
    ]
    for name, (default, _) in DECLARED.items():
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=default))
    return Signature(parameters)


agentic_function.__new__.__signature__ = _signature()  # type: ignore[attr-defined]
