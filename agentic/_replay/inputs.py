"""Compares the inputs of a live tool call with those of a saved one: the function, its arguments and its bound data."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agentic._replay import legacy, visible
from agentic._replay.comparison import Comparer, is_same_line, is_whole
from agentic._secrets import MARK
from agentic._store.legacy import format_of
from agentic._tracing.questions import GIVEN_ANSWER, offered_answers
from agentic._tracing.run import run_of
from agentic._tree.digests import fingerprints_of
from agentic._tree.messages import parsed_arguments
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values.content import ContentReader
from agentic._values.digests import CLOSURE, FUNCTION, SEALED, UNREADABLE, by_top_name, hashes, seal, top_name
from agentic._values.libraries import top_package
from agentic._values.readers import Readers
from agentic._wrapping.target import signature_of
from agentic_exporters.support.interruptions import raise_if_interruption, suppress

_CALL_IDS = ("id", "call_id", "index", "status")
_SCRIPTS = ("__main__.", "__mp_main__.")


@dataclass
class Difference:
    """How a live call differs from a saved one. Each list has names of arguments, or of values inside them."""

    changed: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    """The inputs that can't be compared, because they can't be read whole."""
    secret: list[str] = field(default_factory=list)
    """The inputs that can't be compared, because they hold a secret and the saved run's key isn't at hand."""
    is_only_of_clients: bool = False
    """Whether `changed` names clients that differ only in their fingerprints. They may be of one account."""

    def is_empty(self) -> bool:
        """Whether no input differs, and all could be compared."""
        return not (self.changed or self.unreadable or self.secret)


def has_digests(saved: Node) -> bool:
    """Whether a saved call has digests of its inputs. Without them, only its recorded arguments can be compared."""
    return format_of(saved.record).has_input_digests and saved.record.digests is not None


class SavedInputs:
    """The arguments and digests of a saved call. `key` is the key that sealed the digests, if that is at hand."""

    def __init__(self, node: Node, comparer: Comparer, key: bytes | None = None) -> None:
        self.node = node
        self.key = key
        self._comparer = comparer

    @cached_property
    def arguments(self) -> dict[str, str]:
        """The snapshots of the call's arguments by name, without what is to be ignored."""
        return self._comparer.arguments(self.node)

    @cached_property
    def signature(self) -> Hashable:
        """A key that is equal for calls with the same name and the same `arguments`."""
        return self.node.name, frozenset(self.arguments.items())

    @cached_property
    def values(self) -> dict[str, Any]:
        """The snapshots of the call's arguments by name, decoded."""
        values: dict[str, Any] = view(self.node, "file").params.value()
        return values

    @cached_property
    def digests(self) -> dict[str, str]:
        """The digests of the call's inputs, by name. No file lists those of plain JSON, which are made here."""
        recorded = self.node.record
        if recorded.digests is None or not format_of(recorded).has_input_digests:
            return {}
        unlisted = {name: value for name, value in self.values.items() if name not in recorded.digests}
        plain = {name: value for name, value in unlisted.items() if is_whole(self.arguments.get(name, MARK))}
        return hashes(plain, ContentReader(Readers({}), "")) | recorded.digests


class LiveInputs(SavedInputs):
    """The arguments and digests of a call that is being made now. `fn` is the call's function."""

    def __init__(self, node: Node, comparer: Comparer, fn: Callable[..., Any]) -> None:
        super().__init__(node, comparer)
        self._fn = fn
        self._peer_fingerprints: dict[tuple[str, bytes], set[str]] = {}

    @cached_property
    def digests(self) -> dict[str, str]:
        made = {name: digest.hash for name, digest in (self.node.live.digests or {}).items()}
        plain = {name: value for name, value in self.node.params.items() if name not in made}
        return hashes(plain, self._reader()) | made | offered_answers(self.node)

    def peer_fingerprints(self, name: str, key: bytes) -> set[str]:
        """Return the sealed fingerprints of the clients that share a container with the one of this name."""
        digest = (self.node.live.digests or {})[name]
        run = run_of(self.node)
        if digest.client_class is None or run is None:
            return set()
        if (name, key) not in self._peer_fingerprints:
            peers: set[str] = set()
            for group in visible.instances(digest.client_class, self.node, top_package(qualified_name(self.node))):
                fingerprints = {run.digester.fingerprints.of([client]) for client in group}
                if digest.fingerprint in fingerprints:
                    peers |= fingerprints
            self._peer_fingerprints[name, key] = {seal(peer, key) for peer in peers}
        return self._peer_fingerprints[name, key]

    def masked_arguments(self) -> list[str]:
        """Return the names of the arguments that really hold `[redacted]`, as after a masked reply or result."""
        masked = []
        for name, value in self.node.params.items():
            with suppress(Exception):  # it can't be read whole
                if MARK in repr(self._reader().read(value)):
                    masked.append(name)
        return masked

    def _reader(self) -> ContentReader:
        assert self.node.live.snapshotter is not None
        return ContentReader(self.node.live.snapshotter.limits.reader, top_package(qualified_name(self.node)))

    def has_default(self, name: str) -> bool:
        """Whether this argument is left at its default."""
        try:
            parameter = signature_of(self._fn).parameters.get(name)
        except (TypeError, ValueError):  # some builtins have no signature
            raise_if_interruption()
            return False
        if parameter is None or name not in self.node.params:
            return False
        if parameter.kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD):
            return not self.node.params[name]
        return self.node.params[name] is parameter.default


class Matcher:
    """Compares the inputs of live calls with those of saved calls.

    `tools` are the saved tool calls. `dispatchers` are the tool calls that were handed a model's tool call.
    """

    def __init__(self, comparer: Comparer, tools: Set[Node], dispatchers: Set[Node]) -> None:
        self.comparer = comparer
        self.tool_call_ids: set[str] = set()
        """Ids that models gave their tool calls. An argument that is one of them matches any other."""
        self._dispatchers = dispatchers
        # What a function changes of its owner or closure, such as a list of its calls, tells no calls apart.
        self._state: dict[tuple[str, str], set[str]] = defaultdict(set)  # by name and qualified name
        self._shared_state: set[str] = set()  # a framework hands the same objects to all of its tools
        for tool in tools:
            changed = tool.record.changed or ()
            if tool.record.framework:
                self._shared_state.update(name for name in changed if name.startswith(CLOSURE))
            state = (name for name in changed if name.startswith((CLOSURE, "self.")))
            self._state[tool.name, qualified_name(tool)].update(state)
        self._all_state = set().union(*self._state.values())
        self._lost_changes: set[str] = set()
        self._saved_inputs: dict[Node, SavedInputs] = {}

    def saved_inputs(self, saved: Node, key: bytes | None) -> SavedInputs:
        """Return what a saved call was given, which is read only once. `key` is that of the call's run."""
        if saved not in self._saved_inputs:
            self._saved_inputs[saved] = SavedInputs(saved, self.comparer, key)
        return self._saved_inputs[saved]

    def changed_by(self, saved: Node) -> list[str]:
        """Return the names of the arguments and attributes that a saved tool changed, except the ignored ones."""
        names = saved.record.changed or ()
        return _outermost([name for name in names if not (name.startswith(CLOSURE) or self._is_ignored(name))])

    def lacking_changes(self, outcome: Node, saved: SavedInputs, live: SavedInputs) -> Set[str]:
        """Return the closure's values that saved tools changed, and that have been seen to lack the change.

        A value lacks a change if it is as the saved call found it. `outcome` is the call that made the changes.
        """
        for name in outcome.record.changed or ():
            if not name.startswith(CLOSURE) or top_name(name) not in live.digests:
                continue
            then = saved.digests.get(name)
            now = live.digests.get(name)
            if then == now or (now is not None and then == seal(now, saved.key or b"")):
                self._lost_changes.add(name)
        return self._lost_changes

    def lost_closure_changes(self, saved: Node, restores: Callable[[str], bool]) -> list[str]:
        """Return those of the `lacking_changes` that a saved tool made, and that its outcome doesn't restore."""
        lacking = [name for name in saved.record.changed or () if name in self._lost_changes]
        return _outermost([name for name in lacking if not (restores(name) or self._is_ignored(name))])

    def difference(self, saved: SavedInputs, live: SavedInputs, with_function: bool = True) -> Difference:
        """Return how a live call differs from a saved one. `with_function` also compares which function it calls."""
        found = Difference()
        if with_function and not self._is_ignored(FUNCTION) and not is_same_function(saved.node, live.node):
            found.changed.append(FUNCTION)
        by_digest = self._by_digest(saved, live)
        names = [*saved.values, *live.values] if saved.node.record.captured else []
        for name in dict.fromkeys([*names, *by_digest]):
            if self._is_ignored(name):
                continue
            if name in names:
                self._compare_argument(name, saved, live, by_digest.get(name), found)
            else:
                _add(found, by_digest[name])
        if not found.changed and isinstance(live, LiveInputs):
            found.changed += self._other_clients(saved, live)
            found.is_only_of_clients = bool(found.changed)
        return found

    def _other_clients(self, saved: SavedInputs, live: LiveInputs) -> list[str]:
        """Return the names of a live call's clients that the program holds side by side with the saved call's."""
        then = saved.node.record.fingerprints
        if not (then and saved.key):
            return []
        now = self.clients(live)
        differing = [name for name in now if name in then and then[name] != seal(now[name], saved.key)]
        return [name for name in differing if then[name] in live.peer_fingerprints(name, saved.key)]

    def clients(self, live: LiveInputs) -> dict[str, str]:
        """Return the fingerprints of a live call's clients by name, except the ignored ones."""
        return {name: each for name, each in fingerprints_of(live.node).items() if not self._is_ignored(name)}

    def twin_key(self, live: LiveInputs) -> Hashable:
        """Return a key that is equal for live calls with the same arguments and bound data, except the ignored ones."""
        bound = (name for name in live.digests if top_name(name) not in live.values and not self._is_ignored(name))
        return live.signature, frozenset((name, live.digests[name]) for name in bound)

    def has_same_clients(self, saved: SavedInputs, live: LiveInputs) -> bool:
        """Whether the record shows that a saved call had the clients which a live call has. True if that has none."""
        then = saved.node.record.fingerprints or {}
        now = self.clients(live)
        return all(saved.key and then.get(name) == seal(each, saved.key) for name, each in now.items())

    def _compare_argument(
        self, name: str, saved: SavedInputs, live: SavedInputs, by_digest: Difference | None, found: Difference
    ) -> None:
        """Add an argument to `found` if it differs: by its digests if they tell, and otherwise by its snapshot."""
        if name not in saved.arguments:
            if not (isinstance(live, LiveInputs) and live.has_default(name)):  # a deploy may add a parameter
                found.changed.append(name)
            return
        if by_digest is not None and by_digest.is_empty():
            return
        if all(self._is_tool_call_id(call.values.get(name)) for call in (saved, live)):
            return
        then = saved.arguments[name]
        if not format_of(saved.node.record).has_current_masks and _shows_masked_argument(name, saved, live):
            return
        is_dispatched = saved.node in self._dispatchers and is_whole(then) and name in live.values
        if (
            is_dispatched
            and _normalized_tool_call(saved.values[name])
            == _normalized_tool_call(live.values[name])
            != live.values[name]
        ):
            return
        if name not in live.arguments or not is_same_line(then, live.arguments[name]):
            found.changed.append(name)
        elif by_digest is None:
            if is_whole(then):
                return
            if is_whole(then.replace(MARK, "")):
                found.secret.append(name)
            else:
                found.unreadable.append(name)
        elif by_digest.changed:
            # A digest knows nothing of `ignore`, which may be why the snapshots are equal.
            is_explained = is_whole(then) and saved.values[name] != live.values[name]
            if not is_explained:
                found.changed += by_digest.changed
        elif not is_whole(then):
            _add(found, by_digest)

    def _is_tool_call_id(self, value: object) -> bool:
        return isinstance(value, str) and value in self.tool_call_ids

    def _by_digest(self, saved: SavedInputs, live: SavedInputs) -> dict[str, Difference]:
        """Return what the digests say of each argument, of `self`, and of each variable of a closure."""
        recorded = saved.node.record
        if not format_of(recorded).has_input_digests:
            return self._by_legacy_digest(saved, live)
        if recorded.digests is None:
            return {}
        now = live.digests if recorded.captured else by_top_name(live.digests)
        function = (saved.node.name, qualified_name(saved.node))
        # A call that never ended doesn't say what it changed.
        state = self._all_state if saved.node.status == "running" else self._state.get(function, set())
        if recorded.framework:
            state = state | self._shared_state
        found: dict[str, Difference] = {}
        if GIVEN_ANSWER in now and GIVEN_ANSWER not in saved.digests:  # the saved call is the one that asked
            found[GIVEN_ANSWER] = Difference([GIVEN_ANSWER])
        for name, then in saved.digests.items():
            top = top_name(name)
            if name.startswith((CLOSURE, FUNCTION)) and name not in now:  # the function has been edited
                continue
            difference = found.setdefault(top, Difference())
            if name in state or self._is_ignored(name) or (name != top and name not in now):
                continue
            if name not in now:
                difference.changed.append(name)
            elif UNREADABLE in (then, now[name]):
                difference.unreadable.append(name)
            elif now[name].startswith(SEALED) or (then.startswith(SEALED) and saved.key is None):
                difference.secret.append(name)
            elif saved.key and then.startswith(SEALED):
                if then != seal(now[name], saved.key):
                    difference.changed.append(name)
            elif then != now[name]:
                difference.changed.append(name)
        return found

    def _by_legacy_digest(self, saved: SavedInputs, live: SavedInputs) -> dict[str, Difference]:
        """Return what the digests of an older file say of each argument."""
        then = saved.node.record.digests
        if not then or saved.key is None or not isinstance(live, LiveInputs):
            return {}
        verdicts = legacy.compare_digests(then, live.node.params, saved.key)
        return {name: Difference([] if is_same else [name]) for name, is_same in verdicts.items()}

    def _is_ignored(self, name: str) -> bool:
        """Whether `ignore` has a part of this dotted name, such as `id`, or its start, such as `self.order`."""
        parts = name.removeprefix(f"{CLOSURE}.").split(".")
        starts = (".".join(parts[:count]) for count in range(2, len(parts) + 1))
        return any(map(self.comparer.is_ignored, [*parts, *starts]))


def _shows_masked_argument(name: str, saved: SavedInputs, live: SavedInputs) -> bool:
    """Whether a saved call shows the very value that the live call's snapshot masks."""
    if MARK not in live.arguments.get(name, "") or not is_whole(saved.arguments[name]):
        return False
    return hashes({name: saved.values[name]}, ContentReader(Readers({}), ""))[name] == live.digests.get(name)


def _normalized_tool_call(value: object) -> object:
    """Return a model's tool call without what differs between replies that ask for the same: ids, spaces and nulls."""
    if isinstance(value, list):
        return [_normalized_tool_call(item) for item in value]
    if not isinstance(value, dict):
        parsed = parsed_arguments(value)
        return {"arguments": parsed} if isinstance(parsed, dict) else value
    is_call = "arguments" in value or "function" in value or ("name" in value and ("input" in value or "args" in value))
    members = {key: item for key, item in value.items() if not (is_call and (key in _CALL_IDS or item is None))}
    return {key: item if key in ("input", "args") else _normalized_tool_call(item) for key, item in members.items()}


def _add(found: Difference, more: Difference) -> None:
    found.changed += _outermost(more.changed)
    found.unreadable += more.unreadable
    found.secret += more.secret


def _outermost(names: list[str]) -> list[str]:
    """Return these dotted names, without the names of values inside another of them."""
    return [name for name in names if not any(name.startswith(f"{other}.") for other in names)]


def qualified_name(node: Node) -> str:
    """Return the module and qualified name of a call's function. Empty if the record has none."""
    return node.record.code[0] if node.record.code else ""


def is_same_function(one: Node, other: Node) -> bool:
    return one.name == other.name and is_same_qualified_name(qualified_name(one), qualified_name(other))


def is_same_qualified_name(one: str, other: str) -> bool:
    """Whether two qualified names may mean one function. A script's functions match those of any module."""
    if one == other or not (one and other):
        return True
    for script, imported in ((one, other), (other, one)):
        if script.startswith(_SCRIPTS) and imported.endswith("." + script.partition(".")[2]):
            return True
    return False


def shown(names: list[str]) -> list[str]:
    """Return the names of inputs as a message shows them."""
    return [name.removeprefix(f"{CLOSURE}.") for name in names]
