"""Between a function and a model's JSON: its description, its arguments and its result."""

import functools
import inspect
import weakref
from collections.abc import Callable, Container
from typing import Annotated, Any

import docstring_parser

from agentic._snapshot import MARK, encode
from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import raise_if_interruption

try:
    import pydantic
    from pydantic.fields import FieldInfo
    from pydantic.json_schema import GenerateJsonSchema
    from pydantic_core import to_jsonable_python
except ImportError as error:
    raise ImportError("tools= and history= need: pip install 'pydantic>=2.7'") from error

_P = inspect.Parameter
# A signature takes milliseconds to make, so each function keeps its latest, with what that was made from.
_latest: "weakref.WeakKeyDictionary[Any, tuple[Any, Signature]]" = weakref.WeakKeyDictionary()


class ArgumentError(Exception):
    """The model's arguments don't fit the tool."""

    __module__ = "builtins"  # so that it is recorded by its bare name


class _PlainSchema(GenerateJsonSchema):
    """Titles only repeat the names, and a default that JSON can't hold is no news to the model."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """The parameters of one tool that a model may set. `bound` names those that it may not. It never changes."""

    def __init__(self, name: str, doc: str, module: str, parameters: list[inspect.Parameter], bound: set[str]) -> None:
        self._name, self._module, self._bound = name, module, bound
        self.description, self._notes = _documented(doc)
        self._takes_any = any(each.kind is _P.VAR_KEYWORD for each in parameters)
        # By the name of its field, since a parameter may well be called `schema` or `_id`.
        self._parameters = {
            f"field_{number}": each
            for number, each in enumerate(parameters)
            if each.kind not in (_P.VAR_POSITIONAL, _P.VAR_KEYWORD)
        }
        try:
            self._model = self._new_model()
            self.schema = self._model.model_json_schema(schema_generator=_PlainSchema)
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(
                f"the tool {name} has a parameter that a model can't give as JSON. Bind it with functools.partial, "
                f"or annotate it with another type. Pydantic says: {error.message.splitlines()[0]}"
            ) from None
        del self.schema["title"]

    @classmethod
    def of(cls, fn: Callable[..., Any], name: str, doc: str) -> "Signature":
        """Of a function, without the parameters that a `functools.partial` has bound."""
        if type(fn) is functools.partial:  # `update_wrapper` would have `inspect` overlook what it has bound
            fn = functools.partial(fn.func, *fn.args, **fn.keywords)
        inner, bound = _innermost(fn)
        parameters = [each for each in signature_of(fn).parameters.values() if each.name not in bound]
        if not inspect.isfunction(inner):
            return cls(name, doc, inner.__module__, parameters, bound)
        # By identity, as a default may be anything. The signature keeps what these ids stand for alive.
        key = (name, doc, bound, [(each.name, each.kind, id(each.annotation), id(each.default)) for each in parameters])
        latest = _latest.get(inner)
        if latest is None or latest[0] != key:
            latest = _latest[inner] = (key, cls(name, doc, inner.__module__, parameters, bound))
        return latest[1]

    def bind(self, arguments: Any, is_replayed: bool = False) -> tuple[list[Any], dict[str, Any]]:
        """The model's arguments as the function takes them. Raises `ArgumentError`, which quotes none of them.

        A replayed reply has a mask in the place of each secret, whatever its type. Such an argument isn't checked.
        """
        model = self._model
        if is_replayed and isinstance(arguments, dict) and MARK in encode(arguments):
            model = self._new_model(unchecked={name for name, value in arguments.items() if MARK in encode(value)})
        try:
            checked = model.model_validate_json(arguments if isinstance(arguments, str) else encode(arguments))
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
            raise ArgumentError("; ".join(problems)) from None
        positional, named = [], dict(checked.model_extra or {})
        if taken := sorted(self._bound & named.keys()):
            raise ArgumentError(f"{taken[0]}: this argument can't be set")
        for key, parameter in self._parameters.items():
            if parameter.kind is _P.POSITIONAL_ONLY:
                positional.append(getattr(checked, key))
            elif key in checked.model_fields_set or isinstance(parameter.default, FieldInfo):
                named[parameter.name] = getattr(checked, key)
        return positional, named

    def _new_model(self, unchecked: Container[str] = ()) -> type[pydantic.BaseModel]:
        fields: dict[str, Any] = {}
        for key, parameter in self._parameters.items():
            if parameter.name in unchecked:
                parameter = parameter.replace(annotation=_P.empty, default=_P.empty)
            fields[key] = _field(parameter, self._notes.get(parameter.name))
        return pydantic.create_model(
            self._name,
            __config__=pydantic.ConfigDict(extra="allow" if self._takes_any else "forbid"),
            __module__=self._module,  # where annotations that are strings are looked up
            **fields,
        )


def as_json(result: Any) -> Any:
    """A copy that a history can hold. It never raises: the tool has had its effect, and mustn't seem to have failed."""
    for convert in (functools.partial(to_jsonable_python, fallback=_plain, inf_nan_mode="strings"), str):
        try:
            return convert(result)
        except Exception:  # it holds itself or bytes that aren't text, or its own code fails
            raise_if_interruption()
            continue
    return f"<{type(result).__name__}>"


def _plain(value: Any) -> Any:
    """Of what JSON has no form for. An array's `str` leaves out its middle."""
    return value.tolist() if hasattr(type(value), "tolist") else str(value)


def _innermost(fn: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """The function below all decorators and partials, and the names that the partials bind."""
    bound: set[str] = set()
    while True:
        fn = inspect.unwrap(fn, stop=lambda each: isinstance(each, functools.partial))
        if not isinstance(fn, functools.partial):
            return getattr(fn, "__func__", fn), bound
        bound |= fn.keywords.keys()
        fn = fn.func


def _documented(doc: str) -> tuple[str, dict[str, str | None]]:
    """What a docstring says of the function, and of each parameter."""
    try:
        parsed = docstring_parser.parse(doc)
    except (docstring_parser.ParseError, IndexError):  # it raises the second for some malformed sections
        raise_if_interruption()
        return doc, {}
    return (parsed.description or "").strip(), {each.arg_name: each.description for each in parsed.params}


def _field(parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    described: dict[str, Any] = {"description": note} if note else {}
    annotation = Any if parameter.annotation is _P.empty else parameter.annotation
    default = ... if parameter.default is _P.empty else parameter.default
    return Annotated[annotation, pydantic.Field(alias=parameter.name, **described)], default
