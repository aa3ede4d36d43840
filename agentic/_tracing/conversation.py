"""The snapshots of a request to a model and of its answer, by the field of `LLMCall` that each is for."""

from typing import Any

from agentic._snapshot import Snapshotter
from agentic._tree.messages import Answer, Part, Prompt


def of_prompt(snapshotter: Snapshotter, prompt: Prompt) -> dict[str, str]:
    def tool(offered: Any) -> str:
        # A provider's own tool, such as an MCP server, may come with a key. A function has only a schema.
        is_function = isinstance(offered, dict) and offered.get("type") == "function"
        return snapshotter.schema(offered) if is_function else with_headers.value(offered)

    content, with_headers = {}, snapshotter.hiding(("headers",))
    if prompt.settings and (settings := with_headers.value(prompt.settings))[0] == "{":
        content["settings"] = settings
    if prompt.response_format is not None:
        content["response_format"] = snapshotter.schema(prompt.response_format)
    if prompt.tools:
        content["tools"] = snapshotter.each(prompt.tools, tool)
    if prompt.system:
        content["system"] = snapshotter.each(prompt.system, snapshotter.value)
    if prompt.messages:
        content["messages"] = snapshotter.each(prompt.messages, snapshotter.value)
    return content


def of_answer(snapshotter: Snapshotter, answer: Answer) -> dict[str, str]:
    def unfinished(part: Part) -> Part:
        texts = {key: part[key] for key in ("content", "arguments") if isinstance(part.get(key), str)}
        return part | {key: snapshotter.redactor.mask_unfinished(text) for key, text in texts.items()}

    if not answer.output:
        return {}
    if answer.finish_reason is None:  # it may break off inside a secret
        answer = Answer(
            output=[{**message, "parts": [*map(unfinished, message["parts"])]} for message in answer.output]
        )
    output = snapshotter.each(answer.output, snapshotter.value)  # first, as a tool call may name a secret
    return {"reply": snapshotter.value(answer.text), "output": output}
