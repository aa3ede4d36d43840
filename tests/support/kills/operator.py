"""The person who deals with a stop. They know only its message and the ledger."""

import json
import re
from dataclasses import dataclass, field

from support.kills import ledger

_UNFINISHED = re.compile(r"(\S+) is in doubt: it had started and not ended\. The call was pay (\{.*\})\. Find out")
_ON_ANOTHER_OBJECT = re.compile(r"(\S+) is in doubt: it may be a changed .*'self.owner'.* The call is pay (\{.*?\})")
_UNDECORATED = "the model asked for this tool and no decorated function stands for it"
_LISTED = re.compile(r"(\S+): pay (\{.*?\})[;.]")


@dataclass
class Operator:
    """What they have decided stays in force for all later attempts, as it would in a supervisor's settings."""

    results: dict = field(default_factory=dict)
    rerun: list = field(default_factory=list)
    has_decorated: bool = False

    def deal_with(self, message):
        """A kill is a reason for only three stops. Any other fails the test."""
        is_undecorated = _UNDECORATED in message
        if is_undecorated:
            calls = _LISTED.findall(message)
        else:
            calls = _UNFINISHED.findall(message) or _ON_ANOTHER_OBJECT.findall(message)
        assert calls, f"a needless stop: {message}"
        for path, arguments in calls:
            assert path not in [*self.results, *self.rerun], f"{path} has been dealt with, yet: {message}"
            receipt = _look_up(_account_in(message), json.loads(arguments)["invoice"])
            if receipt is None:
                self.rerun.append(path)
            else:
                self.results[path] = receipt
                self.has_decorated |= is_undecorated


def _account_in(message):
    """A method's stop must tell whose call it was. Every other tool pays from the shop's account."""
    found = re.search(r"alice|bob|carol", message)
    return found[0] if found else "shop"


def _look_up(account, invoice):
    """The receipt of a payment, if it was made."""
    return next((each for each in ledger.payments() if (each.account, each.invoice) == (account, invoice)), None)
