"""Finds trouble in a run by rules, with a file for each rule. docs/reference/findings.md describes them.

A false finding costs the reader's trust, so a rule stays silent where the record can't tell trouble from a sound run.
"""

from collections.abc import Iterable

from agentic._analysis.findings import broken_cache, large_result, loop, replies, retry, tool_failure
from agentic._analysis.findings.finding import CallRef, Finding
from agentic._analysis.findings.history import History
from agentic._tree.node import Node
from agentic._values import LoadError
from agentic_exporters.support.interruptions import suppress

__all__ = ["CallRef", "Finding", "find_all"]

# A failed call is named by only one of the first three rules, so their order matters.
_RULES = (loop.find, retry.find, tool_failure.find, replies.find, broken_cache.find, large_result.find)


def find_all(root: Node) -> list[Finding]:
    """Return the findings of a tree: the costliest first, then by tokens and by time."""
    history = History(root)
    findings: list[Finding] = []
    for rule in _RULES:
        with suppress(LoadError):  # a value's references expand to too much
            found: Iterable[Finding] = rule(history)
            for finding in found:
                findings.append(finding)
                history.named.update(call.span_id for call in finding.calls)
    return sorted(findings, key=_weight, reverse=True)


def _weight(finding: Finding) -> tuple[float, int, float]:
    return finding.cost or 0.0, finding.tokens or 0, finding.duration_ms or 0.0
