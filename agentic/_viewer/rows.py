"""The rows of the page's tree: one for each call, and one for each model call. Times are in milliseconds."""

import msgspec

from agentic._render import outline
from agentic._secrets import encodable
from agentic._tree.figures import is_error_origin
from agentic._tree.llm_call import LLMCall, parts_of
from agentic._tree.marks import Marks
from agentic._tree.node import Node
from agentic._tree.record import Code
from agentic._tree.usage import Usage
from agentic._tree.view import view, view_error, view_for_file, view_model_call
from agentic._values import encode
from agentic._values.part_table import PartTable, Value
from agentic._viewer.markdown import MarkdownTexts

Function = tuple[str, str, str, Code | None]
"""What many calls share: the name, the kind, the docstring and the place in the code."""

_ENDINGS = {"length": "cut", "content_filter": "filtered"}


class Row(msgspec.Struct, omit_defaults=True, gc=False):
    """One call or model call, as the page gets it. Empty fields are left out, as a page may hold 100,000 rows."""

    step: str  # the end of its path; for a root, all of it
    depth: int
    start: float
    ms: float
    span: str
    status: str = "success"
    function: int | None = None
    process: int | None = None  # of a root: the calls below it are in the same one
    args: "Value | None" = None
    output: "Value | None" = None
    error: str = ""
    stack: str = ""
    is_origin: bool = False  # its error arose here, and didn't just pass through
    usage: Usage | None = None  # of the call and all below it
    own_usage: Usage | None = None
    session: str = ""
    marks: dict[str, object] | None = None
    tool_call_id: str = ""
    is_reused: bool = False
    diverged: str = ""  # in a fork, how it differs from the saved run
    model: dict[str, object] | None = None


class RowMaker:
    """Makes the rows of one page. As a page is kept and passed on, it shows what a file would."""

    def __init__(self, start: float, values: PartTable, texts: MarkdownTexts) -> None:
        self._start = start
        self._values = values
        self._texts = texts
        self.functions: dict[Function, int] = {}
        """The index of each function that the rows so far refer to."""

    def of_call(self, node: Node, depth: int) -> Row:
        """Return the row of a call."""
        shown = view(node, "file")
        recorded = node.record
        step = node.path.rpartition("/")[2] if depth else node.path
        row = Row(encodable(step), depth, self.offset(node.start_time), node.duration_ms, node.span_id, node.status)
        function = (encodable(node.name), node.kind, shown.prompt, recorded.code)
        row.function = self.functions.setdefault(function, len(self.functions))
        row.usage = recorded.usage
        row.own_usage = recorded.observed_usage
        row.tool_call_id = recorded.tool_call_id
        row.is_reused = bool(recorded.reused)
        row.diverged = recorded.diverged
        if shown.captured:
            row.args = self._values.add(shown.params)
            if node.status == "success" or shown.output.is_long() or shown.output.json() != "null":
                row.output = self._values.add(shown.output)
                if node.kind != "tool":
                    self._texts.outputs.append(shown.output)
        if shown.error:
            row.error = _error(node.error_type, view_error(node, "file"))
            row.stack = shown.stacktrace
            row.is_origin = is_error_origin(node, view_for_file)
        if shown.session and (depth == 0 or node.parent is None or node.session != node.parent.session):
            row.session = encode(shown.session)
        if shown.marks is not None:
            row.marks = self._marks(shown.marks)
        return row

    def of_model_call(self, node: Node, call: LLMCall, number: int, depth: int) -> Row:
        """Return the row of a model call. `number` counts the node's earlier model calls."""
        call = view_model_call(node, call, "file")
        took = round(max(call.end_time - call.start_time, 0) * 1000, 3)
        status = call.status if call.status in outline.SIGNS else "error"
        row = Row(f"chat:{number}", depth, self.offset(call.start_time), took, call.span_id, status)
        row.usage = row.own_usage = call.counted()
        row.error = _error(call.error_type, call.error)
        row.is_origin = status == "error"
        row.is_reused = bool(call.reused)
        row.diverged = call.diverged
        facts = {
            "Provider": call.provider,
            "Answered by": call.response_model if call.response_model != call.model else None,
            "Finish reason": call.finish_reason,
            "HTTP status": call.http_status,
            "Server": call.server_address,
            "Response id": call.response_id,
        }
        row.model = {
            "name": call.model,
            "response_id": call.response_id or "",
            "ending": _ending(call),
            "first_chunk_ms": call.first_chunk_ms,
            "facts": [(label, str(fact)) for label, fact in facts.items() if fact],
            "content": self._content(call),
        }
        return row

    def offset(self, time: float) -> float:
        """Return a time in milliseconds since the trace's start. An unknown time stays 0."""
        return round((time - self._start) * 1e6) / 1000 if time else 0.0

    def _content(self, call: LLMCall) -> dict[str, Value]:
        """Return a model call's request and answer. Where the call has two forms of one, only the fuller is kept."""
        needless = ["wire", "logprobs", "response_headers"]
        if "messages" in call.snapshots:
            needless += ["context", "content"]
        if "output" in call.snapshots:
            needless.append("reply")
        shown = {name: snapshot for name, snapshot in call.snapshots.items() if name not in needless}
        self._texts.replies += [shown[name] for name in ("output", "reply") if name in shown]
        self._texts.requests += [shown[name] for name in ("system", "messages", "content") if name in shown]
        return {name: self._values.add(snapshot) for name, snapshot in shown.items()}

    def _marks(self, marks: Marks) -> dict[str, object]:
        return {
            "annotations": encode(marks.annotations),
            "logs": [{**msgspec.structs.asdict(line), "time": self.offset(line.time)} for line in marks.logs],
            "dropped_logs": marks.dropped_logs,
            "scores": marks.scores,
        }


def _ending(call: LLMCall) -> str:
    """Return "cut", "filtered" or "refused" for a reply that is no whole answer, and otherwise an empty string."""
    output = call.snapshots.get("output")
    if output is not None and '"refusal"' in output.json() and any(map(_is_refusal, call.output)):
        return "refused"
    return _ENDINGS.get(call.finish_reason or "", "")


def _is_refusal(message: object) -> bool:
    blocks = (part.get("value") for part in parts_of(message))
    return any(isinstance(block, dict) and block.get("type") == "refusal" for block in blocks)


def _error(kind: str, message: str) -> str:
    """Return an error's type and message as one text, without saying the type twice."""
    if kind and message not in ("", kind):
        return f"{kind}: {message}"
    return message or kind
