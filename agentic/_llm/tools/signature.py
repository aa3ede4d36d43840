"""Between a function and a model's JSON: its schema, its arguments and its result."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser

from agentic._snapshot import encode
from agentic._wrapping.target import unpartial

try:
    import pydantic
    from pydantic.fields import FieldInfo
    from pydantic.json_schema import GenerateJsonSchema
    from pydantic_core import to_jsonable_python
except ImportError as error:
    raise ImportError("tools= and history= need: pip install 'pydantic>=2.7'") from error

_P = inspect.Parameter


class ArgumentError(Exception):
    """The model's arguments don't fit the tool."""

    __module__ = "builtins"  # so that it is recorded by its bare name


class _PlainSchema(GenerateJsonSchema):
    """Titles only repeat the names, and a default that JSON can't hold is no news to the model."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """The parameters of one tool that a model may set: all but those that a `functools.partial` has bound."""

    def __init__(self, fn: Callable[..., Any], name: str, doc: str) -> None:
        documented = docstring_parser.parse(doc)
        self.description = (documented.description or "").strip()
        notes = {each.arg_name: each.description for each in documented.params}
        bound = fn.keywords if isinstance(fn, functools.partial) else {}
        parameters = inspect.signature(fn).parameters.values()
        self._bound = set(bound)
        # By the name of its field, since a parameter may well be called `schema` or `_id`.
        self._parameters = {
            f"field_{number}": each
            for number, each in enumerate(parameters)
            if each.kind not in (_P.VAR_POSITIONAL, _P.VAR_KEYWORD) and each.name not in bound
        }
        fields: dict[str, Any] = {key: _field(each, notes.get(each.name)) for key, each in self._parameters.items()}
        takes_any = any(each.kind is _P.VAR_KEYWORD for each in parameters)
        try:
            self._model = pydantic.create_model(
                name,
                __config__=pydantic.ConfigDict(extra="allow" if takes_any else "forbid"),
                __module__=inspect.unwrap(unpartial(fn)).__module__,  # where annotations that are strings are looked up
                **fields,
            )
            self.schema = self._model.model_json_schema(schema_generator=_PlainSchema)
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation) as error:
            raise TypeError(
                f"the tool {name} has a parameter that a model can't give as JSON. Bind it with functools.partial, "
                f"or annotate it with another type. Pydantic says: {error.message.splitlines()[0]}"
            ) from None
        del self.schema["title"]

    def bind(self, arguments: Any) -> tuple[list[Any], dict[str, Any]]:
        """The model's arguments as the function takes them. Raises `ArgumentError`, which quotes none of them."""
        try:
            checked = self._model.model_validate_json(arguments if isinstance(arguments, str) else encode(arguments))
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, each['loc'])) or 'arguments'}: {each['msg']}" for each in error.errors())
            raise ArgumentError("; ".join(problems)) from None
        positional, named = [], dict(checked.model_extra or {})
        for name in self._bound & named.keys():
            raise ArgumentError(f"{name}: this argument can't be set")
        for key, parameter in self._parameters.items():
            if parameter.kind is _P.POSITIONAL_ONLY:
                positional.append(getattr(checked, key))
            elif key in checked.model_fields_set or isinstance(parameter.default, FieldInfo):
                named[parameter.name] = getattr(checked, key)
        return positional, named


def as_json(result: Any) -> Any:
    """A copy that a history can hold. What JSON has no form for is given as its `str`."""
    try:
        return to_jsonable_python(result, fallback=str, inf_nan_mode="strings")
    except ValueError:  # it holds itself, or bytes that aren't text
        return str(result)


def _field(parameter: inspect.Parameter, note: str | None) -> tuple[Any, Any]:
    described: dict[str, Any] = {"description": note} if note else {}
    annotation = Any if parameter.annotation is _P.empty else parameter.annotation
    default = ... if parameter.default is _P.empty else parameter.default
    return Annotated[annotation, pydantic.Field(alias=parameter.name, **described)], default
