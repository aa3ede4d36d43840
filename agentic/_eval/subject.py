"""`Subject`: the function that is evaluated, and the arguments that a saved run gives it."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from inspect import Parameter
from typing import Any

from agentic._eval.results import EvalError
from agentic._eval.typed_values import hints_of, readings
from agentic._replay.errors import NotRestorable
from agentic._secrets import CUT, MARK
from agentic._settings import configuration
from agentic._store.legacy import format_of
from agentic._tree.node import Node
from agentic._values import encode
from agentic._values.content import MAX_ITEMS, ContentReader
from agentic._values.digests import SEALED, UNREADABLE, hashes, top_name
from agentic._values.libraries import top_package
from agentic._wrapping.target import signature_of, unpartial
from agentic._wrapping.wrappers import Function
from agentic_exporters.support.interruptions import raise_if_interruption

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_DESCRIPTION = re.compile(r'"<[\w.]+(?:[: ][^"<>]*)?>"')  # as a snapshot has in place of a client or a file
_DECORATE = "Put @agentic_function on it, so that new runs record its own arguments"
_SAVE_AGAIN = "This run was saved before the function was decorated. Save new runs, which record its own arguments"


class Subject:
    """The function that is evaluated. It may be decorated, or only call something that is traced."""

    def __init__(self, function: Callable[..., object]) -> None:
        if not callable(function):
            raise TypeError(f"call must be the function to evaluate, not a {type(function).__name__}")
        self.function = function
        inner = unpartial(function)
        traced = inspect.unwrap(getattr(inner, "__func__", inner), stop=lambda each: isinstance(each, Function))
        self.is_decorated = isinstance(traced, Function)
        self._advice = _SAVE_AGAIN if self.is_decorated else _DECORATE
        self.name = str(getattr(inner, "__name__", type(inner).__name__))
        if isinstance(traced, Function):
            self.name = traced._agentic_target.spec.name  # noqa: SLF001
        try:
            self._signature = signature_of(function)
        except (TypeError, ValueError) as error:
            raise_if_interruption()
            raise EvalError(f"the parameters of {self.name} can't be read: {error}") from None
        self._fixed = set(function.keywords) if isinstance(function, functools.partial) else set()
        self._hints = hints_of(inspect.unwrap(inner))
        parameters = self._signature.parameters.values()
        self._required = [each for each in parameters if each.default is each.empty and each.kind not in _VARIADIC]
        if self._required and self._required[0].name == "self":
            raise EvalError(f"{self.name} is a method, and no run records its object. Name the method of an object")

    def arguments(self, saved: Node) -> inspect.BoundArguments:
        """Return the arguments of a saved call, as they were. Raise `NotRestorable` if one is lost."""
        if not saved.record.captured:
            raise NotRestorable("it was saved with its values left out")
        if saved.record.params.has_gaps():
            raise NotRestorable("part of its arguments never reached the file")
        recorded: dict[str, Any] = saved.record.params.value()
        if saved.record.framework:
            values = self._from_input_of_agent(saved, recorded)
        else:
            values = {name: self._restored(saved, name, data) for name, data in recorded.items() if self._takes(name)}
        for parameter in self._required:
            if parameter.name not in values:
                raise NotRestorable(f"{self.name} needs the argument {parameter.name}, which the run doesn't have")
        bound = self._signature.bind_partial()
        bound.arguments.update(values)
        bound.apply_defaults()
        return bound

    def hidden_defaults(self, saved: Node) -> set[str]:
        """Return the parameters that have a plain default, and get another value from this run."""
        recorded = saved.record.params.value()
        defaults = {name: each.default for name, each in self._signature.parameters.items() if name in recorded}
        plain = {name: value for name, value in defaults.items() if type(value) in (str, int, float, bool)}
        return {name for name, value in plain.items() if value != recorded[name]} - self._fixed

    def _takes(self, name: str) -> bool:
        """Whether a recorded argument is passed on. Raise if the function has no place for it."""
        if name not in self._signature.parameters:
            raise NotRestorable(f"the run has the argument {name}, which {self.name} doesn't take")
        return name not in self._fixed

    def _restored(self, saved: Node, name: str, data: Any) -> Any:
        """Return one argument of a decorated call."""
        json = _whole(name, data)
        digests = {key: digest for key, digest in (saved.record.digests or {}).items() if top_name(key) == name}
        if not format_of(saved.record).has_input_digests:
            digests = {name: SEALED}  # which can't be compared
        if not digests:  # it was plain JSON
            return data
        parameter = self._signature.parameters[name]
        if _is_default(parameter, json):
            return parameter.default
        can_compare = not any(digest.startswith(SEALED) for digest in digests.values())
        if UNREADABLE not in digests.values() and (can_compare or not _DESCRIPTION.search(json)):
            for value in self._readings(saved, parameter, data):
                if _has_digests(saved, name, value, digests):
                    return value
        if name in self._hints:
            raise NotRestorable(f"the argument {name} can't be made again from its record and its annotation")
        raise NotRestorable(f"the argument {name} was no plain JSON, and {self.name} has no annotation for it")

    def _readings(self, saved: Node, parameter: Parameter, data: Any) -> Iterator[Any]:
        """Yield the values that a recorded argument may have been, the likeliest first."""
        hint: Any = self._hints.get(parameter.name, Any)
        if parameter.kind is Parameter.VAR_POSITIONAL:
            hint = tuple[hint, ...]
        elif parameter.kind is Parameter.VAR_KEYWORD:
            hint = dict[str, hint]
        for each in (hint, Any, tuple, set):
            yield from readings(data, each, saved)

    def _from_input_of_agent(self, saved: Node, recorded: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of a plain function, where the run has only what that gave to a framework's agent."""
        for name, data in recorded.items():
            _whole(name, data)
        parameters = [each for each in self._signature.parameters.values() if each.kind not in _VARIADIC]
        wanted = self._required or parameters[:1]
        if all(each.name in recorded for each in wanted):
            named = {each.name: recorded[each.name] for each in parameters if each.name in recorded}
        elif len(wanted) == 1:
            named = {wanted[0].name: _sole_input(recorded, self._hints.get(wanted[0].name, str) is str)}
        else:
            names = ", ".join(each.name for each in wanted)
            raise NotRestorable(
                f"{self.name} takes {names}, and the run has only the input of its agent. {self._advice}"
            )
        values = {}
        for name in named.keys() - self._fixed:
            found = list(readings(named[name], self._hints.get(name, Any), saved))
            if not found:
                raise NotRestorable(
                    f"the input of the agent {saved.name} doesn't fit the argument {name}. {self._advice}"
                )
            values[name] = found[0]
        return values

    def input_difference(self, saved: Node, call: Node) -> str:
        """Return a message if the saved run is an agent's, and a new call is in one that was given another input."""
        if not saved.record.framework:
            return ""
        agents = [each for each in (call, *call.ancestors()) if each.record.framework and each.name == saved.name]
        if not agents or agents[-1].record.params.value() == saved.record.params.value():
            return ""
        return (
            f"{self.name} doesn't give its argument to the agent {saved.name} as it is, "
            f"so the run doesn't show what the argument was. {self._advice}"
        )


def _whole(name: str, data: Any) -> str:
    """Return a recorded argument as JSON. Raise if a part of it is masked or cut."""
    json = encode(data)
    if MARK in json:
        raise NotRestorable(f"the argument {name} has a secret masked in it")
    if CUT in json:
        raise NotRestorable(f"the argument {name} was cut (see max_value_bytes, max_value_items and max_value_depth)")
    return json


def _is_default(parameter: Parameter, json: str) -> bool:
    """Whether an argument was only described, as a client is, and the parameter's default has the same description."""
    if parameter.default is parameter.empty or isinstance(parameter.default, str) or not _DESCRIPTION.fullmatch(json):
        return False
    return configuration.settings.new_snapshotter().value(parameter.default) == json


def _has_digests(saved: Node, name: str, value: object, digests: dict[str, str]) -> bool:
    """Whether a value is the recorded argument, with the same types. Sealed digests are passed over."""
    application = top_package(saved.record.code[0]) if saved.record.code else ""
    made = hashes({name: value}, ContentReader(configuration.settings.limits.reader, application, MAX_ITEMS))
    return all(digest.startswith(SEALED) or made.get(key) == digest for key, digest in digests.items())


def _sole_input(recorded: dict[str, Any], is_text_wanted: bool) -> Any:
    """Return an agent's input as one value. For a function that takes a text, that is the text of a lone message."""
    given = recorded.get("input", recorded)
    text = given
    while is_text_wanted and isinstance(text, list | dict) and text:
        if isinstance(text, list):
            inner = text
        else:
            inner = [text[key] for key in ("messages", "content", "parts", "text") if key in text]
            if len(text) == 1:
                inner = list(text.values())
        if len(inner) != 1:
            break
        text = inner[0]
        if isinstance(text, list) and len(text) == 2 and text[0] in ("user", "human"):
            text = text[1]
    return text if isinstance(text, str) else given
