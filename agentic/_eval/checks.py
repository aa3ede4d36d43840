"""`Checks`: the user's checks, and their application to one run."""

import asyncio
import decimal
import math
import numbers
from collections.abc import Callable, Iterable, Mapping

from opentelemetry import context

from agentic._eval.calling import Caller
from agentic._eval.guards import checking
from agentic._eval.results import SUCCEEDED, EvalError, Measures, Value
from agentic._replay.identity import identity
from agentic._replay.reused_tools import full_usage
from agentic._settings import configuration
from agentic._store.read import read
from agentic._tracing.current import attached
from agentic._wrapping.target import unpartial
from agentic.context import Context

Check = Callable[[Context], object]
"""Takes a run, and gives a bool or a number. It may be async."""


def by_name(checks: Iterable[Check] | Mapping[str, Check]) -> dict[str, Check]:
    """Return the checks by their names. Raise if one is no function, or if two have the same name."""
    if not isinstance(checks, Iterable) or isinstance(checks, str):
        raise TypeError("checks must be a list of functions, or a dict of them by name")
    pairs = checks.items() if isinstance(checks, Mapping) else [(_name_of(check), check) for check in checks]
    named: dict[str, Check] = {}
    for name, check in pairs:
        if not callable(check):
            raise TypeError(f"the check {name} is a {type(check).__name__}, and no function")
        if name in named or name == SUCCEEDED:
            raise EvalError(f"two checks have the name {name}. Give them as a dict, by names of your own")
        named[name] = check
    return named


def _name_of(check: Check) -> str:
    return str(getattr(unpartial(check), "__name__", type(check).__name__))


def describe(error: BaseException) -> str:
    """Return an error's type and its message, with secrets masked."""
    message = configuration.settings.new_snapshotter().error(error)[0]
    return f"{type(error).__name__}: {message[:1000]}"


class Checks:
    """Applies checks to saved runs. They run in the context `outside`, which is in no fork and under no guard."""

    def __init__(self, checks: dict[str, Check], caller: Caller, outside: context.Context) -> None:
        self._checks = checks
        self._caller = caller
        self._outside = outside

    def measure(self, file: str, forked_from: str | None = None) -> tuple[Measures, str]:
        """Return a run's measures, and why a check failed, if one did.

        Old and new runs are both read from their files, so a check sees the same kinds of value. A check need not cope
        with a run that has failed.
        """
        run = _with_full_usage(read(file, Context))
        if forked_from is not None:
            _fill_reused_tools(run, _with_full_usage(read(forked_from, Context)))
        has_succeeded = run.status == "success"
        tokens = None if run.usage.missing_tokens else run.usage.total_tokens
        measures = Measures({SUCCEEDED: has_succeeded}, run.usage.cost, tokens, run.error_type or "")
        problems = []
        with attached(self._outside), checking():
            for name, check in self._checks.items():
                measures.checks[name], problem = self._apply(check, run)
                if problem and has_succeeded:
                    problems.append(f"{name} {problem}")
        return measures, "; ".join(problems)

    def _apply(self, check: Check, run: Context) -> tuple[Value, str]:
        try:
            given = self._caller.call(check, run)
            value = _as_value(given)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            return None, f"raised {describe(error)}"
        if value is None:
            shown = repr(given) if given is None or isinstance(given, float) else f"a {type(given).__name__}"
            return None, f"gave {shown}, which is no bool and no finite number"
        return value, ""


def _as_value(given: object) -> Value:
    if type(given).__module__ == "numpy" and hasattr(given, "item"):
        given = given.item()
    if isinstance(given, bool):
        return given
    if isinstance(given, numbers.Real | decimal.Decimal) and math.isfinite(given):
        return float(given)
    return None


def _fill_reused_tools(run: Context, saved: Context) -> None:
    """Move into each reused tool the calls that were made inside it, so that a check finds them in both runs."""
    originals = {identity(node): node for node in saved.walk()}
    for tool in list(run.walk()):
        original = originals.pop(tool.record.reused, None)
        if original is None:
            continue
        tool.llm_calls = original.llm_calls
        tool.children = original.children
        for child in tool.children:
            child.parent = tool
            for node in child.walk():
                node.record.path = tool.path + node.path.removeprefix(original.path)


def _with_full_usage(run: Context) -> Context:
    """Count reused replies in the `usage` of a loaded run's calls, so that it compares with the old run's."""
    usages = [(node, full_usage(node)) for node in run.walk()]
    for node, usage in usages:
        node.record.usage = usage
    return run
