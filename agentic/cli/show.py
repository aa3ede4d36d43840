"""`agentic show`, which prints one run as a tree, or one of its calls in full."""

import difflib
import json
import os
import shlex
import time
from collections.abc import Iterator, Sequence

import click

from agentic._analysis import join
from agentic._analysis.join import TraceFile
from agentic._render import outline
from agentic._render.model_calls import headline, pretty, sections, short_outcome
from agentic._render.outline import plain
from agentic._render.units import clock, dollars, token_count
from agentic._store import write
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.view import view_marks
from agentic._values import ValueStore, decode
from agentic.cli import terminal
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import COLOURS, Trouble, block, clip, emit, first_few, style

_FEW_LOGS = 5  # of each call, in the tree


@click.command(epilog="Example: agentic show 3a39 --path survey/conclude_0")
@click.argument("run", required=False)
@dir_option
@click.option("--traceback", "-t", "as_traceback", is_flag=True, help="Show arguments, and where each error arose.")
@click.option("--path", "-p", metavar="PATH", help="Show one call in full, with its prompts and replies.")
@click.option("--follow", "-f", is_flag=True, help="Print calls as they start and end, until the run does.")
@terminal.json_option
def show(
    run: str | None, folders: Sequence[str], as_traceback: bool, path: str | None, follow: bool, as_json: bool
) -> None:
    """Show a RUN (by default the latest), joined with the other parts of its trace."""
    files = join.find(run, folders)
    if follow:
        _follow(files, as_json)
        if as_json:
            return
        files = join.find(files[0], folders)
    parts = read_parts(files)
    roots = join.join(parts)
    if path is not None:
        node = _node_at(path, roots)
        if as_json:
            terminal.emit_json(_data(node))
        else:
            emit(_details(node))
    elif as_json:
        _print_json(parts, roots)
    else:
        emit(_overview(parts, roots, as_traceback))
        terminal.emit_usage_notes([roots[0].usage])


def _print_json(parts: list[TraceFile], roots: list[Node]) -> None:
    """Print a trace as JSON, a call at a time: with what they repeat written out, the calls may not fit in memory."""
    files = [{"file": part.file, "status": part.status, "service": part.header.service} for part in parts]
    start = json.dumps({"trace_id": roots[0].trace_id, "parts": files}).removesuffix("}")
    click.echo(start + ', "calls": [', nl=False)
    separator = ""
    for root in roots:
        for node in root.walk():
            click.echo(separator + json.dumps(_data(node)), nl=False)
            separator = ", "
    click.echo("]}")


def _data(node: Node) -> object:
    """Return a call as its line in a file has it, with nothing left to references."""
    line = write.line_of(node, None, node.llm_calls)
    return decode(write.encode_whole(line, ValueStore()))


def _overview(parts: list[TraceFile], roots: list[Node], as_traceback: bool) -> Iterator[str]:
    """Yield a heading, the trees, and notes on what failed, was lost or is unfinished."""
    first = roots[0]
    width = terminal.width()
    heading = f"{first.trace_id}  {clock(first.start_time)}"
    usage = first.usage
    if usage.total_tokens or usage.missing_tokens:
        heading += f"  {token_count(usage.total_tokens, usage)} tokens  {dollars(usage)}"
    yield style(clip(heading, width), dim=True)
    for root in roots:
        if as_traceback:
            yield from outline.traceback_lines(root)
        else:
            yield from _tree_lines(root, width, with_service=len(parts) > 1)
    failed = outline.error_origin(first)
    if failed and not as_traceback:
        path = shlex.quote(plain(failed.path, 2000))
        yield f"\n{plain(failed.error_type)}: see agentic show {failed.trace_id[:8]} --path {path}"
    for part in parts:
        yield from _notes(part)


def _tree_lines(root: Node, width: int | None, with_service: bool) -> Iterator[str]:
    """Yield a line for each call, model call and mark of a tree."""
    for call, depth in outline.with_model_calls(root):
        indent = "  " * depth
        if not isinstance(call, Node):
            yield _model_call_line(call, indent, width)
            continue
        yield _call_line(call, indent + plain(call.name), width, with_service)
        if call.record.marks:
            for mark in outline.mark_lines(call, max_logs=_FEW_LOGS):
                yield style(clip(f"{indent}  {mark}", width), dim=True)


def _notes(part: TraceFile) -> Iterator[str]:
    """Yield the run that this is a fork of, how many calls never reached the file, and which haven't ended."""
    if part.header.forks is not None:
        yield f"\nA fork of {part.header.forks.trace_id}"
    if part.header.lost:
        yield f"\n{outline.lost_calls(part.header.lost)}"
    running = [node for node in part.root.walk() if node.status == "running"]
    inmost = [node.path for node in running if all(child.status != "running" for child in node.children)]
    if inmost:
        state = "Still running" if part.is_live else f"The process stopped after {clock(part.last_seen)}"
        yield f"\n{state}, in {first_few(inmost)}"


def _call_line(node: Node, label: str, width: int | None, with_service: bool = False) -> str:
    """Return a call's line: its label, the sign of its status, its time and its outcome."""
    if with_service and node.record.run is not None:
        label += f" [{plain(node.record.run.service)}]"
    label += outline.rerun_note(node.record)
    ending = ""
    if node.status != "running":
        ending = f" {outline.milliseconds(node)}"
        outcome = outline.outcome(node)
        if outcome:
            ending += f" → {outcome}"
    if width is not None:
        label = clip(label, width - 2)  # the sign takes two columns
        ending = clip(ending, width - 2 - terminal.cells(label))
    if node.status == "error":
        ending = style(ending, fg="red")
    sign = style(outline.SIGNS[node.status], fg=COLOURS[node.status])
    return f"{label} {sign}{ending}"


def _model_call_line(call: LLMCall, indent: str, width: int | None) -> str:
    """Return a model call's line: the model, the sign of its status, its time, its tokens and its reply's start."""
    line = f"{indent}{call.operation} {plain(call.model)}".rstrip()
    line += outline.rerun_note(call)
    line += f" {outline.SIGNS.get(call.status, '?')}"
    if call.end_time:
        line += f" {max(call.end_time - call.start_time, 0) * 1000:.0f}ms"
    if call.usage is not None and call.usage.total_tokens:
        line += f" {token_count(call.usage.total_tokens, call.usage)} tokens"
    reply = short_outcome(call)
    if reply:
        line += f" → {plain(reply, 100)}"
    return style(clip(line, width), fg="red" if call.status == "error" else None, dim=True)


def _node_at(path: str, roots: list[Node]) -> Node:
    """Return the call that has this path or this span id, or the only one whose path ends in it."""
    nodes = {node.path: node for root in roots for node in root.walk()}
    if path in nodes:
        return nodes[path]
    for node in nodes.values():
        if path and node.span_id == path:
            return node
    matches = [known for known in nodes if known.endswith((f"/{path}", f"/{path}_0"))]
    if len(matches) == 1:
        return nodes[matches[0]]
    if matches:
        raise Trouble(f"several calls end in {path}. Try {', '.join(matches[:3])}")
    similar = difflib.get_close_matches(path, list(nodes)[:2000], 3, 0.3) or list(nodes)[:1]
    raise Trouble(f"no call has the path {path}. Try {', '.join(similar)}")


def _section(title: str, text: str) -> list[str]:
    """Return the lines of a titled section, or none if its text is empty."""
    return ["", style(title, bold=True), block(text)] if text else []


def _details(node: Node) -> Iterator[str]:
    """Yield the lines that show one call in full."""
    status = style(node.status, fg=COLOURS[node.status])
    yield f"{style(plain(node.path, 10_000), bold=True)}  {status}  {outline.milliseconds(node)}"
    if node.record.code:
        _, file, line_number = node.record.code
        yield f"span {node.span_id}  {plain(file)}:{line_number}"
    else:
        yield f"span {node.span_id}"
    if node.record.reused:
        yield f"reused from span {node.record.reused}"
    if node.record.diverged:
        yield f"diverged: {plain(node.record.diverged)}"
    yield from _section("Docstring", node.prompt)
    yield from _section("Session", pretty(node.session) if node.session else "")
    if not node.record.captured:
        yield "\nIts values were not saved."
    else:
        yield from _section("Arguments", pretty(node.params))
        yield from _section("Output", pretty(node.output) if node.status == "success" or node.output else "")
    yield from _section("Error", node.record.stacktrace.rstrip() or node.error)
    yield from _marks(node)
    for number, (call, texts) in enumerate(zip(node.llm_calls, sections(node.llm_calls), strict=True), 1):
        yield from _section(f"Model call {number}", headline(call))
        for title, text in texts.items():
            yield from _section(title, text)
        yield from _section("Error", call.error)


def _marks(node: Node) -> Iterator[str]:
    """Yield the sections of a call's annotations, scores and log."""
    marks = view_marks(node, "person")
    yield from _section("Annotations", pretty(marks.annotations) if marks.annotations else "")
    scores = [
        f"{clock(score.time)} {outline.rating(score.name, score.value)} {score.comment}" for score in marks.scores
    ]
    yield from _section("Scores", "\n".join(map(str.rstrip, scores)))
    logs = [f"({marks.dropped_logs} earlier lines were dropped)"] if marks.dropped_logs else []
    logs += [f"{clock(line.time)} {line.level} {line.logger}: {line.message}" for line in marks.logs]
    yield from _section("Log", "\n".join(logs))


def _follow(files: list[str], as_json: bool) -> None:
    """Print each call when it starts and when it ends, until no run in the files is live."""
    printed: dict[str, str] = {}  # the last printed status, by span id
    sizes_read = None
    while True:
        started = time.monotonic()
        sizes = _sizes(files)
        if sizes != sizes_read:
            sizes_read = sizes
            nodes = [node for part in read_parts(files) for node in part.root.walk()]
            changed = [node for node in nodes if printed.get(node.span_id) != node.status]
            for node in sorted(changed, key=lambda node: node.end_time or node.start_time):
                printed[node.span_id] = node.status
                if as_json:
                    terminal.emit_json(_data(node))
                else:
                    click.echo(_call_line(node, plain(node.path), terminal.width()))
        if not any(map(join.is_live, files)) and _sizes(files) == sizes_read:
            return
        time.sleep(max(0.2, time.monotonic() - started))


def _sizes(files: list[str]) -> list[int]:
    return [os.path.getsize(file) for file in files]
