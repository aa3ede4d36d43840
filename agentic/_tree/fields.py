"""How a field of a record says whether it holds a user's text. Masking, withholding and searching follow from that.

A field gives its policy in `Annotated`, as in `error: Annotated[str, user_text()]`.
A field with no policy gets the safest one, which is `user_text()`.
"""

from typing import Annotated, Literal, TypeVar, get_type_hints

import msgspec
from msgspec.structs import replace

T = TypeVar("T")


class Policy(msgspec.Struct, frozen=True):
    """What the outputs do with one field."""

    masking: Literal["never", "when_set", "when_shown"]
    """When the rules for secrets are applied. After "when_set", a view masks only the secrets learnt since."""
    is_withheld: bool
    """Whether an output that gets no values, as `capture` decides, gets the field's default instead."""
    searched_as: str | None
    """The label under which `agentic grep` reports a match. None if the field isn't searched."""


def user_text(searched_as: str | None = "", is_masked_when_set: bool = False, is_withheld: bool = True) -> Policy:
    """The policy of a field that may hold the application's data.

    Args:
        searched_as: the label for `agentic grep`. It is the field's name by default.
        is_masked_when_set: the value always comes from a `Snapshotter`, so a view needn't apply the rules again.
        is_withheld: False for text that outputs keep even when they get no values.
    """
    return Policy("when_set" if is_masked_when_set else "when_shown", is_withheld, searched_as)


def fact(searched_as: str | None = None, is_withheld: bool = False) -> Policy:
    """The policy of a field that needs no masking: a time, an id, a count, or a name from `Snapshotter.label`."""
    return Policy("never", is_withheld, searched_as)


Fact = Annotated[T, fact()]
"""Short for a field whose policy is `fact()`."""


def policies_of(record_class: type) -> dict[str, Policy]:
    """The policy of each field of a class, by name, in the order of declaration."""
    policies = {}
    for name, hint in get_type_hints(record_class, include_extras=True).items():
        declared = [each for each in getattr(hint, "__metadata__", ()) if isinstance(each, Policy)]
        policy = declared[0] if declared else user_text()
        policies[name] = replace(policy, searched_as=name) if policy.searched_as == "" else policy
    return policies
