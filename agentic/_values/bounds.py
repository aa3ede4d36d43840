"""Cuts texts and JSON down to a size. Every cut leaves a mark that gives the full size."""

import itertools
import re
from collections.abc import Callable
from typing import Any

import msgspec

from agentic._secrets.names import CUT

_TEXT_MARK = re.compile(r"…\[cut: (\d{1,18}) chars\]")
_ITEMS_MARK = re.compile(r"…\[cut: (\d{1,18}) items\]")
_DANGLING_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)\\(?:u[0-9a-f]{0,3})?$")
# These break lines, drive terminals or reorder what is shown. JSON escapes only those below the space.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MIN_FOR_TAIL = 4096
_MIN_TEXT = 200
_MANY = 64


def text_mark(size: int) -> str:
    return f"{CUT}{size} chars]"


def items_mark(count: int) -> str:
    return f"{CUT}{count} items]"


def cut_text(text: str, keep: int, scrub: Callable[[str], str] | None = None, margin: int = 0) -> str:
    """About `keep` characters: the start, and the end too if there is room.

    A cut could split a secret so that `scrub` no longer knows it. So it sees `margin` more than is kept.
    """
    tail = keep // 4 if keep >= _MIN_FOR_TAIL else 0
    head = keep - tail
    if scrub is not None and len(text) <= keep + 2 * margin:
        text, scrub = scrub(text), None
    if len(text) <= keep:
        return text
    if scrub is None:
        earlier = _TEXT_MARK.search(text)
        size = max(len(text), int(earlier[1]) if earlier else 0)
        return text[:head] + text_mark(size) + (text[-tail:] if tail else "")
    start = scrub(text[: head + margin])[: -margin or None][:head]
    end = scrub(text[-tail - margin :])[margin:][-tail:] if tail else ""
    return start + text_mark(len(text)) + end


def fair_share(lengths: list[int], budget: int) -> int:
    """The greatest length to which the long ones can be cut, for all to fit the budget.

    Among many, it is rounded down to three binary digits, so that a growing list is cut alike from turn to turn.
    """
    lengths = sorted(lengths)
    for index, length in enumerate(lengths):
        share = budget // (len(lengths) - index)
        if length > share:
            spare_bits = max(share.bit_length() - 3, 0) if len(lengths) > _MANY else 0
            return max(share, 0) >> spare_bits << spare_bits
        budget -= length
    return lengths[-1] if lengths else 0


def fit(json: str, limit: int, filler: Callable[[str, int], Any] = lambda mark, depth: mark) -> str:
    """Valid JSON of at most `limit` bytes. Long strings lose their middle first, then long lists do.

    `filler` makes what stands in a list for the items that were taken out.
    """
    if len(json) * 4 <= limit or (len(json) <= limit and (json.isascii() or len(json.encode()) <= limit)):
        return json
    value = msgspec.json.decode(json)
    width = 1 << 30
    while width:
        lengths: list[int] = []
        widths = [0]
        shape = len(msgspec.json.encode(_prune(value, 0, width, filler, 0, (lengths, widths))))
        budget = limit - shape
        for _ in range(6):
            keep = fair_share(lengths, budget)
            if budget < 0 or (keep < min(_MIN_TEXT, max(lengths, default=0)) and max(widths) > 2):
                break
            encoded = msgspec.json.encode(_prune(value, max(keep, 1), width, filler, 0, None))
            if len(encoded) <= limit:
                return encoded.decode()
            budget = int(budget * limit / len(encoded) * 0.97) - 32
        needed = shape + sum(min(length, _MIN_TEXT) for length in lengths)
        width = int(min(width, max(widths)) * max(min(0.75, limit / needed), 0.1))
    return msgspec.json.encode(text_mark(len(json))).decode()


def _prune(
    value: Any,
    keep: int,
    width: int,
    filler: Callable[[str, int], Any],
    depth: int,
    sizes: tuple[list[int], list[int]] | None,
) -> Any:
    """With `sizes`, strings are measured and left empty."""
    if type(value) is str:
        if sizes is None:
            return value if len(value) <= keep + 32 else cut_text(value, keep)
        sizes[0].append(len(value))
        return ""
    if type(value) not in (list, dict):
        return value
    if sizes is not None:
        sizes[1].append(min(len(value), width))
    items = list(value.items()) if type(value) is dict else value
    gap, mark = (width + 1) // 2, None
    if len(items) > width:
        last = items[-1][1] if type(value) is dict else items[-1]
        earlier = _ITEMS_MARK.fullmatch(last) if type(last) is str else None
        mark = items_mark(int(earlier[1]) if earlier else len(items))
        items = items[:gap] + items[len(items) - width // 2 :]
    if type(value) is dict:
        pruned = {key: _prune(item, keep, width, filler, depth + 1, sizes) for key, item in items}
        return pruned if mark is None else {**pruned, "…": mark}
    kept = [_prune(item, keep, width, filler, depth + 1, sizes) for item in items]
    return kept if mark is None else [*kept[:gap], filler(mark, depth), *kept[gap:]]


def one_line(json: str, limit: int) -> str:
    """JSON as one harmless line of about `limit` characters, for a prompt or a view."""
    if len(json) > limit + 2:
        is_text = json[0] == '"'
        size = len(msgspec.json.decode(json)) if is_text else len(json)
        if size > limit:
            start = json[: limit + 1] if is_text else json[:limit]
            start = start[:-64] + _DANGLING_ESCAPE.sub(r"\1", start[-64:])
            json = start + _mark_of(json, size) + ('"' if is_text else "")
    if json.isascii() and "\x7f" not in json:
        return json
    return escape_unsafe(json)


def _mark_of(json: str, size: int) -> str:
    """The mark for a cut of this snapshot. If it has been cut before, its own size says little."""
    first, last = _TEXT_MARK.search(json), json.rfind(CUT, -48)
    if last >= 0 and json[0] != '"' and (items := _ITEMS_MARK.match(json, last)):
        return items[0]
    earlier = (first, _TEXT_MARK.match(json, last) if last >= 0 else None)
    return text_mark(max([size, *(int(mark[1]) for mark in earlier if mark)]))


def shorten(json: str, keep: int) -> str:
    """Valid JSON that starts with the same `keep` characters, and of which `one_line` makes the same line."""
    if len(json) <= 2 * keep:
        return json
    value, room = msgspec.json.decode(json), keep

    def start(item: Any) -> Any:
        nonlocal room
        if type(item) is str:
            earlier, left = _TEXT_MARK.search(item), max(room, 0)
            room -= len(item) + 2
            return (
                item
                if len(item) <= left + 64
                else item[:left] + text_mark(max(len(item), int(earlier[1]) if earlier else 0))
            )
        room -= 2 if type(item) in (list, dict) else len(str(item))
        if type(item) is list:
            return [start(each) for each in itertools.takewhile(lambda _: room > 0, item)]
        if type(item) is dict:
            return {start(key): start(each) for key, each in itertools.takewhile(lambda _: room > 0, item.items())}
        return item

    short, mark = start(value), _mark_of(json, len(json))
    if type(short) is not str:
        short = [*short, mark] if type(short) is list else {**short, "…": mark}
    return min(json, msgspec.json.encode(short).decode(), key=len)


def escape_unsafe(text: str) -> str:
    """Tabs and newlines stay."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
