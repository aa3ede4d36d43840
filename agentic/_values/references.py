"""Restores the references in a saved file's snapshots from each line's `repeats`, and checks that they are valid."""

from collections import defaultdict
from collections.abc import Container, Mapping

from agentic._values.parts import LoadError, Repeat, SharedPart, Stored, join, members, split
from agentic._values.snapshot import Snapshot

Place = tuple[str | int, ...]
"""The path from the top of a line to one of its snapshots."""

MAX_ITEMS = 1 << 24
_MAX_PATH = 40


class References:
    """The shared parts of one file that is being read, by id. A line may refer to a part on a later line."""

    def __init__(self) -> None:
        self._by_id: dict[int, SharedPart] = {}
        self._recent: dict[int, list[str]] = {}

    def restore(self, snapshots: Mapping[Place, Snapshot], repeats: list[Repeat]) -> dict[Place, Snapshot]:
        """Return new snapshots, with their references restored, for the places that one line's `repeats` lead into."""
        if any(not 0 < len(repeat.path) <= _MAX_PATH for repeat in repeats):
            raise LoadError(f"a path in `repeats` is empty, or longer than {_MAX_PATH}")
        depths = sorted(set(map(len, snapshots)))
        by_place = defaultdict(list)
        for repeat in repeats:
            by_place[_place_of(repeat, snapshots, depths)].append(repeat)
        return {
            place: Snapshot(self._restore(snapshots[place].json_as_saved(), inside, len(place)))
            for place, inside in by_place.items()
        }

    def check(self) -> None:
        """Raise `LoadError` if a reference is to items that don't exist. Call this once all lines are read."""
        for part in self._by_id.values():
            for ref in part.refs:
                source = self._by_id.get(ref.source)
                if source is not None and (source.kind != part.kind or ref.start + ref.count > source.length):
                    raise LoadError(f"part {part.id} of `repeats` refers to items that part {source.id} doesn't have")

    def _restore(self, json: str, repeats: list[Repeat], depth: int) -> Stored:
        """Return the stored form of the JSON that is `depth` steps along the paths of these repeats."""
        here = [repeat for repeat in repeats if len(repeat.path) == depth]
        below = [repeat for repeat in repeats if len(repeat.path) > depth]
        if not here and json[0] == "{":
            by_key = members(json)
            restored: dict[str, Stored] = dict(by_key)
            for key, inner in _by_step(below, depth, by_key).items():
                restored[str(key)] = self._restore(by_key[str(key)], inner, depth + 1)
            return restored
        if len(here) != 1 or json[0] not in '"[{':
            raise _bad_path_error(repeats[0])
        repeat = here[0]
        items = split(json)
        indexes = range(len(items) if json[0] == "[" else 0)  # only a list's items can have parts of their own
        nested: dict[int, Stored] = {}
        for step, inner in _by_step(below, depth, indexes).items():
            index = int(step)
            nested[index] = self._restore(items[index], inner, depth + 1)
            items[index] = "null"
        length = len(items)
        previous_at = -1
        for ref in repeat.refs:
            if not (previous_at < ref.at < len(items) and ref.source < repeat.id):
                raise LoadError(f"part {repeat.id} of `repeats` has references out of order")
            previous_at = ref.at
            length += ref.count - 1
        if length > MAX_ITEMS:
            raise LoadError(f"part {repeat.id} of `repeats` expands to more than {MAX_ITEMS:,} items")
        own = join("[", items) if nested else json
        part = SharedPart(repeat.id, json[0], own, nested, length, repeat.refs, self._by_id, self._recent)
        self._by_id[part.id] = part
        return part


def _place_of(repeat: Repeat, places: Container[Place], depths: list[int]) -> Place:
    """Return the place that a repeat's path leads into. `depths` are the lengths that places have."""
    for depth in depths:
        start = tuple(repeat.path[:depth])
        if start in places:
            return start
    raise _bad_path_error(repeat)


def _by_step(repeats: list[Repeat], depth: int, steps: Container[object]) -> dict[str | int, list[Repeat]]:
    """Group the repeats by the next step of their paths, which must be one of `steps`."""
    groups = defaultdict(list)
    for repeat in repeats:
        if len(repeat.path) <= depth or repeat.path[depth] not in steps:
            raise _bad_path_error(repeat)
        groups[repeat.path[depth]].append(repeat)
    return groups


def _bad_path_error(repeat: Repeat) -> LoadError:
    return LoadError(f"the path of part {repeat.id} in `repeats` leads to no list, text or object of its own")
