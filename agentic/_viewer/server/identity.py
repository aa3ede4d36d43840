"""What stays the same when `agentic ui` starts again, so that a page that is still open goes on working."""

import hashlib
import hmac
import os
import secrets
import socket
from collections.abc import Sequence
from contextlib import suppress

_FIRST_PORT = 20_000  # from here to the last one, systems give no port to an outgoing connection
_PORTS = 10_000
_PORTS_TO_TRY = 10
_SECRET_BYTES = 32


def listen(folders: Sequence[str], port: int | None) -> socket.socket:
    """Listen on loopback. With no `port`, the same folders get the same port each time, if it is free."""
    if port is not None:
        return socket.create_server(("127.0.0.1", port))
    own = int.from_bytes(hashlib.sha256(_describe(folders)).digest()[:4], "big")
    for number in range(own, own + _PORTS_TO_TRY):
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", _FIRST_PORT + number % _PORTS))
    return socket.create_server(("127.0.0.1", 0))


def key_for(folders: Sequence[str], port: int, secret_file: str) -> bytes:
    """Return the key of this user's server for these folders on this port."""
    return hmac.digest(_secret(secret_file), b"%d\0%s" % (port, _describe(folders)), "sha256")


def _describe(folders: Sequence[str]) -> bytes:
    return b"\0".join(sorted(map(os.fsencode, folders)))


def _secret(path: str) -> bytes:
    """Return the user's secret, which the first start makes. If it can't be kept safely, return one for this start."""
    fresh = secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(path, "a+b", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            if _is_private(os.fstat(file.fileno())):
                if file.tell() < _SECRET_BYTES:
                    file.write(fresh)
                file.seek(0)
                return file.read(_SECRET_BYTES)
    return fresh


def _is_private(stat: os.stat_result) -> bool:
    return os.name != "posix" or (stat.st_uid == os.getuid() and not stat.st_mode & 0o077)
