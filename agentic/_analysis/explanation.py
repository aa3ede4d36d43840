"""`Explanation`: a trace's outcome, the call at which it went wrong or stopped, and its findings."""

from dataclasses import dataclass

from agentic._analysis import join
from agentic._analysis.cause import cause
from agentic._analysis.findings import Finding, find_all
from agentic._analysis.join import TraceFile
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node


@dataclass(frozen=True)
class Exchange:
    """A model call, with the call that made it."""

    node: Node
    call: LLMCall


@dataclass(frozen=True)
class Stop:
    """The call in which a failure began, or which was running when the run was last seen."""

    node: Node
    status: str
    """One of "error", "cancelled", "killed" and "running"."""
    model_call: LLMCall | None
    """The node's model call that failed or hasn't ended, if that is where it stopped."""
    exchange: Exchange | None
    """That model call, or else the last one before the stop."""


@dataclass(frozen=True)
class Explanation:
    """What `agentic explain` says of a trace."""

    parts: list[TraceFile]
    roots: list[Node]
    stop: Stop | None
    open_calls: list[Node]
    """The calls that haven't ended, without those that only wait for another."""
    findings: list[Finding]

    @property
    def main(self) -> TraceFile:
        """The part in which the trace began."""
        return next(part for part in self.parts if part.root is self.roots[0])


def explain(parts: list[TraceFile]) -> Explanation:
    """Join the parts of a trace, and explain it."""
    roots = join.join(parts)
    open_by_part = [(part, _open_calls(part.root)) for part in parts if part.root.status == "running"]
    open_calls = list(dict.fromkeys(node for _, nodes in open_by_part for node in nodes))
    findings = [finding for root in roots for finding in find_all(root)]
    return Explanation(parts, roots, _stop(roots, open_by_part), open_calls, findings)


def _open_calls(root: Node) -> list[Node]:
    running = [node for node in root.walk() if node.record.status == "running"]
    callers = {node.parent for node in running}
    return [node for node in running if node not in callers]


def _stop(roots: list[Node], open_by_part: list[tuple[TraceFile, list[Node]]]) -> Stop | None:
    failed = next((root for root in roots if root.status in ("error", "cancelled")), None)
    if failed is not None:
        origin = cause(failed)
        if isinstance(origin, Node):
            return Stop(origin, origin.status, None, _exchange_before(origin))
        node = next(node for node in failed.walk() if node.llm_calls and node.llm_calls[-1] is origin)
        return Stop(node, node.status, origin, Exchange(node, origin))
    if not open_by_part:
        return None
    part, nodes = open_by_part[-1]
    node = max(nodes, key=lambda node: node.start_time)
    call = next((call for call in reversed(node.llm_calls) if call.status == "running"), None)
    return Stop(node, part.status, call, _exchange_before(node) if call is None else Exchange(node, call))


def _exchange_before(stopped: Node) -> Exchange | None:
    """Return the last model call in a call, or else the last before it in the nearest caller that has one."""
    searched = None
    for scope in (stopped, *stopped.ancestors()):
        below = [node for child in scope.children if child is not searched for node in child.walk()]
        exchanges = [Exchange(node, call) for node in (scope, *below) for call in node.llm_calls]
        if scope is not stopped:
            exchanges = [each for each in exchanges if _came_before(each, stopped, scope)]
        exchanges = [each for each in exchanges if each.call.operation == "chat"]
        if exchanges:
            return max(exchanges, key=lambda each: each.call.start_time)
        searched = scope
    return None


def _came_before(exchange: Exchange, stopped: Node, scope: Node) -> bool:
    """Whether a model call is the caller's own and began earlier, or is in another call that had ended by then."""
    if exchange.node is scope:
        return exchange.call.start_time <= stopped.start_time
    return 0 < exchange.node.end_time <= stopped.start_time
