"""How a rerun stops at a call in doubt: the user's ways out, the stop itself, and its messages.

Each message names the call, the reason and a way out that is safe. A replay and a fork use some of them too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from agentic._replay.errors import RecoveryError
from agentic._replay.history import Effect
from agentic._replay.inputs import Difference, shown
from agentic._replay.tool_use import AskedTool
from agentic._secrets import MARK
from agentic._secrets.redactor import Redactor
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values import encode, one_line
from agentic._values.digests import CLOSURE, FUNCTION, top_name

_MAX_ARGUMENTS = 300
_MAX_LISTED = 5


@dataclass(frozen=True)
class Choices:
    """What the user has said of the calls in doubt: the arguments `rerun` and `results` of `recover()`."""

    rerun: Sequence[str]
    results: Mapping[str, Any]

    def lets_run(self, name: str, label: str = "") -> bool:
        """Whether a call may run. A result that is given for it outweighs its tool's name in `rerun`."""
        return label not in self.results and (name in self.rerun or label in self.rerun)


class Stopper:
    """Holds a recovery's first stop. After it, no tool runs and no model is asked."""

    def __init__(self) -> None:
        self.message: str | None = None
        self.unsaved = ""
        """The end of the message. Only the error that leaves the block has it, so the run doesn't save it."""

    def check(self) -> None:
        """Raise if the recovery has stopped."""
        if self.message is not None:
            raise RecoveryError(self.message)

    def stop(self, message: str, kind: type[RecoveryError] = RecoveryError, unsaved: str = "") -> RecoveryError:
        """Stop the recovery, and return the error to raise."""
        if self.message is not None:
            return RecoveryError(self.message)
        self.message = message
        self.unsaved = unsaved
        return kind(message)


def call_text(node: Node) -> str:
    """Return a call's name and masked arguments, such as `pay {"invoice":2}`."""
    return f"{node.name} {one_line(view(node, 'file').params.json(), _MAX_ARGUMENTS)}"


def bound_data(live: Node, redactor: Redactor) -> str:
    """Return a sentence on the object that a call is bound to, without any value that holds a secret."""
    if live.capture == "none":
        return ""
    digests = live.live.digests or {}
    owners = {name.rpartition(".")[0] for name in digests}
    shown_data = [
        f"{name.removeprefix(f'{CLOSURE}.')}={digest.text}"
        for name, digest in digests.items()
        if digest.text and name not in owners and top_name(name) not in live.params and not digest.needs_seal(redactor)
    ]
    text = one_line(redactor.mask_known(", ".join(shown_data)), _MAX_ARGUMENTS)
    return f". The call is bound to {text}" if text else ""


def asked_text(asked: AskedTool) -> str:
    """Return the name and arguments of a model's tool call."""
    return f"{asked.call.name} {one_line(encode(asked.call.arguments), _MAX_ARGUMENTS)}"


def difference_text(difference: Difference) -> str:
    """Return what is wrong with a call's inputs, and what to ignore if that doesn't matter."""
    if FUNCTION in difference.changed:
        return f"it is of another function (if that has only moved, pass ignore={[FUNCTION]})"
    if difference.changed:
        names = difference.changed
        return f"it has other values for {shown(names)} (if they change by themselves, pass ignore={shown(names)})"
    names = [*difference.unreadable, *difference.secret]
    return (
        f"its arguments {shown(names)} were masked, cut or only described, and no digest shows that they are "
        f"the same (if they don't matter, pass ignore={shown(names)})"
    )


def in_doubt(effect: Effect, why: str, rerun: Sequence[str]) -> str:
    """Return the message for a recorded call whose outcome can't be given again."""
    if effect.outcome.status == "success" and not effect.outcome.record.closed_early:
        return _took_effect(effect.label, effect.node, why)
    return unknown_outcome(effect.label, effect.node, why, rerun)


def unknown_outcome(label: str, node: Node, why: str, rerun: Sequence[str]) -> str:
    """Return the message for a call that may or may not have taken effect."""
    return (
        f"{label} is in doubt: {why}. The call was {call_text(node)}. Find out whether it took effect. "
        f"If it did, pass {_results(label)}. If it didn't, pass rerun={[*rerun, label]}"
    )


def _took_effect(label: str, node: Node, why: str) -> str:
    """Return the message for a call that succeeded, but whose result can't be given again."""
    return (
        f"{label} is in doubt: {why}. The call was {call_text(node)}. It did take effect, so it must not run again. "
        f"To go on without running it, pass {_results(label)}"
    )


def new_call(label: str, node: Node, why: str, rerun: Sequence[str]) -> str:
    """Return the message for a call that the record doesn't have, and that might repeat an effect."""
    return (
        f"{label} is in doubt: {why}. The call is {call_text(node)}. Find out whether it would repeat an effect. "
        f"If it would, pass {_results(label)}. If it is a call of its own, pass rerun={[*rerun, label]}"
    )


def other_clients(names: list[str], earlier: Node) -> str:
    """Return why a call is in doubt that differs from an earlier one only in these clients."""
    return (
        f"it differs from {earlier.path} only in {shown(names)}, and the record doesn't show whose client a saved "
        f"call had. So {earlier.path}, which was skipped, may have been given this call's result. If they are in the "
        f"order that they had before, or the clients are alike, pass ignore={shown(names)}. Otherwise, have the "
        "program make its calls in that order"
    )


def switched_client(name: str, attributes: list[str], earlier: Node) -> str:
    """Return why a call is in doubt that repeats an earlier one after the client of this name has changed."""
    place = ".".join([name, *attributes])
    return (
        f"it repeats {earlier.path}, but a text in {place!r} has changed between the two. If that switches the "
        f"account, {earlier.path}, which was skipped, may have been given this call's result. If the account is the "
        f"same, or the calls are in the order that they had before, pass ignore={shown([name])}. Otherwise, have the "
        "program make its calls in that order"
    )


def unclaimed(calls: Sequence[tuple[str, str]]) -> str:
    """Return the message for the recorded calls that a recovery never came to. Each is a label and a call's text."""
    label = calls[0][0]
    return (
        f"{label} is in doubt: the recovery has ended without coming to it, though it ran before, or may have. "
        f"The calls that were left are {_listed(calls)}. Find out why the program went another way, and whether "
        f"to undo them. To accept the run as it is, pass {_results(label)}"
    )


def unseen(calls: Sequence[tuple[str, AskedTool]], rerun: Sequence[str]) -> str:
    """Return the message for a model's tool calls that no decorated function stands for. Each has its label."""
    label, asked = calls[0]
    texts = [(name, asked_text(call)) for name, call in calls]
    return (
        f"{label} is in doubt: the model asked for this tool and no decorated function stands for it, so the record "
        f"can't answer it. Such calls are {_listed(texts)}. "
        f'Find out whether each took effect. If it did, put @agentic_function(kind="tool") on {asked.call.name} and '
        f"pass {_results(label)}. If it didn't, or is safe to repeat, pass rerun={[*rerun, label]}"
    )


def unrecorded_tools(path: str, names: Sequence[str], why: str, rerun: Sequence[str]) -> str:
    """Return the stop message for a model request that offers undecorated tools and may be missing from the file."""
    return (
        f"{path} is in doubt: it offers a model the tools {list(names)}, which no decorated function stands for, and "
        f"{why}. So they may have run already. Find out whether they did. If they didn't, or are safe to repeat, "
        f'pass rerun={[*rerun, *names]}. For later runs, put @agentic_function(kind="tool") on them'
    )


def no_longer_decorated(node: Node) -> str:
    """Return the message for a saved tool whose function has lost its decorator."""
    return (
        f"{node.path} can't be answered: no decorated function is called {node.name} any more, so the tool would "
        f'really run. Put @agentic_function(kind="tool", name="{node.name}") on the function that runs it now'
    )


def untraced_framework(name: str) -> str:
    """Return the message for a framework whose agents and tools the saved run has, and which isn't traced now."""
    return (
        f"the saved run has the agents and tools of {name}, which isn't traced now, so its tools would really run. "
        "Take it out of instrument(exclude=…), or install the version of it that made the run"
    )


def stray_tool(node: Node, rerun: Sequence[str]) -> str:
    """Return the message for a tool that is called on a thread which is in no run."""
    return (
        f"{node.path} is in doubt: it was called on a thread that is in no run, so no record can show "
        f"whether it ran before. The call is {call_text(node)}. Give the thread its work with "
        f"agentic.bind(). If the tool is safe to repeat, pass rerun={[*rerun, node.name]}"
    )


def other_process(caller: Node | None, function: str, rerun: Sequence[str]) -> str:
    """Return the message for a function that is handed to another process."""
    return (
        f"{caller.path if caller else 'the block'} hands {function} to another process, where no record can answer "
        f'its tools. Do that inside a function of kind="tool", or on a thread. If {function} has no effect, or one '
        f"that is safe to repeat, pass rerun={[*rerun, function]}"
    )


def other_root(name: str, difference: Difference) -> str:
    """Return the message for a root that is called with other inputs than the saved one was."""
    return (
        f"{name} isn't the call that the saved run was: {difference_text(difference)}. "
        "Call it with the arguments that it had then, or outside recover() for a new run"
    )


def _results(label: str) -> str:
    return f"results={{{label!r}: its_result}}"


def _listed(calls: Sequence[tuple[str, str]]) -> str:
    texts = [f"{label}: {text}" for label, text in calls[:_MAX_LISTED]]
    more = len(calls) - len(texts)
    return "; ".join(texts) + (f"; and {more} more" if more else "")


def masked_arguments(tool: str, names: list[str]) -> str:
    """Return the message for a tool that is refused because these arguments hold `[redacted]`."""
    return f"{tool} would really run with {MARK} in {', '.join(names)}, which may stand for a secret of the saved run"
