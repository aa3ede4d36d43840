"""`Request`: what the application asks of a `Runtime`, as it is sent and as it is recorded."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from agentic._formats.media import Block, checked_blocks, recorded_block
from agentic._render.summary import summarize
from agentic._runtime.hidden import Description
from agentic._tracing import conversation
from agentic._tracing.current import NODE, current_context, held
from agentic._tracing.model_call import recording
from agentic._tracing.run import Run, run_of
from agentic._tracing.tracer import tracer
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
    """The node of the decorated call that makes the request."""
    is_summary: bool = False
    """Whether the context came from `summarize()`."""
    recorded_context: str | None = None
    """The context without the values of `capture=False` calls, if that differs."""
    ends_seen: int = 0
    """How many calls of the run had ended when the context was made."""
    api: str = ""
    """The name of the wire format, if the `Runtime` says."""
    standing: Prompt | None = None
    """The system prompt, tools and settings that the `Runtime` adds to every request, in the format `api`."""
    options: dict[str, Any] | None = None
    turn: int = 0
    """The request's number in a call with tools or a history, from 1. Only such a request has the fields below."""
    messages: list[Message] = field(default_factory=list)
    """The whole conversation, with the context and the content in it."""
    context_at: int = 0
    """The index of the message whose first part is the context, if there is one."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    tool_secrets: conversation.ToolSecrets = field(default_factory=dict)
    recorded_content: list[Block] = field(default_factory=list)
    """The content as it is recorded, with the hashes that its files had when the call was made."""

    @classmethod
    def make(cls, content: object, context: object, model: str, response_format: object) -> Request:
        """Check a call's arguments and make its request. With no context given, it gets the current call's summary."""
        if not isinstance(context, str | None):
            raise TypeError(f"context must be a string or None, not a {type(context).__name__}")
        request = cls(checked_blocks(content), context or "", model, response_format)
        with recording:
            request.recorded_content = [recorded_block(block) for block in request.content]
        with _summarizing:
            node = held(tracer.enclosed(current_context()), NODE)
            run = run_of(node)
            if node is not None and run is not None:
                request.node = node
                if context is None:
                    request._set_summary(node, run)
        return request

    def _set_summary(self, node: Node, run: Run) -> None:
        """Make the node's summary the context."""
        with run.lock:
            query = node.live.query
            if query is None:
                return
            self.is_summary = True
            self.ends_seen = run.tree.ended
            self.context = summarize(node, query)
            if run.tree.withholds_values:
                self.recorded_context = ""  # in case the next line fails
                self.recorded_context = summarize(node, query, "file")

    def blocks(self) -> list[Block]:
        """Return the blocks that the model's function is given: the context, and then the content."""
        return [{"type": "text", "text": self.context}, *self.content] if self.context else list(self.content)

    def keywords(self) -> dict[str, Any]:
        """Return the keyword arguments for the model's function. A function for plain prompts takes only two."""
        required = {"model": self.model, "response_format": self.response_format}
        optional = {"messages": self.messages, "tools": self.tools, "options": self.options}
        return required | {name: value for name, value in optional.items() if value}

    def has_withheld_values(self, first: int = 0) -> bool:
        """Whether the model is sent what no file may hold, so that only our own record of the request will do.

        The messages before the index `first` aren't looked at.
        """
        is_marked = conversation.has_marked_part(self.messages[first:])
        return is_marked or bool(self.tool_secrets) or self.recorded_context not in (None, self.context)

    def describe(self, snapshotter: Snapshotter, first: int = 0) -> Description:
        """Take the request's snapshots, and return them with the values that they were taken of.

        The messages before the index `first` are left out.
        """
        context = self.context if self.recorded_context is None else self.recorded_context
        standing = self.standing or Prompt(settings=self.options or {})
        sent = self.messages[first:]
        messages = [conversation.recordable(snapshotter, message) for message in sent]
        redacted = conversation.redacted_values(sent, messages)
        tools = [*standing.tools, *self.tools]
        prompt = replace(standing, messages=self._with_context(messages, first, context), tools=tools)
        snapshots = conversation.of_prompt(snapshotter, prompt)

        # A summary has durations in it, and depends on timing, so no two runs would have one digest of it.
        given_context = None if self.is_summary else context
        raw = conversation.fields_of(replace(prompt, messages=self._with_context(messages, first, given_context)))
        raw["context"] = given_context
        raw["content"] = self.recorded_content

        content = decode(snapshotter.value(self.recorded_content))
        if self.response_format is not None:
            make_schema = getattr(self.response_format, "model_json_schema", None)
            raw["response_format"] = make_schema() if make_schema else self.response_format
            snapshots["response_format"] = snapshotter.schema(raw["response_format"])
        if context:
            # A summary is made of snapshots, so it is masked already and only its size has to be limited.
            snapshots["context"] = snapshotter.redacted(context) if self.is_summary else snapshotter.value(context)
        # The snapshot has a string in the place of what it has cut, and the record holds only blocks.
        items = content if isinstance(content, list) else [content]
        blocks = [item if isinstance(item, dict) else {"type": "text", "text": item} for item in items]
        snapshots["content"] = encode(blocks)
        return Description(snapshots, raw, redacted)

    def _with_context(self, messages: list[Message], first: int, context: str | None) -> list[Message]:
        """Return a copy of the conversation from the index `first`, with another text in the place of its context."""
        index = self.context_at - first
        if not (messages and self.context) or index < 0:
            return messages
        changed = list(messages)
        message = messages[index]
        changed[index] = {**message, "parts": [{"type": "text", "content": context}, *message["parts"][1:]]}
        return changed
