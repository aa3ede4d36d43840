"""The support agent's two tools."""

from agentic import agentic_function
from support.support_server import ORDER

RUN = []
"""The names of the tools whose bodies have run."""


@agentic_function(kind="tool")
def look_up_order(order_id: str) -> dict:
    """Find an order's items and their prices."""
    RUN.append("look_up_order")
    return ORDER


@agentic_function(kind="tool")
def refund(order_id: str, item: str) -> str:
    """Pay back one item of an order."""
    RUN.append("refund")
    return f"Refunded ${ORDER['items'][item]} for the {item}."


TOOLS = {"look_up_order": look_up_order, "refund": refund}


def declarations(schema_key):
    """Each tool's name and description, with its JSON Schema under `schema_key`."""
    for name, tool in TOOLS.items():
        properties = {parameter: {"type": "string"} for parameter in tool.__annotations__ if parameter != "return"}
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        yield {"name": name, "description": tool.__doc__, schema_key: {**schema, "additionalProperties": False}}
