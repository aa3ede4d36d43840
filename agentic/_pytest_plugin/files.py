"""Where a marked test's recordings are, and which recordings no test uses."""

import difflib
import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from agentic._pytest_plugin.summary import FLAG, MARK
from agentic._store import media_folder
from agentic_exporters.support.interruptions import raise_if_interruption

FOLDER = "runs"
_MAX_NAME = 80
_PLAIN_NAME = re.compile(r"[a-z0-9_]+(\[[a-z0-9_-]+\])?")  # it stays unique on a disk that ignores case
_LATER_PART = re.compile(r"(\.teardown)?(\.\d+)?\.jsonl")


def first_file(item: pytest.Item) -> Path:
    """Return the file of a marked test's first run: the one that its mark names, or else its own."""
    mark = item.get_closest_marker(MARK)
    assert mark is not None
    named = mark.args[0] if mark.args else mark.kwargs.get("path")
    if named is None:
        return item.path.parent / FOLDER / item.path.stem / f"{_file_name(item)}.jsonl"
    if not isinstance(named, str | os.PathLike) or Path(named).suffix != ".jsonl":
        raise TypeError(f"the path of a recording must end in .jsonl, and {named!r} doesn't")
    beside = item.path.parent / named
    from_root = item.config.rootpath / named
    return Path(os.path.normpath(from_root if from_root.exists() and not beside.exists() else beside))


def _file_name(item: pytest.Item) -> str:
    """Return a name that is safe on every system. If the test's own can't be read back from it, it ends in a hash."""
    classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    whole = ".".join([*classes, item.name])
    safe = ".".join(re.sub(r"[^A-Za-z0-9_-]+", "-", part.removesuffix("]")) for part in [*classes, item.name])
    if _PLAIN_NAME.fullmatch(item.name) and whole.isascii() and len(safe) <= _MAX_NAME:
        return safe
    digest = hashlib.sha256(whole.encode(errors="backslashreplace")).hexdigest()[:10]
    return f"{safe[:_MAX_NAME].rstrip('-.')}-{digest}"


def teardown_file(first: Path) -> Path:
    """Return the file of the first run that a test's fixtures make after the test."""
    return first.with_suffix(".teardown.jsonl")


def numbered(first: Path, number: int) -> Path:
    """Return the file of a test's run with this number, from 1."""
    return first if number == 1 else first.with_suffix(f".{number}.jsonl")


def existing(first: Path) -> list[Path]:
    """Return the files of a recording that begins with this one, in order."""
    found: list[Path] = []
    while numbered(first, len(found) + 1).is_file():
        found.append(numbered(first, len(found) + 1))
    return found


def shown(config: pytest.Config, path: Path) -> str:
    """Return a path as it would be typed in the folder where pytest was started."""
    start = config.invocation_params.dir
    return str(path.relative_to(start) if path.is_relative_to(start) else path)


class Suite:
    """What an update of one test must know of the others: which recordings they share, and which they have left."""

    def __init__(self, items: Sequence[pytest.Item], unused: Sequence[Path]) -> None:
        self._users = Counter(map(_first_file_if_marked, items))
        self._unused = [file for file in unused if file.suffix == ".jsonl"]
        self.passed: dict[Path, str] = {}
        """By its first file, the id of the last test that has passed with a recording."""

    def is_shared(self, first: Path) -> bool:
        """Whether several tests name this recording."""
        return self._users[first] > 1

    def unused_beside(self, item: pytest.Item) -> list[Path]:
        """Return the unused recordings that a test may have had under another name, the likeliest first."""
        beside = [file for file in self._unused if file.is_relative_to(item.path.parent / FOLDER)]
        own = first_file(item).name
        return sorted(beside, key=lambda file: -difflib.SequenceMatcher(None, own, file.name).ratio())


def unused(config: pytest.Config, items: Sequence[pytest.Item], uncollected: Sequence[str]) -> list[Path]:
    """Return the recordings that none of the tests uses, as far as the tests that were collected can tell.

    `uncollected` has the ids of the files and classes that failed to be collected, or were skipped whole. In an update,
    `items` has all the tests of a file of which the command names one.
    """
    if config.getoption("lf", False):  # it leaves out tests without deselecting them
        return []
    whole = [arg.partition("::")[0] for arg in config.args if "::" not in arg or config.getoption(FLAG)]
    given = [Path(os.path.abspath(config.invocation_params.dir / arg)) for arg in whole]
    doubtful = {config.rootpath / nodeid.partition("::")[0] for nodeid in uncollected}
    modules = {item.path for item in items}
    used = {file for item in items for file in _files_of(item)}

    def was_collected(path: Path) -> bool:
        is_given = any(path.is_relative_to(each) for each in given)
        return is_given and not any(each.is_relative_to(path) for each in doubtful)

    found: list[Path] = []
    for folder in {module.parent for module in modules}:
        runs = folder / FOLDER
        own_folders = [runs / each.stem for each in modules if each.parent == folder and was_collected(each)]
        loose: list[Path] = []
        if was_collected(folder) and runs.is_dir():
            own_folders += [each for each in runs.glob("test*") if not (folder / f"{each.name}.py").exists()]
            if not (config.getoption("ignore") or config.getoption("ignore_glob")):
                loose = list(runs.glob("*.jsonl"))
        for own in own_folders:
            found += [file for file in own.glob("*.jsonl") if file not in used]
            found += _unused_media(own)
        found += _unmentioned([file for file in loose if file not in used], folder)
    return sorted(found)


def _first_file_if_marked(item: pytest.Item) -> Path | None:
    if item.get_closest_marker(MARK) is None:
        return None
    try:
        return first_file(item)
    except TypeError:  # the test will fail with this error
        raise_if_interruption()
        return None


def _files_of(item: pytest.Item) -> list[Path]:
    first = _first_file_if_marked(item)
    return [] if first is None else [*existing(first), *existing(teardown_file(first))]


def _unmentioned(files: list[Path], folder: Path) -> list[Path]:
    """Return the files whose names are in no Python file of a folder, as they would be in a call of `replay()`."""
    if not files:
        return []
    sources = b"".join(path.read_bytes() for path in folder.glob("*.py"))
    return [file for file in files if os.fsencode(_LATER_PART.sub("", file.name) + ".jsonl") not in sources]


def _unused_media(folder: Path) -> Iterator[Path]:
    """Yield the media in a folder that none of its recordings refers to."""
    media = [file for file in folder.glob(f"{media_folder.NAME}/*") if media_folder.HASH.fullmatch(file.name)]
    if media:
        used = {sha256 for file in folder.glob("*.jsonl") for sha256 in media_folder.hashes_in_file(str(file))}
        yield from (file for file in media if file.name not in used)
