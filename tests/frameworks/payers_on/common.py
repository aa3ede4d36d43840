"""What the agents that pay invoices have in common, on whichever framework."""

from pydantic import BaseModel

from support.kills.ledger import Receipt, make_payment

TASK = "Pay the invoices."


class Summary(BaseModel):
    """What was paid."""

    text: str


def new_tool():
    """A function that no framework has been given yet, as in a program that has just been started."""

    def pay(invoice: int) -> Receipt:
        """Pay an invoice."""
        return make_payment(invoice)

    return pay
