"""The shop that the agents on a provider's SDK work for: their instructions, two tools and a customer's question."""

from agentic import agentic_function

INSTRUCTIONS = "You are a shop's support agent. Look an order up before you refund it."
QUESTION = "Everything in order A-1042 arrived broken. Please refund it."
# The key is made up. The model sees it, and the saved run has it masked.
ORDERS = {
    "A-1042": {
        "id": "A-1042",
        "items": {"kettle": 49, "mug": 12},
        "note": "Paid with sk_test_Qm7vX2pL9wRt4ZbN8cHy3KdF by card.",
    }
}


@agentic_function(kind="tool")
def look_up_order(order_id: str) -> dict:
    """Find an order's items and their prices."""
    return ORDERS[order_id]


@agentic_function(kind="tool")
def refund(order_id: str, item: str) -> str:
    """Pay back one item of an order."""
    return f"Refunded ${ORDERS[order_id]['items'][item]} for the {item}."
