"""What the application asks of a `Runtime`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from agentic._render.summary import summarize
from agentic._snapshot import Snapshotter, decode, encode
from agentic._tracing import conversation
from agentic._tracing.current import current
from agentic._tracing.run import run_of
from agentic._tree.messages import Prompt
from agentic._tree.node import Node
from agentic_exporters.support.guard import Guard

Block = dict[str, Any]
_BLOCK_KEYS = {"text": "text", "image": "path", "audio": "path", "file": "path"}
_summarizing = Guard("make the context for a model")


@dataclass
class Request:
    """One request, with the context that goes before its content."""

    content: list[Block]
    context: str
    model: str
    response_format: Any
    node: Node | None = None
    is_summary: bool = False
    """The context came from `summarize()`."""
    recorded_context: str | None = None
    """The context without the values of `capture=False` calls, if that differs."""
    ends_seen: int = 0
    api: str = ""
    standing: Prompt | None = None
    """The system prompt, tools and settings that the `Runtime` adds to every request, in the format `api`."""

    @classmethod
    def make(cls, content: Any, text: Any, model: str, response_format: Any) -> Request:
        if not isinstance(text, str | None):
            raise TypeError(f"context must be a string or None, not a {type(text).__name__}")
        request = cls(_blocks(content), text or "", model, response_format)
        with _summarizing:
            if (run := run_of(node := current())) is not None and node is not None:
                request.node = node
                with run.lock:
                    if text is None and (query := node.live.query) is not None:
                        request.is_summary, request.ends_seen = True, run.ended
                        request.context = summarize(node, query)
                        if run.withholds_values:
                            request.recorded_context = ""  # in case the next line fails
                            request.recorded_context = summarize(node, query, "file")
        return request

    def blocks(self) -> list[Block]:
        return [{"type": "text", "text": self.context}, *self.content] if self.context else list(self.content)

    def describe(self, snapshotter: Snapshotter) -> dict[str, str]:
        """Its snapshots, by the field of `LLMCall` that each is for."""
        described = {} if self.standing is None else conversation.of_prompt(snapshotter, self.standing)
        content = decode(snapshotter.value(self.content))
        listed = content if isinstance(content, list) else [content]
        blocks = [each if isinstance(each, dict) else {"type": "text", "text": each} for each in listed]
        if self.response_format is not None:
            schema = getattr(self.response_format, "model_json_schema", None)
            described["response_format"] = snapshotter.schema(schema() if schema else self.response_format)
        if text := self.context if self.recorded_context is None else self.recorded_context:
            # A summary is made of snapshots, so only its size is left to see to.
            described["context"] = snapshotter.redacted(text) if self.is_summary else snapshotter.value(text)
        return {**described, "content": encode(blocks)}


def _blocks(content: Any) -> list[Block]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list | tuple) or not all(isinstance(block, dict) for block in content):
        raise TypeError("content must be a string, or a list of blocks such as {'type': 'text', 'text': '…'}")
    for block in content:
        kind = block.get("type")
        if not isinstance(kind, str) or kind not in _BLOCK_KEYS:
            raise ValueError(f"a block's type must be one of {', '.join(map(repr, _BLOCK_KEYS))}, not {kind!r}")
        if _BLOCK_KEYS[kind] not in block:
            raise ValueError(f"a block of type {kind!r} needs the key {_BLOCK_KEYS[kind]!r}")
    return [dict(block) for block in content]
