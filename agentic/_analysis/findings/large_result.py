"""The rule `large_result`: one result of a tool fills much of the later requests."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from agentic._analysis.findings.finding import Finding, Spent, finding_of, ref_of
from agentic._analysis.findings.history import History, ToolUse, Turn
from agentic._analysis.findings.savings import saving
from agentic._analysis.findings.values import canonical
from agentic._tree.usage import Usage
from agentic._values import decode

_MIN_CHARS = 16_000
_MIN_SHARE = 0.5
_MIN_RESENT = 2  # besides the request that brought the result
_MIN_CHARS_PER_TOKEN = 2  # pictures take tokens and no characters, and those aren't the result's
_FEW_MESSAGES = 8
_MAX_REPLY_MESSAGES = 8  # some formats send one reply back as several messages
_CUT_TEXT = re.compile(r"…\[cut: (\d{1,18}) chars\]")
_DOCUMENT_NAME = re.compile(r'"(https?://[^"\s]{1,300}|[^"]{1,200}\.(?:pdf|docx?|txt|md|html?|rst|tex|epub))"')


class _Carrier(NamedTuple):
    """A request that has the result, and the share of the request that the result takes."""

    turn: Turn
    share: float


def find(history: History) -> Iterator[Finding]:
    next_turns = cache(lambda: _next_turns(history.turns))
    for use in history.tool_uses:
        first = use.turn.answered_in
        if first is None or use.result is None:
            continue
        json = use.result_json()
        size = _size(json)
        if size < _MIN_CHARS:
            continue
        latest = first.messages.items_between(max(first.message_count - _FEW_MESSAGES, 0), first.message_count)
        if size < _MIN_SHARE * sum(map(_size, latest)):
            continue  # the whole conversation needn't be read
        carriers = list(_carriers(use, first, size, next_turns()))
        resent = [carrier for carrier in carriers[1:] if not carrier.turn.call.reused]
        if len(resent) >= _MIN_RESENT and not _is_the_task(use):
            yield _finding(use, size, resent)


def _size(json: str) -> int:
    """Return the characters of a value, with those that the record has cut."""
    return max([len(json), *map(int, _CUT_TEXT.findall(json))])


def _next_turns(turns: list[Turn]) -> dict[Turn, Turn]:
    """Return, for each request that was answered, the next answered one of its conversation."""
    found: dict[Turn, Turn] = {}
    by_last_message: dict[tuple[int, str], Turn] = {}
    for turn in turns:
        if turn.call.status != "success" or not turn.new_messages:
            continue
        reply_end = turn.message_count - len(turn.new_messages)
        for count in range(reply_end - 1, max(reply_end - 1 - _MAX_REPLY_MESSAGES, 0), -1):
            before = by_last_message.pop((count, turn.message_at(count - 1)), None)
            if before is not None:
                found[before] = turn
                break
        by_last_message[turn.message_count, turn.new_messages[-1].json] = turn
    return found


def _carriers(use: ToolUse, first: Turn, size: int, next_turns: dict[Turn, Turn]) -> Iterator[_Carrier]:
    """Yield the requests of a conversation from the first that has the result, for as long as it fills them."""
    holder = next((each.json for each in first.new_messages if any(part is use.result for part in each.parts)), None)
    if first.call.usage is not None and size < _MIN_SHARE * first.call.usage.input_tokens:
        return  # its tokens are fewer than its characters, so the rest of the request has more
    turn = first
    total = sum(map(_size, [*first.all_messages(), first.json_of("system"), first.json_of("tools")]))
    while size >= _MIN_SHARE * total:
        yield _Carrier(turn, min(size / total, 1.0))
        following = next_turns.get(turn)
        if following is None:
            return
        if not following.messages.is_stored_as_continuing(turn.messages) and holder not in following.all_messages():
            return
        total += sum(map(_size, following.messages.items_between(turn.message_count, following.message_count)))
        turn = following


def _is_the_task(use: ToolUse) -> bool:
    """Whether the tool fetched a document that the user has named."""
    names = _DOCUMENT_NAME.findall(canonical(use.asked.arguments))
    if not names:
        return False
    messages = map(decode, use.turn.all_messages())
    asked = canonical([each for each in messages if isinstance(each, dict) and each.get("role") == "user"])
    return any(name in asked for name in names)


def _finding(use: ToolUse, size: int, resent: list[_Carrier]) -> Finding:
    tokens: int | None = 0
    alternatives = []
    for turn, share in resent:
        usage = turn.call.usage
        if tokens is None or usage is None or not usage.input_tokens:
            tokens = None
            break
        own = min(round(usage.input_tokens * share), size // _MIN_CHARS_PER_TOKEN)
        tokens += own
        alternatives.append((turn.call, _without(usage, own)))
    cost = None if tokens is None else saving(alternatives)
    least = min(carrier.share for carrier in resent)
    title = f"One tool result fills {int(least * 100)}% or more of {len(resent):,} later requests"
    detail = f"{use.call_text()} gave {size:,} characters:\n{use.result_text()}"
    advice = "Have the tool return less, or shorten the result once the model has read it."
    refs = [use.turn.ref if use.node is None else ref_of(use.node), *(carrier.turn.ref for carrier in resent)]
    return finding_of("large_result", title, detail, advice, refs, Spent(cost, tokens, None, is_estimate=True))


def _without(usage: Usage, tokens: int) -> Usage:
    """Return a usage without some input tokens. Old messages are the first to be cached, so those go first."""
    read = min(tokens, usage.cache_read_tokens)
    written = min(tokens - read, usage.cache_write_tokens)
    return replace(
        usage,
        input_tokens=usage.input_tokens - tokens,
        cache_read_tokens=usage.cache_read_tokens - read,
        cache_write_tokens=usage.cache_write_tokens - written,
    )
