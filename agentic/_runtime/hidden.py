"""Digests of what a request's snapshots cut or mask, by which a rerun compares the parts that the record doesn't show.

`LLMCall.hidden_digest` holds up to two digests:

- of the values that were cut, whole but with their secrets masked, so that any rerun can compare it;
- of the values that have a secret in them, as they were sent. This digest is sealed with the run's key.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import msgspec

from agentic._secrets import CUT, MARK, Redactor
from agentic._tracing import conversation
from agentic._tracing.run import run_of
from agentic._tree.llm_call import LLMCall
from agentic._tree.messages import Prompt
from agentic._tree.node import LiveRun, Node
from agentic._tree.node_tables import TableKey
from agentic._values import Snapshotter, decode, encode
from agentic._values.digests import hash_of, seal
from agentic_exporters.support.guard import Guard

_MAX_KEPT_CHARS = 8 << 20
_MAX_SCANS = 4096
_MAX_DEPTH = 200
_digesting = Guard("make the digest of a request")


@dataclass
class Description:
    """A request's snapshots, and the values that they were taken of. Both go by the name of a field of `LLMCall`."""

    snapshots: dict[str, str]
    raw: dict[str, object]
    """The values before masking and cutting. A None, at any depth, is left out of the digests."""
    redacted: list[object] = field(default_factory=list)
    """The values that a tool's `redact` has changed, and that are therefore masked in `raw` already."""

    @classmethod
    def of_prompt(cls, snapshotter: Snapshotter, prompt: Prompt) -> Description:
        """Describe a prompt that was read from the wire."""
        return cls(conversation.of_prompt(snapshotter, prompt), conversation.fields_of(prompt))


@dataclass
class _Scan:
    """The hash of a value that its snapshot had cut, taken of the whole value with its secrets masked."""

    hash: str
    has_mask: bool
    version: int
    """The redactor's version when the value was last known to have no secret left in it."""
    json: str | None
    """The masked value, or None if the run already keeps too much text."""

    def may_cover_secret(self, redactor: Redactor) -> bool:
        """Whether a secret that the run has learnt since may be in what was hashed."""
        version = redactor.version
        if version == self.version:
            return False
        if self.json is None or redactor.may_be_in(self.json, self.version):
            return True
        self.version = version
        return False


class _ScanCache:
    """The scans of one run. A conversation sends its long texts again at each turn, and each is scanned once."""

    def __init__(self) -> None:
        self._scans: dict[tuple[int, object], _Scan] = {}
        self._free_chars = _MAX_KEPT_CHARS

    def get(self, value: object, snapshotter: Snapshotter) -> _Scan:
        """Return the value's scan, which is made anew if the run has since learnt a secret that may be in it."""
        key = (id(snapshotter.names), hash(value) if isinstance(value, str) else hash_of(value))
        scan = self._scans.get(key)
        if scan is None or scan.may_cover_secret(snapshotter.redactor):
            if len(self._scans) >= _MAX_SCANS:
                self._scans.clear()
            scan = self._scan(value, snapshotter)
            self._scans[key] = scan
        return scan

    def _scan(self, value: object, snapshotter: Snapshotter) -> _Scan:
        version = snapshotter.redactor.version
        unlimited = dataclasses.replace(snapshotter.limits, size=sys.maxsize, items=sys.maxsize, depth=_MAX_DEPTH)
        # With a copy of the redactor: what the run learns changes its prompts, and digests must not.
        scanner = Snapshotter(unlimited, snapshotter.redactor.copy(), snapshotter.names).hiding(("headers",))
        json = scanner.value(value)
        is_kept = len(json) <= self._free_chars
        if is_kept:
            self._free_chars -= len(json)
        return _Scan(hash_of(json), MARK in json, version, json if is_kept else None)


_SCAN_CACHES = TableKey[_ScanCache]()  # a run's one cache is kept under its root's number, which is 0


@dataclass
class Hidden:
    """The values of one request that its snapshots don't show whole."""

    cut_values: list[object] = field(default_factory=list)
    scans: list[_Scan] = field(default_factory=list)
    """The scan of each of `cut_values`."""
    secret_values: list[object] = field(default_factory=list)

    @classmethod
    def find(cls, description: Description, shown: Mapping[str, str], run: LiveRun, snapshotter: Snapshotter) -> Hidden:
        """Find the values of the request that the snapshots in `shown` cut or mask."""
        hidden = cls(secret_values=[_plain(value) for value in description.redacted])
        for name, raw in description.raw.items():
            json = shown.get(name, "")
            if MARK not in json and CUT not in json:
                continue
            for value, snapshot in _changed_values(_plain(raw), decode(json)):
                is_secret = MARK in snapshot
                if CUT in snapshot:
                    scan = run.tables.get(_SCAN_CACHES).setdefault(0, _ScanCache()).get(value, snapshotter)
                    hidden.cut_values.append(value)
                    hidden.scans.append(scan)
                    is_secret = is_secret or scan.has_mask
                if is_secret:
                    hidden.secret_values.append(value)
        return hidden

    def hashes(self) -> tuple[str, str]:
        """Return the hash of the cut values and the hash of the secret ones, each empty if there are no such values.

        Never save the second unsealed.
        """
        cut = hash_of([scan.hash for scan in self.scans]) if self.scans else ""
        secret = hash_of(self.secret_values) if self.secret_values else ""
        return cut, secret


def set_hidden_digest(call: LLMCall, node: Node | None, description: Description, snapshotter: Snapshotter) -> None:
    """Give a new model call of this node its `hidden_digest`, if anything is hidden."""
    with _digesting:
        run = run_of(node)
        if node is None or run is None or node.capture == "none":
            return
        hidden = Hidden.find(description, description.snapshots, run, snapshotter)
        cut, secret = hidden.hashes()
        sealed = seal(secret, run.digest_key()) if secret else ""
        call.hidden_digest = _current_digest(run, hidden.scans, cut, sealed)
        if cut:
            call.follow_hidden_digest(functools.partial(_current_digest, run, hidden.scans, cut, sealed))


def _current_digest(run: LiveRun, scans: list[_Scan], cut: str, sealed: str) -> str:
    """Return the digest to save now. Its cut part is sealed too, once a secret turns out to be in a cut value."""
    if any(scan.may_cover_secret(run.snapshotter.redactor) for scan in scans):
        cut = seal(cut, run.digest_key())
    return f"{cut} {sealed}".strip()


def _plain(value: object) -> object:
    """Convert to lists, dicts and scalars. An object that JSON can't hold becomes the name of its type."""
    return msgspec.to_builtins(value, builtin_types=(bytes,), str_keys=True, enc_hook=lambda item: type(item).__name__)


def _changed_values(raw: object, shown: object) -> Iterator[tuple[object, str]]:
    """Yield the smallest values in `raw` that `shown` has in another form, each with that form as text."""
    if raw is None or raw == shown:
        return
    if isinstance(raw, dict) and isinstance(shown, dict) and raw.keys() == shown.keys():
        for name in sorted(raw):
            yield from _changed_values(raw[name], shown[name])
    elif isinstance(raw, list | tuple) and isinstance(shown, list) and len(raw) == len(shown):
        for item, shown_item in zip(raw, shown, strict=True):
            if item != shown_item:
                yield from _changed_values(item, shown_item)
    else:
        yield raw, shown if isinstance(shown, str) else encode(shown)
