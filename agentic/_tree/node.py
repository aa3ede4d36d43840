"""The tracer's own notes on a node. They are no dataclass fields, and cost nothing until they are set."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agentic._render.summary import Query
    from agentic._snapshot import Camera
    from agentic._store.write import Origin
    from agentic._tree.run import Run
    from agentic._tree.usage import Usage
    from agentic.context import Context


class Notes:
    # Of a live node only.
    _run: Run | None = None
    _query: Query | None = None  # its decorator's `summarize`
    _camera: Camera | None = None  # the run's, with its decorator's `redact`
    _masked = 0  # the redactor's version when the snapshots were last masked
    _loose: dict[str, Any]  # `params` and `output`, with what closes by itself held weakly
    _journalled = 0  # how many of its model calls are in the journal, finished
    _block = ""  # its text in a summary,
    _block_key: str | None = None  # and the settings that this was made for
    _counts: dict[str, int] | None = None  # its children so far, by name
    _names: list[str] | None = None  # the names of all its children, once some have left memory
    _done: list[Context] | None = None  # the children that have finished, in order of starting
    _audible: list[Context] | None = None  # those of them that aren't silent, once there is a silent one

    # Of a loaded node too. A node that was built by hand has no path and no snapshots.
    _path: str | None = None
    _depth = 0
    _number = 0  # in the run's order of starting
    _ended = 0  # in the run's order of ending, from 1
    _args: str | None = None
    _result = "null"
    _reply: str | None = None
    _stack = ""
    _hidden = False  # its values stay out of files and spans
    _code: tuple[str, str, int] | None = None  # qualified name, file, line
    _link: tuple[str, str] | None = None  # trace id and span id of the caller of a `root=True` call
    _outgoing: list[str] | None = None  # other libraries' client spans directly below it
    _remote_parent = ""  # of a root under a server span: the span in the calling process
    _usage: Usage | None = None  # of the subtree
    _observed: Usage | None = None  # what other instrumentation reported directly below it

    # Of a loaded node only.
    _blank = False  # it was saved without its values
    _origin: Origin | None = None
