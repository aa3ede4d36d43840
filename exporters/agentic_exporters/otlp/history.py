"""The record of failed tries that is kept beside a file of the outbox, so that the next process can carry on."""

import json
import zlib

from msgspec.structs import asdict

from agentic_exporters.otlp.item import History, Item
from agentic_exporters.support.interruptions import suppress


def encode_histories(items: list[Item]) -> bytes:
    """Return the histories of these spans as JSON, or no bytes if none of the spans has failed."""
    checksums: dict[History, list[int]] = {}
    for item in items:
        if item.history is not None:
            checksums.setdefault(item.history, []).append(zlib.crc32(item.span))
    if not checksums:
        return b""
    return json.dumps([{"history": asdict(history), "spans": spans} for history, spans in checksums.items()]).encode()


def restore_histories(items: list[Item], encoded: bytes) -> None:
    """Give each span the history that `encode_histories` wrote for it. If the JSON is damaged, no span gets one."""
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        by_checksum: dict[int, History] = {}
        for entry in json.loads(encoded):
            history = History(**{name: int(count) for name, count in entry["history"].items()})
            by_checksum.update(dict.fromkeys(entry["spans"], history))
        for item in items:
            item.history = by_checksum.get(zlib.crc32(item.span))
