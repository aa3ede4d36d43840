"""Cuts texts and JSON down to a size. Every cut leaves a mark that gives the full size."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from agentic._secrets.names import CUT
from agentic._secrets.patterns import regex

_TEXT_MARK = regex(r"…\[cut: (\d{1,18}) chars\]")
_ITEMS_MARK = regex(r"…\[cut: (\d{1,18}) items\]")
_DANGLING_ESCAPE = regex(r"(?<!\\)((?:\\\\)*)\\(?:u[0-9a-f]{0,3})?$")
# Characters that break lines, drive terminals or reorder what is shown. JSON escapes only those below the space.
_UNSAFE = regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_MIN_FOR_TAIL = 4096  # a cut that keeps fewer characters keeps only the start
_MIN_TEXT = 200  # rather than cut strings shorter than this, `fit` drops items
_MANY = 64

Filler = Callable[[str, int], object]
"""Takes a cut's mark and a list's depth, and returns what stands in the list for the dropped items."""


class _Sizes(msgspec.Struct):
    """The measurements of one JSON value."""

    lengths: list[int]  # of its strings
    widths: list[int]  # of its lists and objects, in items


def text_mark(size: int) -> str:
    """Return the mark that shows where a text of `size` characters was cut."""
    return f"{CUT}{size} chars]"


def items_mark(count: int) -> str:
    """Return the mark that shows where a collection of `count` items was cut."""
    return f"{CUT}{count} items]"


def cut_text(text: str, keep: int, scrub: Callable[[str], str] | None = None, margin: int = 0) -> str:
    """Cut a text to about `keep` characters: its start, and its end too if `keep` is large.

    `scrub` masks secrets. A cut could split a secret and hide it from `scrub`, which is therefore given `margin` more
    characters than are kept.
    """
    tail = keep // 4 if keep >= _MIN_FOR_TAIL else 0
    head = keep - tail
    if scrub is not None and len(text) <= keep + 2 * margin:
        text = scrub(text)
        scrub = None
    if len(text) <= keep:
        return text
    if scrub is None:
        earlier = _TEXT_MARK.search(text)
        size = max(len(text), int(earlier[1]) if earlier else 0)
        end = text[-tail:] if tail else ""
        return text[:head] + text_mark(size) + end
    start = scrub(text[: head + margin])
    if margin:
        start = start[:-margin]
    start = start[:head]
    end = scrub(text[-tail - margin :])[margin:][-tail:] if tail else ""
    return start + text_mark(len(text)) + end


def fair_share(lengths: list[int], budget: int) -> int:
    """Return the greatest length to which the longer texts can be cut so that all the texts fit the budget.

    Among many texts it is rounded down to three binary digits, so that a growing list is cut the same at each turn.
    """
    lengths = sorted(lengths)
    for index, length in enumerate(lengths):
        share = budget // (len(lengths) - index)
        if length > share:
            spare_bits = max(share.bit_length() - 3, 0) if len(lengths) > _MANY else 0
            return max(share, 0) >> spare_bits << spare_bits
        budget -= length
    return lengths[-1] if lengths else 0


def fit(json: str, limit: int, filler: Filler = lambda mark, depth: mark) -> str:
    """Return valid JSON of at most `limit` bytes. Long strings lose their middle first, then long lists do."""
    if len(json) * 4 <= limit:  # no character takes more than four bytes
        return json
    if len(json) <= limit and (json.isascii() or len(json.encode()) <= limit):
        return json
    value = msgspec.json.decode(json)
    width = 1 << 30  # the most items that a list or an object may keep
    while width:
        sizes = _Sizes(lengths=[], widths=[0])
        bytes_without_strings = len(msgspec.json.encode(_prune(value, 0, width, filler, 0, sizes)))
        budget = limit - bytes_without_strings
        for _ in range(6):  # escapes and marks take bytes too, so the budget may need correcting
            keep = fair_share(sizes.lengths, budget)
            is_too_short = keep < min(_MIN_TEXT, max(sizes.lengths, default=0))
            if budget < 0 or (is_too_short and max(sizes.widths) > 2):
                break
            encoded = msgspec.json.encode(_prune(value, max(keep, 1), width, filler, 0, None))
            if len(encoded) <= limit:
                return encoded.decode()
            budget = int(budget * limit / len(encoded) * 0.97) - 32
        needed = bytes_without_strings + sum(min(length, _MIN_TEXT) for length in sizes.lengths)
        factor = max(min(0.75, limit / needed), 0.1)
        width = int(min(width, max(sizes.widths)) * factor)
    return msgspec.json.encode(text_mark(len(json))).decode()


def _prune(value: Any, keep: int, width: int, filler: Filler, depth: int, sizes: _Sizes | None) -> object:
    """Return plain data with strings cut to `keep` characters, and lists and dicts to `width` items.

    If `sizes` is given, the measurements are added to it, and the strings come out empty.
    """
    if type(value) is str:
        if sizes is None:
            return value if len(value) <= keep + 32 else cut_text(value, keep)
        sizes.lengths.append(len(value))
        return ""
    if type(value) not in (list, dict):
        return value
    if sizes is not None:
        sizes.widths.append(min(len(value), width))
    items = list(value.items()) if type(value) is dict else value
    gap = (width + 1) // 2  # the index at which items are dropped
    mark = None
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
    """Return JSON as one line of about `limit` characters with no control characters, for a prompt or a view."""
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
    """Return the mark for cutting this JSON. If it has been cut before, the mark gives the original size."""
    earlier_marks = [_TEXT_MARK.search(json)]
    last_mark_at = json.rfind(CUT, -48)
    if last_mark_at >= 0:
        items = _ITEMS_MARK.match(json, last_mark_at)
        if items and json[0] != '"':
            return items[0]
        earlier_marks.append(_TEXT_MARK.match(json, last_mark_at))
    earlier_sizes = [int(mark[1]) for mark in earlier_marks if mark]
    return text_mark(max([size, *earlier_sizes]))


def shorten(json: str, keep: int) -> str:
    """Return shorter, valid JSON with the same first `keep` characters, of which `one_line` makes the same line."""
    if len(json) <= 2 * keep:
        return json
    remaining = keep

    def while_chars_remain(items: Iterable[Any]) -> Iterator[Any]:
        return itertools.takewhile(lambda _: remaining > 0, items)

    def start_of(value: Any) -> Any:
        nonlocal remaining
        if type(value) is str:
            allowed = max(remaining, 0)
            remaining -= len(value) + 2
            if len(value) <= allowed + 64:
                return value
            earlier = _TEXT_MARK.search(value)
            size = max(len(value), int(earlier[1]) if earlier else 0)
            return value[:allowed] + text_mark(size)
        if type(value) is list:
            remaining -= 2
            return [start_of(item) for item in while_chars_remain(value)]
        if type(value) is dict:
            remaining -= 2
            return {start_of(key): start_of(item) for key, item in while_chars_remain(value.items())}
        remaining -= len(str(value))
        return value

    short = start_of(msgspec.json.decode(json))
    mark = _mark_of(json, len(json))
    if type(short) is list:
        short = [*short, mark]
    elif type(short) is not str:
        short = {**short, "…": mark}
    return min(json, msgspec.json.encode(short).decode(), key=len)


def escape_unsafe(text: str) -> str:
    """Escape the characters that could drive a terminal or reorder text. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
