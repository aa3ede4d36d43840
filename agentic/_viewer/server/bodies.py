"""Reads the body of a request, and writes that of a response."""

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response


async def read_body(request: Request, max_bytes: int, too_long: str) -> bytes:
    """Return a request's body. Refuse one of more than `max_bytes`, with the message `too_long`."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise HTTPException(413, too_long)
    except ClientDisconnect:
        raise HTTPException(400, "The request ended before its body did.") from None
    return bytes(body)


def json_response(data: object) -> Response:
    """Return a response that has this data as JSON."""
    return Response(msgspec.json.encode(data), media_type="application/json")
