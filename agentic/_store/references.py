"""Puts the parts that a line lists back into its snapshots. A file is data from outside, so each is checked."""

from collections import defaultdict
from collections.abc import Container

from agentic._store.schema import Record
from agentic._tree.llm_call import set_snapshots, snapshots
from agentic._tree.values import STORED_AS
from agentic._values import encode
from agentic._values.parts import LoadError, Repeat, SharedPart, Stored, join, members, split

MAX_ITEMS = 1 << 24
_MAX_PATH = 40


class Parts:
    """The parts of one file, by id. A line may refer to one on a later line."""

    def __init__(self) -> None:
        self._by_id: dict[int, SharedPart] = {}
        self._recent: dict[int, list[str]] = {}

    def restore(self, record: Record) -> dict[str, Stored]:
        """Give the line's model calls their parts, and return those of its values that have some, by field."""
        if any(not 0 < len(repeat.path) <= _MAX_PATH for repeat in record.repeats):
            raise LoadError(f"a path in `repeats` is empty, or longer than {_MAX_PATH}")
        values = {}
        for field, repeats in _by_step(record.repeats, 0, [*STORED_AS, "llm_calls"]).items():
            if field != "llm_calls":
                values[str(field)] = self._restore(encode(getattr(record, str(field))), repeats, 1)
                continue
            for number, of_call in _by_step(repeats, 1, range(len(record.llm_calls))).items():
                content = dict(snapshots(call := record.llm_calls[int(number)]))
                for name, of_field in _by_step(of_call, 2, content).items():
                    content[str(name)] = self._restore(str(content[str(name)]), of_field, 3)
                set_snapshots(call, content)
        return values

    def check(self) -> None:
        """Once all lines are read: that each reference is to items that exist."""
        for part in self._by_id.values():
            for ref in part.refs:
                source = self._by_id.get(ref.source)
                if source is not None and (source.kind != part.kind or ref.start + ref.count > source.length):
                    raise LoadError(f"part {part.id} of `repeats` refers to items that part {source.id} doesn't have")

    def _restore(self, json: str, repeats: list[Repeat], depth: int) -> Stored:
        here = [repeat for repeat in repeats if len(repeat.path) == depth]
        below = [repeat for repeat in repeats if len(repeat.path) > depth]
        if not here and json[0] == "{":
            inside: dict[str, Stored] = {**(found := members(json))}
            for key, inner in _by_step(below, depth, found).items():
                inside[str(key)] = self._restore(found[str(key)], inner, depth + 1)
            return inside
        if len(here) != 1 or json[0] not in '"[{':
            raise _astray(repeats[0])
        items, repeat = split(json), here[0]
        nested: dict[int, Stored] = {}
        for at, inner in _by_step(below, depth, range(len(items) if json[0] == "[" else 0)).items():
            nested[int(at)], items[int(at)] = self._restore(items[int(at)], inner, depth + 1), "null"
        places = [ref.at for ref in repeat.refs]
        if places != sorted(set(places)) or any(ref.at >= len(items) or ref.source >= repeat.id for ref in repeat.refs):
            raise LoadError(f"part {repeat.id} of `repeats` has references out of order")
        length = len(items) + sum(ref.count - 1 for ref in repeat.refs)
        if length > MAX_ITEMS:
            raise LoadError(f"part {repeat.id} of `repeats` expands to more than {MAX_ITEMS:,} items")
        own = join("[", items) if nested else json
        part = SharedPart(repeat.id, json[0], own, nested, length, repeat.refs, self._by_id, self._recent)
        self._by_id[part.id] = part
        return part


def _by_step(repeats: list[Repeat], depth: int, steps: Container[object]) -> dict[str | int, list[Repeat]]:
    """The repeats by the next step of their paths, which must be one of `steps`."""
    groups = defaultdict(list)
    for repeat in repeats:
        if len(repeat.path) <= depth or repeat.path[depth] not in steps:
            raise _astray(repeat)
        groups[repeat.path[depth]].append(repeat)
    return groups


def _astray(repeat: Repeat) -> LoadError:
    return LoadError(f"the path of part {repeat.id} in `repeats` leads to no list, text or object of its own")
