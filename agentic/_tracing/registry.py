"""The decorated functions of this process. A rerun asks here whether a model's tool would be traced."""

import weakref
from collections.abc import Collection, Iterator

from agentic._tracing.spec import CallSpec

_by_name: dict[str, list[weakref.ref[CallSpec]]] = {}


def register(spec: CallSpec) -> None:
    """Note a function for as long as it exists."""
    name = spec.name

    def forget(reference: weakref.ref[CallSpec]) -> None:
        references.remove(reference)

    references = _by_name.setdefault(name, [])
    references.append(weakref.ref(spec, forget))


def named(name: str) -> Iterator[CallSpec]:
    for reference in list(_by_name.get(name, ())):
        if (spec := reference()) is not None:
            yield spec


def is_decorated(name: str, argument_names: Collection[str] = ()) -> bool:
    """Whether a decorated function has this name and takes these arguments."""
    return any(spec.takes(argument_names) for spec in named(name))
