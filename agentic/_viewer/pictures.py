"""Reads a run's pictures, sounds and videos for its page, as `data:` URLs."""

import os
from collections.abc import Iterable

from agentic._store.media_folder import MediaFolder, hashes_in
from agentic._values import media

_SHOWN_TYPES = (
    *("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/avif"),
    *("audio/wav", "audio/mpeg", "audio/aac", "audio/flac", "audio/ogg", "audio/mp4"),
    *("video/mp4", "video/webm"),
)


def as_url(data: bytes | None) -> str | None:
    """Return media as a `data:` URL, or None if a browser can't show or play them."""
    mime_type = None if data is None else media.type_of(data)
    if data is None or mime_type is None or mime_type not in _SHOWN_TYPES:
        return None
    return str(media.spelled(data, "data URL", mime_type))


def url_of(files: Iterable[str], sha256: str) -> str | None:
    """Return the media with this hash from beside these runs' files, or None if they are missing or can't be shown."""
    for file in files:
        url = as_url(MediaFolder(os.path.dirname(os.path.realpath(file))).read(sha256))
        if url is not None:
            return url
    return None


def of_files(files: Iterable[str]) -> dict[str, str]:
    """Return all the media that these runs refer to, by hash.

    The latest come first, as a page opens at the end of a conversation while the browser still reads the file.
    """
    urls: dict[str, str | None] = {}
    for file in files:
        with open(file, encoding="utf-8", errors="replace") as lines:
            hashes = dict.fromkeys(sha256 for line in lines for sha256 in hashes_in(line))
        for sha256 in hashes:
            urls[sha256] = urls.get(sha256) or url_of([file], sha256)
    return {sha256: url for sha256, url in reversed(urls.items()) if url is not None}
