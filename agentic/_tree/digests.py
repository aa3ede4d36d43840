"""A call's digests as a file may hold them: those of secrets are sealed."""

from agentic._secrets import MARK
from agentic._tree.node import Node
from agentic._tree.view import view
from agentic._values import decode
from agentic._values.content import ContentReader
from agentic._values.digests import UNREADABLE, Digest, by_top_name, hashes, seal, top_name
from agentic._values.parts import members, whole


def view_digests(node: Node) -> tuple[dict[str, str] | None, list[str] | None]:
    """The digests of a live call, and the names of the values that it changed."""
    run = node.live.run
    if run is None or node.live.digests is None:
        return None, None
    if node.recorded.capture == "none":
        grouped = by_top_name({name: digest.hash for name, digest in node.live.digests.items()})
        sealed = {name: hash if hash == UNREADABLE else seal(hash, run.digest_key()) for name, hash in grouped.items()}
        return sealed, sorted(set(map(top_name, node.recorded.changed or ()))) or None
    redactor = run.snapshotter.redactor
    digests = {**node.live.digests, **_of_masked_arguments(node, node.live.digests)}
    shown = {}
    for name, digest in digests.items():
        is_sealed = digest.needs_seal(redactor)
        shown[redactor.mask_known(name)] = seal(digest.hash, run.digest_key()) if is_sealed else digest.hash
    changed = [redactor.mask_known(name) for name in node.recorded.changed or ()]
    return shown, changed or None


def _of_masked_arguments(node: Node, digests: dict[str, Digest]) -> dict[str, Digest]:
    """Digests, marked as secret, for the arguments that have a secret masked in them by now."""
    assert node.live.run is not None
    snapshotter = node.live.run.snapshotter
    if not digests and snapshotter.redactor.version == node.live.masked_at:
        return {}
    shown = view(node, "file").args or ""
    if MARK not in shown:
        return {}
    masked = [name for name, json in members(shown).items() if MARK in json]
    found = {name: digest.hash for name, digest in digests.items() if name.partition(".")[0] in masked}
    # A plain JSON argument has no digest, as its snapshot was whole until its secret became known.
    if late := [name for name in masked if name not in digests]:
        arguments = decode(whole(node.recorded.args))
        found |= hashes({name: arguments[name] for name in late}, ContentReader(snapshotter.limits.reader, ""))
    return {name: Digest(hash, is_secret=True) for name, hash in found.items()}
