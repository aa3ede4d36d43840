"""Rewords the messages of a rerun, so that they name the flags of `agentic run` in place of Python's arguments."""

import ast
import re
import shlex

_TEXT = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_LIST = re.compile(rf"\b(rerun|ignore|live)=(\[{_TEXT}(?:, {_TEXT})*\])")
_RESULT = re.compile(rf"\b(result|stub)s=\{{({_TEXT}): \w+\}}")
_PHRASES = {
    "partial=True": "--partial",
    'tools="live"': "--tools live",
    'tools="recorded"': "--tools recorded",
    "If the test covers": "If the program makes",
    "safe to run in a test": "safe to run",
    "give it in results": "use recover() in Python",
    "Note that results names": "Note that --result names",
    "Call it with the arguments that it had then, or outside recover() for a new run": (
        "Start it with the arguments that it had then, or without --recover for a new run"
    ),
    "the block never called": "the program never called",
}


def with_flags(message: str) -> str:
    """Return a message with each piece of advice, such as `rerun=['pay']`, as flags."""
    message = _LIST.sub(_repeated_flag, message)
    message = _RESULT.sub(_result_flag, message)
    message = re.sub("^at: ", "--at: ", message)
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    return message


def _repeated_flag(match: re.Match[str]) -> str:
    return " ".join(f"--{match[1]} {shlex.quote(name)}" for name in ast.literal_eval(match[2]))


def _result_flag(match: re.Match[str]) -> str:
    return f"--{match[1]} {shlex.quote(ast.literal_eval(match[2]))}=JSON"
