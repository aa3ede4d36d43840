"""What is worked out once, at decoration, about a callable."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from agentic._otel import to_spans as spans
from agentic._render.summary import Query
from agentic._snapshot import Camera
from agentic._snapshot.names import SecretNames
from agentic._snapshot.redactor import encodable

if TYPE_CHECKING:
    from agentic.context import Context, Kind, Render

Binder = Callable[..., dict[str, Any]]
_P = inspect.Parameter
_POSITIONAL = (_P.POSITIONAL_ONLY, _P.POSITIONAL_OR_KEYWORD)


class Target:
    def __init__(
        self,
        fn: Callable[..., Any],
        *,
        name: str | None,
        kind: Kind,
        render: Render,
        query: Query,
        compress: bool,
        redact: Sequence[str],
        capture: bool,
        root: bool,
    ) -> None:
        self.kind, self.render, self.query, self.compress = kind, render, query, compress
        self.capture, self.root = capture, root
        self.last_run: Context | None = None

        inner = unpartial(fn)
        self.name = encodable(name or str(getattr(inner, "__name__", None) or type(inner).__name__))
        body = inner if inspect.isroutine(inner) or inspect.isclass(inner) else inner.__call__  # type: ignore[operator]
        doc = inner.__doc__ or (body.__doc__ if inspect.ismethod(body) else None)
        self.doc = inspect.cleandoc(doc).strip() if isinstance(doc, str) else ""
        self.code = _location(body)
        self.span_name, self.opening = spans.opening(self.name, kind)
        self.attributes = spans.constants(kind, self.code)

        self.secret_result = "return" in redact
        self._redact = [name for name in redact if name != "return"]
        self._names: tuple[SecretNames, SecretNames] | None = None
        try:
            self._parameters = list(inspect.signature(fn).parameters.values())
        except (TypeError, ValueError):  # some builtins have no signature
            self._parameters = [_P("args", _P.VAR_POSITIONAL), _P("kwargs", _P.VAR_KEYWORD)]
        self.is_method = [parameter.name for parameter in self._parameters[:1]] == ["self"]
        self.bind = _binder(self._parameters)

    def params(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        try:
            return self.bind(*args, **kwargs)
        except Exception:
            # They don't fit the signature. Name what can be named, so that a password is still known as one.
            names = [parameter.name for parameter in self._parameters if parameter.kind in _POSITIONAL]
            params = {**dict(zip(names, args, strict=False)), **kwargs}
            if len(args) > len(names):
                params["args"] = args[len(names) :]
            return {name: value for name, value in params.items() if name not in ("self", "cls")}

    def camera(self, camera: Camera) -> Camera:
        """The run's camera, with this function's own secret names added."""
        if not self._redact:
            return camera
        names = self._names
        if names is None or names[0] is not camera.names:
            names = self._names = (camera.names, camera.names.plus(self._redact))
        return Camera(camera.limits, camera.redactor, names[1])


def unpartial(fn: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return fn


def _location(fn: Any) -> tuple[str, str, int] | None:
    fn = inspect.unwrap(fn)
    code = getattr(fn, "__code__", None)
    if not inspect.iscode(code):
        return None
    name = f"{getattr(fn, '__module__', '')}.{getattr(fn, '__qualname__', code.co_name)}"
    return encodable(name), encodable(code.co_filename), code.co_firstlineno


def _binder(parameters: list[inspect.Parameter]) -> Binder:
    """A function with this signature that returns its arguments by name.

    It is compiled, as `dataclasses` does it, because `Signature.bind` takes twenty times as long. Only
    parameter names go into the source, and `inspect` has checked that those are identifiers.
    """
    bare = inspect.Signature([_P(parameter.name, parameter.kind) for parameter in parameters])
    names = [parameter.name for parameter in parameters]
    if names and names[0] in ("self", "cls"):
        del names[0]
    namespace: dict[str, Any] = {}
    exec(f"def bind{bare}: return {{{', '.join(f'{name!r}: {name}' for name in names)}}}", namespace)
    bind = namespace["bind"]
    optional = [parameter for parameter in parameters if parameter.default is not _P.empty]
    bind.__defaults__ = tuple(parameter.default for parameter in optional if parameter.kind in _POSITIONAL)
    bind.__kwdefaults__ = {each.name: each.default for each in optional if each.kind is _P.KEYWORD_ONLY}
    return bind  # type: ignore[no-any-return]
