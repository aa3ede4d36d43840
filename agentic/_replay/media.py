"""Gives the media of a saved run back, to a tool's caller and to the writers of a model's reply."""

import base64
import copy

from agentic._replay.errors import NotRestorable
from agentic._store.journal import media_of
from agentic._store.legacy import format_of
from agentic._tracing.run import Run
from agentic._tree.messages import Message, Part
from agentic._tree.node import Node
from agentic._values import media


def record_as(saved_root: Node, run: Run) -> None:
    """Have a rerun of an older file record the media in values as that file did, so that the two can be compared."""
    if not format_of(saved_root.record).has_media_files:
        run.snapshotter.keeper = None


def saved_bytes(saved: Node, sha256: str) -> bytes:
    """Return the media with this hash from a saved call's run. Raise `NotRestorable` if the run doesn't have it."""
    data = media_of(saved, sha256)
    if data is None:
        raise NotRestorable(
            f"it needs the file media/{sha256[:64]}, which is missing or damaged beside the saved run. "
            "Media go along with Context.save(); they aren't kept past max_media_bytes, or if they are secret"
        )
    return data


def described_value(saved: Node, description: str) -> bytes | bytearray | str:
    """Return the bytes or the text that a description in a saved call's outcome stands for."""
    match = media.DESCRIPTION.fullmatch(description)
    if match is None:
        raise NotRestorable("the description of media in its recorded outcome is masked or damaged")
    return media.spelled(saved_bytes(saved, match["sha256"]), match["spelling"], match["type"])


def with_media_data(saved: Node, output: list[Message]) -> list[Message]:
    """Return a saved reply with the bytes of each media part, at any depth, in base64 under `data`.

    `saved` made the model call. Raise `NotRestorable` if a file is missing.
    """
    if not media_parts(output):
        return output
    filled = copy.deepcopy(output)
    for part in media_parts(filled):
        part["data"] = base64.b64encode(saved_bytes(saved, str(part["sha256"]))).decode()
    return filled


def media_parts(value: object) -> list[Part]:
    """Return the media parts at any depth of a reply. A code interpreter's call, say, holds the images that it drew."""
    if isinstance(value, list):
        return [part for item in value for part in media_parts(item)]
    if not isinstance(value, dict):
        return []
    inner = media_parts(list(value.values()))
    return [value, *inner] if value.get("type") == "media" and "sha256" in value else inner
