"""The rule `broken_cache`: a small change early in a prompt kept the rest from being read from the provider's cache.

The token counts must show the miss, and the requests must show its cause. A miss with no such change, as after an
expiry, a handoff or a compaction, is no finding.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from agentic._analysis.findings.finding import Finding, Spent, counted, finding_of
from agentic._analysis.findings.history import History, Turn
from agentic._analysis.findings.savings import saving
from agentic._analysis.findings.text_changes import TextChange, small_change
from agentic._analysis.findings.values import QUOTED_CHARS
from agentic._render.outline import plain
from agentic._tree.usage import Usage
from agentic._values import decode

_MIN_TOKENS = 1024  # providers cache nothing shorter
_MIN_TOKENS_OF_GEMINI = 4096
_LIFETIME = 300  # seconds. It is the shortest that providers offer
_CHARS_PER_TOKEN = 4
_LOOK_BACK = 8  # requests to the same model
_MIN_EDITS = 3  # fewer changes of a number or of words may be a deliberate switch
_CACHED_ON_REQUEST = re.compile(r"claude|anthropic|bedrock|nova", re.IGNORECASE)
_CACHED_BY_OPENAI = re.compile(r"(openai/)?(gpt-4o|gpt-4\.1|gpt-[5-9]|o[1-9])")
_CACHED_BY_GEMINI = re.compile(r"gemini-(2\.5|[3-9])")
_TOOLS = "the list of tools"
_SYSTEM = "the system prompt"


class _Request:
    """A model call that reported its tokens, with its texts in the order in which a provider caches them."""

    def __init__(self, turn: Turn, usage: Usage) -> None:
        self.turn = turn
        self.usage = usage
        self.cached_tokens = usage.cache_read_tokens + usage.cache_write_tokens
        call = turn.call
        self.is_cached_on_request = bool(_CACHED_ON_REQUEST.search(f"{call.model_name} {call.api}"))
        is_too_short = usage.input_tokens < _MIN_TOKENS_OF_GEMINI and "gemini" in call.model_name
        self.left_in_cache = self.cached_tokens if self.is_cached_on_request or is_too_short else usage.input_tokens

    @cached_property
    def tools(self) -> str:
        return self.turn.json_of("tools")

    @cached_property
    def system(self) -> str:
        return self.turn.json_of("system")

    @cached_property
    def messages(self) -> list[str]:
        if self.turn.message_count:
            return self.turn.all_messages()
        context = self.turn.call.snapshots.get("context")
        if context is not None and context.is_long():  # it grows with the run, and is the tracer's own text
            return []
        return [self.turn.json_of("context") + self.turn.json_of("content")]

    def continues(self, earlier: "_Request") -> bool:
        """Whether this request is a later turn of an earlier one's conversation."""
        count = earlier.turn.message_count
        if not 0 < count < self.turn.message_count:
            return False
        if self.turn.answers is earlier.turn or self.turn.messages.is_stored_as_continuing(earlier.turn.messages):
            return True
        return earlier.turn.message_at(count - 1) == self.turn.message_at(count - 1)


@dataclass(frozen=True)
class _Break:
    """A request that missed the cache which an earlier one had filled."""

    earlier: Turn
    turn: Turn
    usage: Usage
    place: str
    change: TextChange
    lost_tokens: int


def find(history: History) -> Iterator[Finding]:
    by_model: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    for turn in history.turns:
        call = turn.call
        is_long = call.usage is not None and call.usage.input_tokens >= _MIN_TOKENS
        if is_long and call.operation == "chat" and not call.reused and turn.node.record.captured:
            by_model[call.provider, call.model_name].append(turn)
    for turns in by_model.values():
        by_place: dict[str, list[_Break]] = defaultdict(list)
        if _has_cache(turns):
            for each in _breaks(turns):
                by_place[each.place].append(each)
        for breaks in by_place.values():
            accidental = _accidental(breaks)
            if accidental:
                yield _finding(accidental)


def _has_cache(turns: list[Turn]) -> bool:
    """Whether the model's server has a cache: it has reported a use of one, or is known to cache by itself."""
    if any(
        turn.call.usage and turn.call.usage.cache_read_tokens + turn.call.usage.cache_write_tokens for turn in turns
    ):
        return True
    first = turns[0]
    if _CACHED_BY_GEMINI.search(first.call.model_name):
        return True
    reports_cache = first.call.server_address == "api.openai.com" or '"cached_tokens"' in first.json_of("wire")
    return reports_cache and bool(_CACHED_BY_OPENAI.match(first.call.model_name))


def _breaks(turns: list[Turn]) -> Iterator[_Break]:
    recent: deque[_Request] = deque(maxlen=_LOOK_BACK)
    for turn in turns:
        request = _Request(turn, turn.call.usage or Usage())
        enough = request.usage.cache_read_tokens + _MIN_TOKENS
        candidates = [each for each in recent if each.left_in_cache >= enough and _could_have_read(request, each)]
        recent.appendleft(request)
        # A guard or another agent may have made requests in between.
        of_same_agent = (each for each in candidates if (each.tools, each.system) == (request.tools, request.system))
        for earlier in list(islice(of_same_agent, 1)) or candidates:
            found = _break_between(earlier, request)
            if found is not None:
                yield found
                break


def _could_have_read(request: _Request, earlier: _Request) -> bool:
    """Whether a request used the cache while an earlier request was in it."""
    before = earlier.turn.call
    start = request.turn.call.start_time
    if not before.end_time or start < before.end_time or start - before.start_time > _LIFETIME:
        return False
    return bool(request.cached_tokens) or not request.is_cached_on_request


def _break_between(earlier: _Request, request: _Request) -> _Break | None:
    """Return the break if the first difference between two requests is small, and much was lost by it."""
    is_continued = request.continues(earlier)
    difference = _first_difference(earlier, request, is_continued)
    if difference is None:
        return None
    place, chars_before, old, new = difference
    change = _tools_change(old, new) if place == _TOOLS else small_change(old, new)
    if change is None:
        return None
    if is_continued:
        shared = earlier.usage.input_tokens
    elif change.kind in ("stamp", "order"):
        chars = chars_before + change.at + change.same_after
        if place == _TOOLS and earlier.system == request.system:
            chars += len(request.system)
        shared = chars // _CHARS_PER_TOKEN
    else:
        return None
    readable = request.usage.cache_read_tokens
    if not request.is_cached_on_request:  # such a cache gives whatever comes before the change
        readable = max(readable, (chars_before + change.at) // _CHARS_PER_TOKEN)
    wanted = request.cached_tokens if request.is_cached_on_request else request.usage.input_tokens
    lost = min(shared, earlier.left_in_cache, wanted) - readable
    if lost < _MIN_TOKENS:
        return None
    return _Break(earlier.turn, request.turn, request.usage, place, change, lost)


def _first_difference(earlier: _Request, request: _Request, is_continued: bool) -> tuple[str, int, str, str] | None:
    """Return where two requests first differ, the characters before that place, and its old and its new text."""
    if earlier.tools != request.tools:
        return _TOOLS, 0, earlier.tools, request.tools
    chars = len(request.tools)
    if earlier.system != request.system:
        return _SYSTEM, chars, earlier.system, request.system
    chars += len(request.system)
    if request.turn.messages.is_stored_as_continuing(earlier.turn.messages):
        return None
    if not is_continued and request.turn.message_count > _LOOK_BACK:
        return None  # another conversation, or one that was shortened
    for index, (old, new) in enumerate(zip(earlier.messages, request.messages, strict=False)):
        if old != new:
            return f"message {index + 1}", chars, old, new
        chars += len(old)
    return None


def _tools_change(old: str, new: str) -> TextChange | None:
    """Return the change between two lists of the same tools. Other tools belong to another agent or another stage."""
    old_names = _tool_names(old)
    new_names = _tool_names(new)
    if sorted(old_names) != sorted(new_names):
        return None
    if old_names == new_names:
        return small_change(old, new)
    before = plain(", ".join(old_names), QUOTED_CHARS)
    return TextChange("order", 0, len(old), before, plain(", ".join(new_names), QUOTED_CHARS))


def _tool_names(json: str) -> list[str]:
    tools = decode(json or "[]")
    return [str(tool.get("name") or tool.get("type")) for tool in tools if isinstance(tool, dict)]


def _accidental(breaks: list[_Break]) -> list[_Break]:
    """Return the breaks at one place that aren't a switch between agents, whose prompts may be much alike."""
    edits = [each for each in breaks if each.change.kind in ("number", "words")]
    texts = {each.change.after for each in edits} | {each.change.before for each in edits[:1]}
    is_always_new = len(texts) > len(edits)
    is_one_function = all(each.turn.node.name == each.earlier.node.name for each in edits)
    if len(edits) >= _MIN_EDITS and is_always_new and is_one_function:
        return breaks
    return [each for each in breaks if each.change.kind in ("stamp", "order")]


def _finding(breaks: list[_Break]) -> Finding:
    first = breaks[0]
    verb = "the order in" if first.change.kind == "order" else "a change in"
    title = f"The prompt cache was broken for {counted(len(breaks), 'request')}, by {verb} {first.place}"
    detail = f"{plain(first.turn.call.model_name)}\nbefore: {first.change.before}\nafter:  {first.change.after}"
    advice = "Keep the start of the prompt the same in each request, and put what changes at its end."
    cost = saving((each.turn.call, _with_hit(each.usage, each.lost_tokens)) for each in breaks)
    spent = Spent(cost, sum(each.lost_tokens for each in breaks), None, is_estimate=True)
    return finding_of("broken_cache", title, detail, advice, (each.turn.ref for each in breaks), spent)


def _with_hit(usage: Usage, tokens: int) -> Usage:
    """Return a usage as it would be had so many more tokens been read from the cache."""
    return replace(
        usage,
        cache_read_tokens=usage.cache_read_tokens + tokens,
        cache_write_tokens=max(usage.cache_write_tokens - tokens, 0),
    )
