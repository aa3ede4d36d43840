"""The rule `retry`: a model request or a call failed, and the same one was made again."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from agentic._analysis.cause import failed_model_call
from agentic._analysis.findings.finding import CallRef, Finding, counted, finding_of, milliseconds_in, ref_of, spent_by
from agentic._analysis.findings.history import History, Turn, is_tool
from agentic._analysis.findings.values import call_text, error_text, have_same_arguments, is_whole, outcome_text
from agentic._render.outline import plain
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.view import view

_MAX_ERRORS = 3  # that a finding quotes


def find(history: History) -> Iterator[Finding]:
    yield from _of_requests(history)
    yield from _of_calls(history)


def _of_requests(history: History) -> Iterator[Finding]:
    """Yield a finding for each model whose requests were retried."""
    series: dict[str, list[list[Turn]]] = defaultdict(list)  # by model: the attempts at each request
    failing: dict[Hashable, list[Turn]] = {}
    callers: set[Node | None] = set()
    for turn in history.turns:
        has_failed = turn.call.status == "error"
        if turn.call.reused or not (has_failed or turn.node.parent in callers):
            continue
        key = _request_key(turn)
        if key is None:
            continue
        attempts = failing.get(key, [])
        if attempts and turn.call.start_time < attempts[-1].call.end_time:
            continue
        attempts.append(turn)
        if len(attempts) == 2:
            series[attempts[0].call.model_name].append(attempts)
        if has_failed:
            failing[key] = attempts
            callers.add(turn.node.parent)
        else:
            failing.pop(key, None)
    for model, requests in series.items():
        errors = [_request_error(turn.call) for attempts in requests for turn in attempts if turn.call.error_type]
        refs = [turn.ref for attempts in requests for turn in attempts]
        calls = [[turn.call for turn in attempts] for attempts in requests]
        yield _finding("model request", plain(model), errors, refs, calls)


def _request_key(turn: Turn) -> Hashable:
    """Return what the attempts at one request share, or None if too little of the request is recorded."""
    shown = view(turn.node, "person")
    if not shown.captured:
        return None
    request = turn.previous_reply + turn.prompt_json() + turn.json_of("system")
    if not turn.message_count:  # a `Runtime` puts the call's arguments into its context
        request += shown.params.preview()
    if not request or not (is_whole(request) or turn.call.hidden_digest):
        return None
    return turn.node.parent, turn.node.name, turn.message_count, request, turn.call.hidden_digest


def _request_error(call: LLMCall) -> str:
    text = error_text(call.error_type, call.error)
    return f"HTTP {call.http_status}: {text}" if call.http_status and str(call.http_status) not in text else text


def _of_calls(history: History) -> Iterator[Finding]:
    """Yield a finding for each function whose calls were retried."""
    series: dict[str, list[list[Node]]] = defaultdict(list)
    for parent in dict.fromkeys(node.parent for node in history.failed):
        if parent is not None:
            for attempts in _attempts_in(parent, history.named):
                series[attempts[0].name].append(attempts)
    in_series = {node for calls in series.values() for attempts in calls for node in attempts}
    for attempts in _attempts_by_model(history, in_series):
        series[attempts[0].name].append(attempts)
    for calls in series.values():
        nodes = [node for attempts in calls for node in attempts]
        errors = [outcome_text(node) for node in nodes if node.status == "error"]
        noun = "tool call" if is_tool(nodes[0]) else "call"
        yield _finding(noun, call_text(nodes[0]), errors, list(map(ref_of, nodes)), calls)


def _attempts_in(parent: Node, named: set[str]) -> list[list[Node]]:
    """Return each series of a call's children that are attempts at the same thing."""
    names = {child.name for child in parent.children if child.status == "error"}
    failing: dict[tuple[str, str], list[Node]] = {}
    found = []
    previous = None
    last_tool = None
    for child in parent.children:
        if child.name in names and not child.record.reused and child.span_id not in named:
            key = (child.name, view(child, "person").params.preview())
            attempts = failing.pop(key, [])
            # Between the attempts at a tool may come a wait, or a model that asks for it again.
            if not (attempts and _is_retry(child, attempts[-1], last_tool if is_tool(child) else previous)):
                attempts = []
            attempts.append(child)
            if len(attempts) == 2:
                found.append(attempts)
            if child.status == "error" and not _is_explained(child, named):
                failing[key] = attempts
        previous = child
        if is_tool(child):
            last_tool = child
    return found


def _attempts_by_model(history: History, in_series: set[Node]) -> list[list[Node]]:
    """Return each series of calls that a model asked for in one reply after another, because the last had failed.

    In a graph each attempt has a caller of its own, so `_attempts_in` can't see these.
    """
    failed = {node for node in history.failed if node not in in_series and node.span_id not in history.named}
    series_by_last: dict[Node, list[Node]] = {}
    repeats: set[Node] = set()
    for use in history.tool_uses:
        node = use.node
        if node is None or node not in failed or use.turn.answered_in is None:
            continue
        for again in (each.node for each in use.turn.answered_in.asked):
            if again is None or again in repeats or again in in_series or again.span_id in history.named:
                continue
            if again.parent is not node.parent and have_same_arguments(again, node, ignored=node.record.changed or ()):
                attempts = series_by_last.pop(node, [node])
                attempts.append(again)
                series_by_last[again] = attempts
                repeats.add(again)
                break
    return list(series_by_last.values())


def _is_retry(call: Node, failed: Node, previous: Node | None) -> bool:
    """Whether a call repeats a failed one with no other call of the caller's since, which might have mended things."""
    is_next = previous is failed or (previous is not None and previous.start_time < failed.end_time)
    if not is_next or call.start_time < failed.end_time:
        return False
    return have_same_arguments(call, failed, ignored=failed.record.changed or ())


def _is_explained(node: Node, named: set[str]) -> bool:
    """Whether a call failed with a model request that a finding names already."""
    call = failed_model_call(node)
    return call is not None and call.span_id in named


def _finding(
    noun: str, subject: str, errors: list[str], refs: list[CallRef], series: Sequence[Sequence[Node | LLMCall]]
) -> Finding:
    """Make the finding of some series of attempts. All but the last of each were wasted, and so were the waits."""
    retries = sum(len(attempts) - 1 for attempts in series)
    title = f"{counted(retries, 'retry', 'retries')} of {counted(len(series), noun)}"
    given_up = sum(attempts[-1].status == "error" for attempts in series)
    if given_up:
        title += f", of which {given_up:,} never succeeded" if len(series) > 1 else ", which never succeeded"
    lines = [subject, *(f"{count} times: {error}" if count > 1 else error for error, count in _commonest(errors))]
    spent = spent_by(call for attempts in series for call in attempts[:-1])
    waited = milliseconds_in([(attempts[0].start_time, attempts[-1].start_time) for attempts in series])
    advice = "Mend the cause of the error. If it is a rate limit, make fewer calls at once."
    return finding_of("retry", title, "\n".join(lines), advice, refs, spent._replace(duration_ms=waited))


def _commonest(errors: list[str]) -> list[tuple[str, int]]:
    return Counter(errors).most_common(_MAX_ERRORS)
