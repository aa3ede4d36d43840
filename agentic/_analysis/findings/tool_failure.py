"""The rule `tool_failure`: a tool failed, and the run went on."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from agentic._analysis.cause import cause
from agentic._analysis.findings.finding import Finding, Spent, counted, finding_of, ref_of, spent_by
from agentic._analysis.findings.history import History, ToolUse, is_tool
from agentic._analysis.findings.values import call_text, outcome_text
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node

_ADVICE = "Check that the run's answer doesn't rest on what the tool failed to do."
_MAX_QUOTED = 3


def find(history: History) -> Iterator[Finding]:
    by_name: dict[str, list[Node]] = defaultdict(list)
    for node in _survived(history):
        by_name[node.name].append(node)
    for nodes in by_name.values():
        lines = [f"{call_text(node)} → {outcome_text(node)}" for node in nodes[:_MAX_QUOTED]]
        title = _title(len(nodes))
        yield finding_of("tool_failure", title, "\n".join(lines), _ADVICE, map(ref_of, nodes), spent_by(nodes))

    reported: dict[str, list[ToolUse]] = defaultdict(list)
    for use in history.tool_uses:
        if _is_failure_only_in_request(use) and use.turn.ref.span_id not in history.named:
            reported[use.asked.name].append(use)
    for uses in reported.values():
        lines = [f"{use.call_text()} → {use.result_text()}" for use in uses[:_MAX_QUOTED]]
        refs = [use.turn.ref if use.node is None else ref_of(use.node) for use in uses]
        ran = [use.node for use in uses if use.node is not None]
        spent = spent_by(ran) if len(ran) == len(uses) else Spent(None, None, None, is_estimate=False)
        yield finding_of("tool_failure", _title(len(uses)), "\n".join(lines), _ADVICE, refs, spent)


def _title(count: int) -> str:
    times = "" if count == 1 else f" {counted(count, 'time')}"
    return f"A tool failed{times}, and the run went on"


def _survived(history: History) -> Iterator[Node]:
    """Yield the failed tool calls that didn't end the run, without those that only passed another's error on."""
    asked_for = {use.node for use in history.tool_uses}
    tools = [node for node in history.failed if is_tool(node) or node in asked_for]
    if not tools:
        return
    origin = cause(history.root) if history.root.status == "error" else None
    fatal = _fatal_calls(history, origin)
    passed_on = {above for node in tools for above in _failed_with(node)}

    @cache
    def last_start(node: Node) -> float:
        starts = [child.start_time for child in node.children] + [call.start_time for call in node.llm_calls]
        return max(starts, default=0.0)

    for node in tools:
        if node in fatal or node in passed_on:
            continue
        if any(each.span_id in history.named for each in (node, *_failed_with(node))):
            continue
        for above in node.ancestors():
            # A caller in which the run's failure began has got past the tool's error.
            if above.status == "success" or above is origin or last_start(above) >= node.end_time:
                yield node
                break


def _failed_with(node: Node) -> Iterator[Node]:
    """Yield the callers that a call's error went up through, the nearest first."""
    for above in node.ancestors():
        if (above.error_type, above.error) != (node.error_type, node.error):
            return
        yield above


def _fatal_calls(history: History, origin: Node | LLMCall | None) -> set[Node]:
    """Return the calls in which the root's own error arose."""
    root = history.root
    if root.status != "error":
        return set()
    blamed = set(root.record.run.failed_at if root.record.run else ())
    return {node for node in history.failed if node is origin or node.span_id in blamed}


def _is_failure_only_in_request(use: ToolUse) -> bool:
    """Whether a request marks a tool's result as an error, and no decorated call has recorded that error."""
    if use.result is None or use.turn.call.reused or use.turn.call.turn:  # a `Runtime` decorates every tool
        return False
    if use.node is not None and (use.node.status != "success" or use.node.record.reused):
        return False
    extra = use.result.get("extra")
    if not isinstance(extra, dict):
        return False
    if extra.get("is_error") is True or extra.get("status") == "error":  # Anthropic's mark, and Bedrock's
        return True
    response = use.result.get("response")
    return "name" in extra and isinstance(response, dict) and list(response) == ["error"] and bool(response["error"])
