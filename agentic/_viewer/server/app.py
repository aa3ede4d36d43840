"""The web application of `agentic ui`: its pages, and the JSON that they ask for."""

import gc
import socket
from collections.abc import Callable
from typing import TypeVar

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from agentic._secrets import encodable
from agentic._store.log_folder import NotFoundError
from agentic._values import LoadError
from agentic._viewer import page, pictures
from agentic._viewer.server import opening, overview, run_page, runs, scoring
from agentic._viewer.server.bodies import json_response
from agentic._viewer.server.filters import QueryError
from agentic._viewer.server.guard import Access, guards
from agentic._viewer.server.library import Library
from agentic._viewer.server.searches import Searches

T = TypeVar("T")
_OBJECTS_BEFORE_COLLECTING = 2_000_000  # more than a run of 100,000 calls has
_OBJECTS_WORTH_COLLECTING = 20_000  # a collection scans the whole listing, which a request for a picture mustn't await


def serve(library: Library, access: Access, listener: socket.socket) -> None:
    """Answer requests until the process is told to stop. No request is logged."""
    config = uvicorn.Config(
        _collecting_after_each(_application(library, access)),
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
    )
    uvicorn.Server(config).run([listener])


def _collecting_after_each(application: ASGIApp) -> ASGIApp:
    """Wrap an application so that garbage is collected after a request that made much, and seldom during one.

    A loaded tree has cycles, so only the collector frees it. Left to itself, it would scan a large tree again and
    again while it is read, and then keep several dead ones.
    """
    gc.freeze()  # what has been imported is never scanned again
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await application(scope, receive, send)
        finally:
            if gc.get_count()[0] > _OBJECTS_WORTH_COLLECTING:
                gc.collect()

    return answer


def _application(library: Library, access: Access) -> Starlette:
    searches = Searches()

    def token(request: Request) -> Response:
        return json_response({"token": access.token, "key": access.key.hex()})

    def list_runs(request: Request) -> Response:
        query = _parameters(request, runs.Query)
        return json_response(runs.answer(library.listing(), query, searches))

    def sum_up(request: Request) -> Response:
        query = _parameters(request, overview.Query)
        return json_response(overview.answer(library.listing(), query))

    def open_run(request: Request) -> Response:
        files = library.files_of(request.query_params.get("id", ""))
        return json_response(opening.answer(files, request.query_params.get("version", "")))

    def picture(request: Request) -> Response:
        files = library.files_of(request.query_params.get("id", ""))
        return json_response({"url": pictures.url_of(files, request.query_params.get("sha256", ""))})

    pages = {"/": page.of_served_list(), "/run": page.of_served_run(), "/compare": page.of_served_comparison()}
    routes = [
        *(Route(path, _page_endpoint(shown)) for path, shown in pages.items()),
        Route("/api/token", token),
        Route("/api/runs", list_runs),
        Route("/api/overview", sum_up),
        Route("/api/run", open_run),
        Route("/api/picture", picture),
        *run_page.routes(library),
        scoring.route(library),
    ]
    return Starlette(
        routes=routes,
        middleware=guards(access, open_paths=pages),
        exception_handlers={
            QueryError: lambda request, error: _refusal(error, 400),
            NotFoundError: lambda request, error: _refusal(error, 404),
            LoadError: lambda request, error: _refusal(error, 422),
            OSError: lambda request, error: _refusal(error, 422),
        },
    )


def _parameters(request: Request, query_class: type[T]) -> T:
    try:
        return msgspec.convert(dict(request.query_params), query_class, strict=False)
    except msgspec.ValidationError as error:
        raise QueryError(str(error)) from None


def _page_endpoint(shown: page.Page) -> Callable[[Request], Response]:
    headers = {"Content-Security-Policy": f"{shown.policy}; frame-ancestors 'none'"}
    return lambda request: HTMLResponse(shown.html, headers=headers)


def _refusal(error: Exception, status: int) -> Response:
    return PlainTextResponse(encodable(str(error)), status)
