"""The one route that writes: it saves a reviewer's verdict on a run as a score."""

from typing import Annotated, Literal

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from agentic._analysis.review import REVIEW, RefusedScoreError, add_score
from agentic._secrets import encodable
from agentic._tree.marks import Score
from agentic._viewer.server.bodies import json_response, read_body
from agentic._viewer.server.library import Library

_MAX_BODY = 64 << 10


class _Verdict(msgspec.Struct, forbid_unknown_fields=True):
    """A request's body. It names a run by its whole id, so nothing in it can become a path."""

    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    value: Literal["good", "bad"]
    comment: str = ""


def route(library: Library) -> Route:
    """Return the route. `guard.py` has checked the request's token, host and origin by the time that it runs."""

    def save(verdict: _Verdict) -> Score:
        try:
            return add_score(library.files_of(verdict.id), REVIEW, verdict.value, verdict.comment)
        except RefusedScoreError as error:
            raise HTTPException(422, encodable(f"The score was not saved: {error}.")) from None

    async def score(request: Request) -> Response:
        saved = await run_in_threadpool(save, await _verdict_in(request))
        return json_response(saved)

    return Route("/api/score", score, methods=["POST"])


async def _verdict_in(request: Request) -> _Verdict:
    # No form can send this type, and another origin's script may only if the server agrees, which it never does.
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send a score as application/json.")
    body = await read_body(request, _MAX_BODY, f"The comment is too long: a score may take {_MAX_BODY >> 10} KiB.")
    try:
        return msgspec.json.decode(body, type=_Verdict)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        raise HTTPException(
            400, "A score has a run's whole id, the value good or bad, and perhaps a comment."
        ) from None
