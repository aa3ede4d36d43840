"""The types that a type checker sees for a decorated function. Nothing here is used when the program runs.

Python's types can't say "this function, with one more attribute". So a function is an object whose `__call__` has
the function's exact type, and a method is a descriptor that drops the first parameter.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from typing_extensions import Self

from agentic.context import Context

P = ParamSpec("P")
Q = ParamSpec("Q")
S = TypeVar("S")
T = TypeVar("T")
F_co = TypeVar("F_co", covariant=True)
R_co = TypeVar("R_co", covariant=True)
S_contra = TypeVar("S_contra", contravariant=True)


class AnyFunction(Protocol):
    """A function, as opposed to a class or a callable object, which keeps its own type."""

    @property
    def __code__(self) -> CodeType: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...


class NoMethod(Protocol):
    """A function that can be called with no argument, and so isn't typed as a method even if it takes `*args`."""

    @property
    def __code__(self) -> CodeType: ...
    def __call__(self) -> Any: ...


class AnyMethod(Protocol[S_contra, P, R_co]):
    """A function whose first parameter is named `self`."""

    @property
    def __code__(self) -> CodeType: ...
    def __call__(_, self: S_contra, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class _Traced:
    """The attributes of every decorated function: a plain function's, and `context`."""

    __name__: str
    __qualname__: str
    __code__: CodeType
    __defaults__: tuple[Any, ...] | None
    __kwdefaults__: dict[str, Any] | None
    __globals__: dict[str, Any]
    __wrapped__: Callable[..., Any]

    if TYPE_CHECKING:

        @property
        def context(self) -> Context | None:
            """The tree of the last root call that finished."""


class TracedFunction(_Traced, Generic[F_co]):
    """A decorated function, static method or class method."""

    __call__: F_co

    if TYPE_CHECKING:

        @overload
        def __get__(
            self: TracedFunction[Callable[Concatenate[type[S], Q], T]], instance: S | None, owner: type[S], /
        ) -> BoundMethod[Q, T]: ...
        @overload
        def __get__(self, instance: None, owner: type, /) -> Self: ...
        @overload
        def __get__(
            self: TracedFunction[Callable[Concatenate[S, Q], T]], instance: S, owner: type | None = None, /
        ) -> BoundMethod[Q, T]: ...
        @overload
        def __get__(self, instance: object, owner: type | None = None, /) -> Self: ...
        def __get__(self, instance: Any, owner: Any = None, /) -> Any: ...


class BoundMethod(_Traced, Generic[P, R_co]):
    """A decorated method that is accessed on an instance."""

    if TYPE_CHECKING:

        def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...


class TracedMethod(_Traced, Generic[S_contra, P, R_co]):
    """A decorated method that is accessed on its class."""

    if TYPE_CHECKING:
        # mypy takes any function without annotations for a method. The two overloads for `object` are for those.
        @overload
        def __call__(self: TracedMethod[object, ..., T], /, *args: Any, **kwargs: Any) -> T: ...
        @overload
        def __call__(self, instance: S_contra, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...
        @overload
        def __get__(self: TracedMethod[object, ..., T], instance: object, owner: type, /) -> BoundMethod[..., T]: ...
        @overload
        def __get__(self, instance: None, owner: type, /) -> BoundMethod[Concatenate[Any, P], R_co]: ...
        @overload
        def __get__(self, instance: S_contra, owner: type | None = None, /) -> BoundMethod[P, R_co]: ...
        @overload  # mypy comes here for a method that returns `Self`
        def __get__(self, instance: object, owner: type | None = None, /) -> BoundMethod[..., Any]: ...
        def __get__(self, instance: Any, owner: Any = None, /) -> Any: ...
