"""Writes nodes as the lines of a saved run."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from agentic._store.read import node_of, restore_values
from agentic._store.schema import MAX_LINE, Line, decode_line, encode_line
from agentic._tree.figures import figures_of
from agentic._tree.labels import MAX_LISTED, NO_LABELS
from agentic._tree.llm_call import EMPTY_CALL, LLMCall
from agentic._tree.marks import NO_MARKS
from agentic._tree.node import Live, LiveRun, Node
from agentic._tree.record import RunHeader
from agentic._tree.view import labels_of, view_for_file, view_model_call, view_to_keep
from agentic._values import Path, References, Snapshot, ValueStore, cut_text, fit

_MAX_CHILDREN_BYTES = 24 << 20
_MAX_CALLS_IN_CUT_LINE = 20_000


def line_of(node: Node, header: RunHeader | None, llm_calls: list[LLMCall], with_children: bool = True) -> Line:
    """A node as a file may have it, with these of its model calls. Only a file's first line gets a header."""
    record = replace(view_to_keep(node, "file"), run=header)  # in one step, as the call may be ending on another thread
    if not record.path:
        record.path = node.path
        record.depth = record.path.count("/")
    if record.marks is not None and record.marks == NO_MARKS:
        record.marks = None
    parent = None if node.parent is None else node.parent.record.path or node.parent.path
    children = _paths_of_children(node) if with_children else []
    shown_calls = [view_model_call(node, call, "file") for call in llm_calls] if llm_calls else []
    return Line(record, parent, children, shown_calls)


def encode_with_references(line: Line) -> bytes:
    """A line of a live run. It leaves out what it repeats of the run's other lines."""
    return (_encode_if_it_fits(line) or _encode_cut(line)) + b"\n"


def encode_whole(line: Line, values: ValueStore) -> bytes:
    """A line that refers to no other. If it would be too long, it leaves out what it repeats of itself.

    The lines of one file must share `values`, which numbers their parts.
    """
    refolded: list[Snapshot] = []  # a store knows only the snapshots that are alive

    def refold(snapshot: Snapshot) -> Snapshot:
        refolded.append(values.add(snapshot.json()))
        return refolded[-1]

    encoded = _encode_if_it_fits(line, lambda snapshot: Snapshot(snapshot.json())) or _encode_if_it_fits(line, refold)
    values.forget_earlier()
    return (encoded or _encode_cut(line)) + b"\n"


def encode_tree(root: Node) -> Iterator[bytes]:
    """The file of a tree that is whole in memory."""
    nodes = list(root.walk())
    statuses = Counter(node.status for node in nodes)
    earlier = root.record.run
    header = replace(earlier or RunHeader(), calls=len(nodes), errors=statuses["error"], open=statuses["running"])
    header.lost = 0
    if header.figures is not None:  # the tree may have been changed since it was loaded
        header.figures = figures_of(nodes, view_for_file, header.figures.breakdown is not None)
    if earlier is None or earlier.labels is not None:  # a loaded file that listed no labels stays as it was
        labels = labels_of(nodes, MAX_LISTED)
        header.labels = labels if root.session or header.sessions or labels != NO_LABELS else None
    values = ValueStore()
    for node in nodes:
        line = line_of(node, header if node is root else None, node.llm_calls)
        line.llm_calls_from = node.live.forgotten_calls
        yield encode_whole(line, values)


def masked_again(encoded: bytes, run: LiveRun) -> bytes:
    """A line that the run wrote earlier, without the secrets that it has learnt since."""
    redactor = run.snapshotter.redactor
    if not (encoded and redactor.version and redactor.may_be_in(encoded.decode())):
        return encoded
    line = _reopen(encoded, References())
    node = node_of(line, Node, None)
    node.live = Live(run=run)
    line.record = view_to_keep(node, "file")
    line.llm_calls = [view_model_call(node, call, "file") for call in line.llm_calls]
    return encode_with_references(line)


def without_references(lines: Callable[[], Iterable[bytes]]) -> Iterator[bytes]:
    """The lines of a run with what they repeat written out. It goes through them twice, to keep little in memory."""
    references = References()
    values = ValueStore()
    for encoded in lines():
        if b'"repeats":' in encoded:
            _reopen(encoded, references)
    for encoded in lines():
        yield encode_whole(_reopen(encoded, references), values) if b'"repeats":' in encoded else encoded


def _reopen(encoded: bytes, references: References) -> Line:
    line = decode_line(encoded, "the run's journal")
    restore_values(line, references, "the run's journal")
    return line


def _encode_if_it_fits(line: Line, prepare: Callable[[Snapshot], Snapshot] | None = None) -> bytes:
    """The line, with each snapshot as `prepare` makes it. It is empty if that is too long."""
    line.repeats = []
    room = MAX_LINE

    def spell(snapshot: Snapshot, path: Path) -> str:
        nonlocal room
        if room <= 0:
            return "null"
        json = (snapshot if prepare is None else prepare(snapshot)).for_file(path, line.repeats)
        room -= len(json)
        return json

    encoded = encode_line(line, spell)
    return encoded if room > 0 and len(encoded) < MAX_LINE else b""


def _encode_cut(line: Line) -> bytes:
    """Cut a line that `load` would refuse. Each child still names its parent, so the tree stays whole."""
    share = MAX_LINE // 8
    record = replace(line.record, prompt=cut_text(line.record.prompt, share // 8))
    if record.fidelity and len(record.output.json()) * 4 > share:
        record = replace(record, fidelity="cut", form=None, state=None)
    longest_path = max(map(len, line.children), default=1)
    children = line.children[: share // (4 * longest_path + 4)]
    calls = [copy.copy(call) for call in line.llm_calls[-_MAX_CALLS_IN_CUT_LINE:]]
    cut = replace(line, record=record, children=children, llm_calls=calls, repeats=[])
    keep = max(share // max(len(calls), 1), 256)  # of each field of a model call

    def spell(snapshot: Snapshot, path: Path) -> str:
        if path[0] == "llm_calls":
            return _cut_field_of_call(snapshot, str(path[2]), keep)
        return snapshot.json() if path[0] == "state" else fit(snapshot.json(), share)

    while True:
        for call in calls:
            call.error = cut_text(call.error, keep)
            call.chunk_sizes = None
        encoded = encode_line(cut, spell)
        if len(encoded) < MAX_LINE or keep < 32:
            return encoded
        keep //= 2


def _cut_field_of_call(snapshot: Snapshot, name: str, keep: int) -> str:
    json = fit(snapshot.json(), keep, lambda mark, depth: {"type": "text", "text": mark} if depth == 0 else mark)
    empty = EMPTY_CALL.json_of(name)
    keeps_its_type = empty in ("null", '""') or json[0] == empty[0]
    return json if keeps_its_type else empty


def _paths_of_children(node: Node) -> list[str]:
    index = node.live.children
    if index is None or index.names is None:
        return [child.record.path or child.path for child in tuple(node.children)] if node.children else []
    paths = []
    counts = Counter[str]()
    size = 0
    for name in index.names:  # some of the children have left memory
        paths.append(f"{node.record.path}/{name}_{counts[name]}")
        counts[name] += 1
        size += len(paths[-1])
        if size > _MAX_CHILDREN_BYTES:
            break
    return paths
