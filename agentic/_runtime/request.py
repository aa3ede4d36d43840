"""What the application asks of a `Runtime`."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from agentic._formats.media import Block, checked_blocks, recorded_block
from agentic._render.summary import summarize
from agentic._runtime.hidden import Description
from agentic._tracing import conversation
from agentic._tracing.current import current
from agentic._tracing.model_call import recording
from agentic._tracing.run import run_of
from agentic._tree.messages import Message, Prompt
from agentic._tree.node import Node
from agentic._values import Snapshotter, decode, encode
from agentic_exporters.support.guard import Guard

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
    options: dict[str, Any] | None = None
    turn: int = 0
    """Its number in a call with tools or a history, from 1. Only such a request has the fields below."""
    messages: list[Message] = field(default_factory=list)
    """The whole conversation, with the context and the content in it."""
    context_at: int = 0
    """The index of the message whose first part is the context, if there is one."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_secrets: conversation.ToolSecrets = field(default_factory=dict)
    recorded_content: list[Block] = field(default_factory=list)
    """The content as it is recorded, with the hashes that its files had when the call was made."""

    @classmethod
    def make(cls, content: Any, text: Any, model: str, response_format: Any) -> Request:
        if not isinstance(text, str | None):
            raise TypeError(f"context must be a string or None, not a {type(text).__name__}")
        request = cls(checked_blocks(content), text or "", model, response_format)
        with recording:
            request.recorded_content = [recorded_block(block) for block in request.content]
        with _summarizing:
            if (run := run_of(node := current())) is not None and node is not None:
                request.node = node
                with run.lock:
                    if text is None and (query := node.live.query) is not None:
                        request.is_summary, request.ends_seen = True, run.tree.ended
                        request.context = summarize(node, query)
                        if run.tree.withholds_values:
                            request.recorded_context = ""  # in case the next line fails
                            request.recorded_context = summarize(node, query, "file")
        return request

    def blocks(self) -> list[Block]:
        return [{"type": "text", "text": self.context}, *self.content] if self.context else list(self.content)

    def keywords(self) -> dict[str, Any]:
        """What a model's function gets beside the blocks. One that was written for plain prompts takes only two."""
        used = {"messages": self.messages, "tools": self.tools, "options": self.options}
        always = {"model": self.model, "response_format": self.response_format}
        return always | {name: value for name, value in used.items() if value}

    def has_withheld_values(self) -> bool:
        """Whether the model is sent what no file may hold, so that only our own record of the request will do."""
        is_marked = any(conversation.is_marked(part) for message in self.messages for part in message["parts"])
        return is_marked or bool(self.tool_secrets) or self.recorded_context not in (None, self.context)

    def describe(self, snapshotter: Snapshotter) -> Description:
        """Take its snapshots."""
        text = self.context if self.recorded_context is None else self.recorded_context
        standing = self.standing or Prompt(settings=self.options or {})
        messages = [conversation.recordable(snapshotter, message) for message in self.messages]
        redacted = conversation.redacted_values(self.messages, messages)
        prompt = replace(standing, messages=self._with_context(messages, text), tools=[*standing.tools, *self.tools])
        described = conversation.of_prompt(snapshotter, prompt)
        # A summary has durations in it, and depends on timing, so no two runs would have one digest of it.
        own_text = None if self.is_summary else text
        raw = conversation.fields_of(replace(prompt, messages=self._with_context(messages, own_text)))
        raw |= {"context": own_text, "content": self.recorded_content}
        content = decode(snapshotter.value(self.recorded_content))
        listed = content if isinstance(content, list) else [content]
        blocks = [each if isinstance(each, dict) else {"type": "text", "text": each} for each in listed]
        if self.response_format is not None:
            schema = getattr(self.response_format, "model_json_schema", None)
            raw["response_format"] = schema() if schema else self.response_format
            described["response_format"] = snapshotter.schema(raw["response_format"])
        if text:
            # A summary is made of snapshots, so only its size is left to see to.
            described["context"] = snapshotter.redacted(text) if self.is_summary else snapshotter.value(text)
        return Description({**described, "content": encode(blocks)}, raw, redacted)

    def _with_context(self, messages: list[Message], context: str | None) -> list[Message]:
        """A copy of the conversation with another text in the place of its context."""
        if not (messages and self.context):
            return messages
        changed = list(messages)
        message = messages[self.context_at]
        changed[self.context_at] = {**message, "parts": [{"type": "text", "content": context}, *message["parts"][1:]]}
        return changed
