"""A response format as OpenAI takes it."""

from typing import Any

from agentic.providers.content import schema_of


def chat_format(response_format: Any) -> Any:
    if isinstance(response_format, dict) and (
        "json_schema" in response_format or response_format.get("type") in ("json_object", "text")
    ):
        return response_format
    schema = schema_of(response_format)
    if is_strict := _is_strict(schema):
        schema = _with_bare_references(schema, schema)
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema, "strict": is_strict}}


def responses_format(response_format: Any) -> Any:
    """The Responses API has the same fields, one level up."""
    if isinstance(response_format, dict) and {"type", "name", "schema"} <= response_format.keys():
        return response_format
    chat = chat_format(response_format)
    return {"type": "json_schema", **chat["json_schema"]} if "json_schema" in chat else chat


def _is_strict(schema: Any) -> bool:
    """Strict mode guarantees the shape, but takes only objects that are closed and require every property."""
    pending = [schema]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            is_closed = part.get("additionalProperties") is False
            if part.get("type") == "object" and not (
                is_closed and set(part.get("required", ())) == set(part.get("properties", ()))
            ):
                return False
            pending += part.values()
        elif isinstance(part, list):
            pending += part
    return True


def _with_bare_references(part: Any, schema: dict[str, Any], expanding: tuple[str, ...] = ()) -> Any:
    """Strict mode takes nothing beside a `$ref`, where pydantic puts a field's description. So the definition
    takes the reference's place; or, if it holds itself, the reference goes one level down.
    """
    if isinstance(part, list):
        return [_with_bare_references(each, schema, expanding) for each in part]
    if not isinstance(part, dict):
        return part
    copy = {name: _with_bare_references(each, schema, expanding) for name, each in part.items()}
    if len(copy) == 1 or not isinstance(copy.get("$ref"), str):
        return copy
    reference = copy.pop("$ref")
    definition: Any = schema
    for name in reference.split("/")[1:]:
        definition = definition.get(name) if isinstance(definition, dict) else None
    if reference in expanding or definition is schema or not isinstance(definition, dict):
        return {"anyOf": [{"$ref": reference}], **copy}
    return {**_with_bare_references(definition, schema, (*expanding, reference)), **copy}
