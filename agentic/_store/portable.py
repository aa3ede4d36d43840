"""A portable copy of a saved run, fit to be checked in as a test's recording: it doesn't tell where it was made.

The copy has no host name or process id, and the paths of its code are relative. A folder that the application's own
values name, such as the project's, can be written as a placeholder, for `read_portable` to fill in elsewhere.
"""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from msgspec.structs import replace

from agentic._store import write
from agentic._store.journal import media_of
from agentic._store.media_folder import MediaFolder, hashes_in
from agentic._store.read import read
from agentic._tree.node import Node
from agentic._tree.record import RunHeader
from agentic._values.digests import UNREADABLE, top_name
from agentic_exporters.support import disk
from agentic_exporters.support.interruptions import suppress

N = TypeVar("N", bound=Node)
Folders = Mapping[str, str]
"""Absolute paths by the names of their placeholders."""
_FRAME = re.compile(r'(?<=File ")[^"\n]+(?=", line \d)')
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")
_PLACEHOLDER_START = "{agentic:"


def write_portable(root: Node, path: str, project: str, folders: Folders | None = None) -> list[str]:
    """Write a portable copy of a loaded run, with its media beside it. Return the hashes of the media that are gone.

    This changes the loaded run. The paths of code in the folder `project` become relative to that.
    """
    placeholders = _placeholders(folders or {})
    header = root.record.run or RunHeader()
    root.record.run = replace(header, host="", pid=0, process="", resource={})
    for node in root.walk():
        _drop_locations(node, project)
        _allow_other_folders(node, placeholders)
    lines = [_with_placeholders(line.decode(), placeholders) for line in write.encode_tree(root)]
    media = MediaFolder(os.path.dirname(os.path.abspath(path)))
    disk.make_folder(media.parent, 0o777)
    missing = []
    for sha256 in sorted({sha256 for line in lines for sha256 in hashes_in(line)}):
        data = media_of(root, sha256)
        if data is None:
            missing.append(sha256)
        elif media.read(sha256) is None:
            media.write(sha256, data)
            _keep_line_endings(media)
    disk.replace(path, (line.encode() for line in lines))
    return missing


def read_portable(path: str, node_class: type[N], folders: Folders) -> N:
    """Load a saved run, with these folders in place of its placeholders."""
    root = read(path, node_class, strict=False)
    content = Path(path).read_bytes()
    if _PLACEHOLDER_START.encode() not in content:
        return root
    for name, folder in folders.items():
        content = content.replace(_placeholder(name).encode(), _as_in_json(folder).encode())
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary, os.path.basename(path))
        copy.write_bytes(content)
        filled_in = read(str(copy), node_class, strict=False)
    filled_in.loaded_from = root.loaded_from
    return filled_in


def _keep_line_endings(media: MediaFolder) -> None:
    """Have git leave the media as they are. It takes many a PDF for text, and a file that it converts is lost."""
    with suppress(FileExistsError), open(os.path.join(media.path, ".gitattributes"), "x", encoding="ascii") as file:
        file.write(f"/{'[0-9a-f]' * 64} binary\n")


def _drop_locations(node: Node, project: str) -> None:
    """Make the paths in a call's code location and stack traces relative, and forget its models' servers."""

    def with_relative_frames(text: str) -> str:
        return _FRAME.sub(lambda frame: _relative(frame[0], project), text)

    record = node.record
    if record.code is not None:
        name, file, line_number = record.code
        record.code = (name, _relative(file, project), line_number)
    record.stacktrace = with_relative_frames(record.stacktrace)
    if record.marks is not None:
        logs = [replace(line, message=with_relative_frames(line.message)) for line in record.marks.logs]
        record.marks = replace(record.marks, logs=logs)
    for call in node.llm_calls:
        if call.server_address:
            if call.provider == call.server_address:  # an unknown provider goes by its host
                call.provider = ""
            call.server_address = ""
            call.server_port = None


def _relative(file: str, project: str) -> str:
    """Return a source file's path from the project or from the installed packages, or else only its name."""
    path = PureWindowsPath(file)  # it reads the paths of every system
    if not path.anchor:
        return file
    for place, part in reversed(list(enumerate(path.parts))):
        if part in _PACKAGE_FOLDERS:
            return "/".join(path.parts[place + 1 :])
    project_path = PureWindowsPath(project)
    is_in_project = len(project_path.parts) > 1 and path.is_relative_to(project_path)
    return path.relative_to(project_path).as_posix() if is_in_project else path.name


def _placeholders(folders: Folders) -> dict[re.Pattern[str], str]:
    """Return a pattern for each folder with its placeholder, inner folders first.

    A folder at the top, such as `/app`, gets none: a text like that is as likely to be part of a URL.
    """
    longest_first = sorted(folders, key=lambda name: -len(folders[name]))
    return {
        re.compile(re.escape(_as_in_json(folders[name])) + r"(?![\w-])"): _placeholder(name)
        for name in longest_first
        if len(Path(folders[name]).parts) > 2
    }


def _allow_other_folders(node: Node, placeholders: Mapping[re.Pattern[str], str]) -> None:
    """Drop what would tie a call to the folders that its values name."""

    def names_folder(text: str) -> bool:
        return any(pattern.search(text) for pattern in placeholders)

    digests = node.record.digests
    if digests:
        for argument, value in node.record.params.value().items():
            if names_folder(json.dumps(value, ensure_ascii=False)):  # its snapshot is compared instead
                digests |= {name: UNREADABLE for name in digests if top_name(name) == argument}
    for call in node.llm_calls:
        if names_folder(call.json_of("output")):  # the wire has the lengths of the reply's pieces
            call.set_snapshot("wire", None)
            call.set_snapshot("logprobs", None)


def _with_placeholders(line: str, placeholders: Mapping[re.Pattern[str], str]) -> str:
    for pattern, placeholder in placeholders.items():
        line = pattern.sub(placeholder, line)
    return line


def _placeholder(name: str) -> str:
    return f"{_PLACEHOLDER_START}{name}}}"


def _as_in_json(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]
