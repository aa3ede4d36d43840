"""The times and the tokens in a saved run, without its values. That is several times quicker than loading it."""

import msgspec

from agentic._store.read import numbered_lines, read
from agentic._tree.marks import Time
from agentic._tree.node import Node, RunHeader, Status
from agentic._tree.usage import Usage


class ModelCall(msgspec.Struct, gc=False):
    """Some fields of an `LLMCall`."""

    model: str = ""
    response_model: str | None = None
    status: str = "running"
    usage: Usage | None = None
    start_time: float = 0.0
    end_time: float = 0.0
    first_chunk_ms: float | None = None
    reused: str = ""


class Call(msgspec.Struct, gc=False):
    """Some fields of a `Record`."""

    path: str
    parent: str | None
    name: str
    status: Status
    start_time: Time
    end_time: Time
    duration_ms: float
    llm_calls: list[ModelCall]
    llm_calls_from: int = 0
    observed_usage: Usage | None = None
    reused: str = ""
    run: RunHeader | None = None


_decode = msgspec.json.Decoder(Call).decode


def skim(file: str) -> list[Call]:
    """Each call once, parents first. A damaged file raises the `LoadError` that loading it would."""
    found: dict[str, Call] = {}
    is_sound = True
    with open(file, "rb", buffering=1 << 16) as opened:
        for _, raw in numbered_lines(opened, file):
            try:
                call = _decode(raw)
            except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
                is_sound = False
                break
            is_sound &= not found or call.parent in found or call.path in found
            if call.llm_calls_from and call.path in found:
                call.llm_calls[:0] = found[call.path].llm_calls[: call.llm_calls_from]
            found[call.path] = call
    calls = list(found.values())
    origin = (calls[0].run if calls else None) or RunHeader()
    if not (is_sound and calls) or (not origin.open and len(calls) < origin.calls - origin.lost):
        read(file, Node)  # it says what is wrong, unless that is only a journal's torn last line
    return calls
