"""The decorator's options, and `CallSpec`, which holds them with the function's name and docstring."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, TypedDict, cast, get_args

from agentic import _checks as check
from agentic._otel import to_spans
from agentic._tree.query import RENDERS, Query, Render, check_summarize
from agentic._tree.record import Code, Kind
from agentic._values.libraries import top_package


class StepOptions(TypedDict, total=False):
    """The options of `step()`, each with its type, its default and its check. `agentic_function` explains them."""

    render: Annotated[Render, "summary", check.one_of(RENDERS)]
    summarize: Annotated[dict[str, Any] | None, None, check_summarize]
    compress: Annotated[bool, False, check.flag]
    kind: Annotated[Kind, "function", check.one_of(get_args(Kind))]
    redact: Annotated[Sequence[str], (), check.names]
    capture: Annotated[bool, True, check.flag]
    root: Annotated[bool, False, check.flag]


class CallOptions(StepOptions, total=False):
    """The options of `agentic_function`: those of a step, and `name`."""

    name: Annotated[str | None, None, check.call_name]


DECLARED = {name: hint.__metadata__ for name, hint in CallOptions.__annotations__.items()}


def checked_options(given: Mapping[str, Any], taker: str = "agentic_function") -> CallOptions:
    """Check the given options and fill in the defaults. `taker` names the function in an error."""
    for name in given.keys() - DECLARED:
        raise TypeError(f"{taker} has no option {name!r}. The options are {', '.join(DECLARED)}")
    options = {name: accept(name, given.get(name, default)) for name, (default, accept) in DECLARED.items()}
    return cast(CallOptions, options)


class CallSpec:
    """The facts that are the same for every call of one decorated function, worked out once at decoration."""

    def __init__(
        self, name: str, doc: str, code: Code | None, options: CallOptions, parameters: frozenset[str] | None = None
    ) -> None:
        self._parameters = parameters  # None if it takes any
        self.name = name
        self.doc = doc
        self.code = code
        self.options = options
        self.application = top_package(code[0]) if code else ""
        """The top package of the function's module."""
        self.query = Query(**(options["summarize"] or {}))
        self.has_secret_result = "return" in options["redact"]
        self.secret_names = tuple(name for name in options["redact"] if name != "return")
        self.span_name, self.opening_attributes = to_spans.opening(name, options["kind"])
        self.attributes = to_spans.constants(options["kind"], code)

    def takes(self, argument_names: Collection[str]) -> bool:
        """Whether the function accepts arguments of these names."""
        return self._parameters is None or self._parameters.issuperset(argument_names)
