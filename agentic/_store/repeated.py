"""Follows the references of lines that are plain JSON values, for a reader that needs each long value only once.

`references` makes parts that a tree can keep. This is several times quicker, as nothing is encoded again.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from agentic._store.references import MAX_ITEMS
from agentic._store.schema import PlainRecord
from agentic._tree.stored import MAX_EXPANDED, LoadError, Path, Repeat
from agentic._tree.values import STORED_AS
from agentic_exporters.support.interruptions import raise_if_interruption

_MAX_HELD = 4 * MAX_ITEMS


def follow_references(records: Sequence[PlainRecord], shorten: Callable[[Any, Path], Any]) -> None:
    """Put each value that repeats another together, and leave in its record what `shorten` keeps of it.

    A source has a lower id than what refers to it, and so has a part inside another, so one pass by id will do.
    """
    parts = [(repeat, record) for record in records for repeat in record.repeats]
    uses = Counter(ref.source for repeat, _ in parts for ref in repeat.refs)
    sources: dict[int, list[Any]] = {}  # the items of the parts that are still needed
    held = 0
    for repeat, record in sorted(parts, key=lambda part: part[0].id):
        if not (repeat.refs or repeat.id in uses):
            continue
        try:
            if not _leads_to_value(repeat.path):
                raise KeyError(repeat.path[0])
            own = _get(record, repeat.path)
            items = _items(own, repeat, sources)
            if repeat.refs:
                _put(record, repeat.path, shorten(_whole(own, items), repeat.path))
        except (LookupError, TypeError, AttributeError):
            raise_if_interruption()
            raise LoadError(f"part {repeat.id} of `repeats` doesn't fit its line or its sources") from None
        if repeat.id in uses:
            held += len(items) - len(sources.get(repeat.id, ()))  # a journal may have a part on several lines
            sources[repeat.id] = items
        for ref in repeat.refs:
            uses[ref.source] -= 1
            if not uses[ref.source]:
                held -= len(sources.pop(ref.source, ()))
        if held > _MAX_HELD:
            raise LoadError(f"its references expand to more than {_MAX_HELD:,} items at once")


def _items(own: Any, repeat: Repeat, sources: dict[int, list[Any]]) -> list[Any]:
    """A text's lines, a list's items, or the whole object."""
    written = own.split("\n") if isinstance(own, str) else own if isinstance(own, list) else [own]
    items: list[Any] = []
    done = 0
    for ref in repeat.refs:
        if len(items) + ref.count > MAX_ITEMS:
            raise LoadError(f"part {repeat.id} of `repeats` expands to more than {MAX_ITEMS:,} items")
        items += written[done : ref.at]
        if ref.source in sources:
            items += sources[ref.source][ref.start : ref.start + ref.count]
        else:  # its line never reached the file
            items += [{} if isinstance(own, dict) else ""] * ref.count
        done = ref.at + 1
    return items + written[done:]


def _whole(own: Any, items: list[Any]) -> Any:
    if not isinstance(own, str):
        return items if isinstance(own, list) else items[0]
    if sum(map(len, items)) > MAX_EXPANDED:
        raise LoadError(f"a saved value's references expand to more than {MAX_EXPANDED >> 20} MiB")
    return "\n".join(items)


def _get(record: PlainRecord, path: Path) -> Any:
    value = getattr(record, str(path[0]))
    for key in path[1:]:
        value = value[key]
    return value


def _put(record: PlainRecord, path: Path, value: Any) -> None:
    if len(path) == 1:
        setattr(record, str(path[0]), value)
    else:
        _get(record, path[:-1])[path[-1]] = value


def _leads_to_value(path: Path) -> bool:
    return path[0] in STORED_AS or (path[0] == "llm_calls" and len(path) > 2)
