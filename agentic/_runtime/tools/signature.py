"""Translates between a tool's function and a model's JSON: the schema, the arguments and the result."""

import functools
import inspect
from collections.abc import Callable, Container, Iterator
from inspect import Parameter
from typing import Annotated, Any

import docstring_parser

from agentic._secrets import MARK
from agentic._values import Snapshotter, decode, encode
from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.weak import WeakKeyDictionary

try:
    import pydantic
    from pydantic.fields import FieldInfo
    from pydantic.json_schema import GenerateJsonSchema
    from pydantic_core import to_jsonable_python
except ImportError as error:
    raise ImportError("tools= and history= need: pip install 'pydantic>=2.7'") from error

Schema = dict[str, Any]
# A signature takes milliseconds to make, so each function keeps its latest, beside a key of what it was made from.
_latest: "WeakKeyDictionary[Callable[..., object], tuple[object, Signature]]" = WeakKeyDictionary()


class ArgumentError(Exception):
    """The model's arguments don't fit the tool."""

    __module__ = "builtins"  # so that it is recorded by its bare name


class _PlainSchema(GenerateJsonSchema):
    """Makes schemas without titles, which only repeat the names, and skips defaults that JSON can't hold."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


class Signature:
    """The parameters of one tool that a model may set. It is immutable. `bound` names those that a partial has set."""

    def __init__(self, name: str, doc: str, module: str, parameters: list[Parameter], bound: set[str]) -> None:
        self._name = name
        self._module = module
        self._bound = bound
        self.description, self._descriptions = _parse_docstring(doc)
        self._takes_any_keyword = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters)
        # By the name of each one's pydantic field, since a parameter may well be called `schema` or `_id`.
        self._parameters = {
            f"field_{number}": parameter
            for number, parameter in enumerate(parameters)
            if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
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
        """Return a function's signature, without the parameters that a `functools.partial` has bound."""
        if type(fn) is functools.partial:  # `update_wrapper` would have `inspect` overlook what it has bound
            fn = functools.partial(fn.func, *fn.args, **fn.keywords)
        inner, bound = _innermost(fn)
        parameters = [parameter for parameter in signature_of(fn).parameters.values() if parameter.name not in bound]
        if not inspect.isfunction(inner):
            return cls(name, doc, inner.__module__, parameters, bound)
        # By identity, as a default may be anything. The signature keeps what these ids stand for alive.
        identities = [(param.name, param.kind, id(param.annotation), id(param.default)) for param in parameters]
        key = (name, doc, bound, identities)
        latest = _latest.get(inner)
        if latest is None or latest[0] != key:
            latest = (key, cls(name, doc, inner.__module__, parameters, bound))
            _latest[inner] = latest
        return latest[1]

    def bind(self, arguments: object, is_replayed: bool = False) -> tuple[list[object], dict[str, object]]:
        """Validate the model's arguments, and return the positional and the named ones for the function.

        Raises `ArgumentError`, which quotes none of them.
        A replayed reply has a mask in the place of each secret, whatever its type. Such an argument isn't checked.
        """
        model = self._model
        if is_replayed and isinstance(arguments, dict) and MARK in encode(arguments):
            model = self._new_model(unchecked={name for name, value in arguments.items() if MARK in encode(value)})
        try:
            checked = model.model_validate_json(arguments if isinstance(arguments, str) else encode(arguments))
        except pydantic.ValidationError as error:
            problems = []
            for problem in error.errors():
                place = ".".join(map(str, problem["loc"])) or "arguments"
                problems.append(f"{place}: {problem['msg']}")
            raise ArgumentError("; ".join(problems)) from None
        positional = []
        named = dict(checked.model_extra or {})
        forbidden = sorted(self._bound & named.keys())
        if forbidden:
            raise ArgumentError(f"{forbidden[0]}: this argument can't be set")
        for key, parameter in self._parameters.items():
            if parameter.kind is Parameter.POSITIONAL_ONLY:
                positional.append(getattr(checked, key))
            elif key in checked.model_fields_set or isinstance(parameter.default, FieldInfo):
                named[parameter.name] = getattr(checked, key)
        return positional, named

    def _new_model(self, unchecked: Container[str] = ()) -> type[pydantic.BaseModel]:
        """Make the pydantic model of the arguments. The parameters in `unchecked` take any value."""
        fields: dict[str, Any] = {}
        for key, parameter in self._parameters.items():
            if parameter.name in unchecked:
                parameter = parameter.replace(annotation=Parameter.empty, default=Parameter.empty)
            fields[key] = _field(parameter, self._descriptions.get(parameter.name))
        return pydantic.create_model(
            self._name,
            __config__=pydantic.ConfigDict(extra="allow" if self._takes_any_keyword else "forbid"),
            __module__=self._module,  # where annotations that are strings are looked up
            **fields,
        )


def offered_schema(schema: Schema, snapshotter: Snapshotter) -> Schema:
    """Return a copy of a schema that providers accept, without the defaults that are secrets."""
    copy: Schema = decode(encode(schema))
    for name, subschema in _subschemas(copy):
        if subschema.get("type") == "array":
            subschema.setdefault("items", {})  # OpenAI refuses an array without, such as pydantic makes of a tuple
        if "default" in subschema and MARK in snapshotter.value({name: subschema["default"]}):
            del subschema["default"]
    return copy


def secret_names(schema: Schema) -> list[str]:
    """Return the names of the properties that are declared as secrets, as by pydantic's `SecretStr`."""
    return sorted({name for name, subschema in _subschemas(schema) if subschema.get("format") == "password"})


def _subschemas(schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Yield the schema and all the schemas in it, each with the name of the nearest property that it is in."""
    pending: list[tuple[str, object]] = [("", schema)]
    while pending:
        name, subschema = pending.pop()
        if not isinstance(subschema, dict):
            continue
        yield name, subschema
        pending += subschema.get("properties", {}).items()
        pending += (("", definition) for definition in subschema.get("$defs", {}).values())
        pending += ((name, subschema.get(key)) for key in ("items", "additionalProperties"))
        for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
            pending += ((name, member) for member in subschema.get(key, ()))


def as_json(result: object) -> object:
    """Return a copy of a tool's result that a history can hold.

    This never raises: the tool has had its effect, and mustn't seem to have failed.
    """
    for convert in (functools.partial(to_jsonable_python, fallback=_plain, inf_nan_mode="strings"), str):
        try:
            return convert(result)
        except Exception:  # the result holds itself or bytes that aren't text, or its own code fails
            raise_if_interruption()
    return f"<{type(result).__name__}>"


def _plain(value: Any) -> object:
    """Convert a value that JSON has no form for. An array becomes a list, as its `str` leaves out the middle."""
    return value.tolist() if hasattr(type(value), "tolist") else str(value)


def _innermost(fn: Callable[..., Any]) -> tuple[Callable[..., Any], set[str]]:
    """Return the function below all decorators and partials, and the names that the partials bind."""
    bound: set[str] = set()
    while True:
        fn = inspect.unwrap(fn, stop=lambda wrapper: isinstance(wrapper, functools.partial))
        if not isinstance(fn, functools.partial):
            return getattr(fn, "__func__", fn), bound
        bound |= fn.keywords.keys()
        fn = fn.func


def _parse_docstring(doc: str) -> tuple[str, dict[str, str | None]]:
    """Return the function's description, and each parameter's by its name."""
    try:
        parsed = docstring_parser.parse(doc)
    except (docstring_parser.ParseError, IndexError):  # it raises the second for some malformed sections
        raise_if_interruption()
        return doc, {}
    descriptions = {parameter.arg_name: parameter.description for parameter in parsed.params}
    return (parsed.description or "").strip(), descriptions


def _field(parameter: Parameter, description: str | None) -> tuple[object, object]:
    """Return a parameter's annotation and default, as `pydantic.create_model` takes them."""
    described: dict[str, Any] = {"description": description} if description else {}
    annotation = Any if parameter.annotation is Parameter.empty else parameter.annotation
    default = ... if parameter.default is Parameter.empty else parameter.default
    return Annotated[annotation, pydantic.Field(alias=parameter.name, **described)], default
