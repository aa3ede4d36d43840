"""Recognises the objects of a framework by the names of their classes, so that nothing has to be imported."""

from agentic._values.class_cache import cached_by_class


@cached_by_class
def _base_names(kind: type) -> frozenset[str]:
    return frozenset(f"{_package_of(base)}.{base.__name__}" for base in kind.__mro__)


def _package_of(kind: type) -> str:
    """Return the top package of a class. In a proxy's class, `__module__` may be a property and no text."""
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def is_a(value: object, name: str) -> bool:
    """Whether a value is of the class that "package.Class" names."""
    return name in _base_names(type(value))
