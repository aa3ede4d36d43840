"""The rule `loop`: the same calls again and again, with the same results.

Sound programs repeat calls too: they poll, sample, and map over equal inputs. So a repetition is a loop only if a model
keeps choosing it, or if the caller never got past it. Polling whose result changes at last is no loop.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from agentic._analysis.findings.cycles import Cycle, cycles_in
from agentic._analysis.findings.finding import Finding, counted, finding_of, ref_of, spent_by
from agentic._analysis.findings.history import History, Turn, is_tool
from agentic._analysis.findings.values import (
    QUOTED_CHARS,
    call_text,
    canonical,
    have_same_arguments,
    is_whole,
    outcome_text,
)
from agentic._render.model_calls import short_outcome
from agentic._render.outline import plain
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values import Snapshot

_MIN_ROUNDS = 3
_MIN_ROUNDS_OF_ONE_CALL = 4
_MIN_ROUNDS_BEFORE_A_FAILURE = 5
_MANY_ROUNDS = 10
_ACKNOWLEDGEMENT = re.compile(r'(\{"\w+":)?"?(null|none|true|ok|done|success|)\.?"?\}?', re.IGNORECASE)
_WAITING = re.compile(r"pending|queued|running|processing|waiting|in.progress|not.ready", re.IGNORECASE)
_ADVICE = "Make the result say what to do next, or stop after a few equal results."

Step = Node | Turn


def find(history: History) -> Iterator[Finding]:
    for turn in history.turns:
        if turn.answers is None and turn.answered_in is not None:
            yield from _in_conversation(turn, history.root)

    turns_by_node: dict[Node, list[Turn]] = defaultdict(list)
    for turn in history.turns:
        turns_by_node[turn.node].append(turn)
    callers_of_models = {node.parent for node in turns_by_node}
    in_conversations: set[Step | None] = set()
    for use in history.tool_uses:
        if use.result is not None:
            in_conversations.update((use.turn, use.node))
    for node in history.nodes:
        if node.record.status != "success" or node in turns_by_node or node in callers_of_models:
            yield from _Siblings(node, turns_by_node, in_conversations).loops()


def _is_enough(cycle: Cycle, results: list[str]) -> bool:
    """Whether a cycle has come round often enough to be a loop, given the results of one round."""
    if results and all(map(_ACKNOWLEDGEMENT.fullmatch, results)):
        return cycle.rounds >= _MANY_ROUNDS  # pressing a key five times gives "ok" five times, and is progress
    return cycle.rounds >= (_MIN_ROUNDS_OF_ONE_CALL if len(results) <= 1 else _MIN_ROUNDS)


def _title(cycle: Cycle, calls: int) -> str:
    if calls == 1:
        return f"Loop: the same call was made {cycle.rounds:,} times, with the same result"
    return f"Loop: the same {counted(calls, 'call')} were made {cycle.rounds:,} times, with the same results"


# Loops in the tool calls that a model asks for


@dataclass(frozen=True)
class _Round:
    """The tool calls of one reply and their results, without their ids and their order."""

    calls: tuple[str, ...]
    results: tuple[str, ...]


def _round_of(turn: Turn) -> _Round | None:
    """Return what a reply asked for and got, or None if that isn't known exactly."""
    if turn.answered_in is None or turn.call.reused or any(use.result is None for use in turn.asked):
        return None
    pairs = sorted((use.asked.name + canonical(use.asked.arguments), use.result_json()) for use in turn.asked)
    calls = [call for call, _ in pairs]
    results = [result for _, result in pairs]
    for message in turn.answered_in.new_messages:  # a screenshot may come beside a result
        results += [canonical(part) for part in message.parts if part.get("type") in ("media", "uri")]
    return _Round(tuple(calls), tuple(results)) if all(map(is_whole, calls + results)) else None


def _in_conversation(first: Turn, root: Node) -> Iterator[Finding]:
    """Yield the loops in a chain of requests, each of which brings the results that the one before asked for."""
    chain = [first]
    while chain[-1].answered_in is not None:
        chain.append(chain[-1].answered_in)
    if len(chain) <= _MIN_ROUNDS:
        return
    asked = [frozenset(use.asked.name + canonical(use.asked.arguments) for use in turn.asked) for turn in chain]
    if not any(cycles_in(asked, _MIN_ROUNDS)):
        return  # the results needn't be read
    rounds = [_round_of(turn) for turn in chain]
    last_result: dict[str, str] = {}
    for each in filter(None, rounds):
        last_result.update(zip(each.calls, each.results, strict=False))
    for cycle in cycles_in(rounds, _MIN_ROUNDS):
        repeated = list(filter(None, rounds[cycle.start : cycle.start + cycle.period]))
        results = [result for each in repeated for result in each.results]
        if not _is_enough(cycle, results):
            continue
        pairs = {pair for each in repeated for pair in zip(each.calls, each.results, strict=False)}
        if any((call, last_result[call]) not in pairs for call, _ in pairs):
            continue  # the result changed at last
        calls_after = {call for each in filter(None, rounds[cycle.stop : cycle.stop + 1]) for call in each.calls}
        if calls_after and calls_after == set(repeated[(cycle.stop - cycle.start) % cycle.period].calls):
            continue  # only the screenshot changed
        if _ends_in_unknown_result(chain, rounds, cycle):
            continue
        may_go_on = root.status == "running" and cycle.stop >= len(chain) - 1
        if not (may_go_on and any(map(_WAITING.search, results))):
            yield _conversation_finding(chain[cycle.start : cycle.stop], cycle)


def _ends_in_unknown_result(chain: list[Turn], rounds: list[_Round | None], cycle: Cycle) -> bool:
    """Whether the same tools were called once more, and gave a result that is masked or cut, and so another one."""
    turn = chain[cycle.stop]
    if rounds[cycle.stop] is not None or turn.answered_in is None:
        return False
    before = chain[cycle.stop - cycle.period]
    return [use.call_text() for use in turn.asked] == [use.call_text() for use in before.asked]


def _conversation_finding(turns: list[Turn], cycle: Cycle) -> Finding:
    uses = [use for turn in turns[: cycle.period] for use in turn.asked]
    refs = []
    wasted: list[Node | LLMCall] = []
    for index, turn in enumerate(turns):
        nodes = [use.node for use in turn.asked if use.node is not None]
        refs += [*map(ref_of, nodes), turn.ref]
        if index >= cycle.period:
            wasted += [turn.call, *nodes]
    detail = "\n".join(f"{use.call_text()} → {use.result_text()}" for use in uses[:6])
    return finding_of("loop", _title(cycle, len(uses)), detail, _ADVICE, refs, spent_by(wasted))


# Loops among the calls and the model calls of one function


class _Siblings:
    """The calls and the model calls that one call made, in order."""

    def __init__(self, parent: Node, turns: dict[Node, list[Turn]], in_conversations: set[Step | None]) -> None:
        self._parent = parent
        self._turns = turns
        self._in_conversations = in_conversations
        self._steps: list[Step] = [*parent.children, *turns.get(parent, ())]

    def loops(self) -> Iterator[Finding]:
        if len(set(self._steps) - self._in_conversations) < _MIN_ROUNDS_OF_ONE_CALL:
            return
        self._steps.sort(key=lambda step: _call_of(step).start_time)
        for rough in cycles_in([self._rough_key(step) for step in self._steps], _MIN_ROUNDS):
            cycle = self._exact_end_of(rough)
            if cycle.rounds >= _MIN_ROUNDS and self._is_loop(cycle):
                yield self._finding(cycle)

    def _rough_key(self, step: Step) -> Hashable:
        """Return a key that equal steps share. It leaves out requests and long values, which are slow to read."""
        call = _call_of(step)
        if step in self._in_conversations or call.status not in ("success", "error"):
            return None
        if isinstance(step, Turn):
            if step.call.reused or step.call.status != "success" or step.call.operation != "chat":
                return None
            return _reply_of(step) or None
        shown = view(step, "person")
        if shown.reused or not shown.captured:
            return None
        return shown.name, _if_short(shown.params), _if_short(shown.output), shown.error

    def _exact_end_of(self, rough: Cycle) -> Cycle:
        """Return the last stretch of a cycle in which the steps are the same in full, and follow one another."""
        index = rough.stop - 1
        while index - rough.period >= rough.start and _repeats(self._steps[index], self._steps[index - rough.period]):
            index -= 1
        return Cycle(index - rough.period + 1, rough.stop, rough.period)

    def _is_loop(self, cycle: Cycle) -> bool:
        last_round = self._steps[cycle.stop - cycle.period : cycle.stop]
        nodes = [step for step in last_round if isinstance(step, Node)]
        results = [outcome_text(node) for node in nodes]
        if not _is_enough(cycle, results) or self._changes_at_last(cycle):
            return False
        after = self._steps[cycle.stop : cycle.stop + 2]
        is_last = not after or (len(after) == 1 and _call_of(after[0]).status in ("running", "cancelled"))
        if self._parent.status in ("running", "cancelled") and is_last and any(map(_WAITING.search, results)):
            return False
        if self._is_chosen_by_model(cycle):
            return True
        if not is_last or all(_call_of(step).status == "error" for step in last_round):  # those are retries
            return False
        has_tool = any(map(is_tool, nodes))
        if has_tool and self._parent.status == "error":
            return cycle.rounds >= _MIN_ROUNDS_BEFORE_A_FAILURE
        # A map or a sampling that was interrupted looks the same, so it takes more rounds to tell.
        does_work = has_tool or bool(self._turns_in(last_round))
        return does_work and _has_not_got_on(self._parent) and cycle.rounds >= _MANY_ROUNDS

    def _changes_at_last(self, cycle: Cycle) -> bool:
        """Whether the next round makes one of the calls again, and gets another result."""
        for index in range(cycle.stop, min(cycle.stop + cycle.period, len(self._steps))):
            step = self._steps[index]
            before = self._steps[index - cycle.period]
            if not (isinstance(step, Node) and isinstance(before, Node)):
                continue
            if step.status == "success" and have_same_arguments(step, before) and not _repeats(step, before):
                return True
        return False

    def _is_chosen_by_model(self, cycle: Cycle) -> bool:
        """Whether each reply in the cycle names a function that is then called, or continues one conversation."""
        last_round = self._steps[cycle.stop - cycle.period : cycle.stop]
        turns = self._turns_in(last_round)
        earlier = self._turns_in(self._steps[cycle.stop - 2 * cycle.period : cycle.stop - cycle.period])
        if not turns or len(turns) != len(earlier):
            return False
        names = {step.name for step in last_round if isinstance(step, Node) and step not in self._turns}
        if all(names.intersection(re.findall(r"\w+", _reply_of(turn))) for turn in turns):
            return True
        return all(
            turn.message_count > before.message_count and _repeats(turn, before)
            for turn, before in zip(turns, earlier, strict=True)
        )

    def _turns_in(self, steps: list[Step]) -> list[Turn]:
        turns = []
        for step in steps:
            turns += [step] if isinstance(step, Turn) else self._turns.get(step, [])
        return [turn for turn in turns if turn not in self._in_conversations]

    def _finding(self, cycle: Cycle) -> Finding:
        steps = self._steps[cycle.start : cycle.stop]
        lines = []
        for step in steps[: cycle.period]:
            if isinstance(step, Turn):
                lines.append(f"{plain(step.call.model_name)} → {plain(short_outcome(step.call), QUOTED_CHARS)}")
            else:
                lines.append(f"{call_text(step)} → {outcome_text(step)}")
        refs = [step.ref if isinstance(step, Turn) else ref_of(step) for step in steps]
        spent = spent_by(map(_call_of, steps[cycle.period :]))
        return finding_of("loop", _title(cycle, cycle.period), "\n".join(lines), _ADVICE, refs, spent)


def _has_not_got_on(node: Node) -> bool:
    """Whether a call failed, hasn't ended, or was cancelled with its whole run, and not just as one branch."""
    if node.status == "cancelled":
        return all(above.status != "success" for above in node.ancestors())
    return node.status != "success"


def _call_of(step: Step) -> Node | LLMCall:
    return step.call if isinstance(step, Turn) else step


def _if_short(snapshot: Snapshot) -> str:
    return "" if snapshot.is_long() else snapshot.json()


def _reply_of(turn: Turn) -> str:
    """Return a reply's tool calls without their ids, or else its text."""
    calls = [f"{use.asked.name} {canonical(use.asked.arguments)}" for use in turn.asked]
    return "\n".join(calls) or turn.call.reply or ""


def _repeats(step: Step, before: Step) -> bool:
    """Whether a step began after an earlier one had ended, and is known to have been given and to give the same."""
    if _call_of(step).start_time < _call_of(before).end_time:
        return False
    if isinstance(step, Turn) and isinstance(before, Turn):
        prompt = step.prompt_json()
        # A prompt may be one text, to which each round is added.
        is_same_question = prompt.startswith(before.prompt_json().rstrip('"}]'))
        return is_same_question and _reply_of(step) == _reply_of(before) and is_whole(prompt + _reply_of(step))
    if isinstance(step, Node) and isinstance(before, Node) and have_same_arguments(step, before):
        one = view(step, "person")
        other = view(before, "person")
        return one.error == other.error and one.output == other.output and is_whole(one.output.json() + one.error)
    return False
