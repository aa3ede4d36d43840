"""Gives the media of a saved run back, to a tool's caller and to the writers of a model's reply."""

import base64
from typing import Any

from agentic._replay.errors import NotRestorable
from agentic._store.journal import media_of
from agentic._tree.messages import Message
from agentic._tree.node import Node
from agentic._values import media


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
    """Return a copy of a saved reply in which each media part, at any depth, has its bytes in base64 under `data`.

    `saved` made the model call. Raise `NotRestorable` if a file is missing.
    """

    def filled(value: Any) -> Any:
        if isinstance(value, list):
            return [filled(item) for item in value]
        if not isinstance(value, dict):
            return value
        copy = {name: filled(item) for name, item in value.items()}
        if value.get("type") == "media" and "sha256" in value:
            copy["data"] = base64.b64encode(saved_bytes(saved, str(value["sha256"]))).decode()
        return copy

    return [filled(message) for message in output]
