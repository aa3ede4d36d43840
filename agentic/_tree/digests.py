"""A live call's digests as a file may hold them. The digest of a secret is sealed with the run's key."""

from agentic._secrets import MARK
from agentic._tree.node import LiveRun, Node
from agentic._tree.record import CallRecord
from agentic._values.content import ContentReader
from agentic._values.digests import UNREADABLE, Digest, Digests, by_top_name, hashes, seal, top_name


def digests_for_file(node: Node, shown: CallRecord, run: LiveRun) -> tuple[dict[str, str], list[str] | None]:
    """The digests of a call, and the names of the values that it changed. `shown` is the file's view of the call."""
    digests = node.live.digests or {}
    changed = node.record.changed or []
    if not shown.captured:
        grouped = by_top_name({name: digest.hash for name, digest in digests.items()})
        sealed = {name: hash if hash == UNREADABLE else seal(hash, run.digest_key()) for name, hash in grouped.items()}
        return sealed, sorted(set(map(top_name, changed))) or None
    redactor = run.snapshotter.redactor
    if digests or redactor.version != node.live.masked_at:
        digests = {**digests, **_of_masked_arguments(node, shown, run)}
    for_file = {}
    for name, digest in digests.items():
        needs_seal = digest.needs_seal(redactor)
        for_file[redactor.mask_known(name)] = seal(digest.hash, run.digest_key()) if needs_seal else digest.hash
    return for_file, [redactor.mask_known(name) for name in changed] or None


def fingerprints_of(node: Node) -> dict[str, str]:
    """The unsealed fingerprints of a live tool's clients."""
    return {name: digest.fingerprint for name, digest in (node.live.digests or {}).items() if digest.fingerprint}


def fingerprints_for_file(node: Node, shown: CallRecord, run: LiveRun) -> dict[str, str] | None:
    """The sealed fingerprints of a tool's clients. None if it has no client, or is saved without its values."""
    found = fingerprints_of(node) if shown.captured else {}
    mask = run.snapshotter.redactor.mask_known
    return {mask(name): seal(fingerprint, run.digest_key()) for name, fingerprint in found.items()} or None


def _of_masked_arguments(node: Node, shown: CallRecord, run: LiveRun) -> Digests:
    """Digests, marked as secret, for the arguments that have a secret masked in them by now."""
    if MARK not in shown.params.json():
        return {}
    digests = node.live.digests or {}
    masked = [name for name, argument in shown.params.members().items() if MARK in argument.json()]
    found = {name: digest.hash for name, digest in digests.items() if name.partition(".")[0] in masked}
    # A plain JSON argument has no digest, as its snapshot was whole until its secret became known.
    late = [name for name in masked if name not in digests]
    if late:
        arguments = node.record.params.value()
        reader = ContentReader(run.snapshotter.limits.reader, "")
        found |= hashes({name: arguments[name] for name in late}, reader)
    return {name: Digest(hash, is_secret=True) for name, hash in found.items()}
