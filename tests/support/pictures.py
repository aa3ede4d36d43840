"""Real PNG files, and a look at the media in a folder."""

import base64
import hashlib
import random
import struct
import zlib
from pathlib import Path


def png(seed=0, side=24):
    """A square of noise, which takes about three bytes a pixel."""
    noise = random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(3 * side) for _ in range(side))
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)), (b"IDAT", zlib.compress(rows, 0))]
    file = b"\x89PNG\r\n\x1a\n"
    for kind, data in [*chunks, (b"IEND", b"")]:
        file += struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
    return file


def encoded(data):
    return base64.b64encode(data).decode()


def data_url(data):
    return f"data:image/png;base64,{encoded(data)}"


def digest(data):
    return hashlib.sha256(data).hexdigest()


def media_in(folder):
    """The content of each media file beside the runs in a folder."""
    return {path.read_bytes() for path in Path(folder, "media").glob("[0-9a-f]*")}
