"""A node's snapshots, for whatever makes text of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from agentic import _settings as config
from agentic._snapshot import Camera, Redactor, decode, encode
from agentic._tree.usage import LLMCall

if TYPE_CHECKING:
    from agentic.context import Context


@dataclass(slots=True)
class Texts:
    """`args`, `result` and `reply` are JSON. The first two are None where values are withheld."""

    args: str | None
    result: str | None
    reply: str | None
    error: str
    doc: str


def texts(node: Context, withhold: bool = False) -> Texts:
    run = node._run
    if run is not None:
        if node._masked != run.camera.redactor.version:
            _mask_again(node, run.camera)
        doc = run.settings.rules.docstring(node.prompt)
    elif node._args is None:
        return _of_hand_built(node)
    else:
        doc = node.prompt
    if withhold or node._blank:
        return Texts(None, None, None, node.error_type, doc)
    return Texts(node._args, node._result, node._reply, node.error, doc)


def _mask_again(node: Context, camera: Camera) -> None:
    """A secret may have been in a value before it was first seen under a secret name."""
    version, mask = camera.redactor.version, camera.redactor.mask_known
    node._args = camera.remask(node._args or "{}", keep_names=True)
    if node._reply is not None:
        node._reply = camera.remask(node._reply)
    for call in node.llm_calls:
        mask_exchange(call, camera)
    if node.status != "running":  # else another thread may be about to set these
        node._result = camera.remask(node._result)
        node.error, node._stack = mask(node.error), mask(node._stack)
        node._masked = version


def mask_exchange(call: LLMCall, camera: Camera) -> None:
    mask = camera.redactor.mask_known
    call.context = mask(call.context)
    call.content = decode(camera.remask(encode(call.content)))
    if call.status != "running":
        call.error, call.reply = mask(call.error), call.reply and mask(call.reply)


def _of_hand_built(node: Context) -> Texts:
    settings = config.current()
    camera = Camera(settings.limits, Redactor(settings.rules))
    args, result = camera.arguments(node.params), camera.value(node.output)
    reply = None if node.raw_reply is None else camera.value(node.raw_reply)
    return Texts(args, result, reply, camera.text(node.error), settings.rules.docstring(node.prompt))
