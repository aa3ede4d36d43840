"""`Target`: the facts about a decorated callable that are worked out once, at decoration."""

import functools
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from agentic._secrets import encodable
from agentic._tracing import registry
from agentic._tracing.bindings import Bindings
from agentic._tracing.call import Call
from agentic._tracing.scope import Scope
from agentic._tracing.spec import CallOptions, CallSpec
from agentic._tree.record import Code
from agentic.context import Context
from agentic_exporters.support.guard import Guard
from agentic_exporters.support.interruptions import raise_if_interruption

_beginning = Guard("trace a call")
Binder = Callable[..., dict[str, Any]]
"""A function that takes a call's arguments, and returns them by name."""
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class Target:
    """A decorated callable: its `CallSpec`, how its arguments are named, and its last run."""

    def __init__(self, fn: Callable[..., Any], options: CallOptions) -> None:
        self.last_run: Context | None = None
        inner = unpartial(fn)
        name = encodable(options["name"] or str(getattr(inner, "__name__", None) or type(inner).__name__))
        body = inner if inspect.isroutine(inner) or inspect.isclass(inner) else inner.__call__  # type: ignore[operator]
        doc = inner.__doc__ or (body.__doc__ if inspect.ismethod(body) else None)
        doc = inspect.cleandoc(doc).strip() if isinstance(doc, str) else ""
        try:
            self._parameters = list(signature_of(fn).parameters.values())
        except (TypeError, ValueError):  # some builtins have no signature
            raise_if_interruption()
            self._parameters = [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in self._parameters)
        names = [parameter.name for parameter in self._parameters]
        accepted_names = None if takes_any else frozenset(names)
        self.spec = CallSpec(name, doc, location_of(body), options, accepted_names)
        registry.register(self.spec, fn)
        self._is_method = names[:1] in (["self"], ["cls"])
        self._bindings = Bindings(fn)
        self.bind = _binder(self._parameters)

    def begin(self, args: tuple[Any, ...], kwargs: dict[str, Any], begun: list[Scope]) -> Call | None:
        """Start tracing a call. Return None if that fails; the function then runs untraced. `Call` explains `begun`."""
        with _beginning:
            owner = args[0] if args and self._is_method else None
            return Call(self.spec, self._params(args, kwargs), owner, self._keep_run, self._bindings, begun)
        return None

    def skip_node_if(self, has_node: Callable[["Target", dict[str, Any]], bool]) -> None:
        """From now on, trace no call whose arguments `has_node` is true of: a framework has made that call's node.

        This shadows `begin`, so that the calls of other functions don't pay for the question.
        """

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any], begun: list[Scope]) -> Call | None:
            with _beginning:
                if has_node(self, self._params(args, kwargs)):
                    return None
            return Target.begin(self, args, kwargs, begun)

        vars(self).setdefault("begin", begin)

    def _keep_run(self, root: Context) -> None:
        self.last_run = root

    def _params(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return a call's arguments by parameter name."""
        try:
            return self.bind(*args, **kwargs)
        except Exception:
            raise_if_interruption()
            # The arguments don't fit the signature. Name as many as possible, so that a password is still masked.
            names = [parameter.name for parameter in self._parameters if parameter.kind in _POSITIONAL]
            params = {**dict(zip(names, args, strict=False)), **kwargs}
            if len(args) > len(names):
                params["args"] = args[len(names) :]
            return {name: value for name, value in params.items() if name not in ("self", "cls")}


def signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    """Return a callable's signature, even if its annotations can't be evaluated.

    From Python 3.14 on, an annotation may name what isn't defined yet, or is imported only for type checkers.
    """
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, annotation_format=Format.FORWARDREF)
    return inspect.signature(fn)


def unpartial(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Return the callable inside any layers of `functools.partial`."""
    while isinstance(fn, functools.partial):
        fn = fn.func
    return fn


def location_of(fn: Any) -> Code | None:
    """Return a function's full name, file and first line, or None if it has no Python code."""
    fn = inspect.unwrap(fn)
    code = getattr(fn, "__code__", None)
    if not inspect.iscode(code):
        return None
    name = f"{getattr(fn, '__module__', '')}.{getattr(fn, '__qualname__', code.co_name)}"
    return encodable(name), encodable(code.co_filename), code.co_firstlineno


def _binder(parameters: list[Parameter]) -> Binder:
    """Build a function with these parameters that returns its arguments by name.

    It is compiled, as `dataclasses` does it, because `Signature.bind` takes twenty times as long. Only
    parameter names go into the source, and `inspect` has checked that those are identifiers.
    """
    bare = inspect.Signature([Parameter(parameter.name, parameter.kind) for parameter in parameters])
    names = [parameter.name for parameter in parameters]
    if names and names[0] in ("self", "cls"):
        del names[0]
    namespace: dict[str, Any] = {}
    entries = ", ".join(f"{name!r}: {name}" for name in names)
    exec(f"def bind{bare}: return {{{entries}}}", namespace)
    bind = namespace["bind"]
    optional = [parameter for parameter in parameters if parameter.default is not Parameter.empty]
    bind.__defaults__ = tuple(parameter.default for parameter in optional if parameter.kind in _POSITIONAL)
    keyword_only = [parameter for parameter in optional if parameter.kind is Parameter.KEYWORD_ONLY]
    bind.__kwdefaults__ = {parameter.name: parameter.default for parameter in keyword_only}
    return bind  # type: ignore[no-any-return]
