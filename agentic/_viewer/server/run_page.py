"""The routes that a run's page asks beside the run itself: for Markdown, related runs and a comparison."""

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from agentic._analysis import join
from agentic._analysis.join import TraceFile
from agentic._viewer import comparison, markdown
from agentic._viewer.server.bodies import json_response, read_body
from agentic._viewer.server.library import Library, run_id

_MAX_BODY = 4 << 20
_MAX_SAME_NAME = 50


def routes(library: Library) -> list[Route]:
    """Return the routes. None of them writes anything."""

    def related(request: Request) -> Response:
        return json_response(_related(library, request.query_params.get("id", "")))

    def compare(request: Request) -> Response:
        old = _read(library.files_of(request.query_params.get("a", "")))
        new = _read(library.files_of(request.query_params.get("b", "")))
        return json_response(comparison.of_files(old, new))

    return [
        Route("/api/related", related),
        Route("/api/compare", compare),
        Route("/api/markdown", _parse_markdown, methods=["POST"]),
    ]


async def _parse_markdown(request: Request) -> Response:
    """Answer a list of texts with the blocks of each. It is a POST because texts don't fit in an address."""
    body = await read_body(request, _MAX_BODY, "The texts are too long.")
    try:
        texts = msgspec.json.decode(body, type=list[str])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return PlainTextResponse("Send a JSON list of texts.", 400)
    return json_response(await run_in_threadpool(lambda: [markdown.parse(text) for text in texts]))


def _related(library: Library, id: str) -> dict[str, object]:
    """Return a run's place among the turns of its session, and the latest other runs with its name."""
    files = library.files_of(id)
    traces = {run_id(trace.file, trace.trace_id): trace for trace in library.listing().traces}  # newest first
    own_id = next((id for id, trace in traces.items() if trace.file in files), None)
    if own_id is None:
        return {"turns": [], "turn": 0, "same_name": []}
    own = traces[own_id]
    session = own.header.sessions[:1]
    turns = [id for id, trace in reversed(traces.items()) if session and trace.header.sessions[:1] == session]
    same_name = [
        {"id": id, "name": trace.name, "status": trace.status, "start_time": trace.start_time, "ms": trace.duration_ms}
        for id, trace in traces.items()
        if trace.name == own.name and trace is not own
    ]
    return {"turns": turns, "turn": turns.index(own_id) if turns else 0, "same_name": same_name[:_MAX_SAME_NAME]}


def _read(files: list[str]) -> list[TraceFile]:
    """Load the runs in some files, oldest first and without copies."""
    return join.without_copies(map(join.read_part, files))
