"""`agentic show`"""

import difflib
import json
import os
import time
from collections.abc import Iterator, Sequence

import click

from agentic._analysis import join
from agentic._analysis.join import TraceFile
from agentic._render import outline
from agentic._render.model_calls import gist, headline, pretty, sections
from agentic._render.outline import plain
from agentic._render.units import clock, dollars
from agentic._store import write
from agentic._tree.llm_call import LLMCall
from agentic._tree.node import Node
from agentic._tree.view import view_marks
from agentic._values import ValueStore, decode
from agentic.cli import terminal
from agentic.cli.selection import dir_option, read_parts
from agentic.cli.terminal import COLOURS, Trouble, block, clip, emit, style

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
    tops = join.join(parts)
    if path is not None:
        node = _node_at(path, tops)
        terminal.emit_json(_data(node)) if as_json else emit(_details(node))
    elif as_json:
        described = [{"file": part.file, "status": part.status, "service": part.origin.service} for part in parts]
        # A call at a time: with what they repeat written out, they may not all fit in memory.
        click.echo(json.dumps({"trace_id": tops[0].trace_id, "parts": described})[:-1] + ', "calls": [', nl=False)
        for number, node in enumerate(node for top in tops for node in top.walk()):
            click.echo(", " * bool(number) + json.dumps(_data(node)), nl=False)
        click.echo("]}")
    else:
        emit(_overview(parts, tops, as_traceback))


def _data(node: Node) -> object:
    line = write.line_of(node, None, node.llm_calls)
    return decode(write.encode_whole(line, ValueStore()))


def _overview(parts: list[TraceFile], tops: list[Node], as_traceback: bool) -> Iterator[str]:
    usage = tops[0].usage
    spent = f"  {usage.total_tokens} tokens  {dollars(usage.cost, 1)}" if usage.total_tokens else ""
    room = terminal.width()
    yield style(clip(f"{tops[0].trace_id}  {clock(tops[0].start_time)}{spent}", room), dim=True)
    for top in tops:
        if as_traceback:
            yield from outline.traceback_lines(top)
        else:
            for each, depth in outline.with_model_calls(top):
                if isinstance(each, Node):
                    yield _line(each, "  " * depth + plain(each.name), room, len(parts) > 1)
                    for mark in outline.mark_lines(each, max_logs=_FEW_LOGS) if each.record.marks else ():
                        yield style(clip("  " * (depth + 1) + mark, room), dim=True)
                else:
                    yield _model_line(each, "  " * depth, room)
    failed = outline.culprit(tops[0])
    if failed and not as_traceback:
        yield f"\n{plain(failed.error_type)}: see agentic show {failed.trace_id[:8]} --path {plain(failed.path, 2000)}"
    for part in parts:
        if part.origin.lost:
            yield f"\n{outline.lost_calls(part.origin.lost)}"
        running = [node for node in part.root.walk() if node.status == "running"]
        inmost = [plain(node.path) for node in running if all(child.status != "running" for child in node.children)]
        if inmost:
            state = "Still running" if part.is_live else f"The process stopped after {clock(part.last_seen)}"
            more = f" and {len(inmost) - 5} more" if len(inmost) > 5 else ""
            yield f"\n{state}, in {', '.join(inmost[:5])}{more}"


def _line(node: Node, label: str, room: int | None, with_service: bool = False) -> str:
    if with_service and node.record.run is not None:
        label += f" [{plain(node.record.run.service)}]"
    result = outline.outcome(node)
    rest = "" if node.status == "running" else f" {outline.milliseconds(node)}{f' → {result}' if result else ''}"
    label = clip(f"{label} (reused)" if node.record.reused else label, room and room - 2)
    rest = clip(rest, room and room - terminal.cells(label) - 2)
    sign = style(outline.SIGNS[node.status], fg=COLOURS[node.status])
    return f"{label} {sign}{style(rest, fg='red') if node.status == 'error' else rest}"


def _model_line(call: LLMCall, margin: str, room: int | None) -> str:
    facts = [
        f"{margin}chat {plain(call.model)}{' (reused)' if call.reused else ''} {outline.SIGNS.get(call.status, '?')}"
    ]
    facts += [f"{max(call.end_time - call.start_time, 0) * 1000:.0f}ms"] if call.end_time else []
    facts += [f"{call.usage.total_tokens} tokens"] if call.usage is not None and call.usage.total_tokens else []
    facts += [f"→ {plain(text, 100)}"] if (text := gist(call)) else []
    return style(clip(" ".join(facts), room), fg="red" if call.status == "error" else None, dim=True)


def _node_at(path: str, tops: list[Node]) -> Node:
    nodes = {node.path: node for top in tops for node in top.walk()}
    if path in nodes:
        return nodes[path]
    endings = [known for known in nodes if known.endswith(("/" + path, f"/{path}_0"))]
    if len(endings) == 1:
        return nodes[endings[0]]
    near = endings[:3] or difflib.get_close_matches(path, list(nodes)[:2000], 3, 0.3) or list(nodes)[:1]
    raise Trouble(f"{'several calls end in' if endings else 'no call has the path'} {path}. Try {', '.join(near)}")


def _section(title: str, text: str) -> list[str]:
    return ["", style(title, bold=True), block(text)] if text else []


def _details(node: Node) -> Iterator[str]:
    status = style(node.status, fg=COLOURS[node.status])
    yield f"{style(plain(node.path, 10_000), bold=True)}  {status}  {outline.milliseconds(node)}"
    yield f"span {node.span_id}" + (f"  {plain(node.record.code[1])}:{node.record.code[2]}" if node.record.code else "")
    if node.record.reused:
        yield f"reused from span {node.record.reused}"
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
    marks = view_marks(node, "person")
    yield from _section("Annotations", pretty(marks.annotations) if marks.annotations else "")
    scores = [f"{clock(each.time)} {outline.rating(each.name, each.value)} {each.comment}" for each in marks.scores]
    yield from _section("Scores", "\n".join(map(str.rstrip, scores)))
    logs = [f"({marks.dropped_logs} earlier lines were dropped)"] if marks.dropped_logs else []
    logs += [f"{clock(line.time)} {line.level} {line.logger}: {line.message}" for line in marks.logs]
    yield from _section("Log", "\n".join(logs))


def _follow(files: list[str], as_json: bool) -> None:
    told: dict[str, str] = {}
    sizes = None
    while True:
        started = time.monotonic()
        if sizes != (now := list(map(os.path.getsize, files))):
            sizes, parts = now, read_parts(files)
            news = [node for part in parts for node in part.root.walk() if told.get(node.span_id) != node.status]
            for node in sorted(news, key=lambda node: node.end_time or node.start_time):
                told[node.span_id] = node.status
                click.echo(json.dumps(_data(node)) if as_json else _line(node, plain(node.path), terminal.width()))
        if not any(map(join.is_live, files)) and sizes == list(map(os.path.getsize, files)):
            return
        time.sleep(max(0.2, time.monotonic() - started))
