"""The rules `cut_reply`, `filtered_reply` and `refusal`: a model didn't give its whole answer."""

import re
from collections import defaultdict
from collections.abc import Iterator

from agentic._analysis.findings.finding import Finding, counted, finding_of, spent_by
from agentic._analysis.findings.history import History, Turn
from agentic._analysis.findings.values import QUOTED_CHARS
from agentic._formats.openai_common import refusal_of
from agentic._render.outline import plain
from agentic._tree.llm_call import LLMCall, parts_of

_LIMIT_FOR_A_LABEL = 5  # a request for so few tokens is meant to be cut
_LIMIT_FOR_A_WORD = 16  # the least that OpenAI's Responses take
_LIMIT = re.compile(r'"max_?(?:completion_|output_?|new_)?tokens":(\d{1,12})\b', re.IGNORECASE)
_BLOCKED_REQUEST = re.compile(r"\b(content_filter|content_policy_violation|ResponsibleAIPolicyViolation)\b")
_ENDINGS = {
    "cut_reply": ("cut at the token limit", "Raise the limit on output tokens, or ask for less."),
    "filtered_reply": ("stopped by a content filter", "Look at the request, and handle this ending in the program."),
    "refusal": ("refused by the model", "Look at the request, and handle a refusal in the program."),
}


def find(history: History) -> Iterator[Finding]:
    groups: dict[tuple[str, str], list[Turn]] = defaultdict(list)
    for turn in history.turns:
        rule = None if turn.call.reused else _rule_for(turn)
        if rule is not None:
            groups[rule, turn.call.model_name].append(turn)
    for (rule, _), turns in groups.items():
        ending, advice = _ENDINGS[rule]
        title = f"{counted(len(turns), 'reply was', 'replies were')} {ending}"
        spent = spent_by(turn.call for turn in turns)
        yield finding_of(rule, title, _detail(turns[0]), advice, (turn.ref for turn in turns), spent)


def _rule_for(turn: Turn) -> str | None:
    call = turn.call
    if call.finish_reason == "refusal" or _refusal(turn) is not None:
        return "refusal"
    if call.finish_reason == "content_filter":
        return "refusal" if "anthropic" in call.api or call.provider == "anthropic" else "filtered_reply"
    if call.error_type.endswith("RefusalError"):
        return "refusal"
    if call.status == "error" and _BLOCKED_REQUEST.search(call.error):
        return "filtered_reply"
    if call.finish_reason in ("length", "max_tokens") and not _is_meant_to_be_cut(turn):
        return "cut_reply"
    return None


def _refusal(turn: Turn) -> str | None:
    if '"refusal"' not in turn.json_of("output"):
        return None
    return refusal_of([part for message in turn.call.output for part in parts_of(message) if "type" in part])


def _limit_of(turn: Turn) -> int | None:
    """Return the request's limit on output tokens, if it is recorded."""
    match = _LIMIT.search(turn.json_of("settings"))
    return int(match[1]) if match else None


def _is_meant_to_be_cut(turn: Turn) -> bool:
    """Whether the request asked only for a label, as a classifier does."""
    call = turn.call
    limit = _limit_of(turn)
    if limit is None and call.usage is not None and call.usage.output_tokens:
        limit = call.usage.output_tokens  # the reply has reached it
    if limit is None:
        return False
    if call.usage is not None and call.usage.reasoning_tokens and not call.reply:
        return False  # reasoning has used up the tokens that were meant for the label
    if limit <= _LIMIT_FOR_A_LABEL:
        return True
    is_one_word = len((call.reply or "").split()) == 1 or not turn.node.record.captured
    return limit <= _LIMIT_FOR_A_WORD and is_one_word and not turn.asked


def _detail(turn: Turn) -> str:
    call = turn.call
    heading = plain(call.model_name)
    limit = _limit_of(turn)
    if call.finish_reason == "length" and limit is not None:
        heading += f", with a limit of {limit:,} tokens"
    return "\n".join(filter(None, [heading, plain(_refusal(turn) or call.error, QUOTED_CHARS), _last_words(call)]))


def _last_words(call: LLMCall) -> str:
    return f"The reply ends: {plain(call.reply[-QUOTED_CHARS // 2 :])}" if call.reply else ""
