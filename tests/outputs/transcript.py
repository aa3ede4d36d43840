"""Writes outputs as readable text, in which what differs from one run to the next has a fixed name."""

import json
import re

from support import REPO

WIDTH = 160
PROGRAMS = REPO / "tests" / "outputs" / "programs"

TIMES = {"start_time", "end_time", "late_end", "time"}
DURATIONS = {"duration_ms", "durations_ms", "children_ms", "first_chunk_ms", "gen_ai.response.time_to_first_chunk"}
OF_THE_MACHINE = {"host", "pid", "process", "server_port", "server.port", "telemetry.sdk.version"}
# Not every version of OpenTelemetry's SDK sets this.
LEFT_OUT = {"service.instance.id"}

ID = re.compile(r"(?<![0-9A-Za-z.])(?:[0-9a-f]{32}|[0-9a-f]{16})(?![0-9A-Za-z])")
DURATION_IN_TEXT = re.compile(r"\b\d+ms\b")
IN_TEXT = {
    re.escape(str(PROGRAMS)): "<programs>",
    r"(?<=sealed:)[0-9a-f]{24}": "<digest>",
    r"\d{8}T\d{6}\.\d{6}Z": "<time>",
    r"(?<=[0-9a-f]{16}-)\d{16}": "<time>",
}


def without_machine(value, key=None):
    """A JSON value without this machine's names, paths and versions and keyed digests."""
    if key in OF_THE_MACHINE and value:
        return f"<{key}>"
    if isinstance(value, dict):
        return {name: without_machine(each, name) for name, each in value.items() if name not in LEFT_OUT}
    if isinstance(value, list):
        return [without_machine(each) for each in value]
    if isinstance(value, str):
        for pattern, name in IN_TEXT.items():
            value = re.sub(pattern, name, value)
    return value


def without_times(value, key=None):
    """A JSON value without its times and durations. The zeros of a call that hasn't ended stay."""
    if key in TIMES and isinstance(value, float) and value:
        return "<time>"
    if key in DURATIONS and isinstance(value, float) and value:
        return "<duration>"
    if key in DURATIONS and isinstance(value, list):
        return ["<duration>"] * len(value)
    if isinstance(value, dict):
        return {name: without_times(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [without_times(each) for each in value]
    return DURATION_IN_TEXT.sub("<n>ms", value) if isinstance(value, str) else value


def laid_out(value, indent=""):
    """JSON with its members filled into lines. Only a member that is too long for a line is opened up."""
    flat = json.dumps(value, ensure_ascii=False)
    if len(indent + flat) <= WIDTH or not isinstance(value, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + laid_out(each, inner) for each in value) + "]"
    rows = []
    for name, each in value.items():
        member = f"{json.dumps(name)}: {laid_out(each, inner)}"
        if rows and "\n" not in rows[-1] + member and len(rows[-1] + member) < WIDTH:
            rows[-1] += ", " + member
        else:
            rows.append(inner + member)
    return "{\n" + ",\n".join(rows) + "}"


def sorted_keys(record):
    """A line of a file, with the format's own keys sorted. A user's values keep their order."""
    record = dict(sorted(record.items()))
    if "run" in record:
        record["run"] = json.loads(json.dumps(record["run"], sort_keys=True))
    if "llm_calls" in record:
        record["llm_calls"] = [sorted_keys(call) for call in record["llm_calls"]]
    return record


def span_as_json(span):
    """A span that the collector has received."""
    raw = span.raw
    described = {
        "name": span.name,
        "kind": raw.SpanKind.Name(raw.kind),
        "status": [raw.status.StatusCode.Name(raw.status.code), raw.status.message],
        "trace": span.trace_id,
        "id": span.span_id,
        "parent": span.parent,
        "attributes": _attributes(raw.attributes),
        "events": [{"name": event.name, **_attributes(event.attributes)} for event in raw.events],
        "links": [[link.trace_id.hex(), link.span_id.hex(), _attributes(link.attributes)] for link in raw.links],
    }
    return {name: value for name, value in described.items() if value}


def _attributes(pairs):
    return {pair.key: _attribute(pair.value) for pair in sorted(pairs, key=lambda pair: pair.key)}


def _attribute(value):
    kind = value.WhichOneof("value")
    return [_attribute(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def numbered_ids(text, name):
    """Replace each trace id and span id by `name(id, number)`. Ids are numbered as they first appear."""
    ids = list(dict.fromkeys(ID.findall(text)))
    for length in (32, 16):
        for number, id in enumerate((id for id in ids if len(id) == length), 1):
            text = text.replace(id, name(id, number))
            text = text.replace(f"_{id[:8]}.", f"_{name(id, number)[:8]}.")  # in a file's name
    return text


def _id_name(id, number):
    return f"<trace{number}>" if len(id) == 32 else f"<span{number}>"


class Transcript:
    """The outputs of a test, each under a heading."""

    def __init__(self):
        self._sections = []

    def add_text(self, heading, text):
        self._sections.append(without_times(without_machine(f"===== {heading}\n{text}")))

    def add_json(self, heading, values):
        self.add_text(heading, "".join(laid_out(without_times(without_machine(each))) + "\n" for each in values))

    def add_folder(self, folder):
        """Every file in a log folder. Of a recovery's key, only the name."""
        files = {path for path in folder.rglob("*") if path.is_file()}
        # A run that was slow enough to get a journal can leave this one behind.
        for path in sorted(files - {folder / "recovery" / ".gitignore"}):
            heading = f"file {path.relative_to(folder)}"
            if path.suffix == ".jsonl":
                self.add_json(heading, [sorted_keys(json.loads(line)) for line in path.read_bytes().splitlines()])
            else:
                text = "" if path.suffix == ".key" else path.read_text("utf-8")
                self.add_text(heading, text.replace(str(folder), "<logs>"))

    def add_spans(self, spans):
        in_order = sorted(spans, key=lambda span: span.raw.start_time_unix_nano)
        self.add_json("spans", map(span_as_json, in_order))

    def text(self):
        return numbered_ids("\n".join(self._sections), _id_name)
