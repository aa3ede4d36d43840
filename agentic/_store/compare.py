"""Differences between two requests to a model. Durations in the context are no difference."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter

from agentic._tree.usage import LLMCall

_DURATION = re.compile(r"^( *Status: \w+), \d+ms$", re.MULTILINE)
_MAX_LINES = 40


def request_lines(call: LLMCall) -> list[str]:
    parts = [f"model: {call.model}", call.context]
    for block in call.content:
        rest = {key: value for key, value in block.items() if key != "text"}
        parts += [json.dumps(rest, ensure_ascii=False), str(block.get("text", ""))]
    if call.response_format is not None:
        parts.append("response_format: " + json.dumps(call.response_format, indent=1, ensure_ascii=False))
    return _DURATION.sub(r"\1", "\n".join(parts)).split("\n")


def unified(old: list[str], new: list[str], names: tuple[str, str]) -> list[str]:
    diff = [] if old == new else list(difflib.unified_diff(old, new, *names, lineterm="", n=2))
    shown, counts = [], Counter[str]()
    for line in diff:  # each side has its share, or a long removal would hide what replaced it
        counts[line[0]] += 1
        if counts[line[0]] <= _MAX_LINES + 1:
            shown.append(line if counts[line[0]] <= _MAX_LINES else f"{line[0]}…")
    return shown
