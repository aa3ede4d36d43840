"""The decorator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from agentic import _settings as config
from agentic._render.summary import RENDERS, Query
from agentic._tracing.configure import is_names
from agentic._wrapping.target import Target
from agentic._wrapping.wrappers import wrap

if TYPE_CHECKING:
    from agentic.context import Kind, Render

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, Any, Any]")
KINDS = ("function", "agent", "tool")
_OPTIONS = "render, summarize, compress, name, kind, redact, capture, root"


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

    if TYPE_CHECKING:

        @overload
        def __new__(  # type: ignore[misc]
            cls,
            fn: F,
            *,
            render: Render = ...,
            summarize: dict[str, Any] | None = ...,
            compress: bool = ...,
            name: str | None = ...,
            kind: Kind = ...,
            redact: Sequence[str] = ...,
            capture: bool = ...,
            root: bool = ...,
        ) -> F: ...

        @overload
        def __new__(
            cls,
            fn: None = None,
            *,
            render: Render = ...,
            summarize: dict[str, Any] | None = ...,
            compress: bool = ...,
            name: str | None = ...,
            kind: Kind = ...,
            redact: Sequence[str] = ...,
            capture: bool = ...,
            root: bool = ...,
        ) -> agentic_function: ...

    def __new__(
        cls,
        fn: Any = None,
        *,
        render: Render = "summary",
        summarize: dict[str, Any] | None = None,
        compress: bool = False,
        name: str | None = None,
        kind: Kind = "function",
        redact: Sequence[str] = (),
        capture: bool = True,
        root: bool = False,
        **unknown: Any,
    ) -> Any:
        if unknown:
            raise TypeError(f"agentic_function has no option {next(iter(unknown))!r}. The options are {_OPTIONS}")
        config.choice("render", render, RENDERS)
        config.choice("kind", kind, KINDS)
        for option, value in (("compress", compress), ("capture", capture), ("root", root)):
            if not isinstance(value, bool):
                raise TypeError(f"{option} must be True or False, not {value!r}")
        if name is not None and not (
            isinstance(name, str) and 0 < len(name) <= 200 and name.isprintable() and "/" not in name
        ):
            raise ValueError(f"name must be one line of 1 to 200 characters with no slash, not {name!r}")
        if not is_names(redact):
            raise TypeError(f"redact must be a list of names, not {redact!r}")
        self = super().__new__(cls)
        self._options = {
            "name": name, "kind": kind, "render": render, "compress": compress, "redact": tuple(redact),
            "capture": capture, "root": root, "summarize": summarize,
        }  # fmt: skip
        self._query = Query.from_option({} if summarize is None else summarize)
        return self if fn is None else self(fn)

    _options: dict[str, Any]
    _query: Query

    def __call__(self, fn: F) -> F:
        given: Any = fn
        if isinstance(given, classmethod | staticmethod):
            return type(given)(self(given.__func__))  # type: ignore[return-value]
        if not callable(given):
            raise TypeError(
                f"agentic_function takes a function, a method or another callable, not a {type(fn).__name__}. "
                f"Its options are given by name: {_OPTIONS}"
            )
        options = {key: value for key, value in self._options.items() if key != "summarize"}
        return wrap(given, Target(given, query=self._query, **options), self._options)  # type: ignore[no-any-return]
