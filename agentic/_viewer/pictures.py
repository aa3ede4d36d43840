"""Reads a saved run's pictures for its page, as `data:` URLs."""

import os
from collections.abc import Iterable

from agentic._store.media_folder import MediaFolder, hashes_in_file
from agentic._values import media

_SHOWN_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/avif")


def url_of(files: Iterable[str], sha256: str) -> str | None:
    """Return the picture with this hash from beside these runs' files, or None if it is missing or no picture."""
    for file in files:
        data = MediaFolder(os.path.dirname(os.path.realpath(file))).read(sha256)
        mime_type = None if data is None else media.type_of(data)
        if data is not None and mime_type is not None and mime_type in _SHOWN_TYPES:
            return str(media.spelled(data, "data URL", mime_type))
    return None


def of_files(files: Iterable[str]) -> dict[str, str]:
    """Return all the pictures that these runs refer to, by hash."""
    urls = {sha256: url_of([file], sha256) for file in files for sha256 in sorted(hashes_in_file(file))}
    return {sha256: url for sha256, url in urls.items() if url is not None}
